"""The tests in Debian's source of GNU coreutils, against the programs built from it."""

import os
import subprocess
import sys
from pathlib import Path

from suite import HERE, RESULTS, Suite, main

SOURCE = RESULTS / "coreutils-source"

# What the tests call besides coreutils itself. Those that find a tool missing skip themselves.
TOOLS = ["awk", "cmp", "diff", "find", "gcc", "as", "ld", "gdb", "getconf", "grep", "gzip",
         "locale", "perl", "python3", "sed", "setsid", "strace", "tar", "xargs", "ps", "env",
         "valgrind", "valgrind.bin", "getent", "fallocate", "xz"]
SUPPORT = ["/bin/sh", "/bin/bash", "/etc/passwd", "/etc/group", "/usr/include", "/usr/lib/locale",
           "/usr/share/zoneinfo", "/usr/share/perl/5.36", "/usr/share/perl/5.36.0",
           "/usr/lib/x86_64-linux-gnu/perl-base", "/usr/lib/x86_64-linux-gnu/perl",
           "/usr/lib/x86_64-linux-gnu/gconv", "/usr/lib/gcc/x86_64-linux-gnu/12",
           "/usr/lib/python3.11", "/usr/libexec/valgrind", "/usr/lib/debug/.build-id",
           *(f"/usr/lib/x86_64-linux-gnu/{name}" for name in (
               "crti.o", "crtn.o", "libc.so", "libc_nonshared.a", "libdl.a", "libgcc_s.so.1"))]


class Coreutils(Suite):
    name = "coreutils"
    seconds = 300
    files = [path for path in (*(f"/usr/bin/{tool}" for tool in TOOLS), *SUPPORT)
             if os.path.exists(path)]
    folders = {"/run/source": SOURCE, "/run/driver": HERE / "coreutils"}

    def prepare(self):
        if not SOURCE.exists():
            subprocess.run([HERE / "coreutils/fetch", SOURCE], check=True)

    def cases(self):
        listed = subprocess.check_output(
            ["make", "-s", "--eval=cases: ; @echo $(all_tests)", "cases"], cwd=SOURCE, text=True)
        return sorted(str(Path(path).relative_to("tests")) for path in listed.split())

    def command(self, case):
        return ["/bin/sh", "/run/driver/run-test", f"tests/{case}"]


if __name__ == "__main__":
    sys.exit(main(Coreutils()))

"""Prints what goes on the VMX rig's CD, as xorriso's list of PATH_ON_THE_CD=PATH_HERE.

Bochs cannot share a folder, and a copy of the whole host would be too large. So the CD holds the
repository with its programs, and the files of the packages that the tests use.
"""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# With the packages of the `build` group.
PACKAGES = ["python3-pytest", "python3-pytest-timeout", "python3-yaml", "python3-jsonschema",
            "python3-cryptography", "musl-tools", "busybox-static", "mount", "procps", "strace"]
UNPACKAGED = ["/bin", "/sbin", "/lib", "/lib64", "/etc/passwd", "/etc/group", "/etc/hosts",
              "/etc/nsswitch.conf", "/etc/ld.so.cache", "/etc/alternatives/cc", "/usr/bin/cc"]
UNUSED = re.compile(r"/usr/share/(doc|info|locale|man|perl|zoneinfo)|.*/(lto1|.*lto-dump.*)$")
BUILT = ["cordon*", "libcordon*", "linux/*", "share/**/*", "tests/*"]


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def needed_packages():
    """PACKAGES and the essential ones, with all that they depend on."""
    fields = "${db:Status-Status}\t${Package}\t${binary:Package}\t${Essential}\t" \
             "${Pre-Depends},${Depends}\n"
    rows = [line.split("\t") for line in output_of("dpkg-query", "-Wf", fields).splitlines()]
    installed = {name: (full_name, essential, dependencies)
                 for status, name, full_name, essential, dependencies in rows
                 if status == "installed"}

    waiting = PACKAGES + output_of("scripts/install-packages", "--list", "build").split()
    waiting += [name for name in installed if installed[name][1] == "yes"]
    needed = set()
    while waiting:
        name = waiting.pop()
        if name not in needed:
            needed.add(name)
            names = re.findall(r"(?:^|[,|]) *([\w.+-]+)", installed[name][2])
            waiting += [other for other in names if other in installed]
    return [installed[name][0] for name in needed]


def with_bytecode(paths):
    """Without it, Python would compile each module under emulation."""
    for path in paths:
        yield path
        if path.suffix == ".py":
            yield from path.parent.glob(f"__pycache__/{path.stem}.*")


def host_files():
    listed = output_of("dpkg-query", "-L", *needed_packages()).splitlines()
    paths = [Path(line) for line in listed + UNPACKAGED
             if line.startswith("/") and not UNUSED.match(line)]
    # A package may list under /lib what lies in /usr/lib.
    return with_bytecode({path.parent.resolve() / path.name for path in paths})


def repository_files():
    sources = [path for path in ROOT.iterdir() if path.name not in ("build", ".git")]
    for path in sources:
        yield from [path, *path.rglob("*")]
    for pattern in BUILT:
        yield from (ROOT / "build").glob(pattern)


def main():
    def escape(path):
        return re.sub(r"[=\\]", r"\\\g<0>", str(path))

    for folder, top, paths in [("host-files", "/", host_files()),
                               ("repository-files", ROOT, repository_files())]:
        for path in sorted(set(paths)):
            if os.path.islink(path) or os.path.isfile(path):
                print(f"/{folder}/{escape(path.relative_to(top))}={escape(path)}")


if __name__ == "__main__":
    main()

"""Each of stress-ng's stressors, briefly, with its checks of what the kernel answers turned on."""

import re
import subprocess
import sys

from suite import Suite, main

# Some stressors take all that they can get, and the host may have other work.
CAPS = ["/usr/bin/prlimit", f"--as={768 << 20}", "--nproc=128", "--nofile=1024", "--core=0"]
OPERATIONS = 200
# These say that they could create no thread, if their first uses up the operations before
# pthread_create has returned. On another CPU it can do 200 in that time.
MORE_OPERATIONS = {"mutex": 100_000, "sem": 100_000}


class StressNg(Suite):
    name = "stress-ng"
    seconds = 40
    files = ["/usr/bin/stress-ng", "/usr/bin/prlimit", "/etc/passwd", "/etc/group"]
    left_out = {
        "mounts": ["bind-mount", "binderfs", "loop", "quota", "ramfs", "swap", "tmpfs", "umount",
                   "verity"],
        "namespaces": ["reboot", "unshare"],
        "kernel modules": ["af-alg", "dccp", "kvm", "sctp", "tun"],
    }
    # mmapfork takes all free memory whatever the caps. The rest hunt for bugs in the kernel.
    unsafe_on_host = ["mmapfork", "dev", "enosys", "opcode", "procfs", "sysbadaddr", "sysfs"]

    def cases(self):
        return subprocess.check_output(["stress-ng", "--stressors"], text=True).split()

    def command(self, case):
        operations = MORE_OPERATIONS.get(case, OPERATIONS)
        return [*CAPS, "/usr/bin/stress-ng", f"--{case}", "1", f"--{case}-ops", str(operations),
                "--timeout", "1", "--verify", "--oom-avoid", "--metrics-brief"]

    def passed(self, status, output):
        """A stressor that finds a feature missing says that it skips, and may still exit with 0."""
        ran = re.search(r"metrc: \[\d+\] [\w-]+ +\d+ ", output)
        return status == 0 and bool(ran) and not re.search(r"skipp(ing|ed)", output)


if __name__ == "__main__":
    sys.exit(main(StressNg()))

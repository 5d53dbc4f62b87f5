"""Runs 10,000 commands in one sandbox, watching its memory, and then 100 at once.

    python3 many_commands.py [COUNT]
"""

import os
import sys
from pathlib import Path

import cordon

SPEC = {"program": "cordon:shell", "files": [{"from": "/bin/busybox", "to": "/bin/sh"}]}
COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
AT_ONCE = 100
REPORTS = 5


def resident_kib(pid: int) -> int:
    """Of a process and all that it has started. The guest's memory is part of its monitor's."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    children = [int(child) for thread in Path(f"/proc/{pid}/task").iterdir()
                for child in (thread / "children").read_text().split()]
    return pages * os.sysconf("SC_PAGE_SIZE") // 1024 + sum(map(resident_kib, children))


with cordon.Sandbox(SPEC) as box:
    for number in range(1, COUNT + 1):
        assert box.run(f"echo {number}").text == f"{number}\n"
        if number % (COUNT // REPORTS) == 0:
            print(f"after {number} commands: {resident_kib(os.getpid())} KiB")

    # Each waits for a line, so all are running before any ends.
    jobs = [box.spawn("read number; echo $((number * number))") for _ in range(AT_ONCE)]
    print("running at once:", len(box.jobs()))
    for number, job in enumerate(jobs, 1):
        job.write(f"{number}\n")
    print("the sum of their squares:", sum(int(job.wait().stdout) for job in jobs))

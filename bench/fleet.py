"""
Many live tasks, each of which answers sums on its standard streams.

The streams are FIFOs, which are open here only during a request. Thousands of open pipes would be
copied into every new task's descriptor table, and counted as its time and memory.
"""

import os
import random
import select
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench import host, timing
from bench.harness import Bench, tethered
from bench.results import Failure
from bench.timing import Words


class Fleet:
    def __init__(self, bench: Bench, argv: Words) -> None:
        self.argv, self.env = tethered(argv), bench.env
        self.folder = Path(tempfile.mkdtemp(dir=bench.tmpfs))
        self.tasks: list["subprocess.Popen[bytes]"] = []

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *_: object) -> None:
        # A few at a time, since each needs a core to take its VM down. SIGTERM lets a launcher
        # wait for its own processes.
        batch = 8 * host.CORES
        while self.tasks:
            for task in self.tasks[-batch:]:
                task.terminate()
            for task in self.tasks[-batch:]:
                if task.returncode is None:
                    timing.await_exit(task)
                timing.end_group(task)
            del self.tasks[-batch:]

    def grow(self, count: int) -> str:
        """Starts tasks until `count` have answered once. If it stops short, it says why."""
        while len(self.tasks) < count:
            if host.spare_memory() <= 0:
                return "the host's free memory was down to its reserve"
            if host.spare_threads() <= 0:
                return "the host was near its limit on processes"
            self.start()
            if not self.answers(len(self.tasks) - 1):
                return f"task {len(self.tasks):,} did not answer"
        return ""

    def start(self) -> None:
        with ExitStack() as stack:
            stdin, stdout = self.fifos(len(self.tasks), stack, create=True)
            self.tasks.append(subprocess.Popen(self.argv, stdin=stdin, stdout=stdout, env=self.env,
                                               process_group=0))

    def fifos(self, index: int, stack: ExitStack, create: bool = False) -> list[int]:
        """Each is opened both ways, so that a task sees no end of file between requests."""
        fds = []
        for path in self.folder / f"{index}.in", self.folder / f"{index}.out":
            if create:
                os.mkfifo(path)
            fds.append(os.open(path, os.O_RDWR))
            stack.callback(os.close, fds[-1])
        return fds

    def answers(self, index: int) -> bool:
        """Asks a task for a sum that it has not seen."""
        if self.tasks[index].poll() is not None:
            return False
        number, answer = random.randrange(1 << 30), b""
        with ExitStack() as stack:
            request, reply = self.fifos(index, stack)
            ended = os.pidfd_open(self.tasks[index].pid)
            stack.callback(os.close, ended)
            os.write(request, f"{number} + {index}\n".encode())
            while (not answer.endswith(b"\n")
                   and reply in select.select([reply, ended], [], [], timing.TIMEOUT)[0]):
                answer += os.read(reply, 64)
        return answer == f"{number + index}\n".encode()

    def require(self, count: int) -> None:
        if reason := self.grow(count):
            raise Failure(f"cannot hold {count:,} tasks: {reason}")

    def processes(self) -> list[int]:
        """Every process of every task."""
        children: dict[int, list[int]] = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            except OSError:  # it has just ended
                continue
            children.setdefault(parent, []).append(int(stat.parent.name))
        found = [task.pid for task in self.tasks]
        for pid in found:
            found += children.get(pid, [])
        return found

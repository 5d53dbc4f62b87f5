"""Times commands as whole processes, interleaved."""

import os
import random
import select
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Callable, Iterator, Sequence

from bench.results import Failure

ROOT = Path(__file__).resolve().parent.parent
CORDON = Path(os.environ.get("BENCH_CORDON", ROOT / "build/cordon"))  # see compare.py
PROGRAMS = ROOT / "build/bench"
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
TIMEOUT = 120
FEWEST_ROUNDS = 3

Words = Sequence[str | Path]


@dataclass
class Command:
    label: str
    argv: Words
    against: str = ""             # the label of the command whose median divides this one's
    stdin: bytes = b""
    prints: bytes = b""           # what stdout must contain
    status: int = 0
    env: dict[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    every: int = 1                # a slow command runs in one round of this many
    files: Sequence[Path] = ()    # files and folders that it reads, which a cold run evicts
    within: Words = ()            # a prefix that is not timed, such as nsenter's
    workers: int = 1              # this many at once...
    launches: int = 1             # ...each run it this many times in turn
    tries: int = 1                # for a peer that fails now and then
    before: Callable[[], object] = lambda: None  # these two are not timed
    after: Callable[[], object] = lambda: None


def which(program: str | Path) -> Path:
    found = shutil.which(program, path=SYSTEM_PATH) or shutil.which(program)
    if not found:
        raise Failure(f"cannot find the program {program}")
    return Path(found)


def memory_file(content: bytes = b"") -> IO[bytes]:
    """Unlike a pipe, a file wakes no reader while the clock runs."""
    file = open(os.memfd_create("bench"), "r+b", buffering=0)
    os.pwrite(file.fileno(), content, 0)
    return file


def end_group(process: "subprocess.Popen[bytes]") -> None:
    """Until the leader is reaped, its group's id cannot have gone to anyone else."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def await_exit(process: "subprocess.Popen[bytes]") -> bool:
    """Popen.wait would poll, on a core that the command could use."""
    handle = os.pidfd_open(process.pid)
    ended = bool(select.select([handle], [], [], TIMEOUT)[0])
    os.close(handle)
    return ended and process.wait() == 0


def time_ms(command: Command, env: dict[str, str]) -> float:
    for _ in range(command.tries - 1):
        with suppress(Failure):
            return time_once_ms(command, env)
    return time_once_ms(command, env)


def time_once_ms(command: Command, env: dict[str, str]) -> float:
    command.before()
    with ExitStack() as stack:
        def start() -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
            clock = stack.enter_context(memory_file())
            process = subprocess.Popen(
                [*command.within, PROGRAMS / "stopwatch", str(clock.fileno()),
                 str(command.launches), str(command.status), program, *command.argv[1:]],
                stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=[clock.fileno()],
                env=env | command.env, cwd=command.cwd, process_group=0)
            stack.callback(end_group, process)
            return process, clock

        def content(file: IO[bytes]) -> bytes:
            return os.pread(file.fileno(), 1 << 20, 0)

        program = which(command.argv[0])
        stdin, stdout, stderr = (stack.enter_context(memory_file(initial))
                                 for initial in (command.stdin, b"", b""))
        workers = [start() for _ in range(command.workers)]
        succeeded = all(await_exit(process) for process, _ in workers)
        if not succeeded or command.prints not in content(stdout):
            what = f"did not print {command.prints!r}" if succeeded else "failed or hung"
            said = (content(stdout)[-1000:] + content(stderr)[-2000:]).decode(errors="replace")
            raise Failure(f"'{command.label}' {what}, so its time means nothing\n{said}".strip())
        starts, reaped, all_reaped = zip(*(map(int, content(clock).split())
                                           for _, clock in workers))
    command.after()
    # cordon answers for any process that outlives it. A peer is let off.
    return float(max(all_reaped if program == CORDON else reaped) - min(starts)) / 1e6


def sample(commands: Sequence[Command], rounds: int, seconds: float,
           run: Callable[[Command], float], fewest: int = FEWEST_ROUNDS) -> dict[str, list[float]]:
    """Each round is shuffled afresh, so all commands meet the same noise."""
    samples: dict[str, list[float]] = {command.label: [] for command in commands}
    if len(samples) != len(commands):
        raise Failure("two commands of one group have the same label")
    deadline = time.monotonic() + seconds
    shuffler = random.Random(0)
    for number in range(rounds):
        if number >= fewest and time.monotonic() > deadline:
            break
        due = [command for command in commands if number % command.every == 0]
        for command in shuffler.sample(due, len(due)):
            samples[command.label].append(run(command))
    return samples


def regular_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (each for each in path.rglob("*")
                        if each.is_file() and not each.is_symlink())
        else:
            yield path


def evict(files: Sequence[Path]) -> None:
    """Drops their clean pages from the page cache, except those that a process has mapped."""
    for path in files:
        fd = os.open(path, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)

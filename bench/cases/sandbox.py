"""A live sandbox, through the Python package: a command, a file each way, and its first answer."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from bench import results
from bench.harness import Bench
from bench.host import MIB
from bench.results import Failure, Group, Table
from bench.timing import CORDON, ROOT, Command

sys.path.insert(0, str(ROOT / "clients/python"))
import cordon as cordon  # noqa: E402

TRUE = "/usr/bin/true"


def shell_image(bench: Bench, memory: str = "512MiB") -> Path:
    return bench.image("shell", program="cordon:shell", files=[TRUE], limits={"memory": memory})


@contextmanager
def environment(bench: Bench) -> Iterator[None]:
    """The package then uses the case's folders. tempfile would remember an earlier case's."""
    with mock.patch.dict(os.environ, bench.env), mock.patch.object(tempfile, "tempdir", None):
        yield


@contextmanager
def sandbox(bench: Bench, image: Path) -> Iterator[cordon.Sandbox]:
    with environment(bench), cordon.Sandbox(image, program=CORDON) as box:
        yield box


def time_calls(bench: Bench, title: str, calls: dict[str, Callable[[], float]], rounds: int,
               baselines: dict[str, str]) -> Group:
    """Each call returns its own time in ms. They take turns in shuffled order, as commands do."""
    for call in calls.values():
        call()
    samples = bench.take_turns([Command(label, []) for label in calls],
                               bench.options.rounds or rounds, float("inf"),
                               lambda command: calls[command.label]())
    group = results.summarise(title, samples, baselines)
    bench.case.groups.append(group)
    return group


def ms_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def command(bench: Bench) -> None:
    def native() -> None:
        subprocess.run([TRUE], capture_output=True, check=True)

    with sandbox(bench, shell_image(bench)) as box:
        group = time_calls(bench, "A trivial command, with its output captured", {
            "subprocess.run": lambda: ms_of(native),
            "Sandbox.run": lambda: ms_of(lambda: box.run([TRUE])),
        }, bench.size(1000, 20), {"Sandbox.run": "subprocess.run"})
    bench.target("A trivial command", group.ratio("Sandbox.run", "subprocess.run"), "≤", 3,
                 "× subprocess.run")


def transfer(bench: Bench) -> None:
    mib = bench.size(128, 4)
    bench.need_tmpfs(3 * mib * MIB)
    data = random.Random(0).randbytes(mib * MIB)
    source, copy = bench.tmpfs / "source", bench.tmpfs / "copy"
    source.write_bytes(data)

    with sandbox(bench, shell_image(bench, "1GiB")) as box:
        group = time_calls(bench, f"A file of {mib} MiB", {
            "write_file": lambda: ms_of(lambda: box.write_file("/tmp/file", data)),
            "read_file": lambda: ms_of(lambda: box.read_file("/tmp/file")),
            "upload": lambda: ms_of(lambda: box.upload(source, "/tmp/file")),
            "download": lambda: ms_of(lambda: box.download("/tmp/file", copy)),
        }, bench.size(9, 1), {})
        if box.read_file("/tmp/file") != data or copy.read_bytes() != data:
            raise Failure("the file changed on its way, so its time means nothing")

    rates = {each.label: mib / each.p50_ms * 1000 for each in group.commands}
    bench.case.tables.append(Table(["Method", "MiB/s"], [[*row] for row in rates.items()]))
    bench.target("A file in, by the slower method", min(rates["write_file"], rates["upload"]), "≥",
                 500, "MiB/s")
    bench.target("A file out, by the slower method", min(rates["read_file"], rates["download"]),
                 "≥", 500, "MiB/s")


def first_answer(bench: Bench) -> None:
    shell, plain = shell_image(bench), bench.image("true", program=TRUE)

    def run() -> None:
        subprocess.run([CORDON, "run", plain], env=bench.env, capture_output=True, check=True)

    def start_and_run() -> float:
        start = time.perf_counter()
        with cordon.Sandbox(shell, program=CORDON) as box:
            box.run([TRUE])
            return (time.perf_counter() - start) * 1000

    with environment(bench):
        group = time_calls(bench, "From nothing to a command's result", {
            "cordon run": lambda: ms_of(run),
            "Sandbox": start_and_run,
        }, bench.size(200, 5), {"Sandbox": "cordon run"})
    bench.note("Both start from a built image, with no warm start, and are timed from Python.")
    bench.target("A sandbox's first command", group.ratio("Sandbox", "cordon run"), "≤", 2,
                 "× cordon run")

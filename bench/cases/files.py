"""
Files go in, are copied by the task, and come out. Four times the work should take four times as
long. All is on tmpfs, so the figures are cordon's and not the disk's. Neither amount fits in the
guest's memory, so both are spilled: work that does fit goes quicker. A small change to a
volume should cost little more among many files than among none.
"""

import os
import shutil
from pathlib import Path
from typing import Callable

from bench.harness import Bench
from bench.host import MIB
from bench.results import Failure
from bench.timing import CORDON, PROGRAMS, Command

FILE_SIZE = 500
FILES_PER_FOLDER = 1000


def write_tree(path: Path, count: int) -> None:
    for number in range(count):
        folder = path / str(number // FILES_PER_FOLDER)
        if number % FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / str(number)).write_bytes(os.urandom(FILE_SIZE))


def write_file(path: Path, mib: int) -> None:
    piece = os.urandom(MIB)
    with path.open("wb") as file:
        file.writelines(piece for _ in range(mib))


def compare(bench: Bench, title: str, unit: str, full: int, write: Callable[[Path, int], None],
            memory: str) -> float:
    """Returns the ratio of the full amount to a native copy."""
    image = bench.image("copy", program="/bin/busybox", args=["cp", "-r", "/in/data", "/out/data"],
                        grants={"in": {"input": "/in"}, "out": {"output": "/out", "size": "4GiB"}},
                        limits={"memory": memory})
    out, inputs = bench.tmpfs / "out", bench.tmpfs / "in"

    def sizes(folder: Path) -> list[bytes]:
        return sorted(bench.run("find", folder, "-type", "f", "-printf", r"%P %s\n").splitlines())

    def command(amount: int, against: str) -> Command:
        source = inputs / str(amount)
        source.mkdir(parents=True)
        write(source / "data", amount)
        expected = sizes(source)

        def check() -> None:
            if sizes(out) != expected:
                raise Failure(f"the copy of {amount:,} {unit} is not whole")
            shutil.rmtree(out)

        return Command(f"{amount:,} {unit}",
                       [CORDON, "run", "--bind", f"in={source}", "--bind", f"out={out}", image],
                       against, after=check)

    quarter = command(full // 4, "")
    whole = command(full, quarter.label)
    native = Command(f"{whole.label}, native `cp`",
                     ["busybox", "cp", "-r", inputs / str(full), out], after=whole.after)
    bare = Command(f"{whole.label}, a bare copy in",
                   [PROGRAMS / "snapshot", "copy", inputs / str(full), "1"], native.label)
    group = bench.measure(title, [quarter, whole, native, bare], rounds=3, seconds=20)
    bench.target(f"{whole.label} in and out", group.ratio(whole.label, quarter.label), "≤", 5,
                 "× a quarter as much")
    shutil.rmtree(inputs)
    return group.ratio(whole.label, native.label)


def files(bench: Bench) -> None:
    count, mib = bench.size(100_000, 4_000), bench.size(2048, 256)
    # The inputs, cordon's copy of one, what the guest spills, and the output.
    bench.need_tmpfs(5 * mib * MIB)
    ratio = compare(bench, f"A tree of {FILE_SIZE}-byte files, through 128 MiB of memory", "files",
                    count, write_tree, "128MiB")
    bench.target(f"{count:,} files in and out", ratio, "≤", 1.5, "× `cp -r`")
    compare(bench, f"One file, in and out, through {mib // 16} MiB of memory", "MiB", mib,
            write_file, f"{mib // 16}MiB")
    bench.note("A bare copy in is `bench/programs/snapshot.c`: what the host's kernel takes for an "
               "input's copy alone. The task's own `cp` and the output's files come on top, and "
               "are most of a native `cp`.")


def volume(bench: Bench) -> None:
    count, source = bench.size(30_000, 3_000), bench.tmpfs / "in"
    write_tree(source, count)
    image = bench.image("volume", program="/bin/busybox", args=["sh", "-c"], spawn=True,
                        grants={"in": {"input": "/in"}, "volume": {"volume": "/volume"}})

    for place, folder in ("on tmpfs", bench.tmpfs), ("on disk", bench.disk):
        def command(label: str, name: str, script: str, against: str = "") -> Command:
            return Command(label, [CORDON, "run", "--without", "in", "--bind",
                                   f"volume={folder / name}", image, "--", script], against)

        for name in "appended", "added":
            bench.run(CORDON, "run", "--bind", f"in={source}", "--bind", f"volume={folder / name}",
                      image, "--", "cp -r /in/. /volume; : > /volume/log")

        append = "echo line >> /volume/log"
        empty = command("a line, in an empty volume", "empty", append)
        full = command(f"a line, among {count:,} files", "appended", append, empty.label)
        added = command(f"a new file, among {count:,}", "added", "mktemp -p /volume", empty.label)
        group = bench.measure(f"Changing a volume {place}", [empty, full, added], rounds=21,
                              seconds=8)
        bench.target(f"Appending a line in a volume of {count:,} files, {place}",
                     group.ratio(full.label, empty.label), "≤", 3, "× an empty one")

        lines, files = map(int, bench.run(
            *command("", "appended", "wc -l < /volume/log; find /volume -type f | wc -l").argv
        ).split())
        if lines < group[full.label].runs or files != count + 1:
            raise Failure(f"the volume has {lines} lines and {files} files")

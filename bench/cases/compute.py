"""Work that keeps a core busy."""

import os

from bench.harness import PYTHON, PYTHON_LIBRARY, Bench
from bench.host import MIB
from bench.timing import CORDON, PROGRAMS, Command

NEIGHBOUR = "i=0; while [ $i -lt {} ]; do i=$((i + 1)); done"
# Runs the shell command $1 once the task that the other arguments start has printed a line.
BESIDE = """
coproc { exec "${@:2}"; }
spinner=$COPROC_PID
read -r -u "${COPROC[0]}" && sh -c "$1" || exit
kill "$spinner"
wait "$spinner"
[ $? = 143 ]
"""


def compute(bench: Bench) -> None:
    program = bench.image("compute", program=PROGRAMS / "compute")
    python = bench.image("python", program=PYTHON, files=[PYTHON_LIBRARY])
    loop = f"print(sum(i * i % 7 for i in range({bench.size(40_000_000, 4_000_000)})))"
    works = {
        "arithmetic": (program, PROGRAMS / "compute", ["arithmetic", str(bench.size(1000, 100))]),
        "sorting 32 MiB": (program, PROGRAMS / "compute", ["sort", str(bench.size(4, 1))]),
        "a Python loop": (python, PYTHON, ["-c", loop]),
    }
    commands = []
    for work, (image, native, args) in works.items():
        commands += [Command(f"{work}, native", [str(native), *args]),
                     Command(f"{work}, cordon", [CORDON, "run", image, "--", *args],
                             f"{work}, native")]
    group = bench.measure("Compute-bound work, start included", commands, rounds=5, seconds=45)
    for work in works:
        bench.target(f"Compute: {work}", 100 * group.ratio(f"{work}, native", f"{work}, cordon"),
                     "≥", 97, "% of native speed")


def read(bench: Bench) -> None:
    """The image is on tmpfs, which stands for a warm page cache and spares the disk."""
    mib = bench.size(1024, 128)
    bench.need_tmpfs(3 * mib * MIB)
    with (bench.tmpfs / "data").open("wb") as data:
        data.writelines(os.urandom(MIB) for _ in range(mib))
    image = bench.image("read", folder=bench.tmpfs, program="/bin/busybox", files=["data"],
                        args=["dd", "if=/data", "of=/dev/null", "bs=128k"])
    group = bench.measure(f"Reading {mib:,} MiB of the image in order, verified", [
        Command("SHA-256 alone", [PROGRAMS / "sha256", str(mib)]),
        Command("cordon", [CORDON, "run", image], "SHA-256 alone")], rounds=7, seconds=15)
    hashed, verified = (mib * MIB / each.p50_ms / 1e6 for each in group.commands)
    bench.note(f"That is {verified:.2f} GB/s, where one core hashes {hashed:.2f} GB/s.")
    bench.target("Sequential read of the image, verified", 100 * verified / hashed, "≥", 60,
                 "% of the SHA-256 rate")


def neighbour(bench: Bench) -> None:
    image = bench.image("spinner", program="/bin/busybox",
                        args=["sh", "-c", "echo; while :; do :; done"])
    work = NEIGHBOUR.format(bench.size(300_000, 50_000))
    pinned = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    beside = ["bash", "-c", BESIDE, "beside", work, str(CORDON), "run", str(image)]
    group = bench.measure("A native neighbour on the core of a spinning task", [
        Command("alone", ["sh", "-c", work], within=pinned),
        Command("beside `cpu: 25%`", [*beside, "--limit", "cpu=25%"], "alone", within=pinned),
        Command("beside no limit", beside, "alone", within=pinned)], rounds=15, seconds=35)
    bench.target("A neighbour beside `cpu: 25%`", 100 * group.ratio("alone", "beside `cpu: 25%`"),
                 "≥", 70, "% of its speed alone")

"""Starts of a fresh task, with verification and the jail on, beside every peer."""

import os
from pathlib import Path

from bench import host, peers, timing
from bench.harness import PYTHON, PYTHON_LIBRARY, Bench
from bench.peers import BARE
from bench.results import Failure, Group
from bench.timing import CORDON, PROGRAMS, Command

TITLES = {"empty": "An empty static program", "python": "`python3 -c pass`", "node": "`node -e 0`"}
IMAGE, SPEC = "cordon, image", "cordon, cached spec"
DEBIAN_NODE_MODULES = Path("/usr/share/nodejs")  # a self-contained Node has none


def build(bench: Bench, work: str) -> tuple[Path, list[str]]:
    works: dict[str, tuple[list[str], list[object]]] = {
        "empty": (["/empty"], [{"from": PROGRAMS / "empty", "to": "/empty"}]),
        "python": ([PYTHON, "-c", "pass"], [PYTHON_LIBRARY]),
        "node": (["/usr/bin/node", "-e", "0"],
                 [DEBIAN_NODE_MODULES] if DEBIAN_NODE_MODULES.exists() else []),
    }
    argv, files = works[work]
    return bench.image(work, program=argv[0], args=argv[1:], files=files), argv


def cordon_commands(bench: Bench, image: Path) -> list[Command]:
    spec, cache = image.with_suffix(".yaml"), bench.disk / f"{image.stem}.cache"
    from_spec = Command(SPEC, [CORDON, "run", "--source", PROGRAMS, spec],
                        env={"XDG_CACHE_HOME": str(cache)},
                        files=[CORDON, CORDON.with_name("cordon-cache"), spec, cache])
    timing.time_ms(from_spec, bench.env)  # fills the cache
    return [Command(IMAGE, [CORDON, "run", image], files=[CORDON, image]), from_spec]


def compare(bench: Bench, work: str, rounds: int, every: int, seconds: int,
            cold: bool = False) -> Group:
    """The slow peers run in one round of `every`."""
    image, argv = build(bench, work)
    root = bench.unpack(image)
    commands = [peers.native(root, argv), peers.bubblewrap(bench, root, argv),
                *cordon_commands(bench, image),
                peers.bubblewrap(bench, root, argv, bare=True), peers.bare_start(bench, image),
                peers.gvisor(bench, root, argv, every)]
    if work == "empty":
        commands += [peers.floor(), peers.qemu(bench, every)]
    commands += peers.of_the_user(bench, work, root, argv)
    for command in commands:
        command.against = "" if command.label == BARE else BARE
    return bench.measure(TITLES[work] + (", cold page cache" if cold else ""), commands, rounds,
                         seconds, cold)


def empty(bench: Bench) -> None:
    group = compare(bench, "empty", rounds=600, every=6, seconds=55)
    bench.target("Empty static program", group.ratio(IMAGE, BARE), "≤", 0.9, f"× {BARE}")
    bench.target("Empty static program, p99", group[IMAGE].p99_ms / group[IMAGE].p50_ms, "≤", 2,
                 "× its p50")
    bench.target("Empty static program", group.ratio(IMAGE, "KVM floor"), "≤", 2, "× the KVM floor")
    bench.note("The verified floor alone takes "
               f"{group.ratio('verified floor', 'KVM floor'):.2f}× the KVM floor.")


def runtime(bench: Bench, work: str, rounds: int, every: int, goal: float) -> None:
    group = compare(bench, work, rounds, every, seconds=45)
    bench.target(TITLES[work], group.ratio(IMAGE, "bubblewrap"), "≤", goal, "× bubblewrap")
    bench.target(TITLES[work], group.ratio(IMAGE, "gVisor"), "<", 1, "× gVisor")
    least = group.ratio("verified floor", "bubblewrap") + group.ratio("native", "bubblewrap")
    bench.note(f"The verified floor and the native program together take {least:.2f}× bubblewrap.")


def python(bench: Bench) -> None:
    runtime(bench, "python", rounds=100, every=1, goal=1.25)


def node(bench: Bench) -> None:
    bench.note(f"Node is {bench.run('/usr/bin/node', '--version').decode().strip()}.")
    runtime(bench, "node", rounds=100, every=10, goal=1.5)


def require_eviction(bench: Bench) -> None:
    """Some file systems, tmpfs for one, take the advice to evict and do nothing."""
    with (bench.disk / "probe").open("w+b", buffering=0) as probe:
        probe.write(os.urandom(host.MIB))
        os.fsync(probe.fileno())
        timing.evict([bench.disk / "probe"])
    if int(bench.run("fincore", "--bytes", "--noheadings", "--output=RES", bench.disk / "probe")):
        raise Failure(f"the file system of {bench.disk} does not let go of cached pages")


def cold(bench: Bench) -> None:
    require_eviction(bench)
    compare(bench, "empty", rounds=100, every=5, seconds=20, cold=True)
    compare(bench, "python", rounds=100, every=5, seconds=30, cold=True)
    compare(bench, "node", rounds=10, every=1, seconds=15, cold=True)


def launches(bench: Bench) -> None:
    image, argv = build(bench, "empty")
    root = bench.unpack(image)
    commands = [peers.bubblewrap(bench, root, argv), peers.bubblewrap(bench, root, argv, bare=True),
                Command("cordon", [CORDON, "run", image], against="bubblewrap")]
    workers, each = 2 * host.CORES, bench.size(100, 25)
    for command in commands:
        command.workers, command.launches = workers, each
    group = bench.measure(f"{workers * each:,} launches of an empty program, {workers} at a time",
                          commands, rounds=10, seconds=45)
    rates = {burst.label: workers * each / burst.p50_ms * 1000 for burst in group.commands}
    bench.note(f"That is {rates['cordon']:,.0f} launches a second for cordon, "
               f"{rates['bubblewrap']:,.0f} for bubblewrap, and {rates[BARE]:,.0f} for a bare one.")
    bench.target("Launches a second on all cores", rates["cordon"] / rates["bubblewrap"], "≥", 1.2,
                 "× bubblewrap")


def scale(bench: Bench) -> None:
    """The images are on tmpfs, which stands for a warm page cache and spares the disk."""
    mib = bench.size(1024, 64)
    bench.need_tmpfs(2 * mib * host.MIB)
    ballast = bench.tmpfs / "ballast"
    with ballast.open("wb") as file:
        file.truncate(mib * host.MIB)

    def command(label: str, name: str, against: str, **spec: object) -> Command:
        image = bench.image(name, folder=bench.tmpfs, program=PROGRAMS / "empty", **spec)
        return Command(label, [CORDON, "run", image], against)

    small = "small image, 512 MiB of memory"
    large = [command(f"{mib:,} MiB image", "image", small, files=[ballast]),
             command("4 GiB of memory", "memory", small, limits={"memory": "4GiB"})]
    if (bench.tmpfs / "image.img").stat().st_size < mib * host.MIB:
        raise Failure("the builder left the ballast out, so the image is not large")
    group = bench.measure("An empty program, by image size and memory limit",
                          [command(small, "small", ""), *large], rounds=500, seconds=12)
    for each in large:
        bench.target(f"Start, {each.label}", group.ratio(each.label, small), "≤", 1.1,
                     "× a small task")

"""Warm starts of the Python notebook, each of which answers one expression."""

from pathlib import Path

from bench import peers
from bench.harness import PYTHON, Bench
from bench.host import MIB
from bench.timing import CORDON, PROGRAMS, Command

CELLS = CORDON.with_name("cordon-cells.py")
LEAVE = b"; import os; os._exit(0)"
PLACES = 200  # under PVM the cell takes about so many faults: kvmmmu:kvm_mmu_pagetable_walk


def bare_warm(bench: Bench, image: Path) -> Command:
    bench.run(CORDON, "run", "--warm", image)
    [saved] = Path(bench.env["HOME"], ".cache/cordon/warm").iterdir()
    bench.note(f"The bare warm start has no launcher, jail or kernel. It copies the same "
               f"{saved.stat().st_size / MIB:.1f} MiB into a VM, and reads {PLACES} places of it.")
    return Command("a bare warm start", [PROGRAMS / "bare_warm", saved, str(PLACES)], peers.BARE)


def warm(bench: Bench) -> None:
    image = bench.notebook()
    cell = b"print(6 * 7, flush=True)"
    ways = {"`os._exit`": (cell + LEAVE, 0.3), "normal exit": (cell, 0.75)}
    root, cold = bench.unpack(image), [PYTHON, "-c", "pass"]
    usual = peers.bubblewrap(bench, root, cold)
    usual.against = peers.BARE
    group = bench.measure("Python from a warm start, beside bubblewrap's `python3 -c pass`", [
        peers.bubblewrap(bench, root, cold, bare=True), usual, bare_warm(bench, image),
        *(Command(f"cordon, {way}", [CORDON, "run", "--warm", image], peers.BARE, stdin, b"42\n")
          for way, (stdin, _) in ways.items())], rounds=300, seconds=15)
    for way, (_, goal) in ways.items():
        bench.target(f"Warm Python, {way}", group.ratio(f"cordon, {way}", "bubblewrap"), "≤", goal,
                     "× bubblewrap")


def pandas(bench: Bench) -> None:
    cell = b"print(pandas.Series([10, 32]).sum(), flush=True)" + LEAVE
    group = bench.measure("pandas, one expression", [
        Command("native", [PYTHON, CELLS, "pandas"], "", cell, b"42\n", every=5),
        Command("cordon, warm", [CORDON, "run", "--warm", bench.notebook("pandas")], "native",
                cell, b"42\n")], rounds=50, seconds=12)
    bench.target("Warm pandas", group.ratio("cordon, warm", "native"), "≤", 0.1, "× native")

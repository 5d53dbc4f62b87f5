"""
What a checkpoint and a rollback cost, by how much has changed and by the memory limit.

The launcher times both, from its request to the monitor's answer. What they leave to the next
step's page faults shows in that step's time.
"""

import json
import subprocess
import time
from typing import Any, NamedTuple

from bench.harness import PYTHON, PYTHON_LIBRARY, Bench
from bench.host import MIB
from bench.results import Failure, Table, percentile
from bench.timing import CORDON, Command


class Cost(NamedTuple):
    mib: float
    ms: float
    rest_ms: float  # of the whole request


class Steps:
    """A client of `cordon steps`."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.requests, self.replies = process.stdin, process.stdout

    def call(self, **request: object) -> Any:
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.flush()
        for reply in map(json.loads, self.replies):
            if "event" not in reply:
                if not reply["ok"] or reply.get("stderr"):
                    raise Failure(f"cordon steps replied {reply}")
                return reply
        raise Failure("cordon steps ended without a reply")

    def cost(self, **request: object) -> Cost:
        start = time.perf_counter()
        cost = self.call(**request)["cost"]
        ms = cost["us"] / 1000
        return Cost(cost["changed"] / MIB, ms, (time.perf_counter() - start) * 1000 - ms)


def median_costs(bench: Bench, task: Steps, memory: str, mib: int, rounds: int) -> list[Cost]:
    """Of a cell after a rollback, of the same cell after a checkpoint, and of the rollback."""
    # Each page gets content of its own, so that none is saved by being a duplicate.
    base = task.call(op="step", input=f"import os; data = bytearray(os.urandom({mib * MIB}))")
    cell = f"data[::4096] = os.urandom({mib * MIB // 4096})"
    costs: list[tuple[Cost, Cost, Cost]] = []

    def run(_: Command) -> float:
        costs.append((task.cost(op="step", input=cell), task.cost(op="step", input=cell),
                      task.cost(op="rollback", step=base["step"])))
        return sum(cost.ms + cost.rest_ms for cost in costs[-1])

    label = f"Two steps of {mib} MiB and a rollback, in {memory}"
    bench.take_turns([Command(label, [])], rounds, float("inf"), run)
    return [Cost(*(percentile(values, 50) for values in zip(*column))) for column in zip(*costs)]


def steps(bench: Bench) -> None:
    rounds = bench.options.rounds or bench.size(21, 3)
    image = bench.image("cells", program=PYTHON, args=["/.cordon/cells.py"],
                        files=[PYTHON_LIBRARY, "cordon:cells.py"], limits={"memory": "4GiB"})
    rows: list[list[str | float]] = []
    shares: dict[str, list[float]] = {"Checkpoint": [], "Rollback": []}
    for memory in "512MiB", "4GiB":
        for mib in 0, 2, 16:
            with bench.server(CORDON, "steps", "--limit", f"memory={memory}", image) as process:
                first, second, rollback = median_costs(bench, Steps(process), memory, mib, rounds)
            rows.append([memory, second.mib, second.ms, rollback.mib, rollback.ms, second.rest_ms,
                         first.rest_ms])
            for name, cost in ("Checkpoint", second), ("Rollback", rollback):
                shares[name].append(cost.ms / (1 + 2 * cost.mib))
    bench.case.tables.append(Table([
        "Memory limit", "Checkpoint, MiB", "ms", "Rollback, MiB", "ms",
        "Cell after a checkpoint, ms", "After a rollback, ms"], rows))
    bench.note(f"Each is the median of {rounds} steps of the Python notebook, by the launcher's "
               "clock. The cell rewrites one byte of each changed page.")
    for name, each in shares.items():
        bench.target(f"{name}, at worst", max(each), "≤", 1, "× (1 ms + 2 ms a changed MiB)")

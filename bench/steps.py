"""Usage: steps.py CORDON IMAGE, for an image of the Python notebook. Prints medians.

A checkpoint and a rollback are timed by the launcher, from its request to the monitor's answer. The
page faults of the next step are the difference between a cell that follows a rollback and the same
cell after a plain checkpoint. Before the second, a checkpoint has only write-protected memory.
"""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

MIB = 1 << 20
ROUNDS = 21


def measure(memory: str, mib: int) -> None:
    command = [sys.argv[1], "steps", "--limit", f"memory={memory}", sys.argv[2]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cordon:
        def call(**request: object) -> Any:
            assert cordon.stdin and cordon.stdout
            start = time.perf_counter()
            cordon.stdin.write(json.dumps(request).encode() + b"\n")
            cordon.stdin.flush()
            while "event" in (reply := json.loads(cordon.stdout.readline())):
                pass
            assert reply["ok"] and not reply.get("stderr"), reply
            cost = reply["cost"]["us"] / 1000
            return {"step": reply["step"], "ms": cost, "mib": reply["cost"]["changed"] / MIB,
                    "rest": (time.perf_counter() - start) * 1000 - cost}

        # Each page gets content of its own, so that none is saved by being a duplicate.
        base = call(op="step", input=f"import os; data = bytearray(os.urandom({mib * MIB}))")
        cell = f"data[::4096] = os.urandom({mib * MIB // 4096})"
        rounds = []
        for _ in range(ROUNDS):
            first, second = call(op="step", input=cell), call(op="step", input=cell)
            rounds.append((first, second, call(op="rollback", step=base["step"])))
        cordon.communicate()

    def median(index: int, name: str) -> float:
        return float(statistics.median(each[index][name] for each in rounds))

    row = f"  {memory:>7}"
    for index in 1, 2:
        goal = 1 + 2 * median(index, "mib")
        verdict = "within" if median(index, "ms") <= goal else "MISSES"
        row += f" {median(index, 'mib'):7.2f} {median(index, 'ms'):7.2f} ({verdict} {goal:5.1f})"
    print(f"{row} {median(1, 'rest'):10.2f} {median(0, 'rest'):10.2f}")


def main() -> None:
    print(f"\nSteps, median of {ROUNDS}")
    print(f"{'checkpoint':>25}{'rollback':>31}{'next cell, ms, after':>37}")
    print(f"  {'memory':>7}" + f"{'MiB':>8}{'ms':>8}{'':15}" * 2 + " checkpoint   rollback")
    for memory in "512MiB", "4GiB":
        for mib in 0, 2, 16:
            measure(memory, mib)


main()

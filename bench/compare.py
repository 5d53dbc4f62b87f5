"""Compares this build of cordon with another, command by command, in pairs of runs."""

import argparse
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from bench import report, results, timing
from bench.cases import CASES, case_name
from bench.results import Case, Failure, percentile
from bench.running import keep_others_out
from bench.timing import CORDON, ROOT, Command

CONFIDENCE = 0.95
FEWEST_PAIRS = 6  # with fewer, not even the extremes hold the median with that confidence
MOST_PAIRS = 1000
COLUMNS = ["Case", "Work", "Pairs", "Base", "This build", "Ratio", "95% interval"]

Row = list[str | float]


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """By the sign test: each sample is as likely to lie below the true median as above it."""
    count, left_out = len(samples), 0
    below = 1 + count  # the ways for at most left_out + 1 samples to lie below
    while 2 * below / 2 ** count <= 1 - CONFIDENCE:
        left_out += 1
        below += math.comb(count, left_out + 1)

    ordered = sorted(samples)
    return ordered[left_out], ordered[-1 - left_out]


@dataclass
class Pairs:
    base: list[float]
    this: list[float]

    def cells(self) -> Row:
        ratios = [this / base for base, this in zip(self.base, self.this)]
        low, high = median_interval(ratios)
        return [len(ratios), f"{results.figure(percentile(self.base, 50))} ms",
                f"{results.figure(percentile(self.this, 50))} ms",
                f"{percentile(ratios, 50):.3f}", f"{low:.3f} to {high:.3f}"]


def take_pairs(base: Callable[[], float], this: Callable[[], float], seconds: float) -> Pairs:
    """The two runs of a pair follow each other at once, in either order, and so meet like noise."""
    runs = {"base": base, "this": this}
    samples = timing.sample([Command(label, []) for label in runs], MOST_PAIRS, seconds,
                            lambda command: runs[command.label](), FEWEST_PAIRS)
    return Pairs(**samples)


class Build:
    """A process of side.py. It runs only while it is waited for, so it never disturbs the other."""

    def __init__(self, stack: ExitStack, cordon: Path, name: str, smoke: bool) -> None:
        self.process = stack.enter_context(subprocess.Popen(
            [sys.executable, "-m", "bench.side", name, "smoke" if smoke else "full"], cwd=ROOT,
            env=os.environ | {"BENCH_CORDON": str(cordon)}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.state = self.hear()

    def hear(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise Failure("one of the two builds failed")

    def ask(self, label: str | None) -> Any:
        print(json.dumps(label), file=self.process.stdin, flush=True)
        return self.hear()

    def runner(self, label: str) -> Callable[[], float]:
        return lambda: float(self.ask(label))

    def go_to_next_group(self) -> None:
        self.state = self.ask(None)


def timed_rows(case: Case, groups: list[dict[str, Pairs]]) -> Iterator[Row]:
    """Not every case makes a titled group of each set of commands. Then the labels say enough."""
    titled = len(case.groups) == len(groups)
    for number, group in enumerate(groups):
        for label, pairs in group.items():
            yield [f"{case.groups[number].title}: {label}" if titled else label, *pairs.cells()]


def untimed_rows(base: Case, this: Case) -> Iterator[Row]:
    for old, new in zip(base.targets, this.targets):
        figures = [f"{results.figure(each.measured)} {each.unit}" for each in (old, new)]
        yield [new.work, 1, *figures, f"{new.measured / old.measured:.3f}", ""]


def compare_case(name: str, base_program: Path, smoke: bool, seconds: float) -> list[Row]:
    groups = []
    with ExitStack() as stack:
        base, this = (Build(stack, program, name, smoke) for program in (base_program, CORDON))
        while labels := this.state.get("labels"):
            if base.state.get("labels") != labels:
                raise Failure("the two builds do not time the same commands")
            groups.append({label: take_pairs(base.runner(label), this.runner(label), seconds)
                           for label in labels})
            base.go_to_next_group()
            this.go_to_next_group()

    old, new = (results.case_from_json(build.state["case"]) for build in (base, this))
    rows = timed_rows(new, groups) if groups else untimed_rows(old, new)
    return [[f"`{name}`", *row] for row in rows]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench.compare", description=__doc__)
    parser.add_argument("base", type=Path, help="the other build's cordon")
    parser.add_argument("cases", nargs="*", type=case_name, metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--smoke", action="store_true", help="small sizes")
    parser.add_argument("--seconds", type=float, default=15, help="for each command")
    return parser.parse_intermixed_args()


def main() -> int:
    arguments = parse_arguments()
    try:
        keep_others_out()
    except Failure as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1

    failed = []
    for name in arguments.cases or CASES:
        try:
            rows = compare_case(name, arguments.base.resolve(), arguments.smoke, arguments.seconds)
            print(f"{report.table(COLUMNS, rows)}\n", flush=True)
        except Failure as error:
            print(f"bench: {name}: {error}\n", file=sys.stderr)
            failed.append(name)

    if failed:
        print(f"bench: these cases failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

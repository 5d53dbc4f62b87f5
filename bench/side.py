"""
One side of a comparison: it runs a case with the build that BENCH_CORDON names.

Where the case would time a group, this prints the labels of the commands that use cordon, and then
runs whichever its stdin asks for, until null. Last it prints the case. Each message is a line
of JSON.
"""

import json
import math
import sys
from dataclasses import asdict
from typing import Callable, Sequence

from bench.harness import Bench, Options
from bench.results import Failure
from bench.running import run_case
from bench.timing import CORDON, Command

TASKS = 400  # both sides hold theirs at once


def uses_cordon(command: Command) -> bool:
    """One with no words is a call of a client."""
    return not command.argv or str(CORDON) in map(str, command.argv)


def say(message: object) -> None:
    print(json.dumps(message), flush=True)


class Side(Bench):
    def sample(self, commands: Sequence[Command], rounds: int, seconds: float,
               cold: bool = False) -> dict[str, list[float]]:
        """The peers are not run."""
        ours = super().sample(list(filter(uses_cordon, commands)), rounds, seconds, cold)
        return {command.label: ours.get(command.label, [math.nan]) for command in commands}

    def take_turns(self, commands: Sequence[Command], rounds: int, seconds: float,
                   run: Callable[[Command], float]) -> dict[str, list[float]]:
        by_label = {command.label: command for command in commands}
        samples: dict[str, list[float]] = {label: [] for label in by_label}
        say({"labels": list(by_label)})

        while label := json.loads(input()):
            samples[label].append(run(by_label[label]))
            say(samples[label][-1])
        return samples


def main(name: str, size: str) -> int:
    try:
        say({"case": asdict(run_case(name, Options(size == "smoke", tasks=TASKS), Side))})
    except Failure as error:
        print(f"bench: {name}, with {CORDON}: {error}", file=sys.stderr)
        return 1
    except EOFError:
        return 1  # The other side has failed, and has said why.
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

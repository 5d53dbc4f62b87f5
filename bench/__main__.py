"""Runs the benchmarks, and merges their figures into the results of earlier runs."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path

from bench import peers, publish, report, results
from bench.cases import CASES, case_name
from bench.harness import Options
from bench.results import Failure
from bench.running import keep_others_out, run_case
from bench.timing import PROGRAMS, ROOT


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    parser.add_argument("cases", nargs="*", type=case_name, metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--smoke", action="store_true", help="few rounds and small sizes")
    parser.add_argument("--rounds", type=positive, help="this many, however long they take")
    parser.add_argument("--tasks", type=positive, help="how many `memory` and `density` start")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="commands of your own, in TOML")
    parser.add_argument("--publish", action="store_true", help="copy the results into docs/")
    return parser.parse_args()


def run(names: list[str], options: Options, folder: Path) -> int:
    """A case that fails loses its earlier figures, and does not stop the others."""
    if options.peers:
        peers.read_peers(options.peers)
    keep_others_out()
    folder.mkdir(exist_ok=True)
    cases, failed = results.load(folder / "results.json"), []
    # If memory does run out, the kernel is to pick the benchmark and its tasks.
    Path("/proc/self/oom_score_adj").write_text("1000")
    for name in names:
        try:
            cases[name] = case = run_case(name, options)
            print(f"### {name} ({case.seconds:.0f} s)\n\n{report.figures(case, set())}\n")
        except (Failure, OSError, subprocess.TimeoutExpired) as error:
            print(f"bench: {name}: {error}\n", file=sys.stderr)
            cases.pop(name, None)
            failed.append(name)
        sys.stdout.flush()
        cases = {each: cases[each] for each in CASES if each in cases}
        publish.write(folder, cases)
    fresh = {name: case for name, case in cases.items() if name in names}
    print(f"{report.targets(fresh)}\n\n{report.provenance(fresh)}")
    print(f"It took {sum(case.seconds for case in fresh.values()):.0f} s. See {folder}.")
    if failed:
        print(f"bench: these cases failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def main() -> int:
    arguments = parse_arguments()
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    options = Options(arguments.smoke, arguments.rounds, arguments.tasks, arguments.peers)
    folder = PROGRAMS / ("smoke" if options.smoke else "results")
    try:
        if arguments.publish:
            publish.publish(results.load(folder / "results.json"), list(CASES), ROOT)
            return 0
        return run(arguments.cases or list(CASES), options, folder)
    except (Failure, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

"""Runs the proofs, and checks the proofs themselves. See docs/proofs.md."""

import argparse
import concurrent.futures
import functools
import itertools
import os
import sys

import cbmc
import harness
import reachable
from harness import Mistake

resolve_includes = functools.cache(harness.resolve_includes)


def run_proof(proof, with_mutants):
    """Returns its result, what is wrong with it, and how each mutant fails."""
    lines = resolve_includes(proof.path)
    for guard, _ in proof.mutants():
        harness.find_guard(lines, guard)

    result = cbmc.check(proof, harness.program_text(proof, lines), is_mutant=False)
    problems = result.failures + [f"no run gets to: {label}" for _, function, label in result.missed
                                  if function == proof.function]
    if not problems and not any(function == proof.function for _, function, _ in result.reached):
        problems.append("it has no claim or probe of its own, to show that some run gets there")

    failures = []
    for mutant in proof.mutants() if with_mutants and not problems else []:
        broken = cbmc.check(proof, harness.program_text(proof, lines, mutant), is_mutant=True)
        result.seconds += broken.seconds
        failures += [f"without `{mutant[0]}`: {failure}" for failure in broken.failures]
        if not broken.failures:
            problems.append("it still holds with `{1}` in place of `{0}`".format(*mutant))
    return result, problems, failures


def attempt(proof, with_mutants):
    reasons = proof.values("Rejected")
    try:
        result, problems, failures = run_proof(proof, with_mutants or bool(reasons))
    except Mistake as mistake:
        return cbmc.Result(), [str(mistake)], []

    if not reasons:
        return result, problems, failures
    if any(reasons[0] in problem for problem in problems):
        return cbmc.Result(seconds=result.seconds), [], []
    return cbmc.Result(), [f"it should have been rejected with: {reasons[0]}", *problems], []


def claims_never_reached(results, whole_files):
    """A claim in a helper may be for only one of a file's proofs, so this needs the whole file."""
    reached = {tuple(probe) for result in results for probe in result.reached}
    missed = {tuple(probe) for result in results for probe in result.missed} - reached
    return sorted((file, function, label) for file, function, label in missed
                  if file in whole_files)


def list_unproved(results):
    proved = {(file, function) for result in results for file, function, _ in result.reached}
    functions = reachable.guest_reachable()
    unproved = sorted(functions - proved)
    for file, pairs in itertools.groupby(unproved, key=lambda pair: pair[0]):
        print(f"NO PROOF  {file}:", *(function for _, function in pairs))
    print(f"{len(functions)} functions of the monitor are within a guest's reach,"
          f" and {len(unproved)} of them have no proof")
    return len(unproved)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="harnesses such as virtq, or proofs: virtq.peek")
    parser.add_argument("--quick", action="store_true", help="leave out those marked Slow")
    parser.add_argument("--no-mutants", action="store_true", help="take no guards out")
    parser.add_argument("--verbose", action="store_true", help="say how each mutant fails")
    parser.add_argument("--trace", metavar="PROPERTY", help="show a run that breaks it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser.parse_args()


def choose(proofs, options):
    for name in options.names:
        if not any(name in (proof.name, proof.path.stem) for proof in proofs):
            sys.exit(f"There is no proof or harness named {name}")
    if options.names:
        proofs = [proof for proof in proofs if {proof.name, proof.path.stem} & set(options.names)]
    return [proof for proof in proofs if not (options.quick and proof.values("Slow"))]


def run_all(proofs, options):
    """Prints each result. Returns those that hold, the number of mutants, and the failed proofs."""
    results, mutants, failed = [], 0, []
    run = functools.partial(attempt, with_mutants=not options.no_mutants)
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        for proof, (result, problems, failures) in zip(proofs, pool.map(run, proofs)):
            verdict = "FAILED" if problems else "refused" if proof.values("Rejected") else "proved"
            print(f"{verdict:8}{proof.name:32} {result.checks:5} checks {result.seconds:6.1f} s")
            for line in problems[:6] + (failures if options.verbose else []):
                print(f"    {line}")
            sys.stdout.flush()

            mutants += len(failures)
            if problems:
                failed.append(proof)
            elif verdict == "proved":
                results.append(result)
    return results, mutants, failed


def main():
    options = parse_options()
    everything = harness.all_proofs()
    proofs = choose(everything, options)
    if options.trace:
        text = harness.program_text(proofs[0], resolve_includes(proofs[0].path))
        print(cbmc.trace(proofs[0], text, options.trace))
        return 0

    results, mutants, failed = run_all(proofs, options)

    partial = {proof.path for proof in everything if proof not in proofs or proof in failed}
    whole_files = {str(proof.path.relative_to(harness.ROOT)) for proof in proofs
                   if proof.path not in partial}
    vacuous = claims_never_reached(results, whole_files)
    for file, function, label in vacuous:
        print(f"VACUOUS  {file}: {function}: no run gets to: {label}")

    unproved = list_unproved(results) if proofs == everything else 0
    print(f"{len(results)} proved, {len(failed)} failed. {mutants} mutants broke their proofs")
    return 1 if failed or vacuous or unproved else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs unit and end-to-end tests, and ends with one line that counts them all."""

import argparse
import concurrent.futures
import os
import re
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q"]
RIG_MEMORY = 8 << 30  # as in tests/svm/rig


def run_unit_program(program):
    done = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace")
    counts = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", done.stdout)
    checks, failures, errors = map(int, counts.groups()) if counts else (0, 0, 0)
    failed = max(failures + errors, int(done.returncode != 0 or checks == 0))
    print(f"{program}: {done.stdout if failed else counts[0]}\n", end="", flush=True)
    return Counter(passed=checks - failures - errors, failed=failed)


def report_of(part):
    return ROOT / "build" / f"e2e-{os.getpid()}-{part}.xml"


def run_pytest(call, arguments, part=1):
    report = report_of(part)
    status = call([*PYTEST, "-rfEs", "--durations=10", f"--junitxml={report}", *arguments])
    counts = Counter()
    if report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            # A test that is skipped has shown nothing, so it counts as failed.
            bad = any(child.tag in ("failure", "error", "skipped") for child in case)
            counts["failed" if bad else "passed"] += 1
        report.unlink()
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def call_in_rig(part, parts, command):
    with subprocess.Popen([ROOT / "tests/svm/rig", "env", f"TEST_PART={part}/{parts}", *command],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace") as rig:
        for line in rig.stdout:
            print(f"rig {part}: {line.rstrip()}\n", end="", flush=True)
    return rig.returncode


def run_in_svm_rigs(selection, tests):
    """A rig has one CPU, so the tests are shared among as many rigs as the host has room for."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    rigs = max(1, min(os.cpu_count(), memory // RIG_MEMORY, len(tests)))

    def run_part(part):
        return run_pytest(partial(call_in_rig, part, rigs), selection, part)

    with concurrent.futures.ThreadPoolExecutor(rigs) as pool:
        return sum(pool.map(run_part, range(1, rigs + 1)), Counter())


def run_in_vmx_rig(selection, tests):
    """One boot runs them all. They are named one by one, since Bochs takes minutes to find them."""
    def call(command):
        return subprocess.call([ROOT / "tests/vmx/rig", "--keep", report_of(1), *command])

    return run_pytest(call, ["-vv", *tests])


def run_emulated(run, selection):
    listing = subprocess.run([*PYTEST, "--collect-only", *selection], cwd=ROOT, text=True,
                             stdout=subprocess.PIPE)
    if listing.returncode != 0:
        print(listing.stdout, end="")
        return Counter(failed=1)
    tests = listing.stdout.partition("\n\n")[0].splitlines()

    counts = run(selection, tests)
    # A test that no rig reported has shown nothing either.
    counts["failed"] = max(counts["failed"], len(tests) - counts["passed"])
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--svm", action="store_true", help="use the SVM rig even if there is KVM")
    parser.add_argument("--vmx", action="store_true", help="use the VMX rig")
    options, selection = parser.parse_known_args()

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = sum(pool.map(run_unit_program, options.unit), Counter())
    if not options.svm and not options.vmx and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        print("/dev/kvm is missing or closed to you, so the end-to-end tests run in the emulated "
              "SVM rig, which is far slower.", flush=True)
        options.svm = True
    if options.vmx:
        counts += run_emulated(run_in_vmx_rig, selection)
    elif options.svm:
        counts += run_emulated(run_in_svm_rigs, selection)
    else:
        counts += run_pytest(partial(subprocess.call, cwd=ROOT), ["-n", "auto", *selection])
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

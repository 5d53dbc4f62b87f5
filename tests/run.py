"""Runs unit and end-to-end tests, and ends with one line that counts them all."""

import argparse
import concurrent.futures
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]


def run_unit_program(program):
    done = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace")
    counts = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", done.stdout)
    checks, failures, errors = map(int, counts.groups()) if counts else (0, 0, 0)
    failed = max(failures + errors, int(done.returncode != 0 or checks == 0))
    print(f"{program}: {done.stdout if failed else counts[0]}\n", end="", flush=True)
    return Counter(passed=checks - failures - errors, failed=failed)


def run_end_to_end(selection, in_rig):
    report = ROOT / "build" / f"e2e-{os.getpid()}.xml"
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "-rfEs", "--durations=10",
               f"--junitxml={report}", *selection]
    status = subprocess.call([ROOT / "tests/svm/rig", *command] if in_rig else command, cwd=ROOT)
    counts = Counter()
    if report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            # A test that is skipped has shown nothing, so it counts as failed.
            bad = any(child.tag in ("failure", "error", "skipped") for child in case)
            counts["failed" if bad else "passed"] += 1
        report.unlink()
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", nargs="*", default=[], metavar="PROGRAM")
    parser.add_argument("--svm", action="store_true", help="use the SVM rig even if there is KVM")
    options, selection = parser.parse_known_args()

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = sum(pool.map(run_unit_program, options.unit), Counter())
    if not options.svm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        print("/dev/kvm is missing or closed to you, so the end-to-end tests run in the emulated "
              "SVM rig, which is far slower.", flush=True)
        options.svm = True
    counts += run_end_to_end(selection, options.svm)
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

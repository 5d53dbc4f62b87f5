"""Where the guest's side of a suite runs: on how many vCPUs, and on this KVM or in the SVM rig."""

import os
import sys
from pathlib import Path

RIG = Path(__file__).resolve().parents[1] / "svm/rig"

IN_RIG = "CONFORMANCE_IN_RIG"  # the variable by which the script knows that it has started over
SLOWDOWN = int(os.environ.get("TEST_SLOWDOWN", "1"))


def add_options(parser):
    parser.add_argument("--cpus", type=int, default=1, help="the guest's vCPUs")
    parser.add_argument("--svm", action="store_true", help="run the guests in the SVM rig")


def name_for(stem, options):
    """Each machine keeps its own results."""
    backend = "-svm" if options.svm else ""
    cpus = f"-{options.cpus}-cpus" if options.cpus != 1 else ""
    return stem + backend + cpus


def enter(options, build_image):
    """With --svm the script starts over in the rig, where it finds the host's results and image."""
    if IN_RIG in os.environ:
        return

    build_image()
    if options.svm:
        os.execv(RIG, [RIG, "env", f"{IN_RIG}=1", sys.executable, os.path.abspath(sys.argv[0]),
                       *sys.argv[1:]])

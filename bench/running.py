"""Runs one case in folders of its own, and keeps other runs out meanwhile."""

import fcntl
import json
import os
import shutil
import tempfile
import time
import zlib
from pathlib import Path

from bench import host
from bench.cases import CASES
from bench.harness import Bench, Options
from bench.results import Case, Failure
from bench.timing import CORDON, PROGRAMS, ROOT

TMPFS = Path("/dev/shm")
SCRATCH = f"cordon-bench-{zlib.crc32(bytes(ROOT)):08x}-"  # each checkout sweeps its own


def backend(bench: Bench) -> str:
    """As cordon itself names it."""
    result = bench.tmpfs / "result.json"
    bench.run(CORDON, "run", "--result", result, bench.image("trial", program=PROGRAMS / "empty"))
    return str(json.loads(result.read_text())["backend"])


def keep_others_out() -> None:
    """Holds a lock until the exit, and sweeps what a run that was killed has left."""
    try:
        fcntl.flock(os.open(PROGRAMS, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failure("another run is under way, and each would disturb the other") from None
    for parent in PROGRAMS, TMPFS:
        for folder in parent.glob(f"{SCRATCH}*"):
            if folder.lstat().st_uid == os.getuid():
                shutil.rmtree(folder)


def run_case(name: str, options: Options, kind: type[Bench] = Bench) -> Case:
    start = time.monotonic()
    with (tempfile.TemporaryDirectory(prefix=SCRATCH, dir=PROGRAMS) as disk,
          tempfile.TemporaryDirectory(prefix=SCRATCH, dir=TMPFS) as tmpfs):
        bench = kind(Case({}, options.smoke), options, Path(disk), Path(tmpfs))
        bench.case.machine = host.describe(backend(bench))
        CASES[name](bench)
    bench.case.seconds = round(time.monotonic() - start, 1)
    return bench.case

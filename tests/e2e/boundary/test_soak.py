"""Many runs, some of them with one of cordon's processes killed, must leave nothing behind."""

import contextlib
import ctypes
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import CORDON, finish, start, wait_until
from processes import name_of, status_of

RUNS = 10_000
PR_SET_CHILD_SUBREAPER = 36

SOURCE = r"""
#include <fcntl.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    static char bytes[100000] = "data";
    for (int i = 1; i < argc; i++)
        if (write(creat(argv[i], 0600), bytes, sizeof bytes) != sizeof bytes)
            return 1;
}
"""


@pytest.fixture
def adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def group_has_ended(leader):
    """Reaps the orphans of a finished cordon. With no process, no descriptor is left either."""
    try:
        while os.waitid(os.P_PGID, leader, os.WEXITED | os.WNOHANG):
            pass
    except ChildProcessError:
        return True
    return False


def kill_one(process, chance):
    """Kills the launcher or a child of it, and returns its name; or None if it was too late."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    victim = chance.choice([process.pid, *map(int, children)])
    with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
        pidfd = os.pidfd_open(victim)
        stack.callback(os.close, pidfd)
        name = name_of(victim)
        if name and (victim == process.pid or status_of(victim).get("PPid") == str(process.pid)):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
            return name
    return None


@pytest.mark.slow
def test_10000_runs_with_kills_leave_nothing(cordon, adopting_orphans):
    cordon.use_fresh_home()
    cordon.write("in/file", "input")
    (cordon.folder / "tmp").mkdir()
    env = {**cordon.env, "TMPDIR": str(cordon.folder / "tmp")}
    program = cordon.compile(SOURCE)
    plain = [cordon.build(cordon.spec(program))[0], "--", "/scratch"]
    image, _ = cordon.build(cordon.spec(program, grants={
        "in": {"input": "/in"}, "out": {"output": "/out"}, "volume": {"volume": "/volume"},
        "unused": {"url": "http://api.test", "address": "127.0.0.1", "read": ["GET /"]}}))
    granted = ["--trust", "--log=log", "--control=socket", "--bind=in=in", "--bind=out=out",
               "--bind=volume=volume", image, "--", "/out/file", "/volume/file"]

    def launch(arguments):
        if arguments is granted:
            for declared in "log", "out/file", "out/.cordon-whole/file":
                (cordon.folder / declared).unlink(missing_ok=True)
        return start([CORDON, "run", *arguments], env=env, cwd=cordon.folder)

    def end(process):
        outcome = finish(process)
        wait_until(lambda: group_has_ended(process.pid))
        return outcome

    def timed_clean_run():
        began = time.monotonic()
        end(launch(granted)).expect()
        return time.monotonic() - began

    length = sorted(timed_clean_run() for _ in range(5))[2]
    files = sorted(cordon.folder.rglob("*"))
    chance, victims = random.Random(1), Counter()
    for number in range(1, RUNS + 1):
        # A kill that comes too late is made up for by the next run.
        if victims.total() >= number // 10:
            end(launch(plain)).expect()
            continue
        process = launch(granted)
        time.sleep(chance.uniform(0, length))  # picks the moment; any moment must do
        victim = kill_one(process, chance)
        outcome = end(process)
        assert outcome.status in ((0, 125, -signal.SIGKILL) if victim else (0,)), (victim, outcome)
        victims.update([victim] if victim else [])

    timed_clean_run()
    print(victims)
    assert sorted(cordon.folder.rglob("*")) == files
    assert victims.total() >= RUNS // 10 - 10
    assert set(victims) == {"cordon", *(f"cordon-{name}" for name in (
        "monitor", "unpack", "gateway", "broker"))}

"""The Python package as `api`, and a fixture that fails a test which leaves anything behind."""

import gc
import os
import random
import sys
import tempfile
import threading

import pytest

from harness import BUSYBOX, ROOT, SLOWDOWN, wait_until
from processes import child_pids

sys.path.insert(0, str(ROOT / "clients/python"))
import cordon as api  # noqa: E402

BINARY = random.Random(1).randbytes(3_000_000)
BARE = {"program": "cordon:shell", "workdir": "/work",
        "files": [{"from": BUSYBOX, "to": "/bin/sh"}, {"from": BUSYBOX, "to": "/bin/busybox"}]}


def children():
    return set(child_pids(os.getpid()))


def pumps():
    return [thread for thread in threading.enumerate() if thread.name.startswith("cordon")]


@pytest.fixture(autouse=True)
def no_leaks(cordon, monkeypatch):
    temporary = cordon.folder / ("t" * 120)  # longer than a socket's address
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(api._session, "STEP_SECONDS", 60 * SLOWDOWN)
    monkeypatch.setattr(api._hub, "PATIENCE_SECONDS", 30 * SLOWDOWN)
    for name in "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "CORDON_PROGRAM":
        monkeypatch.delenv(name, raising=False)
    for name, value in cordon.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cordon.folder)
    gc.collect()
    gc.disable()  # so that no finalizer makes up for a missing close
    before = set(os.listdir("/proc/self/fd")), children()
    yield
    try:
        assert children() <= before[1] and not list(temporary.iterdir())
        wait_until(lambda: len(os.listdir("/proc/self/fd")) <= len(before[0]) and not pumps(), 5)
    finally:
        gc.enable()

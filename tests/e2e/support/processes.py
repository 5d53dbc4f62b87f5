"""Looking at the processes that a running cordon has started."""

import contextlib
import os
from pathlib import Path


def name_of(pid):
    with contextlib.suppress(OSError):
        return os.path.basename(Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[0]).decode()


def status_of(pid):
    """The fields of /proc/PID/status, or none if the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {}
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def child_pids(pid):
    """Those of all its threads, which may come and go meanwhile."""
    pids = [int(entry) for entry in os.listdir("/proc") if entry.isdigit()]
    return [child for child in pids if status_of(child).get("PPid") == str(pid)]


def descendants(pid):
    """From one reading of /proc, so that it suits a family of thousands."""
    children = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        children.setdefault(status_of(entry).get("PPid"), []).append(int(entry))

    found = [pid]
    for each in found:
        found += children.get(str(each), [])
    return found[1:]


def children_of(pid):
    """{name: pid}"""
    return {name_of(child): child for child in child_pids(pid)}


def state_of(pid):
    return status_of(pid).get("State", "X")[0]


def is_gone(pid):
    return state_of(pid) in "XZ"


def holds(pid, needle):
    """Whether a process has these bytes anywhere in its memory."""
    needle = needle.encode() if isinstance(needle, str) else needle
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            first, end = (int(word, 16) for word in line.split()[0].split("-"))
            if line.split()[1][0] != "r" or "[vvar" in line or "kvm" in line:
                continue
            for at in range(first, end, 2**24):
                memory.seek(at)
                if needle in memory.read(min(2**24 + len(needle), end - at)):
                    return True
    return False

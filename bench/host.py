"""What the host is, and what it has left."""

import os
import re
import resource
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from bench.timing import ROOT

MIB = 1 << 20
GIB = 1 << 30
THREAD_RESERVE = 1500
CORES = len(os.sched_getaffinity(0))


def describe(backend: str) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    commit = subprocess.run(["git", "-C", ROOT, "describe", "--always", "--dirty"],
                            capture_output=True, text=True).stdout.strip()
    return {"cpu": model[1] if model else "unknown CPU", "cores": str(CORES),
            "memory": f"{sizes('/proc/meminfo')['MemTotal'] / GIB:.0f} GiB",
            "linux": os.uname().release.partition("-")[0], "backend": backend,
            "commit": commit or "unknown", "date": time.strftime("%Y-%m-%d")}


def sizes(path: str) -> dict[str, int]:
    """The `Name: N kB` lines of a file in /proc, in bytes."""
    return {name: int(kib) * 1024
            for name, kib in re.findall(r"^(\S+):\s+(\d+) kB", Path(path).read_text(), re.M)}


def sysctl(name: str) -> int:
    return int(Path("/proc/sys", name.replace(".", "/")).read_text().split()[0])


def memory_in_use() -> dict[str, int]:
    """
    All memory that is not free, by kind. MemFree and MemAvailable leave out the free pages in
    per-CPU lists, which come and go by hundreds of MiB, so those are added from /proc/zoneinfo.
    """
    info = sizes("/proc/meminfo")
    listed = re.findall(r"^\s+count:\s+(\d+)", Path("/proc/zoneinfo").read_text(), re.M)
    free = info["MemFree"] + sum(map(int, listed)) * resource.getpagesize()
    kinds = {
        "Anonymous": info["AnonPages"],
        "Shared memory": info["Shmem"],
        "Page cache": info["Cached"] + info["Buffers"] - info["Shmem"],
        "Page tables": info["PageTables"],
        "KVM's page tables": info.get("SecPageTables", 0),
        "Slab": info["SUnreclaim"],
        "Reclaimable slab": info["SReclaimable"],
        "Kernel stacks": info["KernelStack"],
        "Per-CPU data": info["Percpu"],
    }
    return kinds | {"Other kernel pages": info["MemTotal"] - free - sum(kinds.values())}


def cgroup_room() -> list[int]:
    """What each memory cgroup above this process would still allow, in either version."""
    room = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, usage, cache = (
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
            if controllers else ("memory.max", "memory.current", "inactive_file"))
        for level in Path(path), *Path(path).parents:
            folder = Path(f"/sys/fs/cgroup/{controllers}{level}")
            try:
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                room.append(int((folder / limit).read_text()) + int(stat[cache])
                            - int((folder / usage).read_text()))
            except (OSError, ValueError):  # not visible from here, or with no limit
                continue
    return room


def spare_memory() -> int:
    """What a benchmark may take. It leaves a tenth of the machine, and at least 1 GiB."""
    info = sizes("/proc/meminfo")
    return min([info["MemAvailable"], *cgroup_room()]) - max(GIB, info["MemTotal"] // 10)


def signals_in_use() -> int:
    """This user's queued signals. Each POSIX timer holds one."""
    return int(Path("/proc/self/status").read_text().partition("SigQ:")[2].partition("/")[0])


def limits() -> dict[str, float]:
    """Those that count tasks' resources. No limit is -1."""
    names = "kernel.pid_max", "kernel.threads-max", "fs.file-max", "net.core.bpf_jit_limit"
    found: dict[str, float] = {name: resource.getrlimit(getattr(resource, name))[0]
                               for name in ("RLIMIT_NPROC", "RLIMIT_SIGPENDING")}
    for name in names:
        with suppress(OSError):  # the last is root's to read, and only where there is a JIT
            found[name] = sysctl(name)
    return found


def threads_in_use() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def spare_threads() -> int:
    """Under the usual pid_max, 32,768, this reserve leaves room for 10,000 tasks."""
    limits = [sysctl("kernel.pid_max"), sysctl("kernel.threads-max"),
              resource.getrlimit(resource.RLIMIT_NPROC)[0]]
    return min(limit for limit in limits if limit > 0) - THREAD_RESERVE - threads_in_use()

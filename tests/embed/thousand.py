"""Runs 1,000 tasks, 100 at a time, and looks for leaks: thousand.py asyncio|threads SHELL_IMAGE"""

import asyncio
import concurrent.futures
import ctypes
import gc
import hashlib
import os
import resource
import sys
import threading
import time
from pathlib import Path

import cordon

TASKS, AT_ONCE = 1000, 100
PR_SET_CHILD_SUBREAPER = 36
way, image = sys.argv[1:]
peaks = []


def children():
    return sum(len((thread / "children").read_text().split())
               for thread in Path("/proc/self/task").iterdir())


def state():
    gc.collect()
    return {"descriptors": len(os.listdir("/proc/self/fd")), "children": children(),
            "threads": threading.active_count(), "files": os.listdir(os.environ["TMPDIR"])}


def task(number):
    """Its output is more than a pipe holds, so it cannot end while its listener stands still."""
    data = f"task {number}\n".encode() * 20_000
    options = dict(args=[f"tee /tmp/copy; md5sum </tmp/copy >&2; exit {number % 100}"], input=data,
                   check=False)
    digest = hashlib.md5(data).hexdigest().encode()
    return options, {"stdout": data, "stderr": digest + b"  -\n", "exit": number % 100}


def in_threads():
    barrier = threading.Barrier(AT_ONCE, lambda: peaks.append(children()))

    def one(number):
        options, expected = task(number)
        got = {"stdout": b"", "stderr": b""}

        def listen(stream, piece):
            if not any(got.values()):
                barrier.wait()
            got[stream] += piece

        status = cordon.run(image, on_output=listen, **options).exit
        return {**got, "exit": status} == expected

    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
        return sum(pool.map(one, range(TASKS)))


async def in_asyncio():
    barrier, room = asyncio.Barrier(AT_ONCE), asyncio.Semaphore(AT_ONCE)

    async def one(number):
        got = {"stdout": b"", "stderr": b""}

        async def listen(stream, piece):
            if not any(got.values()) and await barrier.wait() == AT_ONCE - 1:
                peaks.append(children())
            got[stream] += piece

        async with room:
            options, expected = task(number)
            status = (await cordon.run_async(image, on_output=listen, **options)).exit
        right = {**got, "exit": status} == expected
        got.clear()
        return right

    return sum(await asyncio.gather(*map(one, range(TASKS))))


# A process that cordon left behind would become ours, and be counted.
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1) == 0
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
before, start = state(), time.monotonic()
right = in_threads() if way == "threads" else asyncio.run(in_asyncio())
seconds = time.monotonic() - start
assert state() == before, (before, state())
kept = [thing for thing in gc.get_objects() if type(thing).__module__ == "cordon._process"]
assert not kept, kept
assert peaks == [AT_ONCE] * (TASKS // AT_ONCE), peaks
print(f"{right} right, at most {max(peaks)} at once, in {seconds:.1f} s")

"""Running a task to its end."""

import dataclasses
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Unpack

from ._control import Control
from ._errors import Timeout, TooLarge, judge
from ._options import MAX_BYTES, Options, validate
from ._outcomes import Data, Result, to_bytes
from ._process import Process
from ._specs import HostPath, Spec, SpecLike
from ._waiting import Asyncio, Blocking, Waiter, complete

Listener = Callable[[str, bytes], object]


async def _follow(process: Process, timeout: float, on_output: Listener | None) -> bool:
    """Returns whether the task has ended in time."""
    deadline = time.monotonic() + timeout
    control: Control | None = None
    while not process.ended:
        left = deadline + (control.seconds_deciding if control else 0) - time.monotonic()
        if left <= 0:
            return False
        await process.move(left)
        if process.control and not control:
            control = Control(process, process.control, process.control)
        while control and await control.next_line(ask=not process.ended):
            pass
        for name, channel in ("stdout", process.stdout), ("stderr", process.stderr):
            if on_output and channel.received:
                await process.waiter.settle(on_output(name, channel.take()))
        held = len(process.stdout.received) + len(process.stderr.received)
        if held > process.options.get("max_bytes", MAX_BYTES):
            raise TooLarge("the task's output is over max_bytes: raise it, or use `on_output`")
    return True


async def _run(waiter: Waiter, task: SpecLike | Sequence[HostPath], input: Data,
               timeout: float | None, check: bool, on_output: Listener | None,
               options: Options) -> Result:
    validate(options)
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be above 0")
    spec: SpecLike | None = None
    if isinstance(task, (str, os.PathLike, Spec, Mapping)):
        spec = task
    else:
        options["args"] = [*task, *options.get("args", ())]
    data = to_bytes(input)
    process = Process("run", spec, options, waiter)
    try:
        process.stdin.unsent += data
        process.stdin.ends_when_sent = True
        in_time = await _follow(process, timeout or math.inf, on_output)
        await process.stop()
        result = process.result(process.stdout.take(), process.stderr.take())
    finally:
        await process.close()
    if not in_time and result.ended_by in ("interrupt", "killed"):
        raise Timeout(f"the task outlasted its time-out of {timeout} s",
                      dataclasses.replace(result, ended_by="timeout"))
    judge(result, check)
    return result


def run(task: SpecLike | Sequence[HostPath], *, input: Data = b"", timeout: float | None = None,
        check: bool = True, on_output: Listener | None = None,
        **options: Unpack[Options]) -> Result:
    """Runs a task in a fresh microVM, and returns its result.

    `task` is the path of a spec or image, a spec's keys, or a list: a host program with arguments.
    `timeout` is in seconds, and counts a build but not the `approve` callback. With `check` off, a
    program that fails or reaches a limit is no error. `on_output(stream, bytes)` takes "stdout" and
    "stderr" as they come, and they are then not kept.
    """
    return complete(_run(Blocking(), task, input, timeout, check, on_output, options))


async def run_async(task: SpecLike | Sequence[HostPath], *, input: Data = b"",
                    timeout: float | None = None, check: bool = True,
                    on_output: Listener | None = None, **options: Unpack[Options]) -> Result:
    """`run` for asyncio. Callbacks may be coroutines, and cancelling it ends the task."""
    return await _run(Asyncio(), task, input, timeout, check, on_output, options)

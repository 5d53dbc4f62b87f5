"""The only difference between the blocking interface and asyncio's: how to wait.

All else is written once, as coroutines that take a Waiter. With the blocking one they never
suspend, so `complete` runs them with no event loop.
"""

import asyncio
import contextlib
import inspect
import select
import threading
from collections.abc import AsyncIterator, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Waiter(Protocol):
    async def wait(self, readers: Sequence[int], writers: Sequence[int], seconds: float) -> None:
        """Returns when a descriptor may be ready, or the time has passed."""

    async def settle(self, value: object) -> object:
        """The answer of a callback that has returned this."""

    def turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Lets callers in one at a time."""


REENTERED = "a sandbox cannot be used from inside its own callback"


class Blocking:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None

    async def wait(self, readers: Sequence[int], writers: Sequence[int], seconds: float) -> None:
        events = dict.fromkeys(readers, select.POLLIN)
        for fd in writers:
            events[fd] = events.get(fd, 0) | select.POLLOUT
        poll = select.poll()
        for fd, mask in events.items():
            poll.register(fd, mask)
        poll.poll(seconds * 1000)

    async def settle(self, value: object) -> object:
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError("an async callback needs run_async or AsyncSandbox")
        return value

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._holder == threading.get_ident():
            raise RuntimeError(REENTERED)
        with self._lock:
            try:
                self._holder = threading.get_ident()
                yield
            finally:
                self._holder = None


class Asyncio:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._holder: object = None

    async def wait(self, readers: Sequence[int], writers: Sequence[int], seconds: float) -> None:
        loop = asyncio.get_running_loop()
        ready = asyncio.Event()
        timer = loop.call_later(seconds, ready.set)
        try:
            for fd in readers:
                loop.add_reader(fd, ready.set)
            for fd in writers:
                loop.add_writer(fd, ready.set)
            await ready.wait()
        finally:
            timer.cancel()
            for fd in readers:
                loop.remove_reader(fd)
            for fd in writers:
                loop.remove_writer(fd)

    async def settle(self, value: object) -> object:
        return await value if inspect.isawaitable(value) else value

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._holder is asyncio.current_task():
            raise RuntimeError(REENTERED)
        async with self._lock:
            try:
                self._holder = asyncio.current_task()
                yield
            finally:
                self._holder = None


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    raise AssertionError("a blocking call was suspended")

"""The only difference between the blocking interface and asyncio's: how to wait.

All else is written once, as coroutines that take a Waiter. With the blocking one they never
suspend, so `complete` runs them with no event loop.
"""

import asyncio
import contextlib
import inspect
import math
import select
import signal
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]


class Bell(Protocol):
    def ring(self) -> None:
        """From any thread. A ring that comes before the wait is not lost."""

    async def wait(self, seconds: float) -> None: ...


class Waiter(Protocol):
    async def wait(self, readers: Sequence[int], writers: Sequence[int], seconds: float) -> None:
        """Returns when a descriptor may be ready, or the time has passed."""

    async def settle(self, value: object) -> object:
        """The answer of a callback that has returned this."""

    def turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Lets callers in one at a time."""

    def bell(self) -> Bell: ...

    def in_background(self, work: Work, name: str) -> None:
        """From any thread. Its exception is reported as that of any thread or task is."""


REENTERED = "a sandbox cannot be used from inside its own callback"


class BlockingBell:
    def __init__(self) -> None:
        self._silence = threading.Lock()  # held until it rings
        self._silence.acquire()

    def ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # it has rung already
            self._silence.release()

    async def wait(self, seconds: float) -> None:
        self._silence.acquire(timeout=-1 if seconds == math.inf else seconds)


class AsyncioBell:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._rung = asyncio.Event()

    def ring(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._rung.set)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(min(seconds, 86400), self._rung.set)
        try:
            await self._rung.wait()
        finally:
            timer.cancel()
            self._rung.clear()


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

    def bell(self) -> Bell:
        return BlockingBell()

    def in_background(self, work: Work, name: str) -> None:
        def run() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the caller's thread blocks them all
            complete(work())

        threading.Thread(target=run, name=name, daemon=True).start()


class Asyncio:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None  # that of the latest wait
        self._tasks: set[asyncio.Task[None]] = set()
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

    def bell(self) -> Bell:
        self._loop = asyncio.get_running_loop()
        return AsyncioBell()

    def in_background(self, work: Work, name: str) -> None:
        def start() -> None:
            task = asyncio.create_task(work(), name=name)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        assert self._loop
        with contextlib.suppress(RuntimeError):  # with the loop closed, the work is never done
            self._loop.call_soon_threadsafe(start)


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        value: T = done.value
        return value
    raise AssertionError("a blocking call was suspended")

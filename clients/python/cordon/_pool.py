"""Pool and AsyncPool: sandboxes that have started, and are each handed out once.

A thread or task of the pool's, the filler, starts members one at a time, and closes those that have
died or grown old. A caller that finds none ready starts its own, so nobody waits for the filler,
and the reason for a failure reaches whoever wanted the sandbox.
"""

import collections
import contextlib
import contextvars
import dataclasses
import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar, Unpack

from ._errors import Closed, CordonError
from ._live import Live
from ._options import Options, validate
from ._process import TICK_SECONDS
from ._sandbox import AsyncSandbox, Sandbox
from ._specs import SpecLike
from ._waiting import Asyncio, Bell, Blocking, Waiter, complete

Box = TypeVar("Box", Sandbox, AsyncSandbox)

SIZE_MAX = 10_000
ONE_TASKS_FILES = ("log", "receipt", "plan")
SHARE_OF_EXPIRY = 0.1  # of a grant's `expires`, which a member may spend waiting
REFILL_SECONDS = 0.01  # a start takes the interpreter and a core from the member just handed out
RETRY_SECONDS_MAX = 30.0
CLOSING_SECONDS = 0.05

# The stock for which this thread or task is starting a member. It must not wait for itself.
_starting_for: contextvars.ContextVar[object] = contextvars.ContextVar("stock", default=None)


@dataclasses.dataclass(frozen=True)
class Member(Generic[Box]):
    box: Box
    stale_at: float

    @property
    def is_fit(self) -> bool:
        return time.monotonic() < self.stale_at and self.box._engine.is_sound


class Stock(Generic[Box]):
    """Apart from the pool, so that the filler does not keep alive one that is dropped unclosed."""

    def __init__(self, make: Callable[[int], Box], prepare: Callable[[Box], object] | None,
                 size: int, max_age: float, waiter: Waiter) -> None:
        self._make: Callable[[int], Box] = make
        self._prepare: Callable[[Box], object] | None = prepare
        self._size = size
        self._max_age = max_age
        self._waiter = waiter
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self.failure: Exception | None = None

        self._lock = threading.RLock()  # for all that follows
        self._ready: collections.deque[Member[Box]] = collections.deque()  # the oldest first
        self._unfit: list[Box] = []  # for the filler to close
        self._starting: set[Box] = set()
        self._bell: Bell | None = None  # the filler's, while it runs
        self._has_begun = False
        self._is_closed = False

    @property
    def ready_count(self) -> int:
        return len(self._ready)

    def _check_open(self) -> None:
        if self._is_closed or os.getpid() != self._pid:
            raise Closed("the pool is closed")

    # Members

    async def _longest_wait(self, box: Box) -> float:
        grants = (await box._engine.order("status")).get("grants", {}).values()
        lives = [grant["expires_ms"] / 1000 for grant in grants if "expires_ms" in grant]
        return min(self._max_age, min(lives, default=math.inf) * SHARE_OF_EXPIRY)

    async def _start_member(self, timeout: float | None) -> Member[Box]:
        box = self._make(next(self._numbers))
        with self._lock:
            self._check_open()
            self._starting.add(box)

        token = _starting_for.set(self)
        try:
            await box._start(timeout)
            if isinstance(box._engine, Live):
                await box._engine.rehearse()
            if self._prepare:
                await self._waiter.settle(self._prepare(box))
            longest_wait = await self._longest_wait(box)
            self._check_open()
            return Member(box, time.monotonic() + longest_wait)
        except BaseException as error:
            await self._discard(box)
            if isinstance(error, CordonError):
                self._check_open()  # it may have been `close` that stopped it
            raise
        finally:
            _starting_for.reset(token)
            with self._lock:
                self._starting.discard(box)

    @staticmethod
    async def _discard(box: Box) -> None:
        box.kill()  # nobody has used it, so its program has nothing to finish
        with contextlib.suppress(CordonError):  # nor has anybody a use for its result
            await box._close(failed=True)

    async def _add_member(self, timeout: float | None) -> None:
        member = await self._start_member(timeout)
        with self._lock:
            if not self._is_closed:
                self._ready.append(member)
                return
        await self._discard(member.box)

    def _set_unfit_aside(self) -> None:
        with self._lock:
            for _ in range(len(self._ready)):
                member = self._ready.popleft()
                if member.is_fit and not self._is_closed:
                    self._ready.append(member)
                else:
                    self._unfit.append(member.box)

    async def _discard_unfit(self) -> None:
        while True:
            with self._lock:
                if not self._unfit:
                    return
                box = self._unfit.pop()
            await self._discard(box)

    # The filler

    async def _pause(self, bell: Bell, seconds: float) -> None:
        """Only `stop` cuts it short."""
        end = time.monotonic() + seconds
        while not self._is_closed and (left := end - time.monotonic()) > 0:
            await bell.wait(left)

    async def _keep_full(self, bell: Bell) -> None:
        retry_seconds, swept_at = TICK_SECONDS, time.monotonic()
        while not self._is_closed:
            if time.monotonic() - swept_at >= TICK_SECONDS:
                self._set_unfit_aside()
                swept_at = time.monotonic()
            await self._discard_unfit()

            if len(self._ready) >= self._size:
                await bell.wait(TICK_SECONDS)
                await self._pause(bell, REFILL_SECONDS)
                continue

            try:
                await self._add_member(None)
                self.failure, retry_seconds = None, TICK_SECONDS
            except Exception as error:
                if not self._is_closed:
                    self.failure = error
                await self._pause(bell, retry_seconds)
                retry_seconds = min(2 * retry_seconds, RETRY_SECONDS_MAX)

    async def _fill(self) -> None:
        assert self._bell
        try:
            await self._keep_full(self._bell)
        finally:
            try:
                await self._empty()
            finally:
                self._bell = None

    async def _empty(self) -> None:
        self.stop()
        self._set_unfit_aside()
        with self._lock:
            for box in self._unfit:
                box.kill()  # so that they end side by side
        await self._discard_unfit()

    # Calls

    async def start(self, timeout: float | None) -> None:
        with self._lock:
            self._check_open()
            if self._has_begun:
                return
            self._has_begun = True

        try:
            while len(self._ready) < self._size:
                await self._add_member(timeout)
        except BaseException:
            await self._empty()
            raise

        with self._lock:
            self._check_open()
            self._bell = self._waiter.bell()
            self._waiter.in_background(self._fill, "cordon-pool")

    def _take_ready(self) -> Box | None:
        self._check_open()  # before the lock, which a child of fork may find held for good
        with self._lock:
            if not self._has_begun:
                raise Closed("the pool has not been started: use `with`, or call `start`")
            if self._bell:
                self._bell.ring()

            while self._ready:
                member = self._ready.popleft()
                if member.is_fit:
                    return member.box
                self._unfit.append(member.box)
        return None

    async def take(self, timeout: float | None) -> Box:
        return self._take_ready() or (await self._start_member(timeout)).box

    def stop(self) -> None:
        """From any thread, without waiting. The filler then closes the members."""
        self._is_closed = True
        if bell := self._bell:
            bell.ring()

    async def close(self) -> None:
        if os.getpid() != self._pid:
            return
        await self._empty()
        if _starting_for.get() is self:
            return

        # A member that has no process yet cannot be killed, so this asks until all have gone.
        bell, pause = self._waiter.bell(), CLOSING_SECONDS / 64
        while self._bell or self._starting:
            with self._lock:
                for box in self._starting:
                    box.kill()
            await bell.wait(pause)
            pause = min(2 * pause, CLOSING_SECONDS)


class _Face(Generic[Box]):
    def __init__(self, kind: type[Box], waiter: Waiter, spec: SpecLike | None, size: int,
                 prepare: Callable[[Box], object] | None,
                 options_for: Callable[[int], Options] | None, max_age: float | None,
                 options: Options) -> None:
        if type(size) is not int or not 1 <= size <= SIZE_MAX:
            raise ValueError(f"size must be a whole number from 1 to {SIZE_MAX:,}")
        if max_age is not None and not max_age > 0:
            raise ValueError("max_age must be a number of seconds, or None")
        if not all(function is None or callable(function) for function in (prepare, options_for)):
            raise TypeError("prepare and options_for take a function")

        validate(options)
        for name in ONE_TASKS_FILES:
            if name in options:
                raise ValueError(f"members cannot share a {name}: give each its own with "
                                 "`options_for`")

        def make(number: int) -> Box:
            members = options.copy()
            if options_for:
                members.update(options_for(number))
            return kind(spec, **members)

        self._stock: Stock[Box] = Stock(make, prepare, size, max_age or math.inf, waiter)
        weakref.finalize(self, self._stock.stop)

    @property
    def ready_count(self) -> int:
        """How many members are waiting."""
        return self._stock.ready_count

    @property
    def failure(self) -> Exception | None:
        """Why the latest start in the background failed, or None if it did not."""
        return self._stock.failure


class Pool(_Face[Sandbox]):
    """Keeps `size` sandboxes started. Use it in a `with`. docs/pool.md is its manual.

    `prepare(box)` runs on each member before it waits, and `options_for(number)` gives options that
    differ between members. One that has waited `max_age` seconds is replaced.
    """

    def __init__(self, spec: SpecLike | None = None, *, size: int = 4,
                 prepare: Callable[[Sandbox], object] | None = None,
                 options_for: Callable[[int], Options] | None = None,
                 max_age: float | None = None, **options: Unpack[Options]) -> None:
        super().__init__(Sandbox, Blocking(), spec, size, prepare, options_for, max_age, options)

    def __enter__(self) -> "Pool":
        return self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def start(self, *, timeout: float | None = None) -> "Pool":
        """Returns once the pool is full. `timeout` is for each member's start. `with` calls it."""
        complete(self._stock.start(timeout))
        return self

    def take(self, *, timeout: float | None = None) -> Sandbox:
        """A sandbox that nobody else has had or will get. Close it, or use it in a `with`.

        If none is ready, this starts one, within `timeout`.
        """
        return complete(self._stock.take(timeout))

    def close(self) -> None:
        """Stops the members that have not been taken."""
        complete(self._stock.close())


class AsyncPool(_Face[AsyncSandbox]):
    """`Pool` for asyncio, with the same methods. `prepare` may be a coroutine."""

    def __init__(self, spec: SpecLike | None = None, *, size: int = 4,
                 prepare: Callable[[AsyncSandbox], object] | None = None,
                 options_for: Callable[[int], Options] | None = None,
                 max_age: float | None = None, **options: Unpack[Options]) -> None:
        super().__init__(AsyncSandbox, Asyncio(), spec, size, prepare, options_for, max_age,
                         options)

    async def __aenter__(self) -> "AsyncPool":
        return await self.start()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        await self.close()

    async def start(self, *, timeout: float | None = None) -> "AsyncPool":
        await self._stock.start(timeout)
        return self

    async def take(self, *, timeout: float | None = None) -> AsyncSandbox:
        return await self._stock.take(timeout)

    async def close(self) -> None:
        await self._stock.close()

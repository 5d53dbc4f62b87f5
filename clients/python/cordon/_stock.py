"""A pool's members, and all that Pool and AsyncPool do with them.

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
from collections.abc import Callable
from typing import Generic, TypeVar

from ._errors import Closed, CordonError
from ._live import Live
from ._process import TICK_SECONDS
from ._sandbox import AsyncSandbox, Sandbox
from ._waiting import Bell, Waiter

Box = TypeVar("Box", Sandbox, AsyncSandbox)

SHARE_OF_EXPIRY = 0.1  # of a grant's `expires`, which a member may spend waiting
REFILL_SECONDS = 0.01  # a start takes the interpreter and a core from the member just handed out
RETRY_SECONDS_MAX = 30.0
CLOSING_SECONDS = 0.05

# Once, when a guest has idled for 100 ms, its monitor trims its memory, and KVM forgets where the
# guest's kernel is. A rehearsal after that spares the first call those faults.
TRIMMED_SECONDS = 0.125

# The stock for which this thread or task is starting a member. It must not wait for itself.
_starting_for: contextvars.ContextVar[object] = contextvars.ContextVar("stock", default=None)


@dataclasses.dataclass(eq=False)
class Member(Generic[Box]):
    box: Box
    stale_at: float
    rehearse_at: float
    is_rehearsing: bool = False  # it cannot be taken meanwhile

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
                await box._engine.rehearse_command()
                await box._engine.rehearse_cell()
            if self._prepare:
                await self._waiter.settle(self._prepare(box))
            longest_wait = await self._longest_wait(box)
            self._check_open()
            return Member(box, time.monotonic() + longest_wait, time.monotonic() + TRIMMED_SECONDS)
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

    async def _rehearse(self, member: Member[Box]) -> None:
        with self._lock:
            member.rehearse_at = math.inf
            member.is_rehearsing = member in self._ready

        try:
            if member.is_rehearsing and isinstance(member.box._engine, Live):
                await member.box._engine.rehearse_command()
        except (CordonError, OSError):
            member.stale_at = 0
        finally:
            member.is_rehearsing = False

    async def _rest(self, bell: Bell) -> None:
        """Does the next rehearsal if that is due, or else waits for it or for a call."""
        with self._lock:
            member = min(self._ready, key=lambda each: each.rehearse_at, default=None)
        left = member.rehearse_at - time.monotonic() if member else math.inf

        if member and left <= 0:
            await self._rehearse(member)
            return
        await bell.wait(min(left, TICK_SECONDS))
        await self._pause(bell, REFILL_SECONDS)

    async def _keep_full(self, bell: Bell) -> None:
        retry_seconds, swept_at = TICK_SECONDS, time.monotonic()
        while not self._is_closed:
            if time.monotonic() - swept_at >= TICK_SECONDS:
                self._set_unfit_aside()
                swept_at = time.monotonic()
            await self._discard_unfit()

            if len(self._ready) >= self._size:
                await self._rest(bell)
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

            while member := next((each for each in self._ready if not each.is_rehearsing), None):
                self._ready.remove(member)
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

"""Pool and AsyncPool: sandboxes that have started, and are each handed out once."""

import math
import weakref
from collections.abc import Callable
from typing import Generic, Unpack

from ._options import Options, validate
from ._sandbox import AsyncSandbox, Sandbox
from ._specs import SpecLike
from ._stock import Box, Stock
from ._waiting import Asyncio, Blocking, Waiter, complete

SIZE_MAX = 10_000
ONE_TASKS_FILES = ("log", "receipt", "plan")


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

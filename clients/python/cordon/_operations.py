"""Work of several stages, such as a checkpoint, which must not stop when its caller does.

An operation is a generator. It yields each condition that it waits for, and the hub's thread takes
it on from there, under the hub's lock. So a caller that is cancelled never leaves a shell frozen.
"""

import collections
import dataclasses
from collections.abc import Callable, Generator
from typing import Any

Stages = Generator[Callable[[], bool], None, Any]


@dataclasses.dataclass(eq=False)
class Operation:
    stages: Stages
    awaited: Callable[[], bool] = lambda: True
    is_done: bool = False
    is_abandoned: bool = False
    value: Any = None
    error: Exception | None = None


class Operations:
    """They run one at a time, in order."""

    def __init__(self) -> None:
        self._queue: collections.deque[Operation] = collections.deque()

    @property
    def is_abandoned(self) -> bool:
        """Whether one is running that has lost its caller."""
        return bool(self._queue) and self._queue[0].is_abandoned

    def add(self, stages: Stages) -> Operation:
        self._queue.append(Operation(stages))
        return self._queue[-1]

    def advance(self) -> None:
        while self._queue and (operation := self._queue[0]).awaited():
            try:
                operation.awaited = next(operation.stages)
                continue
            except StopIteration as done:
                operation.value = done.value
            except Exception as error:
                operation.error = error
            operation.is_done = True
            self._queue.popleft()

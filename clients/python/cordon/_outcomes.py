"""What comes back from a task, a step or a command."""

import base64
import dataclasses
from typing import Any

Json = dict[str, Any]
Data = bytes | str


def to_bytes(data: Data) -> bytes:
    """Text is UTF-8. Unlike bytes(), this does not take a number for a length."""
    return data.encode() if isinstance(data, str) else memoryview(data).tobytes()


def get_bytes(members: Json, name: str) -> bytes:
    """cordon's JSON has bytes that are not UTF-8 in a member whose name ends _base64."""
    if name + "_base64" in members:
        return base64.b64decode(members[name + "_base64"])
    return to_bytes(members.get(name, ""))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """Output, and how it ended. `exit` is None after a step that the program has survived."""

    ended_by: str
    exit: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    details: Json = dataclasses.field(default_factory=dict, repr=False)
    """All that cordon said of it, such as `used`, `limit`, `message` and `log`."""

    @property
    def text(self) -> str:
        """stdout as text, with U+FFFD for what is not UTF-8."""
        return self.stdout.decode(errors="replace")

    @property
    def error_text(self) -> str:
        """stderr, likewise."""
        return self.stderr.decode(errors="replace")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result(Outcome):
    """A task that has ended."""

    exit: int
    outputs: dict[str, dict[str, bytes]] = dataclasses.field(default_factory=dict, repr=False)
    """For each grant in the option `outputs`, its regular files by their relative paths."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Step(Outcome):
    """A step. Give it, or its number, to `rollback` to return to the state that it left."""

    number: int


@dataclasses.dataclass(frozen=True)
class Rollback:
    """`committed` has the approved writes since that step, which no rollback can undo."""

    step: int
    committed: list[Json]

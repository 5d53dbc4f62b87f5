"""What comes back from a task, a step or a command."""

import base64
import dataclasses
import stat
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


@dataclasses.dataclass(frozen=True)
class Denial:
    """A request or connection that cordon refused. The guest chose the names in it."""

    reason: str
    advice: str
    """In words, with the lines of a spec that would grant it."""
    details: Json = dataclasses.field(repr=False)
    """All that cordon said of it, such as `grant`, `method`, `url` and `endpoint`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """Output, and how it ended. `exit` is None after a step that the program has survived."""

    ended_by: str
    exit: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    details: Json = dataclasses.field(default_factory=dict, repr=False)
    """All that cordon said of it, such as `used`, `limit`, `message` and `log`."""
    denials: list[Denial] = dataclasses.field(default_factory=list)
    """In a live sandbox, the first 100 that came while it ran."""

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
    """A step or a command. With a number, `rollback` returns to the state that it left."""

    number: int | None


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A state that is kept until it is released."""

    number: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """A file, folder or link in the guest, by the guest's word."""

    name: str
    mode: int
    size: int
    mtime: float
    uid: int
    gid: int
    target: str | None
    """Where a link leads."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclasses.dataclass(frozen=True)
class Change:
    """`kind` is created, written, removed, moved (away) or attributes. `path` is from the watch."""

    kind: str
    path: str


@dataclasses.dataclass(frozen=True)
class Rollback:
    """`committed` has the approved writes since that step, which no rollback can undo."""

    step: int
    committed: list[Json]

"""Commands in a live sandbox: what `run`, `spawn` and a job's handle do."""

import math
import os
import signal
from collections.abc import Callable, Mapping, Sequence

from . import _wire
from ._errors import RolledBack, ShellError, TooLarge, judge
from ._hub import SILENT, Hub
from ._outcomes import Data, Json, Step, to_bytes
from ._wire import STDERR, STDOUT, Stream

Command = str | Sequence[str | os.PathLike[str]]
Listener = Callable[[str, bytes], object]

KILL_SECONDS = 10.0  # for the shell to say that a command is dead
OUT_OF_MEMORY = "out of memory"
STREAM_NAMES = {STDOUT: "stdout", STDERR: "stderr"}
TOO_LARGE = "the command's output is over max_bytes: raise it, or use `on_output`"


def deadline_after(hub: Hub, timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise ValueError("timeout must be a number of seconds, or None")
    return math.inf if timeout is None else hub.now() + timeout


def joined(chunks: Sequence[_wire.Chunk], which: int) -> bytes:
    return b"".join(data for stream, data in chunks if stream == which)


def outcome_of(job: Stream) -> Step:
    """With the output that it still holds. If it has not ended, that is by `timeout`."""
    stdout, stderr = joined(job.chunks, STDOUT), joined(job.chunks, STDERR)
    ended_by, status = "timeout", None
    details: Json = {}
    if job.end and job.end.what == OUT_OF_MEMORY:
        ended_by, status = "limit", 128 + signal.SIGKILL
        details = {"limit": "memory", "message": "it ran out of memory: raise limits.memory"}
    elif job.end and os.WIFSIGNALED(job.end.status):
        details = {"signal": os.WTERMSIG(job.end.status)}
        ended_by, status = "signal", 128 + details["signal"]
    elif job.end:
        ended_by, status = "exit", os.WEXITSTATUS(job.end.status)
    return Step(number=None, ended_by=ended_by, exit=status, stdout=stdout, stderr=stderr,
                details=details, denials=job.denials)


class Running:
    """One command. A rollback may move it back in time, or end it."""

    def __init__(self, hub: Hub, stream: Stream) -> None:
        self.hub = hub
        self.stream = stream

    @classmethod
    async def start(cls, hub: Hub, command: Command, most: int, *,
                    cwd: str | os.PathLike[str] | None, env: Mapping[str, str] | None,
                    user: str | int | None, terminal: int = 0,
                    has_input: bool = True) -> "Running":
        stream = Stream(_wire.RUN, most)
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        stream.words = [os.fspath(word) for word in words]
        if not stream.words:
            raise ValueError("the command is empty")

        fields: list[_wire.Field] = [("a", word) for word in stream.words]
        for name, value in (env or {}).items():
            if not name or "=" in name:
                raise ValueError(f"{name!r} cannot be the name of a variable")
            fields.append(("e", f"{name}={os.fspath(value)}"))
        fields += [("d", cwd), ("u", None if user is None else str(user))]
        await hub.open(stream, _wire.pack_fields(fields), terminal, has_input=has_input)
        return cls(hub, stream)

    def _raise_failure(self) -> None:
        stream = self.stream
        if isinstance(stream.failure, RolledBack):
            raise RolledBack(*stream.failure.args)
        if stream.end and stream.end.error:
            raise stream.end.as_os_error()

    async def opened(self) -> None:
        stream = self.stream
        await self.hub.until(lambda: stream.pid is not None or stream.is_over, stream,
                             check=self.hub.check_patiently())
        self._raise_failure()

    def order(self, kind: int, detail: int = 0, value: int = 0) -> None:
        with self.hub.changing() as link:
            link.order(self.stream, kind, detail, value)

    async def settled(self) -> None:
        """Waits out a rollback that another caller has begun."""
        await self.hub.until(lambda: not self.hub.is_restoring, check=self.hub.check_patiently())

    async def write(self, data: Data, timeout: float | None) -> bool:
        """Returns False if the time is up first."""
        stream, unsent = self.stream, memoryview(to_bytes(data))

        def has_sent_all() -> bool:
            nonlocal unsent
            if not stream.is_over and not self.hub.is_restoring:
                unsent = unsent[self.hub.link.write(stream, unsent):]
            return not unsent or stream.is_over

        deadline = deadline_after(self.hub, timeout)
        in_time = await self.hub.until(has_sent_all, stream, deadline=deadline)
        self._raise_failure()
        if in_time and unsent:
            raise BrokenPipeError("the job has ended")
        return in_time

    async def read(self, until: Data | None, timeout: float | None) -> bytes | None:
        """Takes stdout: what there is, or up to `until`. None if the time is up first."""
        stream = self.stream
        marker = b"" if until is None else to_bytes(until)
        seen, chunks, count, size = bytearray(), stream.chunks, 0, 0

        def has_enough() -> bool:
            nonlocal chunks, count, size
            if stream.chunks is not chunks:  # a rollback, or another reader
                chunks, count = stream.chunks, 0
                seen.clear()
            start = max(len(seen) - len(marker), 0)
            seen.extend(joined(chunks[count:], STDOUT))
            count = len(chunks)

            place = seen.find(marker, start) if marker else -1
            size = place + len(marker) if place >= 0 else len(seen)
            if place < 0 and (marker or not seen) and not stream.is_over:
                if stream.held >= stream.most:
                    raise TooLarge(TOO_LARGE)
                return False
            if place < 0 and marker:
                self._raise_failure()
                judge(outcome_of(stream), check=True)
                raise EOFError(f"the job has ended, and never printed {until!r}")

            rest = [(STDOUT, bytes(seen[size:])), (STDERR, joined(chunks, STDERR))]
            stream.replace_chunks([chunk for chunk in rest if chunk[1]])
            self.hub.link.grant(stream)
            return True

        if not await self.hub.until(has_enough, stream, deadline=deadline_after(self.hub, timeout)):
            return None
        self._raise_failure()
        return bytes(seen[:size])

    async def follow(self, deadline: float, on_output: Listener | None,
                     input: bytes | None = None) -> bool:
        """Waits for the end, feeding it `input` meanwhile. Returns False at the deadline."""
        hub, stream = self.hub, self.stream
        unsent = None if input is None else memoryview(input)

        def has_news() -> bool:
            nonlocal unsent
            if unsent is not None and not stream.is_over:
                unsent = unsent[hub.link.write(stream, unsent):]
                if not unsent:
                    hub.link.order(stream, _wire.EOF)
                    unsent = None
            if not on_output and stream.held >= stream.most:
                raise TooLarge(TOO_LARGE)
            return stream.is_over or bool(on_output and stream.chunks)

        while await hub.until(has_news, stream, deadline=deadline):
            is_over = stream.is_over
            for which, data in hub.take(stream) if on_output else ():
                assert on_output
                await hub.waiter.settle(on_output(STREAM_NAMES[which], data))
            if is_over:
                self._raise_failure()
                return True
            if hub.now() >= deadline:  # output that never stops must not put the deadline off
                break
        return False

    async def kill_and_follow(self, on_output: Listener | None) -> None:
        self.order(_wire.SIGNAL, value=signal.SIGKILL)
        while not await self.follow(self.hub.now() + KILL_SECONDS, on_output):
            if not self.stream.chunks or not on_output:
                raise ShellError(SILENT)

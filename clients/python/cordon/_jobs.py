"""Handles for what goes on between calls: jobs and watches, blocking and for asyncio."""

import signal as signals

from . import _wire
from ._commands import Listener, Running, deadline_after, outcome_of
from ._errors import Timeout, judge
from ._files import Watching
from ._outcomes import Change, Data, Step
from ._waiting import complete

WAIT_SECONDS = 60.0


class _JobFace:
    def __init__(self, running: Running, sandbox: object) -> None:
        self._running = running
        self._sandbox = sandbox  # which is closed once nothing refers to it

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _JobFace) and other._running.stream is self._running.stream

    def __hash__(self) -> int:
        return hash(self._running.stream)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid} {self.command!r}>"

    @property
    def command(self) -> list[str]:
        return list(self._running.stream.words)

    @property
    def pid(self) -> int:
        """Its process id in the guest."""
        return self._running.stream.pid or 0

    @property
    def running(self) -> bool:
        """False once it has ended, or a rollback has gone back to before it began."""
        hub = self._running.hub
        return not (self._running.stream.is_over or hub.halt or hub.ending) and hub.process.is_held

    def _so_far(self) -> Step:
        with self._running.hub.lock:
            return outcome_of(self._running.stream)

    def _late(self, aim: str, timeout: float | None) -> Timeout:
        return Timeout(f"the job did not {aim} within {timeout} s, and runs on", self._so_far())

    async def _write(self, data: Data, timeout: float | None) -> None:
        if not await self._running.write(data, timeout):
            raise self._late("take its input", timeout)

    async def _read(self, until: Data | None, timeout: float | None) -> bytes:
        data = await self._running.read(until, timeout)
        if data is None:
            raise self._late("print anything" if until is None else f"print {until!r}", timeout)
        return data

    async def _order(self, kind: int, detail: int = 0, value: int = 0) -> None:
        await self._running.settled()
        self._running.order(kind, detail, value)

    async def _kill(self, signal: int) -> None:
        if not 0 < signal < signals.NSIG:
            raise ValueError(f"there is no signal {signal}")
        await self._order(_wire.SIGNAL, value=signal)

    async def _wait(self, timeout: float | None, check: bool, on_output: Listener | None) -> Step:
        deadline = deadline_after(self._running.hub, timeout)
        if not await self._running.follow(deadline, on_output):
            raise self._late("end", timeout)
        outcome = self._so_far()
        judge(outcome, check)
        return outcome


class Job(_JobFace):
    """A command that runs on between calls. `Sandbox.spawn` starts one."""

    def write(self, data: Data, *, timeout: float | None = WAIT_SECONDS) -> None:
        """Sends it input. It waits while the job has 1 MiB that it has not read."""
        complete(self._write(data, timeout))

    def close_input(self) -> None:
        """Ends its input. On a terminal that is ^D."""
        complete(self._order(_wire.EOF))

    def read(self, *, until: Data | None = None, timeout: float | None = WAIT_SECONDS) -> bytes:
        """Takes its stdout: what has come, or all up to and with `until`. At its end, nothing."""
        return complete(self._read(until, timeout))

    def resize(self, rows: int, columns: int) -> None:
        complete(self._order(_wire.RESIZE, _wire.terminal_size(rows, columns)))

    def kill(self, signal: int = signals.SIGKILL) -> None:
        """Signals its process group. SIGKILL reaches its whole session."""
        complete(self._kill(signal))

    def wait(self, timeout: float | None = None, *, check: bool = False,
             on_output: Listener | None = None) -> Step:
        """Returns its status, and the output that has not been taken. After Timeout it runs on."""
        return complete(self._wait(timeout, check, on_output))


class AsyncJob(_JobFace):
    """`Job` for asyncio."""

    async def write(self, data: Data, *, timeout: float | None = WAIT_SECONDS) -> None:
        await self._write(data, timeout)

    async def close_input(self) -> None:
        await self._order(_wire.EOF)

    async def read(self, *, until: Data | None = None,
                   timeout: float | None = WAIT_SECONDS) -> bytes:
        return await self._read(until, timeout)

    async def resize(self, rows: int, columns: int) -> None:
        await self._order(_wire.RESIZE, _wire.terminal_size(rows, columns))

    async def kill(self, signal: int = signals.SIGKILL) -> None:
        await self._kill(signal)

    async def wait(self, timeout: float | None = None, *, check: bool = False,
                   on_output: Listener | None = None) -> Step:
        return await self._wait(timeout, check, on_output)


class Watch:
    """The changes below a path. `Sandbox.watch` starts one, and a rollback ends it."""

    def __init__(self, watching: Watching) -> None:
        self._watching = watching

    def read(self, *, timeout: float | None = WAIT_SECONDS) -> list[Change]:
        """The changes since the last call. It waits for one, and gives none if the time is up."""
        return complete(self._watching.read(timeout))

    def close(self) -> None:
        self._watching.close()


class AsyncWatch:
    """`Watch` for asyncio."""

    def __init__(self, watching: Watching) -> None:
        self._watching = watching

    async def read(self, *, timeout: float | None = WAIT_SECONDS) -> list[Change]:
        return await self._watching.read(timeout)

    async def close(self) -> None:
        self._watching.close()

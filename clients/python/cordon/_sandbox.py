"""Sandbox and AsyncSandbox: the two faces of a Session."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from ._options import Options
from ._outcomes import Data, Json, Result, Rollback, Step
from ._session import STEP_SECONDS, Session
from ._specs import HostPath, SpecLike
from ._waiting import Asyncio, Blocking, complete


class _Face:
    _session: Session

    @property
    def ready(self) -> Step:
        """Step 0, with what the program printed before it first waited for input."""
        return self._session.ready

    @property
    def current(self) -> int:
        """The number of the step whose state the guest is in, for `rollback`."""
        return self._session.current

    @property
    def result(self) -> Result | None:
        """How the task ended, once the sandbox is closed."""
        return self._session.result

    def kill(self) -> None:
        """Ends the task, from any thread, and does not wait. A call in progress raises Stopped."""
        self._session.kill()


class Sandbox(_Face):
    """A program that keeps its state from step to step, in a microVM. By default, `notebook()`.

    Use it in a `with`. An exception that leaves the block stops the task, and no output or volume
    comes back. Calls from several threads take turns. A call that is interrupted, by an exception
    in a callback or by cancellation, is rolled back before the next one begins.
    """

    def __init__(self, spec: SpecLike | None = None, **options: Unpack[Options]) -> None:
        self._session = Session(spec, options, Blocking())

    def __enter__(self) -> "Sandbox":
        return self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        complete(self._session.close(failed=kind is not None))

    def start(self, *, timeout: float | None = None) -> "Sandbox":
        """Builds and boots, and returns once the program waits for input. `with` calls it."""
        complete(self._session.start(timeout))
        return self

    def step(self, input: Data, *, until: Data | None = None, timeout: float = STEP_SECONDS,
             check: bool = True) -> Step:
        """Gives the program input, and returns its output once it waits for more or prints `until`.

        After Timeout or StepOverflow the program is paused: roll back, or let it go on with an
        empty step. With `check` off those, and the program's end, only show in `ended_by`.
        """
        return complete(self._session.step(input, until, timeout, check))

    def run(self, command: str | Sequence[str], *, input: Data = b"", timeout: float = STEP_SECONDS,
            check: bool = True) -> Step:
        """Runs a command inside a Python notebook: text for the shell, or a list of words."""
        return complete(self._session.run(command, input, timeout, check))

    def rollback(self, to: Step | int | None = None) -> Rollback:
        """Returns to a step. By default that is the last one that was neither paused nor fatal."""
        return complete(self._session.rollback(to))

    def write_file(self, path: str, data: Data) -> None:
        """Writes a file inside a Python notebook, and makes its folders."""
        complete(self._session.write_files({path: data}))

    def write_files(self, files: Mapping[str, Data]) -> None:
        """The same for many at once, by their paths."""
        complete(self._session.write_files(files))

    def read_file(self, path: str) -> bytes:
        """Reads a file inside a Python notebook. Failures there are OSErrors, as here."""
        return complete(self._session.read_file(path))

    def list_files(self, path: str = ".") -> list[str]:
        """The files in and below a folder of a Python notebook, as sorted paths from there."""
        return complete(self._session.list_files(path))

    def save(self, path: HostPath) -> str:
        """Saves a checkpoint for the option `checkpoint`, and returns its digest."""
        return complete(self._session.save(path))

    def status(self) -> Json:
        """The task's image and time, and the state of its network grants."""
        return complete(self._session.order("status"))

    def revoke(self, grant: str) -> None:
        """Takes a network grant away for good."""
        complete(self._session.order("revoke", grant=grant))

    def set_band(self, name: str) -> None:
        """Moves the task to one of the spec's bands."""
        complete(self._session.order("band", name=name))

    def finish(self, *, timeout: float = STEP_SECONDS, check: bool = True) -> Result:
        """Ends the program's input and waits for its end, which brings outputs and volumes back."""
        return complete(self._session.finish(timeout, check))

    def close(self) -> None:
        """Finishes a task that has `bind` or `outputs`, and stops any other."""
        complete(self._session.close())

    def fork(self, **options: Unpack[Options]) -> "Sandbox":
        """A second sandbox in this one's state, which is its step 0. Close it too.

        It has the same options, with those given here in their place, but a log of its own. Bind
        writable grants afresh.
        """
        twin = object.__new__(type(self))
        twin._session = complete(self._session.fork(options, Blocking()))
        return twin


class AsyncSandbox(_Face):
    """`Sandbox` for asyncio, with the same methods. `approve` may be a coroutine."""

    def __init__(self, spec: SpecLike | None = None, **options: Unpack[Options]) -> None:
        self._session = Session(spec, options, Asyncio())

    async def __aenter__(self) -> "AsyncSandbox":
        return await self.start()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        await self._session.close(failed=kind is not None)

    async def start(self, *, timeout: float | None = None) -> "AsyncSandbox":
        await self._session.start(timeout)
        return self

    async def step(self, input: Data, *, until: Data | None = None, timeout: float = STEP_SECONDS,
                   check: bool = True) -> Step:
        return await self._session.step(input, until, timeout, check)

    async def run(self, command: str | Sequence[str], *, input: Data = b"",
                  timeout: float = STEP_SECONDS, check: bool = True) -> Step:
        return await self._session.run(command, input, timeout, check)

    async def rollback(self, to: Step | int | None = None) -> Rollback:
        return await self._session.rollback(to)

    async def write_file(self, path: str, data: Data) -> None:
        await self._session.write_files({path: data})

    async def write_files(self, files: Mapping[str, Data]) -> None:
        await self._session.write_files(files)

    async def read_file(self, path: str) -> bytes:
        return await self._session.read_file(path)

    async def list_files(self, path: str = ".") -> list[str]:
        return await self._session.list_files(path)

    async def save(self, path: HostPath) -> str:
        return await self._session.save(path)

    async def status(self) -> Json:
        return await self._session.order("status")

    async def revoke(self, grant: str) -> None:
        await self._session.order("revoke", grant=grant)

    async def set_band(self, name: str) -> None:
        await self._session.order("band", name=name)

    async def finish(self, *, timeout: float = STEP_SECONDS, check: bool = True) -> Result:
        return await self._session.finish(timeout, check)

    async def close(self) -> None:
        await self._session.close()

    async def fork(self, **options: Unpack[Options]) -> "AsyncSandbox":
        twin = object.__new__(type(self))
        twin._session = await self._session.fork(options, Asyncio())
        return twin

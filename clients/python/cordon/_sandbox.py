"""Sandbox and AsyncSandbox: two faces of the same coroutines.

Behind either stands one of two engines. A task whose program is cordon:shell is Live, and any other
is a Session of steps.
"""

from collections.abc import Mapping
from typing import Any, Self, Unpack

from ._commands import Command, Listener, Running
from ._errors import Closed, ShellError
from ._files import GuestPath, Watching
from ._jobs import AsyncJob, AsyncWatch, Job, Watch
from ._live import Live, number_of
from ._options import Options, validate
from ._outcomes import Checkpoint, Data, Entry, Json, Result, Rollback, Step
from ._session import STEP_SECONDS, Session
from ._specs import (SHELL, HostPath, SpecLike, inside_shell, names_shell, notebook,
                     resumes_plain_notebook)
from ._transfer import MAX_SIZE, Transfers
from ._waiting import Asyncio, Blocking, Waiter, complete

TERMINAL_SIZE = (24, 80)
NEEDS_SHELL = ("this needs a live sandbox: the default one, one with `image`, or a spec with "
               "`program: cordon:shell`")

User = str | int | None
Variables = Mapping[str, str] | None


class _Face:
    def __init__(self, spec: SpecLike | None, options: Options, waiter: Waiter) -> None:
        validate(options)
        if spec is not None and "image" in options:
            raise ValueError("give a spec or an image, and not both")
        self._spec = spec
        self._options = options
        self._waiter = waiter
        self._started: Live | Session | None = None

    @property
    def _engine(self) -> Live | Session:
        if not self._started:
            raise Closed("the sandbox has not been started: use `with`, or call `start`")
        return self._started

    @property
    def _live(self) -> Live:
        if not isinstance(self._engine, Live):
            raise ShellError(NEEDS_SHELL)
        return self._engine

    @property
    def options(self) -> Options:
        """Those that it was made with. A pool's members may each have their own."""
        return self._options.copy()

    @property
    def ready(self) -> Step:
        """Step 0, with what the program printed before it first waited for input."""
        return self._engine.ready

    @property
    def current(self) -> int:
        """The number of the step or checkpoint that was last taken or restored."""
        return self._engine.current

    @property
    def result(self) -> Result | None:
        """How the task ended, once the sandbox is closed."""
        return self._started.result if self._started else None

    def kill(self) -> None:
        """Ends the task, from any thread, and does not wait. A call in progress raises Stopped."""
        if self._started:
            self._started.kill()

    def _choose_engine(self) -> Live | Session:
        options = self._options
        if "image" in options:
            options = options.copy()
            options["args"] = [SHELL, *options.get("args", ())]
            return Live(None, options, self._waiter)

        spec = notebook() if self._spec is None else self._spec
        if resumes_plain_notebook(spec, options.get("checkpoint")):
            return Session(None, options, self._waiter)  # cordon finds the image by its digest

        spec = inside_shell(spec)
        if names_shell(spec):
            return Live(spec, options, self._waiter)
        return Session(spec, options, self._waiter)

    async def _start(self, timeout: float | None) -> None:
        self._started = self._started or self._choose_engine()
        await self._started.start(timeout)

    async def _close(self, failed: bool) -> None:
        if self._started:
            await self._started.close(failed)

    async def _fork(self, options: Options, waiter: Waiter) -> Self:
        engine = await self._engine.fork(options, waiter)
        twin = object.__new__(type(self))
        _Face.__init__(twin, engine.spec, engine.options, waiter)
        twin._started = engine
        return twin

    async def _run(self, command: Command, input: Data, timeout: float | None, check: bool,
                   **more: Any) -> Step:
        if isinstance(self._engine, Session) and timeout and not any(
                value is not None for value in more.values()):
            return await self._engine.run(command, input, timeout, check)
        return await self._live.run(command, input=input, timeout=timeout, check=check, **more)

    async def _spawn(self, command: Command, **more: Any) -> Running:
        return await self._live.spawn(command, **more)

    async def _rollback(self, to: Step | Checkpoint | int | None) -> Rollback:
        return await self._engine.rollback(None if to is None else number_of(to))

    async def _write_files(self, files: Mapping[Any, Data], mode: int | None, user: User) -> None:
        if isinstance(self._engine, Session) and mode is None and user is None:
            await self._engine.write_files(files)
            return
        async with self._live.changing_files() as guest:
            await guest.write(files, mode, user)

    async def _read_file(self, path: GuestPath) -> bytes:
        if isinstance(self._engine, Session):
            return await self._engine.read_file(path)
        return await (await self._live.reading_files()).read(path)

    async def _list_files(self, path: GuestPath) -> list[str]:
        if isinstance(self._engine, Session):
            return await self._engine.list_files(path)
        return await (await self._live.reading_files()).list_files(path)

    async def _list_folder(self, path: GuestPath, recursive: bool) -> list[Entry]:
        return await (await self._live.reading_files()).list_folder(path, recursive)

    async def _stat(self, path: GuestPath, follow_symlinks: bool) -> Entry:
        return await (await self._live.reading_files()).stat(path, follow_symlinks)

    async def _watch(self, path: GuestPath, recursive: bool) -> Watching:
        return await (await self._live.reading_files()).watch(path, recursive)

    async def _make_folder(self, path: GuestPath) -> None:
        async with self._live.changing_files() as guest:
            await guest.make_folder(path)

    async def _remove(self, path: GuestPath, recursive: bool) -> None:
        async with self._live.changing_files() as guest:
            await guest.remove(path, recursive)

    async def _move(self, path: GuestPath, target: GuestPath) -> None:
        async with self._live.changing_files() as guest:
            await guest.move(path, target)

    async def _upload(self, source: HostPath, target: GuestPath, user: User) -> list[str]:
        async with self._live.changing_files() as guest:
            return await Transfers(self._live.hub, guest).upload(source, target, user)

    async def _download(self, source: GuestPath, target: HostPath, max_size: int) -> list[str]:
        guest = await self._live.reading_files()
        return await Transfers(self._live.hub, guest).download(source, target, max_size)


class Sandbox(_Face):
    """A microVM that keeps its state from call to call. Use it in a `with`.

    By default it is a Python notebook with a shell and no grants. With `image`, or a spec whose
    program is cordon:shell, it runs commands in any image. With any other spec it has only steps.
    Several threads may call it at once. docs/sandbox.md is its manual.
    """

    def __init__(self, spec: SpecLike | None = None, **options: Unpack[Options]) -> None:
        super().__init__(spec, options, Blocking())

    def __enter__(self) -> "Sandbox":
        return self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        complete(self._close(failed=kind is not None))

    def start(self, *, timeout: float | None = None) -> "Sandbox":
        """Builds and boots, and returns once the program waits for input. `with` calls it."""
        complete(self._start(timeout))
        return self

    def finish(self, *, timeout: float = STEP_SECONDS, check: bool = True) -> Result:
        """Ends the program's input and waits for its end, which brings outputs and volumes back."""
        return complete(self._engine.finish(timeout, check))

    def close(self) -> None:
        """Finishes a task that has `bind` or `outputs`, and stops any other."""
        complete(self._close(failed=False))

    # Commands and cells

    def run(self, command: Command, *, cwd: GuestPath | None = None, env: Variables = None,
            user: User = None, input: Data = b"", on_output: Listener | None = None,
            timeout: float | None = STEP_SECONDS, check: bool = True) -> Step:
        """Runs text with /bin/sh, or a list of words, and waits for its end.

        `on_output(stream, bytes)` takes "stdout" and "stderr" as they come, and they are then not
        kept. At the time-out, or if the call is interrupted, the command is killed.
        """
        return complete(self._run(command, input, timeout, check, cwd=cwd, env=env, user=user,
                                  on_output=on_output))

    def spawn(self, command: Command, *, cwd: GuestPath | None = None, env: Variables = None,
              user: User = None, tty: bool = False, size: tuple[int, int] = TERMINAL_SIZE) -> Job:
        """Starts a command that runs on between calls. `size` is a terminal's rows and columns."""
        return Job(complete(self._spawn(command, cwd=cwd, env=env, user=user, tty=tty, size=size)),
                   self)

    def jobs(self) -> list[Job]:
        """The jobs that are running, oldest first. A fork's are found this way."""
        return [Job(running, self) for running in self._live.jobs()]

    def step(self, input: Data, *, until: Data | None = None, timeout: float = STEP_SECONDS,
             check: bool = True) -> Step:
        """Gives the program input, and returns its output once it waits for more or prints `until`.

        After Timeout or StepOverflow the program is paused: roll back, or let it go on with an
        empty step. With `check` off those, and the program's end, only show in `ended_by`.
        """
        return complete(self._engine.step(input, until, timeout, check))

    # Ports

    def forward(self, port: int, *, host_port: int = 0) -> int:
        """Returns a port of 127.0.0.1 whose connections go to that port in the guest."""
        return self._live.forward(port, host_port)

    def stop_forwarding(self, host_port: int) -> None:
        """Takes no more connections there. Those that are open go on."""
        self._live.stop_forwarding(host_port)

    # Files

    def write_file(self, path: GuestPath, data: Data, *, mode: int | None = None,
                   user: User = None) -> None:
        """Writes a file, and makes its folders. Failures in the guest are OSErrors, as here."""
        complete(self._write_files({path: data}, mode, user))

    def write_files(self, files: Mapping[str, Data], *, mode: int | None = None,
                    user: User = None) -> None:
        """The same for many at once, by their paths."""
        complete(self._write_files(files, mode, user))

    def read_file(self, path: GuestPath) -> bytes:
        return complete(self._read_file(path))

    def list_files(self, path: GuestPath = ".") -> list[str]:
        """The files in and below a folder, as sorted paths from there."""
        return complete(self._list_files(path))

    def list_folder(self, path: GuestPath = ".", *, recursive: bool = False) -> list[Entry]:
        """All that a folder holds, sorted by name. Links are not followed."""
        return complete(self._list_folder(path, recursive))

    def stat(self, path: GuestPath, *, follow_symlinks: bool = True) -> Entry:
        return complete(self._stat(path, follow_symlinks))

    def make_folder(self, path: GuestPath) -> None:
        """With its parents. It may exist already."""
        complete(self._make_folder(path))

    def move(self, path: GuestPath, target: GuestPath) -> None:
        """Renames it, and makes the target's folders."""
        complete(self._move(path, target))

    def remove(self, path: GuestPath, *, recursive: bool = False) -> None:
        complete(self._remove(path, recursive))

    def upload(self, source: HostPath, target: GuestPath, *, user: User = None) -> list[str]:
        """Copies a host folder or file in. Returns a sentence for each entry that is left out."""
        return complete(self._upload(source, target, user))

    def download(self, source: GuestPath, target: HostPath, *,
                 max_size: int = MAX_SIZE) -> list[str]:
        """Copies a file out, or a folder to a new or empty one, under the rules for an output."""
        return complete(self._download(source, target, max_size))

    def watch(self, path: GuestPath, *, recursive: bool = True) -> Watch:
        """Starts to note the changes in a folder, or to a file."""
        return Watch(complete(self._watch(path, recursive)))

    # Time

    def checkpoint(self) -> Checkpoint:
        """Keeps the present state, running jobs included, until it is released."""
        return complete(self._live.checkpoint())

    def release(self, mark: Checkpoint | int) -> None:
        """Gives a checkpoint's memory back."""
        complete(self._live.release(mark))

    def rollback(self, to: Step | Checkpoint | int | None = None) -> Rollback:
        """Returns to a checkpoint or step: by default the last that was not paused or fatal."""
        return complete(self._rollback(to))

    def fork(self, **options: Unpack[Options]) -> "Sandbox":
        """A second sandbox in this one's state, which is its step 0. Close it too.

        It has the same options, with those given here in their place, but a log of its own. Bind
        writable grants afresh.
        """
        return complete(self._fork(options, Blocking()))

    def save(self, path: HostPath) -> str:
        """Saves a checkpoint for the option `checkpoint`, and returns its digest."""
        return complete(self._engine.save(path))

    # Authority

    def status(self) -> Json:
        """The task's image and time, and the state of its network grants."""
        return complete(self._engine.order("status"))

    def revoke(self, grant: str) -> None:
        """Takes a network grant away for good."""
        complete(self._engine.order("revoke", grant=grant))

    def set_band(self, name: str) -> None:
        """Moves the task to one of the spec's bands."""
        complete(self._engine.order("band", name=name))


class AsyncSandbox(_Face):
    """`Sandbox` for asyncio, with the same methods. Callbacks may be coroutines."""

    def __init__(self, spec: SpecLike | None = None, **options: Unpack[Options]) -> None:
        super().__init__(spec, options, Asyncio())

    async def __aenter__(self) -> "AsyncSandbox":
        return await self.start()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        await self._close(failed=kind is not None)

    async def start(self, *, timeout: float | None = None) -> "AsyncSandbox":
        await self._start(timeout)
        return self

    async def finish(self, *, timeout: float = STEP_SECONDS, check: bool = True) -> Result:
        return await self._engine.finish(timeout, check)

    async def close(self) -> None:
        await self._close(failed=False)

    async def run(self, command: Command, *, cwd: GuestPath | None = None, env: Variables = None,
                  user: User = None, input: Data = b"", on_output: Listener | None = None,
                  timeout: float | None = STEP_SECONDS, check: bool = True) -> Step:
        return await self._run(command, input, timeout, check, cwd=cwd, env=env, user=user,
                               on_output=on_output)

    async def spawn(self, command: Command, *, cwd: GuestPath | None = None, env: Variables = None,
                    user: User = None, tty: bool = False,
                    size: tuple[int, int] = TERMINAL_SIZE) -> AsyncJob:
        return AsyncJob(await self._spawn(command, cwd=cwd, env=env, user=user, tty=tty, size=size),
                        self)

    async def jobs(self) -> list[AsyncJob]:
        return [AsyncJob(running, self) for running in self._live.jobs()]

    async def step(self, input: Data, *, until: Data | None = None, timeout: float = STEP_SECONDS,
                   check: bool = True) -> Step:
        return await self._engine.step(input, until, timeout, check)

    async def forward(self, port: int, *, host_port: int = 0) -> int:
        return self._live.forward(port, host_port)

    async def stop_forwarding(self, host_port: int) -> None:
        self._live.stop_forwarding(host_port)

    async def write_file(self, path: GuestPath, data: Data, *, mode: int | None = None,
                         user: User = None) -> None:
        await self._write_files({path: data}, mode, user)

    async def write_files(self, files: Mapping[str, Data], *, mode: int | None = None,
                          user: User = None) -> None:
        await self._write_files(files, mode, user)

    async def read_file(self, path: GuestPath) -> bytes:
        return await self._read_file(path)

    async def list_files(self, path: GuestPath = ".") -> list[str]:
        return await self._list_files(path)

    async def list_folder(self, path: GuestPath = ".", *, recursive: bool = False) -> list[Entry]:
        return await self._list_folder(path, recursive)

    async def stat(self, path: GuestPath, *, follow_symlinks: bool = True) -> Entry:
        return await self._stat(path, follow_symlinks)

    async def make_folder(self, path: GuestPath) -> None:
        await self._make_folder(path)

    async def move(self, path: GuestPath, target: GuestPath) -> None:
        await self._move(path, target)

    async def remove(self, path: GuestPath, *, recursive: bool = False) -> None:
        await self._remove(path, recursive)

    async def upload(self, source: HostPath, target: GuestPath, *, user: User = None) -> list[str]:
        return await self._upload(source, target, user)

    async def download(self, source: GuestPath, target: HostPath, *,
                       max_size: int = MAX_SIZE) -> list[str]:
        return await self._download(source, target, max_size)

    async def watch(self, path: GuestPath, *, recursive: bool = True) -> AsyncWatch:
        return AsyncWatch(await self._watch(path, recursive))

    async def checkpoint(self) -> Checkpoint:
        return await self._live.checkpoint()

    async def release(self, mark: Checkpoint | int) -> None:
        await self._live.release(mark)

    async def rollback(self, to: Step | Checkpoint | int | None = None) -> Rollback:
        return await self._rollback(to)

    async def fork(self, **options: Unpack[Options]) -> "AsyncSandbox":
        return await self._fork(options, Asyncio())

    async def save(self, path: HostPath) -> str:
        return await self._engine.save(path)

    async def status(self) -> Json:
        return await self._engine.order("status")

    async def revoke(self, grant: str) -> None:
        await self._engine.order("revoke", grant=grant)

    async def set_band(self, name: str) -> None:
        await self._engine.order("band", name=name)

"""A task under `cordon steps`: what Sandbox and AsyncSandbox do with a program that is no shell."""

import base64
import contextlib
import dataclasses
import math
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from . import _errands
from ._commands import Command
from ._control import Control
from ._errors import Closed, NotebookError, RequestError, Timeout, TooLarge, error_of, judge
from ._files import GuestPath
from ._forks import check_fork, fork_file, fork_options, start_twin
from ._options import MAX_BYTES, Options
from ._outcomes import Data, Json, Result, Rollback, Step, get_bytes, to_bytes
from ._process import Process
from ._specs import HostPath, SpecLike
from ._waiting import Waiter

STEP_SECONDS = 60.0
INPUT_MAX = 32 << 20  # as base64 it fits a line of the protocol
PIECE_SIZE = 4 << 20
MESSAGES_KEPT = 1 << 16
BUSY = "the program is in the middle of a step: roll back, or let it go on with an empty step"


def check_timeout(timeout: float) -> None:
    if not 0.001 <= timeout < math.inf:
        raise ValueError("timeout must be a number of seconds, from 0.001")


class Session:
    def __init__(self, spec: SpecLike | None, options: Options, waiter: Waiter) -> None:
        self.spec = spec
        self.options = options
        self.waiter = waiter
        self.process: Process | None = None
        self.result: Result | None = None
        self.ready = Step(number=0, ended_by="idle")
        self.current = 0  # the step whose state the guest is in
        self._settled = 0  # the last of those that ended with the program waiting for input
        self._unfinished: dict[int, int] = {}  # steps that were paused, and what was settled then
        self._fatal: int | None = None  # the last step that the program did not survive
        self._undo: int | None = None  # where an interrupted call began
        self._unclaimed = [bytearray(), bytearray()]  # output that no step has returned yet
        self._most = options.get("max_bytes", MAX_BYTES)

    @property
    def is_sound(self) -> bool:
        """Whether the task and its program still run. It asks cordon nothing."""
        return bool(self.process and self.process.is_running and self.current != self._fatal)

    # The protocol

    def _keep(self, stdout: bytes, stderr: bytes) -> None:
        self._unclaimed[0] += stdout
        self._unclaimed[1] += stderr
        if sum(map(len, self._unclaimed)) > self._most:
            self._claim()
            raise TooLarge("the program's output is over max_bytes")

    def _claim(self) -> tuple[bytes, bytes]:
        stdout, stderr = map(bytes, self._unclaimed)
        self._unclaimed = [bytearray(), bytearray()]
        return stdout, stderr

    async def _await(self, wanted: tuple[str, object] | None, *, ask: bool = True,
                     timeout: float = math.inf) -> Json | None:
        """The line with the wanted member and value, or None if cordon ends first."""
        process = self.process
        assert process
        deadline = time.monotonic() + timeout - self._control.seconds_deciding
        while True:
            while line := await self._control.next_line(ask and not process.ended):
                if wanted and line.get(wanted[0]) == wanted[1]:
                    return line
                if line.get("event") == "output":
                    self._keep(get_bytes(line, "stdout"), get_bytes(line, "stderr"))
            if process.ended:
                return None
            left = deadline + self._control.seconds_deciding - time.monotonic()
            if left <= 0:
                await self._end()
                assert self.result
                aim = "start" if wanted else "end"
                raise Timeout(f"the program took over {timeout} s to {aim}",
                              dataclasses.replace(self.result, ended_by="timeout"))
            await process.move(left)
            del process.stderr.received[:-MESSAGES_KEPT]

    async def _end(self) -> None:
        """Ends the task if it still runs, sets `result`, and lets everything go."""
        process = self.process
        if not process or not process.is_held:
            return
        try:
            await process.stop()
            stdout, stderr = self._claim()
            self.result = process.result(stdout, stderr + process.stderr.take())
        finally:
            await process.close()

    async def _request(self, request: Json, ask: bool = True) -> Json:
        reply = await self._await(("req", self._control.send(request)), ask=ask)
        if reply is None:
            await self._end()
            raise error_of(self.result) if self.result else Closed("the sandbox is closed")
        if not reply["ok"]:
            raise RequestError(reply["error"]["message"], reply["error"]["code"])
        return reply

    async def _restore(self, step: int, ask: bool = True) -> Rollback:
        reply = await self._request({"op": "rollback", "step": step}, ask)
        self.current = step
        return Rollback(step, reply["committed"])

    async def _step(self, data: bytes, timeout: float, until: bytes | None = None,
                    uncounted: int = 0) -> Step:
        request = {"op": "step", "input_base64": base64.b64encode(data).decode(),
                   "timeout": timeout, "provisional": True, "uncounted": uncounted}
        if until is not None:
            request["until_base64"] = base64.b64encode(until).decode()
        reply = await self._request(request)
        self.current = reply["step"]
        details = {key: value for key, value in reply.items()
                   if not key.startswith(("stdout", "stderr", "ok", "req"))}
        return Step(number=reply["step"], ended_by=reply["ended_by"], exit=reply.get("exit"),
                    stdout=get_bytes(reply, "stdout"), stderr=get_bytes(reply, "stderr"),
                    details=details)

    def _open_process(self) -> Process:
        if not self.process or not self.process.is_held:
            raise Closed("the sandbox is closed" if self.process else
                         "the sandbox has not been started: use `with`, or call `start`")
        return self.process

    @contextlib.asynccontextmanager
    async def _call(self) -> AsyncIterator[None]:
        """One call at a time, and each begins by undoing one that was interrupted."""
        self._open_process()
        async with self.waiter.turn():
            self._open_process()
            await self._undo_interrupted()
            yield

    async def _undo_interrupted(self) -> None:
        if self._undo is not None:
            try:
                await self._restore(self._undo, ask=False)
            except RequestError:
                await self._end()  # what state the guest is in, nobody knows
                raise
            self._undo = None

    @contextlib.asynccontextmanager
    async def _change(self) -> AsyncIterator[None]:
        """A call that moves the guest. If it does not get to its end, the next one undoes it."""
        async with self._call():
            self._undo = self._settled if self.current == self._fatal else self.current
            began = self.current
            try:
                yield
            except RequestError:
                if self.current == began:
                    self._undo = None
                raise
            self._undo = None

    # Life

    async def start(self, timeout: float | None = None) -> None:
        async with self.waiter.turn():
            if self.process:
                if not self.process.is_held:
                    raise Closed("the sandbox is closed")
                return
            process = self.process = Process("steps", self.spec, self.options, self.waiter)
            self._control = Control(process, process.stdin, process.stdout)
            try:
                ready = await self._await(("event", "ready"), timeout=timeout or math.inf)
                if ready:
                    self._keep(get_bytes(ready, "stdout"), get_bytes(ready, "stderr"))
            except BaseException:
                await self._end()
                raise
            if not ready:
                await self._end()
                assert self.result
                raise error_of(self.result)
            stdout, stderr = self._claim()
            self.ready = Step(number=0, ended_by="idle", stdout=stdout, stderr=stderr)

    async def finish(self, timeout: float, check: bool) -> Result:
        check_timeout(timeout)
        if not self.result:
            async with self._call():
                assert self.process
                try:
                    if self.current in self._unfinished:
                        await self._restore(self._settled)
                    self.process.stdin.ends_when_sent = True
                    await self._await(None, timeout=timeout)
                except RequestError:
                    pass  # that step is no longer kept, so stop the task in the state that it is in
                finally:
                    await self._end()
        assert self.result
        judge(self.result, check)
        return self.result

    async def close(self, failed: bool = False) -> None:
        """What finished calls wrote comes back in any case. Finishing adds what the end writes."""
        if not self.process or not self.process.is_held:
            return
        try:
            if not failed and (self.options.get("bind") or self.options.get("outputs")):
                result = await self.finish(STEP_SECONDS, check=False)
                if result.ended_by == "limit":
                    raise error_of(result)
        finally:
            self.kill()
            async with self.waiter.turn():
                await self._end()

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    # Steps

    async def step(self, input: Data, until: Data | None, timeout: float, check: bool) -> Step:
        check_timeout(timeout)
        data, marker = to_bytes(input), None if until is None else to_bytes(until)
        if len(data) > INPUT_MAX:
            raise ValueError("a step's input may have 32 MiB; write_file takes more")
        async with self._change():
            step = await self._step(data, timeout, marker)
            if step.ended_by in ("timeout", "full"):
                self._unfinished[self.current] = self._settled
            elif step.exit is None:
                self._settled = self.current
            else:
                self._fatal = self.current
            stdout, stderr = self._claim()
        step = dataclasses.replace(step, stdout=stdout + step.stdout, stderr=stderr + step.stderr)
        judge(step, check)
        return step

    async def rollback(self, to: int | None) -> Rollback:
        async with self._change():
            number = self._settled if to is None else to
            done = await self._restore(number)
            self._claim()
            self._settled = self._unfinished.get(number, number)
            return done

    async def order(self, op: str, **members: Any) -> Json:
        async with self._call():
            reply = await self._request({"op": op, **members})
        return {key: value for key, value in reply.items() if key not in ("ok", "req")}

    async def save(self, path: HostPath) -> str:
        return str((await self.order("save", path=os.path.abspath(path)))["digest"])

    async def fork(self, changes: Options, waiter: Waiter) -> "Session":
        check_fork(self.options, changes)

        async def start(spec: SpecLike | None) -> Session:
            twin = Session(spec, fork_options(self.options, changes, saved, own), waiter)
            if is_unfinished:
                twin._unfinished[0] = 0
            await twin.start()
            return twin

        with fork_file(self._open_process()) as (path, own):
            async with self._call():
                saved = await self._request({"op": "save", "path": path, "carry": True})
                os.rename(path, own)
                is_unfinished = self.current in self._unfinished
            return await start_twin(self.spec, start)

    # Files and commands

    async def _seconds_used(self) -> float:
        """By the task's clock, which stands still while a write waits for any approver."""
        return float((await self._request({"op": "status"}))["time_ms"]) / 1000

    async def _exchange(self, parcel: bytes, mark: bytes, seconds: float) -> bytes:
        """`seconds` is the time-out of a command, or 0 for an errand with files."""
        opening = await self._step(_errands.cell(mark), STEP_SECONDS, uncounted=2 * len(mark))
        before, found, after = opening.stdout.partition(mark)
        if not found or opening.ended_by != "idle":
            if opening.ended_by not in ("idle", "exit", "timeout"):
                raise error_of(opening)
            raise NotebookError("files and commands need a Python notebook, such as notebook()")

        stdout, stderr, sent = bytearray(before + after), bytearray(opening.stderr), 0
        is_command = seconds > 0
        due = await self._seconds_used() + seconds
        while True:
            piece = parcel[sent:sent + PIECE_SIZE]
            left = due - await self._seconds_used()
            file_room = 0 if is_command else max(self._most + PIECE_SIZE - len(stdout), 0)
            step = await self._step(piece, max(left + STEP_SECONDS, 0.001), uncounted=file_room)
            sent += len(piece) - step.details.get("unread", 0)
            stdout += step.stdout
            stderr += step.stderr
            if step.ended_by not in ("idle", "full"):
                raise error_of(dataclasses.replace(step, stdout=b""))
            if len(stdout) + len(stderr) > self._most + PIECE_SIZE:
                raise TooLarge("the notebook's answer is over max_bytes")
            if step.ended_by == "full" or sent < len(parcel):
                continue
            if not seconds or mark in stdout:
                break
            seconds = max(due - await self._seconds_used(), 0)
            parcel, sent = b"%f\n" % seconds, 0

        start, end = stdout.find(mark), stdout.rfind(mark)
        if start == end:
            raise NotebookError(f"the notebook gave no answer: {bytes(stderr[-1000:])!r}")
        self._keep(stdout[:start] + stdout[end + len(mark):], stderr)
        return bytes(stdout[start + len(mark):end])

    async def _errand(self, name: str, pieces: Sequence[bytes] = (), *, count: int | None = None,
                      seconds: float = 0, **members: Any) -> tuple[Json, list[bytes], int]:
        """Returns the reply, its pieces, of which there must be `count`, and its step."""
        parcel = _errands.pack({"errand": name, "most": self._most, **members}, pieces)
        async with self._change():
            busy = self.current in self._unfinished
            if not busy:
                answer = await self._exchange(parcel, os.urandom(16).hex().encode(), seconds)
                reply, got = _errands.unpack(answer)
                step = self._settled = self.current
        if busy:
            raise NotebookError(BUSY)
        _errands.raise_failure(reply)
        if count is not None and len(got) != count:
            raise NotebookError(_errands.GARBLED)
        return reply, got, step

    async def write_files(self, files: Mapping[str, Data]) -> None:
        await self._errand("write", [to_bytes(data) for data in files.values()],
                           paths=[os.fspath(path) for path in files])

    async def read_file(self, path: GuestPath) -> bytes:
        return (await self._errand("read", count=1, path=os.fspath(path)))[1][0]

    async def list_files(self, path: GuestPath) -> list[str]:
        _, pieces, _ = await self._errand("walk", path=os.fspath(path))
        names = [os.fsdecode(piece) for piece in pieces]
        # A caller may well join these to a folder of the host's.
        if any("\0" in name or {"", ".", ".."} & set(name.split("/")) for name in names):
            raise NotebookError(_errands.GARBLED)
        return sorted(names)

    async def run(self, command: Command, input: Data, timeout: float, check: bool) -> Step:
        check_timeout(timeout)
        command = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        words = [os.fspath(word) for word in command]
        if not words:
            raise ValueError("the command is empty")
        reply, (stdout, stderr), number = await self._errand(
            "run", [to_bytes(input)], count=2, seconds=timeout, command=words, timeout=timeout)
        status = reply.get("status")
        if type(status) is not int or not -128 < status < 256:
            raise NotebookError(_errands.GARBLED)
        ended_by = "timeout" if reply.get("late") else "signal" if status < 0 else "exit"
        step = Step(number=number, ended_by=ended_by, exit=128 - status if status < 0 else status,
                    stdout=stdout, stderr=stderr, details={"signal": -status} if status < 0 else {})
        judge(step, check)
        return step

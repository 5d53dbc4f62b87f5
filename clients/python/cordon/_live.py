"""A sandbox whose program is cordon:shell: all that Sandbox and AsyncSandbox do with one.

If the shell's resident is a notebook, the sandbox has steps too. Then every call that changes
something ends in a checkpoint, so that any of them can be returned to.
"""

import contextlib
import dataclasses
import math
import os
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

from . import _wire
from ._cells import NOTEBOOKS, Notebook
from ._commands import Command, Listener, Running, deadline_after, outcome_of
from ._errors import (Closed, CordonError, LimitExceeded, NotebookError, RequestError, Timeout,
                      error_of, judge)
from ._files import Files, GuestPath
from ._forks import check_fork, fork_file, fork_options, start_twin
from ._forward import Port
from ._hub import Hub
from ._options import MAX_BYTES, Options
from ._outcomes import Checkpoint, Data, Json, Result, Rollback, Step, to_bytes
from ._process import Process
from ._session import INPUT_MAX, STEP_SECONDS, check_timeout
from ._specs import SHELL_PATH, HostPath, SpecLike
from ._timeline import Moment, Timeline
from ._waiting import Waiter

NO_NOTEBOOK = "this sandbox has no notebook, so it has no steps: use `run` or `spawn`"


def number_of(point: Step | Checkpoint | int) -> int:
    number = point if isinstance(point, int) else point.number
    if number is None:
        raise ValueError("that command left no checkpoint: take one with `checkpoint()`")
    return number


class Live:
    def __init__(self, spec: SpecLike | None, options: Options, waiter: Waiter) -> None:
        self.spec = spec
        self.options = options
        self.waiter = waiter
        self.result: Result | None = None
        self.ready = Step(number=0, ended_by="idle")
        self._most = options.get("max_bytes", MAX_BYTES)
        self._closing = type(waiter)()  # for its turns, which are not those of steps
        self._ports: dict[int, Port] = {}

        self._notebook: Notebook | None = None
        self._settled = 0  # the last step at which the notebook was waiting for a cell
        self._unfinished: dict[int, int] = {}  # steps at which it was not, and `_settled` then
        self._calls_when_paused = 0
        self._was_interrupted = False
        self._has_begun = False

        self.process = Process("live", spec, options, waiter)
        self.hub = Hub(self.process)
        self._files = Files(self.hub, self._most)
        self._timeline = Timeline(self.hub, self._most)
        weakref.finalize(self, self.hub.pump.stop)

    @property
    def current(self) -> int:
        return self._timeline.current

    @property
    def is_sound(self) -> bool:
        """Whether the task, its shell and any notebook still run. It asks cordon nothing."""
        has_notebook_ended = self._notebook and self._notebook.has_ended
        return self.process.is_running and not self.hub.fault and not has_notebook_ended

    # Life

    async def start(self, timeout: float | None, inherited: list[Moment] | None = None) -> None:
        async with self.waiter.turn():
            if not self.process.is_held:
                raise Closed("the sandbox is closed")
            if not self._has_begun:
                self._has_begun = True
                await self._begin(timeout, inherited or [])

    async def _begin(self, timeout: float | None, inherited: list[Moment]) -> None:
        hub = self.hub
        deadline = deadline_after(hub, timeout or None)
        try:
            if not await hub.until(lambda: hub.ready, deadline=deadline):
                raise self._too_slow(timeout, "start")
            await hub.perform(self._timeline.begin(inherited))
            await self._meet_notebook(timeout, deadline)
            await hub.perform(self._timeline.checkpoint(is_lasting=False))
        except BaseException:
            await self._end()
            raise

    @staticmethod
    def _too_slow(timeout: float | None, aim: str) -> Timeout:
        late = Result(ended_by="timeout", exit=124)
        return Timeout(f"the program took over {timeout} s to {aim}", late)

    async def _meet_notebook(self, timeout: float | None, deadline: float) -> None:
        with self.hub.lock:
            resident = self.hub.link.resident
        if not resident or not set(resident.words) & set(NOTEBOOKS):
            return
        self._timeline.jobs.add(resident)
        self._notebook = Notebook(Running(self.hub, resident))
        if "checkpoint" in self.options:  # it may be in the middle of a cell
            return

        first = outcome_of(resident) if resident.end else await self._notebook.step(b"", None,
                                                                                    deadline)
        if first.ended_by == "timeout":
            raise self._too_slow(timeout, "start")
        if first.ended_by != "idle":
            raise error_of(first)
        self.ready = dataclasses.replace(first, number=0)

    async def _end(self, last: Step | None = None) -> None:
        """Ends the task if it still runs, sets `result`, and lets everything go."""
        process = self.process
        if not process.is_held:
            return
        self.hub.pump.stop()
        async with self._closing.turn():
            if not process.is_held:
                return
            try:
                await process.stop()
                self.result = self._result_with(last or Step(number=None, ended_by="exit", exit=0))
            finally:
                await process.close()

    def _result_with(self, last: Step) -> Result:
        """To the caller, the program is the notebook and not the shell around it."""
        result = self.process.result(last.stdout, last.stderr + self.process.stderr.take())
        if (result.ended_by, result.exit) != ("exit", 0) or not last.exit:
            return result
        return dataclasses.replace(result, ended_by=last.ended_by, exit=last.exit,
                                   details={**result.details, **last.details})

    async def _let_finish(self, deadline: float) -> Step | None:
        hub, last = self.hub, None
        if self._notebook and not hub.fault:
            await self._undo_unfinished()
            last = await self._notebook.finish(deadline)
            if last.ended_by == "timeout":
                return last
        hub.end_input()
        await hub.until(lambda: hub.ending, check=hub.check_open)
        return last

    async def finish(self, timeout: float, check: bool) -> Result:
        check_timeout(timeout)
        if not self.result:
            if not self.process.is_held:
                raise Closed("the sandbox is closed")
            last = None
            try:
                last = await self._let_finish(deadline_after(self.hub, timeout))
            except CordonError:
                if not self.hub.ending and not self.hub.fault:  # those two show in the result
                    raise
            finally:
                await self._end(last)
            if last and last.ended_by == "timeout":
                raise Timeout(f"the program took over {timeout} s to end", last)

        assert self.result
        judge(self.result, check)
        return self.result

    async def close(self, failed: bool = False) -> None:
        if not self.process.is_held:
            return
        try:
            if self.options.get("bind") or self.options.get("outputs"):
                await self._close_with_files(failed)
        finally:
            await self._end()

    async def _close_with_files(self, failed: bool) -> None:
        """cordon brings them back however the task ends. A notebook gets to flush its own first."""
        try:
            result = await self.finish(STEP_SECONDS, check=False)
        except CordonError:
            if not failed:  # it would hide the exception that is leaving the block
                raise
        else:
            if result.ended_by == "limit" and not failed:
                raise error_of(result)

    def kill(self) -> None:
        self.process.kill()

    async def order(self, op: str, **members: Any) -> Json:
        return await self.hub.request({"op": op, **members})

    # Rehearsals do nothing and make no step, but a real call then finds its pages mapped.

    async def rehearse_command(self) -> None:
        running = await Running.start(self.hub, [SHELL_PATH], self._most, cwd="/", env=None,
                                      user=None, has_input=False)
        try:
            await running.follow(deadline_after(self.hub, STEP_SECONDS), None)
        finally:
            self.hub.abandon(running.stream)

    async def rehearse_cell(self) -> None:
        if self._notebook and "checkpoint" not in self.options:  # else it may be in a cell
            await self.hub.perform(self._timeline.rehearse())
            await self._notebook.step(b"\n", None, deadline_after(self.hub, STEP_SECONDS))

    # Checkpoints

    async def _checkpoint(self, is_lasting: bool) -> int:
        number: int = await self.hub.perform(self._timeline.checkpoint(is_lasting))
        if self._notebook and (self._notebook.is_paused or self._notebook.has_ended):
            self._unfinished[number] = self._settled
        else:
            self._settled = number
        return number

    async def checkpoint(self) -> Checkpoint:
        await self._begin_call()
        return Checkpoint(await self._checkpoint(is_lasting=True))

    async def release(self, mark: Checkpoint | int) -> None:
        await self.hub.perform(self._timeline.release(number_of(mark)))

    async def rollback(self, to: int | None) -> Rollback:
        number = self._latest() if to is None else to
        done: Rollback = await self.hub.perform(self._timeline.roll_back(number), mends=True)
        self._was_interrupted = False
        self._settled = self._unfinished.get(number, number)
        if self._notebook:
            self._notebook.is_paused = number in self._unfinished
            self._notebook.may_be_paused = True
            self._calls_when_paused = -1
        return done

    def _latest(self) -> int:
        """Without a notebook, a checkpoint that was released gives way to the one before."""
        with self.hub.lock:
            kept = list(self._timeline.kept)
        return kept[-1] if kept and not self._notebook else self._settled

    async def save(self, path: HostPath) -> str:
        await self._begin_call()
        saved, _ = await self.hub.perform(self._timeline.save(os.path.abspath(path)))
        return str(saved["digest"])

    async def fork(self, changes: Options, waiter: Waiter) -> "Live":
        await self._begin_call()
        check_fork(self.options, changes)
        self.hub.check_open()

        async def start(spec: SpecLike | None) -> Live:
            twin = Live(spec, fork_options(self.options, changes, saved, own), waiter)
            await twin.start(None, jobs)
            return twin

        with fork_file(self.process) as (path, own):
            saved, jobs = await self.hub.perform(self._timeline.save_for_fork(path, own))
            twin = await start_twin(self.spec, start)
        if twin._notebook and self._notebook and self._notebook.is_paused:
            twin._notebook.is_paused = True
            twin._unfinished[0] = 0
        return twin

    # Calls

    async def _undo_unfinished(self) -> None:
        """Rolls a paused cell back, unless that would undo another call or turn a job back."""
        self._was_interrupted = False
        if not self._notebook or not self._notebook.is_paused:
            return
        with self.hub.lock:
            link = self.hub.link
            open_count = sum(not stream.is_closed for stream in link.streams.values())
            is_alone = link.change_count == self._calls_when_paused and open_count == 1
        if is_alone and self._settled in self._timeline.kept:
            await self.rollback(self._settled)

    async def _begin_call(self) -> None:
        if self._was_interrupted:
            await self._undo_unfinished()

    async def _end_change(self) -> int | None:
        """Returns the number of the step that the call has made, if the sandbox has steps."""
        return await self._checkpoint(is_lasting=False) if self._notebook else None

    async def reading_files(self) -> Files:
        await self._begin_call()
        return self._files

    @contextlib.asynccontextmanager
    async def changing_files(self) -> AsyncIterator[Files]:
        yield await self.reading_files()
        await self._end_change()

    async def step(self, input: Data, until: Data | None, timeout: float, check: bool) -> Step:
        check_timeout(timeout)
        data, marker = to_bytes(input), None if until is None else to_bytes(until)
        if len(data) > INPUT_MAX:
            raise ValueError("a step's input may have 32 MiB; write_file takes more")
        if marker == b"":
            raise RequestError('"until" must not be empty', "bad_request")
        if not self._notebook:
            raise NotebookError(NO_NOTEBOOK)

        async with self.waiter.turn():
            await self._begin_call()
            step = await self._step(self._notebook, data, marker, timeout)
        judge(step, check)
        return step

    async def _step(self, notebook: Notebook, data: bytes, marker: bytes | None,
                    timeout: float) -> Step:
        hub = self.hub
        hub.check_open()
        if hub.halt:
            raise RequestError("the program has ended; roll back to an earlier step", "ended")
        if not notebook.is_paused:
            self._calls_when_paused = hub.link.change_count

        try:
            with hub.attending():
                step = await notebook.step(data, marker, deadline_after(hub, timeout))
        except LimitExceeded as limit:
            outcome = limit.outcome
            return Step(number=None, ended_by="limit", exit=outcome.exit, details=outcome.details)
        except BaseException:
            self._was_interrupted = notebook.is_paused
            raise
        if step.exit is not None:
            return step
        return dataclasses.replace(step, number=await self._end_change())

    async def run(self, command: Command, *, cwd: GuestPath | None, env: Mapping[str, str] | None,
                  user: str | int | None, input: Data, on_output: Listener | None,
                  timeout: float | None, check: bool) -> Step:
        if timeout is not None and timeout != math.inf:
            check_timeout(timeout)
        data = to_bytes(input)
        await self._begin_call()

        most = _wire.CREDIT_MAX if on_output else self._most
        with self.hub.attending():
            running = await Running.start(self.hub, command, most, cwd=cwd, env=env, user=user,
                                          has_input=bool(data))
            try:
                in_time = await running.follow(deadline_after(self.hub, timeout), on_output,
                                               data or None)
                if not in_time:
                    await running.kill_and_follow(on_output)
            finally:
                self.hub.abandon(running.stream)

        step = outcome_of(running.stream)
        step = dataclasses.replace(step, number=await self._end_change(),
                                   ended_by=step.ended_by if in_time else "timeout")
        judge(step, check)
        return step

    async def spawn(self, command: Command, *, cwd: GuestPath | None, env: Mapping[str, str] | None,
                    user: str | int | None, tty: bool, size: tuple[int, int]) -> Running:
        terminal = _wire.terminal_size(*size) if tty else 0
        await self._begin_call()
        running = await Running.start(self.hub, command, self._most, cwd=cwd, env=env, user=user,
                                      terminal=terminal)
        try:
            with self.hub.lock:
                self._timeline.jobs.add(running.stream)
            await running.opened()
            await self._end_change()
        except BaseException:
            self.hub.abandon(running.stream)
            raise
        return running

    def jobs(self) -> list[Running]:
        with self.hub.changing() as link:
            streams = [stream for number, stream in sorted(link.streams.items())
                       if stream in self._timeline.jobs and not stream.is_closed
                       and not (self._notebook and number == _wire.RESIDENT)]
        return [Running(self.hub, stream) for stream in streams]

    def forward(self, port: int, host_port: int) -> int:
        if not 0 < port < 1 << 16:
            raise ValueError("a port is from 1 to 65535")
        with self.hub.changing():
            self.hub.check_open()
            listener = Port(self.hub, port, host_port)
            self._ports[listener.host_port] = listener
            self.hub.pump.wake()
        return listener.host_port

    def stop_forwarding(self, host_port: int) -> None:
        with self.hub.changing():
            self.hub.check_open()
            if host_port not in self._ports:
                raise ValueError(f"port {host_port} of the host is not forwarded")
            self._ports.pop(host_port).close()
            self.hub.pump.wake()

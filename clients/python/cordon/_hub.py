"""A task under `cordon live`: the state that its calls share, and how they wait.

Everything here is guarded by `lock`. A call changes what it must, and then waits in `until` for a
bell, which the pump's thread rings. So any number of threads or tasks can call at once, and one
that is cancelled only stops waiting.
"""

import collections
import contextlib
import functools
import json
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from ._approvals import Deny, Write, request_of, with_dry_run, write_of
from ._errors import Closed, LimitExceeded, RequestError, RolledBack, ShellError, error_of
from ._operations import Operations, Stages
from ._outcomes import Denial, Json, Outcome
from ._process import TICK_SECONDS, Process
from ._pump import Pump
from ._waiting import Bell
from ._wire import EOF, RUN, Link, State, Stream

PATIENCE_SECONDS = 30.0  # for what a healthy shell answers at once
DENIALS_KEPT = 100  # for each command
SILENT = ("the sandbox's shell does not answer: a command may have stopped or starved it. "
          "A rollback mends that")


class Hub:
    def __init__(self, process: Process) -> None:
        assert process.control
        self.process = process
        self.waiter = process.waiter
        self.pump = Pump(process, self._take_line, self._after_turn, self._at_end)
        self.lock = self.pump.lock
        self.operations = Operations()
        self.link = Link(process.stdin.unsent)
        self.ready: Json | None = None
        self.halt: Outcome | None = None  # how the program ended, while a rollback can mend that
        self.fault: Exception | None = None  # the same, or any other reason for a rollback
        self.ending: Outcome | None = None  # how the task ended

        self._control = process.control
        self._last_req = 0
        self._replies: dict[int, Json | None] = {}  # for the requests whose reply is awaited
        self._bells: set[Bell] = set()  # of all who wait
        self._watchers: set[Bell] = set()  # of those who wait for no stream in particular
        self._heard_at = time.monotonic()

        self._writes: collections.deque[Write] = collections.deque()
        self._deciders = 0  # calls that are waiting, and would ask `approve`
        self._is_deciding = False
        self._held_since: float | None = None
        self._seconds_held = 0.0

        self._is_over_limit = False
        self.pump.start()

    # For calls

    def now(self) -> float:
        """A clock for time-outs. It stands still while a write waits for approval."""
        moment = time.monotonic() if self._held_since is None else self._held_since
        return moment - self._seconds_held

    def check_open(self) -> None:
        if self.ending:
            raise error_of(self.ending)
        if self.pump.is_stopping or not self.process.is_held:
            raise Closed("the sandbox is closed")

    def check(self) -> None:
        self.check_open()
        if self.fault:
            raise self.fault.with_traceback(None)

    @contextlib.contextmanager
    def changing(self) -> Iterator[Link]:
        """Holds the lock, and afterwards sends what has been queued."""
        if not self.process.is_held:  # in a child of fork, the lock may be held for good
            raise Closed("the sandbox is closed")
        with self.lock:
            try:
                yield self.link
            finally:
                if not self.pump.is_stopping and not self.pump.send():
                    self.pump.wake()

    async def until(self, condition: Callable[[], object], stream: Stream | None = None, *,
                    deadline: float = math.inf, check: Callable[[], None] | None = None) -> bool:
        """Waits for the condition, and returns False at the deadline, which is by `now`.

        If it depends on a stream alone, name that. Such a wait also asks `approve` about writes, so
        that the callback runs in the caller's thread whenever there is a caller.
        """
        bell = self.waiter.bell()
        audience = stream.bells if stream else self._watchers
        while True:
            with self.changing():
                if condition():
                    return True
                (check or self.check)()
                left = deadline - self.now()
                if left <= 0:
                    return False
                write = self._next_write() if stream else None
                if not write:
                    self._listen(bell, audience, bool(stream))

            if write:
                await self._decide(write)
                continue
            try:
                await bell.wait(min(left, TICK_SECONDS) if self._held_since is None else math.inf)
            finally:
                self._stop_listening(bell, audience, bool(stream))

    @contextlib.contextmanager
    def attending(self) -> Iterator[None]:
        """For the whole of a call, so that a write which comes between two of its waits is still
        put to `approve` in the caller's thread."""
        with self.lock:
            self._deciders += 1
        try:
            yield
        finally:
            with self.lock:
                self._deciders -= 1
                if self._writes:
                    self.pump.wake()

    def _listen(self, bell: Bell, audience: set[Bell], decides: bool) -> None:
        self._bells.add(bell)
        audience.add(bell)
        self._deciders += decides

    def _stop_listening(self, bell: Bell, audience: set[Bell], decides: bool) -> None:
        with self.lock:
            self._bells.discard(bell)
            audience.discard(bell)
            self._deciders -= decides
            if self._writes:  # it may be leaving for good
                self.pump.wake()

    def check_patiently(self) -> Callable[[], None]:
        """A `check` for a wait that a healthy shell ends soon, however long the whole call is."""
        began = time.monotonic()

        def check() -> None:
            self.check()
            if time.monotonic() - max(began, self._heard_at) > PATIENCE_SECONDS:
                if not any(reply is None for reply in self._replies.values()):
                    raise ShellError(SILENT)
        return check

    async def open(self, stream: Stream, fields: bytes, detail: int = 0, value: int = 0, *,
                   has_input: bool = True) -> Stream:
        def try_to_open() -> bool:
            self.check()
            if self.is_restoring:
                return False
            self.link.open(stream, fields, detail, value)
            if not has_input:
                self.link.order(stream, EOF)
            return True

        await self.until(try_to_open, check=self.check_patiently())
        return stream

    def take(self, stream: Stream) -> list[tuple[int, bytes]]:
        """What has come on it so far. That makes room for more."""
        with self.changing() as link:
            chunks, stream.chunks, stream.held = stream.chunks, [], 0
            link.grant(stream)
        return chunks

    def abandon(self, stream: Stream) -> None:
        """Closes a channel, unless it or the sandbox has ended. A command is killed."""
        if not stream.is_over and self.process.is_held:
            with self.changing() as link:
                link.close(stream)

    # The control protocol

    def tell(self, request: Json) -> int:
        self._last_req += 1
        line = json.dumps({**request, "req": self._last_req}, allow_nan=False)
        self._control.unsent += line.encode() + b"\n"
        return self._last_req

    def ask(self, request: Json) -> Stages:
        """For `yield from`: gives the reply, or raises RequestError."""
        req = self.tell(request)
        self._replies[req] = None
        yield lambda: self._replies[req] is not None
        return self._accept(req)

    def _accept(self, req: int) -> Json:
        reply = self._replies.pop(req)
        assert reply
        if not reply["ok"]:
            raise RequestError(reply["error"]["message"], reply["error"]["code"])
        return {key: value for key, value in reply.items() if key not in ("ok", "req")}

    async def request(self, request: Json) -> Json:
        """For those that are answered at once, and so need not queue behind operations."""
        with self.changing():
            self.check_open()
            req = self.tell(request)
            self._replies[req] = None
        try:
            await self.until(lambda: self._replies[req], check=self.check_open)
            return self._accept(req)
        finally:
            with self.lock:
                self._replies.pop(req, None)

    def end_input(self) -> None:
        with self.changing():
            self.process.stdin.ends_when_sent = self._control.ends_when_sent = True

    # Operations

    @property
    def is_restoring(self) -> bool:
        return self.link.is_restoring

    async def perform(self, stages: Stages, *, mends: bool = False) -> Any:
        """Operations run one at a time. One that `mends` needs no healthy shell."""
        with self.changing():
            self.check_open()
            # One whose caller has lost patience with the shell must not block a rollback.
            if mends and self.operations.is_abandoned and not self.fault:
                self.set_fault(RolledBack("the sandbox is being rolled back"))
            operation = self.operations.add(stages)
            self.operations.advance()
            self._ring(self._watchers)

        patient = self.check_patiently()
        try:
            await self.until(lambda: operation.is_done, check=self.check_open if mends else patient)
        finally:
            operation.is_abandoned = not operation.is_done
        if operation.error:
            raise operation.error
        return operation.value

    def shell_in(self, state: State) -> Stages:
        """For `yield from`: waits until the shell gets there, and raises if it never will."""
        yield lambda: self.link.state is state or self.fault is not None
        self.check()

    def set_fault(self, fault: Exception) -> None:
        self.fault = fault
        self._ring(self._bells)

    @staticmethod
    def _ring(bells: set[Bell]) -> None:
        for bell in bells:
            bell.ring()

    # Approvals

    def _next_write(self) -> Write | None:
        if self._is_deciding or not self._writes:
            return None
        self._is_deciding = True
        return self._writes.popleft()

    async def _decide(self, write: Write) -> None:
        """If the callback raises, or is cancelled, the write is denied."""
        request = request_of(write, Deny("the call was interrupted"))
        try:
            approve = self.process.options["approve"]
            answer = request_of(write, await self.waiter.settle(approve(write)))
            if answer["op"] == "dry_run":
                write = with_dry_run(write, await self._dry_run(answer))
                answer = request_of(write, await self.waiter.settle(approve(write)))
            request = answer
        finally:
            with contextlib.suppress(Closed), self.changing():
                self.tell(request)
                self._is_deciding = False
                self.pump.wake()

    async def _dry_run(self, request: Json) -> Json:
        try:
            return await self.request(request)
        except RequestError as refusal:
            return {"error": {"message": str(refusal)}}

    def _hand_out_writes(self) -> None:
        if not self._writes or self._is_deciding:
            return
        if self._deciders:
            self._ring(self._bells)
        elif write := self._next_write():
            self.waiter.in_background(functools.partial(self._decide, write), "cordon-approve")

    def forget_writes(self) -> None:
        """After a rollback, which has denied them."""
        self._writes.clear()

    # What the pump calls

    def _take_line(self, line: Json) -> None:
        event = line.get("event")
        if event is None and line.get("req") in self._replies:
            self._replies[line["req"]] = line
            self._heard_at = time.monotonic()
        elif event == "ready":
            self.ready = line
            self.link.output_room = line["limits"]["output"]
        elif event == "approval" and "approve" in self.process.options:
            self._writes.append(write_of(line))
        elif event == "approval":
            self.tell(request_of(write_of(line), Deny("there is no approver")))
        elif event == "denial":
            self._take_denial(line)
        elif event == "held":
            self._take_held(line["writes"])
        elif event == "halted":
            self._take_halt(line)

    def _take_denial(self, line: Json) -> None:
        """cordon cannot know which process asked, so each command that is running gets it."""
        details = {key: value for key, value in line.items() if key != "event"}
        denial = Denial(line.get("reason", ""), line.get("advice", ""), details)
        for stream in self.link.streams.values():
            if stream.request == RUN and len(stream.denials) < DENIALS_KEPT:
                stream.denials = [*stream.denials, denial]

    def _take_held(self, count: int) -> None:
        if count and self._held_since is None:
            self._held_since = time.monotonic()
        elif not count and self._held_since is not None:
            self._seconds_held += time.monotonic() - self._held_since
            self._held_since = None
            self._ring(self._bells)

    def _take_halt(self, line: Json) -> None:
        self.halt = Outcome(ended_by=line["ended_by"], exit=line["exit"], details=line,
                            stderr=bytes(self.process.stderr.received))
        cause: Exception = error_of(self.halt)
        if not isinstance(cause, LimitExceeded):
            cause = ShellError(f"the sandbox's shell has ended: {cause}. A rollback mends that")
        self.set_fault(cause)

    def _take_frames(self) -> None:
        received = self.process.stdout.received
        if self.fault or self._is_over_limit:
            received.clear()
        if received:
            self._heard_at = time.monotonic()
        try:
            self.link.parse(received)
        except ShellError as fault:
            self.set_fault(fault)

    def _hold_to_output_limit(self) -> None:
        """Files travel on stdout too, so only a client can tell how much of it was output."""
        if self.link.output_room < 0 and not self._is_over_limit:
            self._is_over_limit = True
            self.tell({"op": "stop", "limit": "output"})

    def _after_turn(self) -> None:
        self._take_frames()
        self._hold_to_output_limit()
        self.operations.advance()
        self._hand_out_writes()
        self._ring(self._watchers)

    def _at_end(self) -> None:
        if self.process.ended:
            self.ending = self.process.ending()
        self._ring(self._bells)

"""A client of the control protocol: requests, replies, events and the answers to approvals."""

import json
import time
from collections.abc import Iterator

from ._approvals import Deny, Write, request_of, with_dry_run, write_of
from ._outcomes import Json
from ._process import Channel, Process


class Control:
    def __init__(self, process: Process, requests: Channel, lines: Channel) -> None:
        self._process = process
        self._requests, self._lines = requests, lines
        self._scanned = 0
        self._last_req = 0
        self._dry_runs: dict[int, Write] = {}
        self.seconds_deciding = 0.0

    def send(self, request: Json) -> int:
        """Queues a request, and returns the `req` that its reply will have."""
        self._last_req += 1
        line = json.dumps({**request, "req": self._last_req}, allow_nan=False)
        self._requests.unsent += line.encode() + b"\n"
        return self._last_req

    def _arrived(self) -> Iterator[Json]:
        received = self._lines.received
        while (end := received.find(b"\n", self._scanned)) >= 0:
            line = json.loads(received[:end])
            del received[:end + 1]
            self._scanned = 0
            yield line
        self._scanned = len(received)

    async def _decide(self, write: Write, ask: bool) -> None:
        """If the callback raises, or is cancelled, the write is denied."""
        approve = self._process.options.get("approve")
        verdict: object = Deny("the call was interrupted" if approve else "there is no approver")
        start = time.monotonic()
        try:
            if approve and ask:
                verdict = await self._process.waiter.settle(approve(write))
        finally:
            self.seconds_deciding += time.monotonic() - start
            request = request_of(write, verdict)
            req = self.send(request)
            if request["op"] == "dry_run":
                self._dry_runs[req] = write

    async def next_line(self, ask: bool = True) -> Json | None:
        """The next of those that have come, but for approvals, which it sees to."""
        for line in self._arrived():
            if line.get("event") == "approval":
                await self._decide(write_of(line), ask)
            elif write := self._dry_runs.pop(line.get("req", 0), None):
                # A write that is no longer waiting needs no answer.
                if line.get("error", {}).get("code") != "not_found":
                    await self._decide(with_dry_run(write, line), ask)
            else:
                return line
        return None

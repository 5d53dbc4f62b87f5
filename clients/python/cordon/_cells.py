"""Steps in a live sandbox: the cells of a notebook that is the shell's resident.

apps/notebook/cells.py describes the frames. A tag that ends in "+" is printed on both streams,
because they reach us through two pipes.
"""

import base64
import dataclasses
import os
import re
import signal

from . import _wire
from ._commands import Running, joined, outcome_of
from ._errors import RequestError, RolledBack
from ._outcomes import Step
from ._wire import STDERR, STDOUT

NOTEBOOKS = ("/.cordon/cells.py", "/.cordon/cells.js")
OUTPUT_MAX = 16 << 20
ANY_MARK = re.compile(rb"\0cell:[0-9a-f]{16}\+\0")


class Search:
    """One stream's output in a step, and whether some text has appeared in it."""

    def __init__(self, wanted: bytes) -> None:
        self.output = bytearray()
        self.is_found = False
        self._wanted = wanted

    def add(self, data: bytes) -> None:
        start = max(len(self.output) - len(self._wanted), 0)
        self.output += data
        self.is_found = self.is_found or self.output.find(self._wanted, start) >= 0


class Notebook:
    def __init__(self, process: Running) -> None:
        self._process = process
        self.is_paused = False  # in the middle of a cell, by SIGSTOP
        self.may_be_paused = True  # as after a rollback or a resume

    @property
    def has_ended(self) -> bool:
        return self._process.stream.is_over

    def pause(self) -> None:
        self.is_paused = self.may_be_paused = True
        if self._process.hub.process.is_held:
            self._process.order(_wire.SIGNAL, value=signal.SIGSTOP)

    def _resume(self) -> None:
        if self.may_be_paused:
            self._process.order(_wire.SIGNAL, value=signal.SIGCONT)
        self.is_paused = self.may_be_paused = False

    async def step(self, data: bytes, until: bytes | None, deadline: float) -> Step:
        """A cell that does not get to its end, for whatever reason, is left paused."""
        hub, stream = self._process.hub, self._process.stream
        await self._process.settled()
        if self.has_ended:
            raise RequestError("the program has ended; roll back to an earlier step", "ended")

        tag = b"cell:%s+" % os.urandom(8).hex().encode()
        unsent = memoryview(b"\0%s %s\n" % (tag, base64.b64encode(data)))
        searches = {which: Search(until or b"\0%s\0" % tag) for which in (STDOUT, STDERR)}
        rollbacks, ended_by = hub.link.rollbacks, "timeout"

        def is_over() -> bool:
            nonlocal unsent, ended_by
            if hub.link.rollbacks != rollbacks:
                raise RolledBack("a rollback has cut this step short")
            if not stream.is_over:
                unsent = unsent[hub.link.write(stream, unsent):]
            chunks = hub.take(stream)
            for which, search in searches.items():
                search.add(joined(chunks, which))

            found = [search.is_found for search in searches.values()]
            if any(found) if until else all(found):
                ended_by = "until" if until else "idle"
            elif sum(len(search.output) for search in searches.values()) >= OUTPUT_MAX:
                ended_by = "full"
            return ended_by != "timeout" or stream.is_over

        self._resume()
        try:
            await hub.until(is_over, stream, deadline=deadline)
        finally:
            if ended_by in ("timeout", "full") and hub.link.rollbacks == rollbacks:
                self.pause()

        with hub.lock:
            ending = outcome_of(stream)
            stream.denials = []
        stdout, stderr = (ANY_MARK.sub(b"", search.output) for search in searches.values())
        if stream.end and ended_by == "timeout":
            return dataclasses.replace(ending, stdout=stdout, stderr=stderr)
        return Step(number=None, ended_by=ended_by, stdout=stdout, stderr=stderr,
                    denials=ending.denials)

    async def finish(self, deadline: float) -> Step:
        """Ends its input, and waits for it to exit. One that is in a cell is killed."""
        if self.is_paused:
            self._process.order(_wire.SIGNAL, value=signal.SIGKILL)
        was_paused = self.is_paused
        self._resume()
        self._process.order(_wire.EOF)
        await self._process.follow(deadline, None)

        last = outcome_of(self._process.stream)
        last = dataclasses.replace(last, stdout=ANY_MARK.sub(b"", last.stdout),
                                   stderr=ANY_MARK.sub(b"", last.stderr))
        return dataclasses.replace(last, ended_by="exit", exit=0) if was_paused else last

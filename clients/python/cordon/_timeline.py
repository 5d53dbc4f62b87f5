"""A live sandbox's checkpoints, and what its handles were at each.

cordon keeps a checkpoint until it is released. Those that a caller asked for are left so. Those
that a notebook's sandbox takes after each call are released here, oldest first, to make room.
"""

import dataclasses
import os
import weakref

from ._errors import RequestError, RolledBack
from ._hub import Hub
from ._operations import Stages
from ._outcomes import Denial, Rollback
from ._wire import RUN, Chunk, End, State, Stream

AUTOMATIC_MAX = 128  # half of what cordon keeps


@dataclasses.dataclass(frozen=True)
class Moment:
    """A job as it was at a checkpoint."""

    number: int
    words: list[str]
    pid: int | None
    chunks: list[Chunk]
    chunk_count: int
    denials: list[Denial]
    end: End | None

    @classmethod
    def of(cls, job: Stream) -> "Moment":
        return cls(job.number, job.words, job.pid, job.chunks, len(job.chunks), job.denials,
                   job.end)

    def restore(self, job: Stream) -> Stream:
        job.number, job.words, job.pid = self.number, self.words, self.pid
        job.denials, job.end = self.denials, self.end
        job.replace_chunks(self.chunks[:self.chunk_count])
        job.failure, job.is_closed = None, False
        return job


@dataclasses.dataclass
class Kept:
    id: int  # cordon's
    is_lasting: bool
    jobs: "weakref.WeakKeyDictionary[Stream, Moment]"


class Timeline:
    def __init__(self, hub: Hub, most: int) -> None:
        self._hub = hub
        self._most = most
        self.jobs: "weakref.WeakSet[Stream]" = weakref.WeakSet()  # those that a handle may name
        self.kept: dict[int, Kept] = {}  # by number, the least recently used first
        self.current = 0
        self._next_number = 0

    def _moments(self) -> dict[Stream, Moment]:
        return {job: Moment.of(job) for job in self.jobs if not job.failure and not job.is_closed}

    def _freeze(self) -> Stages:
        yield from self._hub.shell_in(State.RUNNING)
        self._hub.link.freeze()
        yield from self._hub.shell_in(State.FROZEN)

    def _adopt(self, known: dict[int, Stream]) -> Stages:
        """Greets a new or restored shell, and takes each of its commands for a job."""
        link = self._hub.link
        link.greet_restored(known)
        yield from self._hub.shell_in(State.RUNNING)
        for stream in link.streams.values():
            if stream.request == RUN:
                stream.most = self._most
                self.jobs.add(stream)
                link.grant(stream)

    def begin(self, inherited: list[Moment]) -> Stages:
        """`inherited` are the jobs of a fork's parent."""
        yield from self._adopt({moment.number: moment.restore(Stream(RUN))
                                for moment in inherited if not moment.end})

    def _evict(self) -> bool:
        """Step 0 outlasts the others, and the present one goes only when it is the last."""
        automatic = [number for number, kept in self.kept.items() if not kept.is_lasting]
        if not automatic:
            return False
        victim = min(automatic, key=lambda number: (number == self.current, number == 0))
        self._hub.tell({"op": "release", "checkpoint": self.kept.pop(victim).id})
        return True

    def _take(self) -> Stages:
        if sum(not kept.is_lasting for kept in self.kept.values()) >= AUTOMATIC_MAX:
            self._evict()
        while True:
            try:
                reply = yield from self._hub.ask({"op": "checkpoint"})
                return reply["checkpoint"]
            except RequestError as refusal:
                if refusal.code != "refused" or not self._evict():
                    raise

    def checkpoint(self, is_lasting: bool) -> Stages:
        """Gives its number. An automatic one that there is no room for has one too, in vain."""
        yield from self._freeze()
        jobs = weakref.WeakKeyDictionary(self._moments())
        number = self._next_number
        try:
            taken = yield from self._take()
            is_wanted = is_lasting and not self._hub.operations.is_abandoned
            self.kept[number] = Kept(taken, is_wanted, jobs)
        except RequestError as refusal:
            if is_lasting or refusal.code != "refused":
                raise
        finally:
            self._hub.link.thaw()

        self._next_number += 1
        self.current = number
        return number

    def rehearse(self) -> Stages:
        """cordon's second checkpoint looks at all of memory. Later ones look only at changes."""
        try:
            reply = yield from self._hub.ask({"op": "checkpoint"})
        except RequestError as refusal:
            if refusal.code != "refused":
                raise
        else:
            yield from self._hub.ask({"op": "release", "checkpoint": reply["checkpoint"]})

    def _find(self, number: int) -> Kept:
        if number not in self.kept:
            raise RequestError(f"step or checkpoint {number} is not kept", "not_found")
        return self.kept[number]

    def release(self, number: int) -> Stages:
        kept = self._find(number)
        del self.kept[number]
        yield from self._hub.ask({"op": "release", "checkpoint": kept.id})

    def save(self, path: str, **members: object) -> Stages:
        """Gives cordon's reply, and the jobs as they were."""
        yield from self._freeze()
        moments = list(self._moments().values())
        try:
            reply = yield from self._hub.ask({"op": "save", "path": path, **members})
        finally:
            self._hub.link.thaw()
        return reply, moments

    def save_for_fork(self, path: str, own: str) -> Stages:
        """The file moves to `own` before another operation can save at `path`."""
        saved = yield from self.save(path, carry=True)
        if self._hub.operations.is_abandoned:
            os.unlink(path)
        else:
            os.rename(path, own)
        return saved

    def roll_back(self, number: int) -> Stages:
        hub, kept = self._hub, self._find(number)
        for stream in {*hub.link.forget(), *self.jobs}:
            stream.failure = RolledBack("a rollback went back to a time when this was not running")
            stream.replace_chunks([])
            stream.ring()
        known = {moment.number: moment.restore(job) for job, moment in kept.jobs.items()}

        reply = yield from hub.ask({"op": "rollback", "checkpoint": kept.id})
        hub.fault = hub.halt = None
        hub.forget_writes()
        self.kept[number] = self.kept.pop(number)
        self.current = number

        yield from self._adopt({channel: job for channel, job in known.items() if not job.end})
        return Rollback(number, reply["committed"])

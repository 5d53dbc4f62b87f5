"""The client's side of cordon:shell's protocol, which apps/shell/protocol.h describes.

It does no I/O. The shell is hostile: a frame that breaks a rule breaks the link, and no channel
holds much more than its `most` bytes.
"""

import dataclasses
import enum
import errno
import math
import os
import stat
import struct
from collections.abc import Iterable

from ._errors import ShellError
from ._outcomes import Denial, Entry
from ._waiting import Bell

HEADER = struct.Struct("<IIIIQ")  # size, channel, type, detail, value
ENTRY = struct.Struct("<IIIIqQ")  # mode, uid, gid, mtime's nanoseconds and seconds, size

VERSION = 1
PAYLOAD_MAX = 1 << 20
WINDOW = 1 << 20
RESIDENT = 1
CHANNEL_MAX = 0x7FFFFFFF

CHANNELS_MAX = 4096
CREDIT_MAX = 1 << 20
DATA_FRAME_MAX = 256 << 10
STALE_MAX = 16 << 20
CHUNK_COST = 128  # the memory that a chunk takes besides its bytes

HELLO, FREEZE, READY = range(1, 4)
DATA, EOF = range(16, 18)
CREDIT, SIGNAL, RESIZE, CLOSE = range(32, 36)
OPENED, TAKEN, ENTRY_FRAME, CHANGE, LISTED, END = range(48, 54)
RUN, READ, WRITE, STAT, LIST, MKDIR, REMOVE, MOVE, WATCH, SPACE, CONNECT = range(64, 75)
PACK, UNPACK = range(75, 77)

RECURSIVE, FOLLOW, APPEND, SET_MODE = 1, 2, 4, 8
STDOUT, STDERR = 1, 2
CHANGES = {1: "created", 2: "written", 3: "removed", 4: "moved", 5: "attributes"}

# For each request, the frames of output that it can give: their types and details.
OUTPUTS = {
    RUN: {(DATA, STDOUT), (DATA, STDERR)},
    READ: {(DATA, STDOUT)},
    CONNECT: {(DATA, STDOUT)},
    PACK: {(DATA, STDOUT), (DATA, STDERR)},
    UNPACK: {(DATA, STDERR)},
    STAT: {(ENTRY_FRAME, 0)},
    LIST: {(ENTRY_FRAME, 0)},
    WATCH: {(CHANGE, detail) for detail in CHANGES},
}

HARMLESS = (READ, STAT, LIST, WATCH)

Chunk = tuple[int, bytes]  # a frame's detail and payload
Field = tuple[str, str | os.PathLike[str] | None]  # a letter, and text unless it is left out


def garbled(what: str) -> ShellError:
    return ShellError(f"the sandbox's shell broke its protocol: {what}. A rollback mends that")


def pack_fields(fields: Iterable[Field]) -> bytes:
    texts = [letter.encode() + os.fsencode(text) for letter, text in fields if text is not None]
    if any(b"\0" in text for text in texts):
        raise ValueError("a path, word or variable cannot hold a NUL")
    payload = b"".join(text + b"\0" for text in texts)
    if len(payload) > PAYLOAD_MAX:
        raise ValueError("a command's words and variables may have 1 MiB")
    return payload


def terminal_size(rows: int, columns: int) -> int:
    if not (0 < rows < 1 << 16 and 0 < columns < 1 << 16):
        raise ValueError("a terminal has 1 to 65535 rows and columns")
    return rows << 16 | columns


def inner_path(name: bytes) -> str:
    """A path below some folder. A caller may well join it to a folder of the host's."""
    if b"\0" in name or {b"", b".", b".."} & set(name.split(b"/")):
        raise garbled("it gave a path that leads elsewhere")
    return os.fsdecode(name)


def parse_entry(payload: bytes, name: str | None = None) -> Entry:
    texts = payload[ENTRY.size:].split(b"\0")
    if len(texts) != 5 or texts[4]:
        raise garbled("it gave a malformed entry")
    mode, uid, gid, nanoseconds, seconds, size = ENTRY.unpack_from(payload)
    if mode > 0xFFFF:
        raise garbled("it gave a mode that cannot be")
    return Entry(name=inner_path(texts[0]) if name is None else name, mode=mode, size=size,
                 mtime=seconds + nanoseconds / 1e9, uid=uid, gid=gid,
                 target=os.fsdecode(texts[1]) if stat.S_ISLNK(mode) else None)


@dataclasses.dataclass(frozen=True)
class End:
    error: int
    status: int
    what: str

    def as_os_error(self) -> OSError:
        return OSError(self.error, os.strerror(self.error), *filter(None, [self.what]))


class Stream:
    """One channel: what has come on it and has not been taken, and how it ended."""

    def __init__(self, request: int, most: int = CREDIT_MAX) -> None:
        self.request = request
        self.most = most  # while it holds this much, it gets no more credit
        self.words: list[str] = []  # a command's
        self.number = 0
        self.credit = 0
        self.in_window = 0
        self.is_closed = False

        self.pid: int | None = None  # 0 for a watch or relay that has opened
        self.chunks: list[Chunk] = []  # only ever appended to or replaced, so snapshots share it
        self.held = 0
        self.denials: list[Denial] = []
        self.at_eof = False
        self.end: End | None = None
        self.failure: Exception | None = None
        self.bells: set[Bell] = set()

    @property
    def is_over(self) -> bool:
        return self.end is not None or self.failure is not None

    def ring(self) -> None:
        for bell in self.bells:
            bell.ring()

    def replace_chunks(self, chunks: list[Chunk]) -> None:
        self.chunks = chunks
        self.held = sum(len(data) + CHUNK_COST for _, data in chunks)


class State(enum.Enum):
    RESTORING = enum.auto()  # whatever comes is from an abandoned past
    GREETING = enum.auto()
    LISTING = enum.auto()
    RUNNING = enum.auto()
    FREEZING = enum.auto()
    FROZEN = enum.auto()


class Link:
    def __init__(self, out: bytearray) -> None:
        self.out = out
        self.state = State.RESTORING
        self.streams: dict[int, Stream] = {}
        self.output_room = math.inf  # for what commands print. Below zero, nothing more is parsed.
        self.change_count = 0  # of finished requests that may have changed something
        self.rollbacks = 0
        self.resident: Stream | None = None  # once it has been listed, even if it has ended
        self._held = bytearray()  # a frozen shell takes only a hello
        self._echo = b""
        self._skipped = 0
        self._last_number = RESIDENT
        self._known: dict[int, Stream] | None = None  # while a restored shell lists its channels

    @property
    def is_restoring(self) -> bool:
        """Until that is over, nobody knows which channels are open."""
        return self.state is State.RESTORING or self._known is not None

    # To the shell

    def _send(self, kind: int, number: int = 0, detail: int = 0, value: int = 0,
              payload: bytes | memoryview = b"") -> None:
        queue = self.out if self.state is State.RUNNING else self._held
        queue += HEADER.pack(len(payload), number, kind, detail, value)
        queue += payload

    def order(self, stream: Stream, kind: int, detail: int = 0, value: int = 0) -> None:
        """Does nothing if the channel has ended."""
        if self.streams.get(stream.number) is stream and not stream.is_closed:
            self._send(kind, stream.number, detail, value)

    def open(self, stream: Stream, fields: bytes, detail: int = 0, value: int = 0) -> None:
        if len(self.streams) >= CHANNELS_MAX:
            raise OSError(errno.EMFILE, "a sandbox has at most 4096 commands and transfers at once")
        self._send(stream.request, self._last_number + 1, detail, value, fields)
        self._last_number += 1
        stream.number = self._last_number
        self.streams[stream.number] = stream
        self.grant(stream)

    def grant(self, stream: Stream) -> None:
        """Credit is never held back, since a hello sets it to zero on both sides."""
        has_room = stream.held < stream.most and stream.credit <= CREDIT_MAX // 2
        if has_room and self.state is State.RUNNING:
            self.order(stream, CREDIT, value=CREDIT_MAX - stream.credit)
            stream.credit = CREDIT_MAX

    def write(self, stream: Stream, data: memoryview) -> int:
        """Returns how much the window has taken."""
        size = min(len(data), WINDOW - stream.in_window)
        for start in range(0, size, DATA_FRAME_MAX):
            self._send(DATA, stream.number, payload=data[start:min(start + DATA_FRAME_MAX, size)])
        stream.in_window += size
        return size

    def close(self, stream: Stream) -> None:
        self.order(stream, CLOSE)
        stream.is_closed = True

    def freeze(self) -> None:
        self._send(FREEZE)
        self.state = State.FREEZING

    def thaw(self) -> None:
        nonce = os.urandom(16)
        self._echo = HEADER.pack(len(nonce), 0, HELLO, 0, VERSION) + nonce
        self._skipped = 0
        self.out += self._echo
        self.state = State.GREETING
        for stream in self.streams.values():
            stream.credit = 0

    def forget(self) -> list[Stream]:
        """Before a rollback. Returns the channels that were open."""
        streams = list(self.streams.values())
        self.streams.clear()
        self.out.clear()
        self._held.clear()
        self.state = State.RESTORING
        self.rollbacks += 1
        return streams

    def greet_restored(self, known: dict[int, Stream]) -> None:
        """The shell's commands open again: as these streams, or else as new ones."""
        self._known = known
        self._last_number = max([self._last_number, *known])
        self.thaw()

    # From the shell

    def parse(self, received: bytearray) -> None:
        """Takes the whole frames from the front. It raises ShellError at one that breaks a rule."""
        if self.state is State.RESTORING:
            received.clear()
        if self.state is State.GREETING and not self._skip_to_echo(received):
            return

        while len(received) >= HEADER.size and self.output_room >= 0:
            size, number, kind, detail, value = HEADER.unpack_from(received)
            if size > PAYLOAD_MAX:
                raise garbled("it sent a frame that is too large")
            if len(received) < HEADER.size + size:
                return
            with memoryview(received) as view:
                payload = bytes(view[HEADER.size:HEADER.size + size])
            del received[:HEADER.size + size]
            self._take(number, kind, detail, value, payload)

    def _skip_to_echo(self, received: bytearray) -> bool:
        place = received.find(self._echo)
        if place >= 0:
            del received[:place + len(self._echo)]
            self.state = State.LISTING
            return True

        self._skipped += max(len(received) - len(self._echo), 0)
        del received[:-len(self._echo)]
        if self._skipped > STALE_MAX:
            raise garbled("it does not answer a hello")
        return False

    def _take(self, number: int, kind: int, detail: int, value: int, payload: bytes) -> None:
        if self.state is State.FROZEN:
            raise garbled("it spoke while it was frozen")
        if self.state is State.FREEZING and kind == FREEZE:
            self.state = State.FROZEN
        elif self.state is State.LISTING and kind == LISTED:
            self._take_listed(number, detail, value, payload)
        elif self.state is State.LISTING and kind == READY:
            self._take_ready()
        elif stream := self.streams.get(number):
            self._take_for_stream(stream, kind, detail, value, payload)
            stream.ring()
        else:
            raise garbled("it spoke of a channel that is not open")

    def _take_listed(self, number: int, request: int, in_window: int, fields: bytes) -> None:
        if self._known is None:  # after a checkpoint they are all known already
            return
        if number in self.streams or len(self.streams) >= CHANNELS_MAX:
            raise garbled("it lists a channel twice, or too many")
        if not 0 < number <= CHANNEL_MAX or in_window > WINDOW:
            raise garbled("it lists a channel that cannot be")

        stream = self._known.get(number) if request == RUN else None
        if not stream:
            stream = Stream(request)
            texts = fields[:DATA_FRAME_MAX // 16].split(b"\0")
            stream.words = [os.fsdecode(text[1:]) for text in texts if text.startswith(b"a")]
        stream.number, stream.credit, stream.in_window = number, 0, in_window
        self.streams[number] = stream
        self._last_number = max(self._last_number, number)
        if number == RESIDENT:
            self.resident = stream
        if request != RUN:
            self.close(stream)

    def _take_ready(self) -> None:
        self.state = State.RUNNING
        self._known = None
        self.out += self._held
        self._held.clear()
        for stream in self.streams.values():
            self.grant(stream)

    def _take_for_stream(self, stream: Stream, kind: int, detail: int, value: int,
                         payload: bytes) -> None:
        if (kind, detail) in OUTPUTS.get(stream.request, ()):
            self._take_output(stream, detail, payload)
        elif kind == TAKEN and value <= stream.in_window:
            stream.in_window -= value
        elif kind == OPENED and value < 1 << 31:
            stream.pid = value
        elif kind == EOF and stream.request == CONNECT:
            stream.at_eof = True
        elif kind == END and detail < 4096 and value < 1 << 16 and len(payload) <= 4096:
            stream.end = End(detail, value, os.fsdecode(payload))
            if stream.request not in HARMLESS and not stream.is_closed:
                self.change_count += 1
            del self.streams[stream.number]
        else:
            raise garbled("it sent a frame that its request cannot give")

    def _take_output(self, stream: Stream, detail: int, payload: bytes) -> None:
        if stream.credit <= 0:
            raise garbled("it sent output without credit")
        stream.credit -= HEADER.size + len(payload)
        if stream.request == RUN:
            self.output_room -= len(payload)
        if not stream.is_closed and self.output_room >= 0:
            stream.chunks.append((detail, payload))
            stream.held += len(payload) + CHUNK_COST
            self.grant(stream)

"""upload and download. A folder travels as one stream, in the form of guest/abi/export.h.

What is downloaded is as hostile as an output, so nothing here reads it. It goes to cordon's
confined helper, which holds it to all the rules for an output (launcher/files/download.h).
"""

import contextlib
import errno
import os
import secrets
import socket
import stat
import struct
import subprocess
from collections.abc import Generator, Iterable

from . import _wire
from ._errors import TooLarge
from ._files import Files, GuestPath, naming
from ._hub import Hub
from ._options import find_program
from ._specs import HostPath
from ._waiting import Waiter
from ._wire import Stream

MAX_SIZE = 4 << 30
SIZE_MOST = 1 << 40
PIECE_SIZE = 256 << 10
DEPTH_MAX = 256
PATHS_KEPT = 1 << 20  # bytes of those that the shell names
TICK_SECONDS = 1.0
OVER_SIZE = "137"

STREAM_HEADER = struct.pack("<II", 0x54525058, 1)
RECORD = struct.Struct("<BBHIqQQ")  # type, name's size, mode, mtime's ns and seconds, size, offset
FOLDER, FILE, DATA, SYMLINK, LINK, END = range(1, 7)
END_RECORD = RECORD.pack(END, 0, 0, 0, 0, 0, 0)

Pieces = Generator[bytes, None, None]


# Reading the host's files

def _entry(kind: int, name: str, facts: os.stat_result, size: int = 0) -> bytes:
    encoded = os.fsencode(name)
    seconds, nanoseconds = divmod(facts.st_mtime_ns, 10**9)
    return RECORD.pack(kind, len(encoded), facts.st_mode & 0o777, nanoseconds, seconds, size,
                       0) + encoded


def _contents(fd: int, facts: os.stat_result, path: str) -> Pieces:
    """Raises in the end if what it gave may be torn."""
    left = facts.st_size
    while left and (piece := os.read(fd, min(left, PIECE_SIZE))):
        left -= len(piece)
        yield piece

    after = os.fstat(fd)
    if left or (after.st_size, after.st_mtime_ns) != (facts.st_size, facts.st_mtime_ns):
        raise OSError(errno.EBUSY, "it changed while it was being read", path)


def _open_in(folder: int, name: str, flags: int, path: str) -> int:
    """The flags hold even if the name has become a link or a FIFO since it was listed."""
    try:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    except OSError as error:
        error.filename = path
        raise


def _pack_file(folder: int, name: str, path: str) -> Pieces:
    fd = _open_in(folder, name, os.O_RDONLY, path)
    try:
        facts = os.fstat(fd)
        yield _entry(FILE, name, facts, facts.st_size)
        if facts.st_size:
            yield RECORD.pack(DATA, 0, 0, 0, 0, facts.st_size, 0)
        yield from _contents(fd, facts, path)
    finally:
        os.close(fd)


def _pack_folder(folder: int, path: str, depth: int, left_out: list[str]) -> Pieces:
    """A link stays a link, and never brings in what it points to."""
    if depth > DEPTH_MAX:
        raise OSError(errno.ENAMETOOLONG, f"it is more than {DEPTH_MAX} folders deep", path)

    for name in sorted(os.listdir(folder)):
        inner_path = os.path.join(path, name)
        facts = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISREG(facts.st_mode):
            yield from _pack_file(folder, name, inner_path)
        elif stat.S_ISLNK(facts.st_mode):
            target = os.fsencode(os.readlink(name, dir_fd=folder))
            yield _entry(SYMLINK, name, facts, len(target)) + target
        elif stat.S_ISDIR(facts.st_mode):
            yield _entry(FOLDER, name, facts)
            inner = _open_in(folder, name, os.O_RDONLY | os.O_DIRECTORY, inner_path)
            try:
                yield from _pack_folder(inner, inner_path, depth + 1, left_out)
            finally:
                os.close(inner)
        else:
            left_out.append(_special(inner_path))
    yield END_RECORD


def _pack(folder: int, path: str, left_out: list[str]) -> Pieces:
    """Small pieces are joined, so that a small file does not cost a frame."""
    batch = bytearray(STREAM_HEADER)
    with contextlib.closing(_pack_folder(folder, path, 0, left_out)) as pieces:
        for piece in pieces:
            if not batch and len(piece) == PIECE_SIZE:
                yield piece
                continue
            batch += piece
            if len(batch) >= PIECE_SIZE:
                yield bytes(batch)
                batch.clear()
    yield bytes(batch)


def _special(path: str) -> str:
    return f"left out {path!r}, which is a socket, a FIFO or a device"


# Writing the host's files

class Unpacker:
    """cordon's confined helper, at work on one folder."""

    def __init__(self, program: str, waiter: Waiter, folder: str, size: int, name: str) -> None:
        self._waiter = waiter
        self._socket, theirs = socket.socketpair()
        fd = theirs.fileno()
        try:
            self._child = subprocess.Popen(
                ["cordon-download", folder, str(size), name], executable=program,
                stdin=fd, stdout=fd, stderr=fd, start_new_session=True)
        except BaseException:
            self._socket.close()
            raise
        finally:
            theirs.close()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _wire.WINDOW)
        self._socket.setblocking(False)

    async def feed(self, data: bytes) -> bool:
        """Returns False if it has ended, having refused the stream."""
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest, socket.MSG_NOSIGNAL):]
            except BlockingIOError:
                await self._waiter.wait([], [self._socket.fileno()], TICK_SECONDS)
            except ConnectionError:
                return False
        return True

    async def finish(self) -> tuple[str, list[str]]:
        """Ends the stream, and returns the helper's status and messages."""
        self._socket.shutdown(socket.SHUT_WR)
        said = bytearray()
        while True:
            try:
                piece = self._socket.recv(PIECE_SIZE)
            except BlockingIOError:
                await self._waiter.wait([self._socket.fileno()], [], TICK_SECONDS)
                continue
            except ConnectionResetError:  # only says that it left some of the stream unread
                continue
            if not piece:
                break
            said += piece

        *messages, status = said.decode(errors="replace").splitlines() or [""]
        return status, [line.removeprefix("cordon: ") for line in messages]

    def close(self) -> None:
        """With its stream cut short, it removes what it has written."""
        self._socket.shutdown(socket.SHUT_WR)
        self._child.wait()
        self._socket.close()


class Transfers:
    def __init__(self, hub: Hub, files: Files) -> None:
        self._hub = hub
        self._files = files

    @staticmethod
    def _judge(stream: Stream, said: bytes) -> list[str]:
        """Raises what the shell's child failed with, or returns what it left out."""
        assert stream.end
        paths = [os.fsdecode(path) for path in said.split(b"\0")[:-1]]
        if stream.end.status & 0x7F:
            raise OSError(errno.EINTR, "a signal in the sandbox ended the transfer")
        if code := stream.end.status >> 8:
            raise OSError(code, os.strerror(code), *paths[-1:])
        return [_special(path) for path in paths]

    async def _send(self, stream: Stream, pieces: Iterable[bytes]) -> bytes:
        """Returns what came back, once the stream has ended."""
        for piece in pieces:
            if stream.is_over:
                break
            await self._files.send(stream, memoryview(piece))
        with self._hub.changing() as link:
            link.order(stream, _wire.EOF)

        said = bytearray()
        async for chunks in self._files.receive(stream):
            said += b"".join(data for _, data in chunks)
            del said[:-PATHS_KEPT]
        return bytes(said)

    async def upload(self, source: HostPath, target: GuestPath,
                     user: str | int | None) -> list[str]:
        source = os.fspath(source)
        left_out: list[str] = []
        with contextlib.ExitStack() as held:
            fd = os.open(source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            held.callback(os.close, fd)
            facts = os.fstat(fd)

            if stat.S_ISDIR(facts.st_mode):
                pieces = _pack(fd, source, left_out)
                stream = await self._files.open(_wire.UNPACK, target, user=user)
            elif stat.S_ISREG(facts.st_mode):
                pieces = _contents(fd, facts, source)
                stream = await self._files.open(_wire.WRITE, target, detail=_wire.SET_MODE,
                                                value=facts.st_mode & 0o777, user=user)
            else:
                raise OSError(errno.EINVAL, "it is not a folder or a regular file", source)
            held.callback(pieces.close)
            held.callback(self._hub.abandon, stream)

            said = await self._send(stream, pieces)
        return left_out + self._judge(stream, said)

    async def download(self, source: GuestPath, target: HostPath, max_size: int) -> list[str]:
        if not 0 <= max_size <= SIZE_MOST:
            raise ValueError("max_size must be a number of bytes, up to 1 TiB")
        entry = await self._files.stat(source, follow_symlinks=True)
        target = os.path.realpath(target)
        if not entry.is_folder:
            # Guard: download-size
            await self._download_file(source, target, entry.mode, max_size)
            return []

        if os.path.lexists(target) and set(os.listdir(target)) - {".cordon-partial"}:
            raise FileExistsError(errno.EEXIST, "a download needs a new or empty folder", target)
        return await self._download_folder(source, target, max_size)

    async def _download_file(self, source: GuestPath, target: str, mode: int, size: int) -> None:
        """The caller names the file, so the guest chooses only its bytes and whether it runs."""
        folder = os.path.dirname(target)
        os.makedirs(folder, exist_ok=True)
        draft = os.path.join(folder, f".cordon-{secrets.token_hex(8)}")
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 | mode & 0o111)

        try:
            with open(fd, "wb") as file, naming(source), contextlib.ExitStack() as held:
                stream = await self._files.open(_wire.READ, source)
                held.callback(self._hub.abandon, stream)
                async with contextlib.aclosing(self._files.receive(stream)) as batches:
                    async for chunks in batches:
                        if file.tell() + sum(len(data) for _, data in chunks) > size:
                            raise TooLarge(f"{os.fspath(source)!r} is over max_size")
                        file.writelines(data for _, data in chunks)
            os.replace(draft, target)
        except BaseException:
            os.unlink(draft)
            raise

    async def _relay(self, stream: Stream, unpacker: Unpacker) -> list[str]:
        said = bytearray()
        async with contextlib.aclosing(self._files.receive(stream)) as batches:
            async for chunks in batches:
                for kind, data in chunks:
                    if kind == _wire.STDERR:
                        said += data
                    elif not await unpacker.feed(data):
                        return []
                if len(said) > PATHS_KEPT:
                    raise TooLarge("the folder holds too many sockets, FIFOs and devices")
        return self._judge(stream, bytes(said))

    async def _download_folder(self, source: GuestPath, target: str, size: int) -> list[str]:
        program = find_program(self._hub.process.options.get("program"))
        with contextlib.ExitStack() as held:
            stream = await self._files.open(_wire.PACK, source)
            held.callback(self._hub.abandon, stream)
            unpacker = Unpacker(program, self._hub.waiter, target, size, os.fspath(source))
            held.callback(unpacker.close)

            left_out = await self._relay(stream, unpacker)
            status, messages = await unpacker.finish()

        if status == OVER_SIZE:
            raise TooLarge(f"{messages[-1]}. Raise max_size")
        if status != "0":
            raise OSError(errno.EIO, messages[-1] if messages else "the unpacker was killed")
        return left_out + messages

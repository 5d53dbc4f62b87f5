"""Files in a live sandbox. A failure in the guest is an OSError, as it would be here."""

import collections
import contextlib
import errno
import io
import os
import stat
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping

from . import _wire
from ._commands import deadline_after
from ._errors import RolledBack, TooLarge
from ._hub import Hub
from ._outcomes import Change, Data, Entry
from ._wire import Chunk, Stream

GuestPath = str | os.PathLike[str]

WRITES_AT_ONCE = 64
ALL_LEVELS = 1 << 32


def raise_failure(stream: Stream) -> None:
    if stream.failure:
        raise RolledBack("a rollback has cut this call short")
    if stream.end and stream.end.error:
        raise stream.end.as_os_error()


@contextlib.contextmanager
def naming(path: GuestPath) -> Iterator[None]:
    """The shell names the absolute path. An error names it as the caller did."""
    try:
        yield
    except OSError as error:
        if error.filename and os.path.basename(error.filename) == os.path.basename(path):
            error.filename = os.fspath(path)
        raise


class Files:
    def __init__(self, hub: Hub, most: int) -> None:
        self._hub = hub
        self._most = most

    async def open(self, request: int, path: GuestPath, *, detail: int = 0, value: int = 0,
                   target: GuestPath | None = None, user: str | int | None = None) -> Stream:
        fields = [("p", os.fspath(path)), ("t", target), ("u", None if user is None else str(user))]
        stream = Stream(request, most=4 * _wire.CREDIT_MAX)
        return await self._hub.open(stream, _wire.pack_fields(fields), detail, value)

    async def receive(self, stream: Stream) -> AsyncGenerator[list[Chunk], None]:
        """Its output as it comes, until its end. The caller abandons the stream if it stops."""
        hub, is_over = self._hub, False
        while not is_over:
            await hub.until(lambda: stream.chunks or stream.is_over, stream,
                            check=hub.check_patiently())
            is_over = stream.is_over
            yield hub.take(stream)
        raise_failure(stream)

    async def send(self, stream: Stream, data: memoryview) -> None:
        """Returns early if the stream ends."""
        def has_sent_all() -> bool:
            nonlocal data
            if not stream.is_over:
                data = data[self._hub.link.write(stream, data):]
            return not data or stream.is_over

        await self._hub.until(has_sent_all, stream, check=self._hub.check_patiently())

    async def _collect(self, stream: Stream, path: GuestPath) -> list[bytes]:
        """Waits for its end. The stream's own credit bounds what gathers meanwhile."""
        hub = self._hub
        try:
            with hub.changing() as link:
                stream.most = self._most + _wire.CREDIT_MAX
                link.grant(stream)
            await hub.until(lambda: stream.is_over or stream.held >= stream.most, stream,
                            check=hub.check_patiently())
        finally:
            hub.abandon(stream)

        with naming(path):
            raise_failure(stream)
        pieces = [data for _, data in stream.chunks]
        if not stream.end or stream.is_closed or sum(map(len, pieces)) > self._most:
            raise TooLarge(f"{os.fspath(path)!r} is over max_bytes")
        return pieces

    async def read(self, path: GuestPath) -> bytes:
        """Each piece is freed once it is copied, since fresh memory is most of a read's cost."""
        stream = await self.open(_wire.READ, path)
        content = io.BytesIO()
        try:
            with naming(path):
                async with contextlib.aclosing(self.receive(stream)) as batches:
                    async for chunks in batches:
                        content.writelines(data for _, data in chunks)
                        if content.tell() > self._most:
                            raise TooLarge(f"{os.fspath(path)!r} is over max_bytes")
        finally:
            self._hub.abandon(stream)
        return content.getvalue()

    async def write(self, files: Mapping[str, Data], mode: int | None,
                    user: str | int | None) -> None:
        """Several are under way at once, so that small files do not each cost a round trip."""
        if mode is not None and not 0 <= mode <= 0o7777:
            raise ValueError("mode must be permission bits, such as 0o755")
        contents = {path: memoryview(data.encode() if isinstance(data, str) else data).cast("B")
                    for path, data in files.items()}
        detail = 0 if mode is None else _wire.SET_MODE

        under_way: collections.deque[tuple[Stream, str]] = collections.deque()
        try:
            for path, data in contents.items():
                if len(under_way) == WRITES_AT_ONCE:
                    await self._collect(*under_way.popleft())
                stream = await self.open(_wire.WRITE, path, detail=detail, value=mode or 0,
                                         user=user)
                under_way.append((stream, path))
                await self.send(stream, data)
                with self._hub.changing() as link:
                    link.order(stream, _wire.EOF)
            while under_way:
                await self._collect(*under_way.popleft())
        finally:
            for stream, _ in under_way:
                self._hub.abandon(stream)

    async def stat(self, path: GuestPath, follow_symlinks: bool) -> Entry:
        stream = await self.open(_wire.STAT, path, detail=_wire.FOLLOW if follow_symlinks else 0)
        payloads = await self._collect(stream, path)
        if len(payloads) != 1:
            raise _wire.garbled("it gave no entry, or several")
        return _wire.parse_entry(payloads[0], name=os.path.basename(path))

    async def list_folder(self, path: GuestPath, recursive: bool) -> list[Entry]:
        stream = await self.open(_wire.LIST, path, value=ALL_LEVELS if recursive else 1)
        entries = map(_wire.parse_entry, await self._collect(stream, path))
        return sorted(entries, key=lambda entry: entry.name)

    async def _leads_to_a_file(self, path: str) -> bool:
        try:
            return stat.S_ISREG((await self.stat(path, follow_symlinks=True)).mode)
        except OSError:
            return False

    async def list_files(self, path: GuestPath) -> list[str]:
        return [entry.name for entry in await self.list_folder(path, recursive=True)
                if stat.S_ISREG(entry.mode) or (
                    entry.target and await self._leads_to_a_file(os.path.join(path, entry.name)))]

    async def make_folder(self, path: GuestPath) -> None:
        try:
            await self._collect(await self.open(_wire.MKDIR, path, value=0o777), path)
        except FileExistsError:
            if not (await self.stat(path, follow_symlinks=True)).is_folder:
                raise

    async def remove(self, path: GuestPath, recursive: bool) -> None:
        stream = await self.open(_wire.REMOVE, path, detail=_wire.RECURSIVE if recursive else 0)
        await self._collect(stream, path)

    async def move(self, path: GuestPath, target: GuestPath) -> None:
        await self._collect(await self.open(_wire.MOVE, path, target=target), path)

    async def watch(self, path: GuestPath, recursive: bool) -> "Watching":
        hub = self._hub
        stream = await self.open(_wire.WATCH, path, detail=_wire.RECURSIVE if recursive else 0)
        try:
            await hub.until(lambda: stream.pid is not None or stream.is_over, stream,
                            check=hub.check_patiently())
            with naming(path):
                raise_failure(stream)
        except BaseException:
            hub.abandon(stream)
            raise
        return Watching(hub, stream)


def changes_of(chunks: Iterable[Chunk]) -> list[Change]:
    return [Change(_wire.CHANGES[kind], _wire.inner_path(name) if name else ".")
            for kind, name in chunks]


class Watching:
    def __init__(self, hub: Hub, stream: Stream) -> None:
        self._hub = hub
        self._stream = stream

    async def read(self, timeout: float | None) -> list[Change]:
        hub, stream = self._hub, self._stream
        await hub.until(lambda: stream.chunks or stream.is_over or stream.is_closed, stream,
                        deadline=deadline_after(hub, timeout))
        if stream.is_closed:
            raise OSError(errno.EBADF, "the watch is closed")
        changes = changes_of(hub.take(stream))
        if not changes:
            raise_failure(stream)
        return changes

    def close(self) -> None:
        self._hub.abandon(self._stream)

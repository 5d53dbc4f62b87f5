"""One cordon process, and all that must be let go with it.

Nothing here handles a signal, starts a thread or needs asyncio's child watcher.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from pathlib import Path

from ._errors import NotInstalled
from ._options import Options, collect_outputs, find_program, needs_folder, pair, words_of
from ._outcomes import Json, Outcome, Result, to_bytes
from ._specs import SpecLike
from ._waiting import Waiter

READ_SIZE = 1 << 18
SOCKET_BUFFER = 1 << 20  # or as much of that as the host allows
SECRET_MAX = 16 << 10
GRACE_SECONDS = 5
HANDOVER_SECONDS = 3600  # for files to come back. cordon itself bounds how long a guest may take.
TICK_SECONDS = 1.0  # in case a stranger holds the pipe whose end tells of cordon's
CONNECT_SECONDS = 0.005
EXIT_SECONDS = 0.001

# cordon starts only after a line on stdin, which comes once it is tied to this process. Without
# that, a KeyboardInterrupt or a kill during Popen would leave a task that nobody knows of.
GATE = ["/bin/sh", "-c", 'read -r _ && exec "$0" "$@"']
GATE_FAILURES = (126, 127)


class Channel:
    """A descriptor that never blocks, with what has come from it and what is still to go."""

    def __init__(self, fd: int, reads: bool) -> None:
        os.set_blocking(fd, False)
        self.fd = fd
        self.reads = reads
        self.received = bytearray()
        self.unsent = bytearray()
        self.ends_when_sent = False

    def receive(self) -> bool:
        """Returns whether there may be more at once."""
        try:
            piece = os.read(self.fd, READ_SIZE)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            piece = b""
        self.received += piece
        self.reads = bool(piece)
        return self.reads

    def send(self) -> None:
        """Only sockets are written, because a pipe would raise SIGPIPE."""
        peer = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, 0, self.fd)
        try:
            if self.unsent:
                del self.unsent[:peer.send(self.unsent, socket.MSG_NOSIGNAL)]
            if self.ends_when_sent and not self.unsent:
                self.ends_when_sent = False
                peer.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent.clear()
        finally:
            peer.detach()

    def take(self) -> bytes:
        taken = bytes(self.received)
        self.received.clear()
        return taken


def socket_pair() -> tuple[int, int]:
    near, far = socket.socketpair()
    for end in near, far:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
    return near.detach(), far.detach()


class Holdings:
    """Apart from Process, so that one that is dropped unclosed can still be cleared away."""

    def __init__(self) -> None:
        self.fds: list[int] = []
        self.folder: Path | None = None
        self.child: subprocess.Popen[bytes] | None = None
        self.brings_files_back = False
        self._is_stopping = False
        _live.add(self)

    def ask_to_stop(self) -> None:
        """Only once, since a second signal would make cordon give up the task's files."""
        if self.child and not self._is_stopping:
            self._is_stopping = True
            self.child.terminate()

    def close_fds(self) -> None:
        while self.fds:
            os.close(self.fds.pop())

    def release(self) -> None:
        if self.child and self.brings_files_back:
            self.ask_to_stop()
            self.close_fds()  # so that it waits for no reader
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.child.wait(HANDOVER_SECONDS)
        if self.child:
            self.child.kill()
            self.child.wait()
        self.close_fds()
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


_live: "weakref.WeakSet[Holdings]" = weakref.WeakSet()

# A start holds cordon's descriptors too. One at a time keeps them few, and out of any fork.
_starting = threading.RLock()


def _disown() -> None:
    """A child of fork must neither end its parent's tasks nor keep them alive."""
    for holdings in _live:
        holdings.child = holdings.folder = None
        holdings.close_fds()
    _starting.release()


os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release,
                    after_in_child=_disown)


class Process:
    def __init__(self, command: str, spec: SpecLike | None, options: Options,
                 waiter: Waiter) -> None:
        self.options = options
        self.waiter = waiter
        self.control: Channel | None = None
        self.ended = False
        self._socket_folder: int | None = None
        self._holdings = Holdings()
        self._holdings.brings_files_back = bool(
            options.get("bind") or options.get("outputs") or
            any(word.startswith("--bind") for word in map(str, options.get("extra", ()))))
        self._release = weakref.finalize(self, self._holdings.release)
        theirs: list[int] = []
        try:
            program = find_program(options.get("program"))
            words = words_of(spec, options, self.folder if needs_folder(spec, options) else None)
            with _starting:
                try:
                    self._start(program, command, words, theirs)
                finally:
                    for fd in theirs:
                        os.close(fd)
        except BaseException:
            self._release()
            raise

    @property
    def folder(self) -> Path:
        """A private one that lasts as long as the process."""
        with _starting:  # threads that fork at once must get the same one
            if not self._holdings.folder:
                self._holdings.folder = Path(tempfile.mkdtemp(prefix="cordon-"))
            return self._holdings.folder

    @property
    def is_held(self) -> bool:
        """False after `close`, and in a child of fork."""
        return bool(self._holdings.fds)

    @property
    def is_running(self) -> bool:
        return self.is_held and self._child.poll() is None

    @staticmethod
    def _hold(fd: int, holder: list[int]) -> int:
        """In a program that has closed its own streams, their numbers are not for us."""
        if fd <= 2:
            low = fd
            try:
                fd = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 3)
            finally:
                os.close(low)
        holder.append(fd)
        return fd

    def hold(self, fd: int) -> int:
        """Closes it along with the process's own."""
        return self._hold(fd, self._holdings.fds)

    def _start(self, program: str, command: str, words: list[str], theirs: list[int]) -> None:
        options, ours = self.options, self._holdings.fds

        def connect(near: int, far: int, reads: bool) -> Channel:
            self._hold(far, theirs)
            return Channel(self._hold(near, ours), reads)

        self.stdin = connect(*socket_pair(), False)
        self.stdout = connect(*(socket_pair() if command == "live" else os.pipe()), True)
        self.stderr = connect(*os.pipe(), True)
        self.result_pipe = connect(*os.pipe(), True)
        words.insert(0, f"--result=/proc/self/fd/{theirs[-1]}")
        connect(*os.pipe()[::-1], False)
        lifeline = theirs[-1]
        for grant, value in options.get("secrets", {}).items():
            secret = to_bytes(value)
            feed = connect(*os.pipe()[::-1], False)
            if len(secret) > SECRET_MAX or os.write(feed.fd, secret) < len(secret):
                raise ValueError(f"the secret of {grant!r} is too long")
            os.close(ours.pop())
            words.insert(0, pair("--secret", grant, f"file:/proc/self/fd/{theirs[-1]}"))
        if command == "live":
            self.control = connect(*socket_pair(), True)
            words.insert(0, f"--control-fd={theirs[-1]}")
        if command == "run" and "approve" in options:
            # By way of a descriptor, the path fits a socket's address however long TMPDIR is.
            self._socket_folder = self._hold(os.open(self.folder, os.O_PATH), ours)
            theirs.append(fcntl.fcntl(self._socket_folder, fcntl.F_DUPFD_CLOEXEC, 3))
            words.insert(0, f"--control=/proc/self/fd/{theirs[-1]}/control")
        # In a session of its own, cordon neither hears our terminal nor asks on it.
        self._child = self._holdings.child = subprocess.Popen(
            [*GATE, program, command, *words], stdin=theirs[0], stdout=theirs[1], stderr=theirs[2],
            pass_fds=theirs[3:], start_new_session=True)
        # Nothing is ever written to the lifeline. When our end closes, as it does however this
        # process ends, the kernel signals the owner of the other.
        with contextlib.suppress(ProcessLookupError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, self._child.pid)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, self._signal_for_our_end())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        self.stdin.unsent += b"\n"  # for GATE

    def _signal_for_our_end(self) -> signal.Signals:
        """Files are saved even if this process is killed. cordon ignores what we ignore."""
        for number in (signal.SIGHUP, signal.SIGTERM) if self._holdings.brings_files_back else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                return number
        return signal.SIGKILL

    @property
    def pid(self) -> int:
        return self._child.pid

    def _try_to_connect(self) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as peer:
            if peer.connect_ex(f"/proc/self/fd/{self._socket_folder}/control") == 0:
                self.control = Channel(self._hold(peer.detach(), self._holdings.fds), True)
                self._socket_folder = None

    async def move(self, seconds: float = TICK_SECONDS) -> None:
        """Waits for something to do, and moves what bytes it can. In the end it sets `ended`."""
        if self._socket_folder is not None:
            self._try_to_connect()
            seconds = min(seconds, CONNECT_SECONDS)
        if not self.result_pipe.reads:  # it has closed its descriptors, so it is all but gone
            seconds = min(seconds, EXIT_SECONDS)
        channels = self.channels
        for channel in channels:
            if channel.unsent or channel.ends_when_sent:
                channel.send()
        await self.waiter.wait([each.fd for each in channels if each.reads],
                               [each.fd for each in channels if each.unsent],
                               max(0, min(seconds, TICK_SECONDS)))
        for channel in channels:
            if channel.reads:
                channel.receive()
        self.look_for_end()

    @property
    def channels(self) -> list[Channel]:
        return [self.stdin, self.stdout, self.stderr, self.result_pipe,
                *filter(None, [self.control])]

    def look_for_end(self) -> None:
        if self._child.poll() is None:
            return
        for channel in self.channels:
            while channel.reads and channel.receive():
                pass
        self.ended = True

    def kill(self) -> None:
        """Stops the task, and lets cordon bring its files back and finish its log and result."""
        if self.is_held:
            self._holdings.ask_to_stop()

    async def stop(self) -> None:
        """Returns when cordon has ended, by force if it must."""
        grace = HANDOVER_SECONDS if self._holdings.brings_files_back else GRACE_SECONDS
        deadline = time.monotonic() + grace
        self.kill()
        while self.is_held and not self.ended:
            if time.monotonic() > deadline:
                self._child.kill()
            await self.move()

    async def close(self) -> None:
        try:
            await self.stop()
        finally:
            self._release()

    def ending(self) -> Outcome:
        """Once it has ended. The status is the result's: wait's is lost if SIGCHLD is ignored."""
        status = self._child.returncode or -signal.SIGKILL
        details: Json = {"ended_by": "killed", "exit": status if status > 0 else 128 - status}
        if self.result_pipe.received.endswith(b"\n"):
            details = json.loads(self.result_pipe.received)
        return Outcome(ended_by=details["ended_by"], exit=details["exit"], details=details)

    def result(self, stdout: bytes, stderr: bytes) -> Result:
        if self._child.returncode in GATE_FAILURES and not self.result_pipe.received:
            raise NotInstalled(f"cannot start cordon: {stderr.decode(errors='replace').strip()}")
        details = self.ending().details
        outputs = collect_outputs(self.options, self.folder) if "outputs" in self.options else {}
        return Result(ended_by=details["ended_by"], exit=details["exit"], stdout=stdout,
                      stderr=stderr, details=details, outputs=outputs)

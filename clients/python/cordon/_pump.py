"""The thread that moves a live sandbox's bytes.

A live sandbox runs between calls, so something must read its output, relay its connections and see
its approvals then too. One thread for each sandbox does. It never runs the caller's code.
"""

import contextlib
import json
import os
import select
import signal
import threading
from collections.abc import Callable
from typing import Protocol

from ._outcomes import Json
from ._process import EXIT_SECONDS, TICK_SECONDS, Process

MESSAGES_KEPT = 1 << 16


class Peer(Protocol):
    """A socket of the host's that the thread serves too."""

    fd: int

    def prepare(self) -> int:
        """Does what can be done without the socket, and returns the events to poll for."""

    def serve(self, events: int) -> None: ...

    def close(self) -> None:
        """Also takes it out of `peers`."""


class Pump:
    """The thread holds `lock` whenever it is not waiting, and so for all three callbacks."""

    def __init__(self, process: Process, take_line: Callable[[Json], None],
                 after_turn: Callable[[], None], at_end: Callable[[], None]) -> None:
        assert process.control
        self.lock = threading.RLock()
        self.peers: list[Peer] = []
        self.is_stopping = False
        self._process = process
        self._control = process.control
        self._take_line, self._after_turn, self._at_end = take_line, after_turn, at_end
        self._scanned = 0
        self._alarm, self._button = map(process.hold, os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC))
        self._thread = threading.Thread(target=self._run, name="cordon", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Afterwards the process is the caller's to end."""
        self.is_stopping = True
        self.wake()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def wake(self) -> None:
        if self._process.is_held:
            with contextlib.suppress(BlockingIOError):
                os.write(self._button, b"!")

    def send(self) -> bool:
        """Writes what cordon will take now, and returns whether that was all."""
        for channel in self._process.stdin, self._control:
            if channel.unsent or channel.ends_when_sent:
                channel.send()
        return not self._process.stdin.unsent and not self._control.unsent

    def _receive(self, ready: dict[int, int]) -> None:
        process = self._process
        if self._alarm in ready:
            os.read(self._alarm, 4096)
        for channel in process.stdout, process.stderr, process.result_pipe:
            if channel.fd in ready and channel.reads:
                channel.receive()
        del process.stderr.received[:-MESSAGES_KEPT]

        # cordon tells of a denial before the guest hears of it. With the control socket read after
        # stdout and served before it, a command has all its denials by the time that it ends.
        while self._control.reads and self._control.receive():
            pass
        lines = self._control.received
        while (end := lines.find(b"\n", self._scanned)) >= 0:
            self._take_line(json.loads(lines[:end]))
            del lines[:end + 1]
            self._scanned = 0
        self._scanned = len(lines)

    def _prepare(self) -> "select.poll":
        poll = select.poll()
        poll.register(self._alarm, select.POLLIN)
        for peer in list(self.peers):
            if events := peer.prepare():
                poll.register(peer.fd, events)

        self.send()
        for channel in self._process.channels:
            if events := select.POLLIN * channel.reads | select.POLLOUT * bool(channel.unsent):
                poll.register(channel.fd, events)
        return poll

    def _turn(self) -> None:
        with self.lock:
            poll = self._prepare()
        # Once cordon has closed the result's pipe, it is all but gone.
        is_leaving = not self._process.result_pipe.reads
        ready = dict(poll.poll(1000 * (EXIT_SECONDS if is_leaving else TICK_SECONDS)))

        with self.lock:
            if is_leaving or not ready:
                self._process.look_for_end()
            self._receive(ready)
            for peer in list(self.peers):
                if peer.fd in ready:
                    peer.serve(ready[peer.fd])
            self._after_turn()

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            while not self.is_stopping and not self._process.ended:
                self._turn()
        finally:
            with self.lock:
                self.is_stopping = True
                for peer in list(self.peers):
                    peer.close()
                self._at_end()

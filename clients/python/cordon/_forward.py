"""Ports on the host's loopback that lead to a server in the guest, by way of the shell.

Only the host opens a connection, so the guest gains no way out. The pump's thread runs all of this,
under the hub's lock.
"""

import contextlib
import errno
import select
import socket
import struct
import time

from . import _wire
from ._hub import Hub
from ._wire import Stream

CONNECTIONS_MAX = 1024  # further ones wait in the listener's backlog
RETRY_SECONDS = 0.1  # after the host has run out of descriptors
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Port:
    def __init__(self, hub: Hub, guest_port: int, host_port: int) -> None:
        self._hub = hub
        self._guest_port = guest_port
        self._socket = socket.create_server(("127.0.0.1", host_port), backlog=socket.SOMAXCONN)
        self._socket.setblocking(False)
        self._resumes_at = 0.0
        self.fd = self._socket.fileno()
        self.host_port: int = self._socket.getsockname()[1]
        hub.pump.peers.append(self)

    def _has_room(self) -> bool:
        hub = self._hub
        if hub.is_restoring or time.monotonic() < self._resumes_at:
            return False
        return len(hub.pump.peers) < CONNECTIONS_MAX and len(hub.link.streams) < _wire.CHANNELS_MAX

    def prepare(self) -> int:
        return select.POLLIN if self._has_room() else 0

    def serve(self, events: int) -> None:
        while self._has_room():
            try:
                client, _ = self._socket.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._resumes_at = time.monotonic() + RETRY_SECONDS
                return
            Connection(self._hub, client, self._guest_port)

    def close(self) -> None:
        self._hub.pump.peers.remove(self)
        with contextlib.suppress(OSError):  # so that a child of fork does not keep it listening
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self.fd = -1


class Connection:
    def __init__(self, hub: Hub, client: socket.socket, guest_port: int) -> None:
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._hub = hub
        self._socket = client
        self._unsent = bytearray()
        self._client_is_done = False
        self._server_is_done = False
        self._stream = Stream(_wire.CONNECT)
        self.fd = client.fileno()
        hub.link.open(self._stream, b"", value=guest_port)
        hub.pump.peers.append(self)

    def _pass_to_client(self) -> None:
        stream = self._stream
        while self._unsent or stream.chunks:
            if not self._unsent:
                self._unsent = bytearray().join(data for _, data in stream.chunks)
                stream.replace_chunks([])
                self._hub.link.grant(stream)
            del self._unsent[:self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]

        if stream.at_eof and not self._server_is_done:
            self._server_is_done = True
            self._socket.shutdown(socket.SHUT_WR)

    def prepare(self) -> int:
        stream = self._stream
        if stream.failure or self._hub.fault:
            self.close()
            return 0
        try:
            self._pass_to_client()
        except BlockingIOError:
            pass
        except OSError:
            self.close()
            return 0

        if stream.end and not self._unsent:
            self.close()
            return 0
        return select.POLLIN * (self._room() > 0) | select.POLLOUT * bool(self._unsent)

    def _room(self) -> int:
        stream = self._stream
        if stream.pid is None or stream.is_over or self._client_is_done:
            return 0
        return min(_wire.WINDOW - stream.in_window, _wire.DATA_FRAME_MAX)

    def serve(self, events: int) -> None:
        if not self._room():
            return
        try:
            data = self._socket.recv(self._room())
        except BlockingIOError:
            return
        except OSError:
            self.close()
            return

        if data:
            self._hub.link.write(self._stream, memoryview(data))
        else:
            self._client_is_done = True
            self._hub.link.order(self._stream, _wire.EOF)

    def close(self) -> None:
        """A connection that was cut is reset, so that the client cannot take it for whole."""
        if not self._server_is_done:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self._hub.link.close(self._stream)
        self._hub.pump.peers.remove(self)
        self._socket.close()
        self.fd = -1

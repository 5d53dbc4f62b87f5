"""HTTP/2 servers on loopback: nghttpd, and one that a test scripts."""

import contextlib
import dataclasses

import h2.config
import h2.connection
import h2.events

from servers import Endpoint, Server, reserved_port, running


@contextlib.contextmanager
def nghttpd(root, pki=None, options=()):
    """Serves the folder in HTTP/2 and nothing else, and echoes uploads."""
    server = Endpoint()
    server.ca = pki and pki.ca
    with reserved_port() as server.port:
        tls = reversed(pki.issue()) if pki else ["--no-tls"]
        with running(["/usr/sbin/nghttpd", "--address=127.0.0.1", f"--htdocs={root}",
                      "--echo-upload", *options, server.port, *tls], server.port):
            yield server


@dataclasses.dataclass
class Stream:
    connection: h2.connection.H2Connection
    id: int
    headers: dict
    body: bytes = b""
    trailers: dict = None
    reset: int = None

    def reply(self, body=b"", headers=(), trailers=None, end=True):
        self.connection.send_headers(self.id, [(":status", "200"), *dict(headers).items()])
        self.connection.send_data(self.id, body, end_stream=end and not trailers)
        if trailers:
            self.connection.send_headers(self.id, list(trailers.items()), end_stream=True)


class Http2Mock(Server):
    """Records in `streams`. Once a request is whole it calls routes[path](stream), or replies."""

    def __init__(self, **options):
        self.streams, self.routes = [], {}
        super().__init__(self._serve, **options)
        if self.ca:
            self.tls.set_alpn_protocols(["h2"])

    def _serve(self, peer):
        connection = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=False, header_encoding="latin-1"))
        connection.initiate_connection()
        streams = {}
        peer.sendall(connection.data_to_send())
        while data := peer.recv(65536):
            for event in connection.receive_data(data):
                self._take(connection, streams, event)
            peer.sendall(connection.data_to_send())

    def _take(self, connection, streams, event):
        stream = streams.get(getattr(event, "stream_id", None))
        if isinstance(event, h2.events.RequestReceived):
            streams[event.stream_id] = Stream(connection, event.stream_id, dict(event.headers))
            self.streams.append(streams[event.stream_id])
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            connection.acknowledge_received_data(event.flow_controlled_length, stream.id)
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers = dict(event.headers)
        elif isinstance(event, h2.events.StreamReset):
            stream.reset = event.error_code
        elif isinstance(event, h2.events.StreamEnded):
            self.routes.get(stream.headers[":path"], Stream.reply)(stream)

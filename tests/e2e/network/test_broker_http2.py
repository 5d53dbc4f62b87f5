"""The broker as a client of HTTP/2 servers."""

import struct
import threading

import pytest
from h2.errors import ErrorCodes

from broker import DATA, END, HTTP2, UNKNOWN_LENGTH, strings
from harness import TIMEOUT, wait_until
from http2 import Http2Mock
from servers import Server

TOKEN = "token-5b1f0c77e2d94a63"
GRPC = {"Content-Type": "application/grpc"}


@pytest.fixture
def server(pki):
    with Http2Mock(pki=pki) as mock:
        yield mock


@pytest.fixture
def broker(cordon, start_broker, server):
    grant = server.grant(cordon, read=["GET /**", "POST /read"], write=["POST /write"],
                         secret={"header": "Authorization", "format": "Bearer {}"}, timeout="1m")
    return start_broker({"api": grant}, secrets={"api": TOKEN})


def connect(broker, server):
    connection = broker.connect(server)
    connection.send(HTTP2)
    return connection


def test_reads_share_a_connection_and_a_write_has_its_own(broker, server):
    connections = [connect(broker, server).ask("GET", f"/{number}") for number in range(20)]
    assert {connection.response().status for connection in connections} == {200}
    assert server.connections == 1
    headers = server.streams[0].headers
    assert (headers[":authority"], headers[":scheme"]) == (f"api.test:{server.port}", "https")
    assert headers["authorization"] == f"Bearer {TOKEN}" and "host" not in headers

    body = bytes(range(256)) * 1000
    write = connections[0].ask("POST", "/write", {"Content-Type": "a/b"}, body)
    broker.decide(broker.event())
    assert write.response().status == 200
    assert server.connections == 2 and server.streams[-1].body == body


def test_trailers_go_both_ways_and_are_redacted(broker, server):
    server.routes["/read"] = lambda s: s.reply(TOKEN.encode(), {"x-a": TOKEN}, {"x-b": TOKEN})
    connection = broker.connect(server)
    connection.begin("POST", "/read", {"Content-Type": "a/b", "TE": "trailers"}, UNKNOWN_LENGTH)
    connection.send(DATA, b"a")
    connection.send(END, strings("X-Sum", "1"))
    response, stars = connection.response(), "*" * len(TOKEN)
    assert (response.headers, response.body, connection.trailers) == (
        {"x-a": stars}, stars.encode(), {"x-b": stars})
    assert (server.streams[0].trailers, server.streams[0].headers["te"]) == (
        {"x-sum": "1"}, "trailers")


@pytest.mark.parametrize("refuse", [
    lambda s: s.connection.close_connection(last_stream_id=0),
    lambda s: s.connection.reset_stream(s.id, ErrorCodes.REFUSED_STREAM)], ids=["goaway", "reset"])
def test_a_refused_read_is_sent_again_and_a_refused_write_never(broker, server, refuse):
    server.routes["/read"] = lambda s: (server.routes.pop("/read"), refuse(s))
    server.routes["/write"] = refuse
    assert broker.request(server, "POST", "/read", body=b"a").status == 200

    write = broker.connect(server).ask("POST", "/write", body=b"a")
    broker.decide(broker.event())
    response = write.response()
    assert (response.status, response.headers["Cordon-Outcome"]) == (502, "unknown")
    assert [s.headers[":path"] for s in server.streams] == ["/read", "/read", "/write"]


def test_one_stream_ends_without_the_others(broker, server):
    server.routes["/open"] = lambda s: s.reply(b"begun\n", end=False)
    server.routes["/cut"] = lambda s: (s.reply(b"a\n", end=False), s.connection.reset_stream(s.id))
    left, staying = (connect(broker, server).ask("GET", "/open") for _ in range(2))
    for connection in left, staying:
        assert connection.head() and connection.receive() == (DATA, b"begun\n")

    left.channel.close()
    wait_until(lambda: ErrorCodes.CANCEL in [s.reset for s in server.streams])
    assert not connect(broker, server).request("GET", "/cut").whole
    assert connect(broker, server).request("GET", "/").whole and server.connections == 1

    broker.order("revoke", grant="api")
    assert staying.rest() == (b"", False)


def test_a_grpc_client_is_told_why_in_a_status(broker, server):
    connection = connect(broker, server)
    denied = connection.request("POST", "/other", GRPC, b"")
    assert (denied.status, denied.headers["grpc-status"], denied.headers["grpc-message"]) == (
        200, "7", "cordon: no rule matches")

    connection.ask("POST", "/write", GRPC, b"")
    broker.decide(broker.event(), "plan", plan_id=3)
    assert "planned as write 3" in connection.response().headers["grpc-message"]

    server.routes["/read"] = lambda s: s.reply(b"\0\0\0\0\1a", {"content-type": "application/grpc"},
                                               end=False)
    connection.ask("POST", "/read", GRPC, b"")
    assert connection.head() and connection.receive() == (DATA, b"\0\0\0\0\1a")
    broker.order("revoke", grant="api")
    assert connection.rest() == (b"", True) and connection.trailers == {
        "grpc-status": "7", "grpc-message": "cordon: the grant has been revoked"}


def test_a_grpc_write_that_stays_open_is_refused(cordon, start_broker, server):
    broker = start_broker({"api": server.grant(cordon, write=["POST /write"], timeout="200ms")})
    connection = connect(broker, server)
    connection.begin("POST", "/write", GRPC, UNKNOWN_LENGTH)
    connection.send(DATA, bytes(5))
    headers = connection.response().headers
    assert headers["grpc-status"] == "7" and "must be held whole" in headers["grpc-message"]
    assert not server.connections


def frame(kind, flags, stream, payload=b""):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload


@pytest.mark.parametrize("first, again, reason", [
    (b"", frame(6, 0, 0, bytes(8)), "flood"),
    (b"", frame(4, 0, 0), "flood"),
    (b"", frame(1, 4, 1, b"\x08\x03103"), "flood"),
    (frame(1, 0, 1, b"\x88"), frame(9, 0, 1), "CONTINUATION"),
    (frame(1, 4, 1, b"\x88\x40\x01a\x7f\x81\x1e" + b"b" * 3968 + b"\xbe" * 9000), b"", "32 KiB"),
], ids=["ping", "settings", "interim", "continuation", "expanding"])
def test_a_server_that_floods_is_left(cordon, start_broker, first, again, reason):
    done = threading.Event()

    def flood(peer):
        peer.sendall(frame(4, 0, 0))
        heard = b""
        while b"\x01\x05\0\0\0\x01" not in heard:
            heard += peer.recv(9999)
        peer.sendall(first + again * 3000)
        done.wait(TIMEOUT)

    with Server(flood) as server:
        broker = start_broker({"api": server.grant(cordon, read=["GET /"])})
        response = connect(broker, server).request("GET", "/")
        done.set()
    assert response.status == 502 and reason in response.json["reason"].replace("Flood", "flood")

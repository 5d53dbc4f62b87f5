"""The broker's own judgement, whatever the gateway says, and its way to the server."""

import base64
import contextlib
import queue
import select
import socket
import struct
import sys
import threading

import pytest

from broker import DATA, END, OPEN, UNKNOWN_LENGTH, Connection, send
from harness import LEEWAY, TIMEOUT, wait_until
from servers import Endpoint, Mock, Pki, Server, reserved_port

READ_ALL = ["GET /**", "POST /**"]


def test_no_request_leaves_before_its_record_is_logged(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, read=READ_ALL)})
    broker.withhold = lambda record: record.get("url", "").endswith("/first")
    first = broker.connect(mock).ask("GET", "/first")
    record = broker.withheld.get(timeout=TIMEOUT)
    assert broker.request(mock, "GET", "/second").status == 200
    assert mock.connections == 1 and [r.target for r in mock.requests] == ["/second"]
    broker.tell("logged", id=record)
    assert first.response().status == 200
    assert broker.records[0] == {"event": "request", "sync": False, "id": 1, "grant": "api",
                                 "method": "GET", "url": mock.url + "/first",
                                 "decision": "allowed", "rule": "GET /**"}


def test_a_gateway_cannot_hide_a_request_in_another(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, read=READ_ALL)})
    hidden = "DELETE /x HTTP/1.1\r\nHost: a\r\n\r\n"
    for method, target, headers in [("GET", "/ HTTP/1.1\r\n\r\n" + hidden, {}),
                                    ("DELETE /x", "/", {}),
                                    ("GET", "/", {"A": "\r\n\r\n" + hidden})]:
        connection = broker.connect(mock)
        connection.begin(method, target, headers)
        assert connection.receive()[0] is None
    assert mock.connections == 0

    for pieces in [0, 5]:
        connection = broker.connect(mock)
        connection.begin("POST", "/long", length=pieces * 65536 + 1)
        for piece in [bytes(65536)] * pieces + [b"x" + hidden.encode()]:
            connection.send(DATA, piece)
        assert "stated length" in connection.response().json["reason"]
    framing = {"Content-Length": "0", "Transfer_Encoding": "chunked", "Connection": "Authorization"}
    seen = broker.request(mock, "POST", "/", framing, hidden.encode()).json
    assert seen["body"] == hidden and seen["headers"] == {
        "Host": f"{mock.name}:{mock.port}", "Connection": "close",
        "Content-Length": str(len(hidden))}
    assert "DELETE" not in [r.method for r in mock.requests]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_body_that_the_server_ignores_is_not_its_next_request(cordon, start_broker, mock, method):
    mock.routes["/lazy"] = lazy = lambda h: h.reply(200, b"")
    lazy.reads_body = True
    connection = start_broker({"api": mock.grant(cordon, read=READ_ALL)}).connect(mock)
    assert connection.request(method, "/lazy", body=b"DELETE /x HTTP/1.1\r\n\r\n").status == 200
    assert connection.request("GET", "/next").json["target"] == "/next"
    assert [r.target for r in mock.requests] == ["/lazy", "/next"]
    assert mock.requests[0].headers["Connection"] == "close"


def test_only_granted_hosts_and_ports_open(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, url=f"http://*.api.test:{mock.port}")})
    assert broker.connect(mock, "A.b.API.test.").opened
    for name in ["api.test", "xapi.test", "a.api.test.x", "*.api.test", "a.api.test\0.x"]:
        assert not broker.connect(mock, name).opened
    assert not Connection(broker, "a.api.test", 1).opened
    assert "tcp: a.api.test:1" in broker.notices[-1]
    assert broker.connect(mock, "a.api.test").request("GET", "/").status == 403
    assert mock.connections == 0


def test_the_upstream_connection_is_kept_and_replaced(cordon, start_broker, tls_mock):
    def drop_once(handler):
        del tls_mock.routes["/drop"]
        handler.close_connection = True

    connection = start_broker({"api": tls_mock.grant(cordon, read=READ_ALL)}).connect(tls_mock)
    for method, body in [("GET", None), ("POST", b"{}"), ("GET", None)]:
        assert connection.request(method, "/", body=body).status == 200
    assert tls_mock.connections == 1
    for method, status in [("GET", 200), ("POST", 502)]:
        tls_mock.routes["/drop"] = drop_once
        assert connection.request(method, "/drop").status == status
    assert [r.method for r in tls_mock.requests if r.target == "/drop"] == ["GET", "GET", "POST"]


def test_bodies_stream_both_ways_at_once(cordon, start_broker, tls_mock):
    def shout(handler):
        handler.reply(200)
        for piece in handler.pieces():
            handler.chunk(piece.upper())
        handler.chunk(b"")

    shout.reads_body, tls_mock.routes["/"] = True, shout
    connection = start_broker({"api": tls_mock.grant(cordon, read=READ_ALL)}).connect(tls_mock)
    connection.begin("POST", "/", {"Content-Type": "text/plain"}, UNKNOWN_LENGTH)
    assert connection.head()[:2] == (UNKNOWN_LENGTH, 200)
    for word in [b"one", b"two"]:
        connection.send(DATA, word)
        assert connection.receive() == (DATA, word.upper())
    connection.send(END)
    assert connection.rest() == (b"", True)


def test_a_redirect_is_passed_on_and_not_followed(cordon, start_broker, mock):
    mock.routes["/"] = lambda h: h.reply(302, b"", {"Location": "/b", "Cordon-Outcome": "denied"})
    response = start_broker({"api": mock.grant(cordon, read=READ_ALL)}).request(mock, "GET", "/")
    assert (response.status, response.headers["Location"], len(mock.requests)) == (302, "/b", 1)
    assert "Cordon-Outcome" not in response.headers


def test_ipv6(cordon, start_broker, pki):
    with Mock(pki=pki, address="::1") as server:
        broker = start_broker({"api": server.grant(cordon, read=READ_ALL)})
        assert broker.request(server, "GET", "/").status == 200


@pytest.mark.parametrize("answer, status, reason", [
    (b"", 502, "no answer"),
    (b"SSH-2.0\r\n\r\n", 502, "status line"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 502, "one way"),
    (b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n", 502, "not asked for"),
    (b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 10000, 502, "32 KiB"),
    (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nto the end", 200, "to the end"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", None, "cut"),
], ids=["silent", "other", "framing", "upgrade", "huge", "old", "cut"])
def test_odd_answers(cordon, start_broker, answer, status, reason):
    with Server(lambda peer: (peer.recv(9999), peer.sendall(answer))) as server:
        broker = start_broker({"api": server.grant(cordon, read=READ_ALL)})
        response = broker.request(server, "GET", "/")
    assert (response.status if response.whole else None) == status
    assert reason.encode() in response.body


def test_dead_and_slow_servers_give_clear_errors(cordon, start_broker, pki):
    def stall(peer):
        while peer.recv(9999):
            pass

    dead = Endpoint()
    with reserved_port() as dead.port, Server(stall) as slow, Server(stall) as mute:
        broker = start_broker({
            "dead": dead.grant(cordon, read=READ_ALL),
            "slow": slow.grant(cordon, read=READ_ALL, timeout="300ms"),
            "mute": mute.grant(cordon, read=READ_ALL, timeout="300ms",
                               url=f"https://{mute.name}:{mute.port}")})
        for server, status, reason, outcome in [(dead, 502, "Connection refused", "not-sent"),
                                                (slow, 504, "did not answer in 0.3 s", "unknown"),
                                                (mute, 504, "TLS handshake", "not-sent")]:
            response = broker.request(server, "GET", "/")
            assert (response.status, response.headers["Cordon-Outcome"]) == (status, outcome)
            assert reason in response.json["reason"] and reason in broker.notices[-1]


def test_a_stalled_body_times_out_and_a_silent_stream_lasts_until_its_client_goes(
        cordon, start_broker, mock):
    closed = threading.Event()
    mock.routes["/sized"] = lambda h: h.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
    mock.routes["/stream"] = lambda h: (h.reply(200), h.rfile.read(1), closed.set())
    broker = start_broker({"api": mock.grant(cordon, read=READ_ALL, timeout=f"{LEEWAY}s")})
    stream = broker.connect(mock).ask("GET", "/stream")
    stream.head()
    assert not broker.request(mock, "GET", "/sized").whole and not closed.is_set()
    stream.channel.close()
    assert closed.wait(TIMEOUT)


def test_an_answer_that_nobody_asked_for_is_not_passed_on(cordon, start_broker, mock):
    mock.routes["/twice"] = lambda h: h.wfile.write(b"HTTP/1.1 204 OK\r\n\r\n" * 2)
    connection = start_broker({"api": mock.grant(cordon, read=READ_ALL)}).connect(mock)
    assert [connection.request("GET", path).status for path in ["/twice", "/"]] == [204, 200]


def test_advice_grants_the_request_and_no_more(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon)})
    for method, target, line in [("GET", '/**/"]?a=b', 'read: ["GET /%2A%2A/%22%5D"]'),
                                 ("DELETE", "/a", 'write: ["DELETE /a"]')]:
        assert broker.request(mock, method, target).json["spec"].endswith(line)
    for method, target in [("GET", "/../a"), ("TRACE", "/")]:
        assert "spec" not in broker.request(mock, method, target).json


def test_certificates_are_verified(cordon, start_broker, pki, tmp_path):
    stranger = Pki(tmp_path)
    with Mock(pki=pki) as good, Mock(pki=pki) as unnamed, \
            Mock(pki=stranger, certificate=pki.issue()) as foreign, \
            Mock(pki=pki, certificate=pki.issue("DNS:other.test")) as misnamed, \
            Mock(pki=pki, certificate=pki.issue(days=0)) as expired:
        grants = {"good": good.grant(cordon), "unnamed": unnamed.grant(cordon),
                  "foreign": {**good.grant(cordon), "url": foreign.url, "ca": "ca.pem"},
                  "misnamed": misnamed.grant(cordon), "expired": expired.grant(cordon)}
        del grants["unnamed"]["ca"]
        broker = start_broker({name: {**grant, "read": READ_ALL} for name, grant in grants.items()})
        assert broker.request(good, "GET", "/").status == 200
        for server, reason in [(unnamed, "issuer"), (foreign, "issuer"), (misnamed, "mismatch"),
                               (expired, "expired")]:
            response = broker.request(server, "GET", "/")
            assert response.status == 502 and reason in response.json["reason"]
            assert not server.requests


def test_connections_have_a_cap(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, read=READ_ALL)})
    connections = [broker.connect(mock) for _ in range(513)]
    assert [c.opened for c in connections] == [True] * 512 + [False]
    connections.pop(0).channel.close()
    wait_until(lambda: broker.connect(mock).opened)
    assert connections[0].request("GET", "/").status == 200
    assert broker.limits() == ["connections"]


def test_the_gateways_own_refusals_are_logged(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, read=READ_ALL)})
    for report in [b"no.such.test", b"not a name", b"x" * 999, b"", b""]:
        send(broker.exchanges, OPEN, report)
    assert broker.request(mock, "GET", "/").status == 200
    assert broker.limits() == ["connections"]
    assert [r["endpoint"] for r in broker.records if "endpoint" in r] == ["no.such.test"]


# Runs a command in namespaces of its own, and hands back sockets on its loopback.
ISOLATE = """
import os, socket, subprocess, sys
for name, path in [("hosts", "/etc/hosts"), ("resolv.conf", "/etc/resolv.conf"),
                   ("roots.pem", "/etc/ssl/certs/ca-certificates.crt")]:
    subprocess.run(["/bin/mount", "--bind", f"{sys.argv[1]}/{name}", path], check=True)
subprocess.run(["/sbin/ip", "link", "set", "lo", "up"], check=True)
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind(("127.0.0.1", 53))
listeners = [socket.create_server(("127.0.0.1", 443)),
             socket.create_server(("::1", 443), family=socket.AF_INET6)]
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as back:
    back.connect(f"{sys.argv[1]}/back")
    socket.send_fds(back, [b"."], [s.fileno() for s in [dns, *listeners]])
os.execvp(sys.argv[2], sys.argv[2:])
"""


class Island:
    """A broker whose only network is a loopback with a name server and two listeners on 443."""

    NAMES = {"four.api.test": "127.0.0.1", "six.api.test": "::1",
             "short.api.test.corp.test": "127.0.0.1"}

    def __init__(self, cordon, start_broker, pki, grants, **members):
        cordon.write("hosts", "127.0.0.1 listed.api.test\n")
        cordon.write("resolv.conf",
                     "nameserver 127.0.0.9\nnameserver 127.0.0.1\nsearch corp.test\n")
        with open("/etc/ssl/certs/ca-certificates.crt", "rb") as roots:
            cordon.write("roots.pem", roots.read() + pki.ca.read_bytes())
        wrapper = ["unshare", "-Urmn", sys.executable, "-c", ISOLATE, cordon.folder]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as back:
            back.bind(f"{cordon.folder}/back")
            self.broker = start_broker(grants, wrapper=wrapper, **members)
            self.dns, *self.listeners = [socket.socket(fileno=fd)
                                         for fd in socket.recv_fds(back, 1, 3)[1]]
        self.asked = queue.Queue()
        threading.Thread(target=self._answer, daemon=True).start()

    def _answer(self):
        while True:
            query, peer = self.dns.recvfrom(512)
            question = query[12:-11]
            name = bytes(b if b > 31 else ord(".") for b in question[1:-5]).decode()
            self.asked.put(name)
            if name.startswith("slow"):
                continue
            record, address = b"", self.NAMES.get(name, "")
            family, kind = (socket.AF_INET6, 28) if ":" in address else (socket.AF_INET, 1)
            if address and question[-3] == kind:
                data = socket.inet_pton(family, address)
                record = struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data
            header = struct.pack("!HHHHH", 0x8180 if address else 0x8183, 1, bool(record), 0, 0)
            self.dns.sendto(query[:2] + header + question + record, peer)

    def get(self, label):
        return Connection(self.broker, f"{label}.api.test", 443).ask("GET", "/")


def test_names_resolve_inside_the_jail_and_stall_nothing(cordon, start_broker, pki):
    ranges = {"four": "127.0.0.0/8", "six": "::1/128", "listed": "127.0.0.0/8", "slow": "::1/128",
              "short": "127.0.0.0/8", "missing": "::1/128"}
    island = Island(cordon, start_broker, pki, {
        label: {"url": f"https://{label}.api.test", "address": ranges[label], "read": READ_ALL}
        for label in ranges})
    with Mock(pki=pki, listener=island.listeners[0]) as four, \
            Mock(pki=pki, listener=island.listeners[1]) as six:
        slow = island.get("slow")
        assert island.asked.get(timeout=TIMEOUT) == "slow.api.test"
        for label in ["four", "six", "listed", "short"]:
            assert island.get(label).response().status == 200
        assert "no such name" in island.get("missing").response().json["reason"]
        assert (len(four.requests), len(six.requests)) == (3, 1)
    assert "listed.api.test" not in island.asked.queue
    slow.channel.close()


def test_a_name_outside_the_grants_range_is_not_dialled(cordon, start_broker, pki):
    island = Island(cordon, start_broker, pki, {
        "api": {"url": "https://*.api.test", "address": "127.0.0.2/32", "read": READ_ALL}})
    response = island.get("four").response()
    assert response.status == 403 and "outside the grant's range" in response.json["reason"]
    assert not select.select(island.listeners, [], [], 0)[0]


class Proxy(Server):
    """Joins every CONNECT that has the password to one server."""

    def __init__(self, server, **options):
        self.server, self.targets = server, []
        super().__init__(self._join, **options)

    def _join(self, peer):
        head = peer.recv(9999)
        self.targets.append(head.split()[1].decode())
        if b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss") + b"\r\n" not in head:
            return peer.sendall(b"HTTP/1.1 407 Who\r\n\r\n")
        with socket.create_connection((self.server.address, self.server.port)) as far:
            peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            with contextlib.suppress(OSError):
                while data := (ready := select.select([peer, far], [], [])[0][0]).recv(65536):
                    (far if ready is peer else peer).sendall(data)


def test_a_proxy_is_given_the_address_that_was_granted(cordon, start_broker, tls_mock):
    grants = {"api": tls_mock.grant(cordon, read=READ_ALL)}
    with Proxy(tls_mock) as proxy:
        broker = start_broker(grants, proxy=f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        assert broker.request(tls_mock, "GET", "/").status == 200
        assert proxy.targets == [f"127.0.0.1:{tls_mock.port}"]
        broker = start_broker(grants, proxy=f"http://127.0.0.1:{proxy.port}/")
        assert "status 407" in broker.request(tls_mock, "GET", "/").json["reason"]


def test_a_proxy_cannot_speak_for_the_server(cordon, start_broker, tls_mock):
    forged = b"HTTP/1.1 200 OK\r\n\r\n" * 2
    with Server(lambda peer: (peer.recv(9999), peer.sendall(forged))) as proxy:
        broker = start_broker({"api": tls_mock.grant(cordon, read=READ_ALL)},
                              proxy=f"http://127.0.0.1:{proxy.port}")
        assert "more than its answer" in broker.request(tls_mock, "GET", "/").json["reason"]


def test_a_proxy_resolves_what_the_host_cannot(cordon, start_broker, pki, tls_mock):
    island = Island(cordon, start_broker, pki,
                    {"api": {"url": "https://*.api.test", "read": READ_ALL}},
                    proxy="http://me:p%40ss@listed.api.test:443")
    with Proxy(tls_mock, listener=island.listeners[0]) as proxy:
        assert island.get("beyond").response().status == 200
    assert proxy.targets == ["beyond.api.test:443"]

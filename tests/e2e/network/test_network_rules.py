"""What a guest that writes its own bytes can and cannot get through the gateway."""

import json
import queue
import socket
import struct
import textwrap

from harness import TIMEOUT
from servers import Endpoint, Server, reserved_port

PRELUDE = """
import json, socket, ssl, sys
context = ssl.create_default_context() if TLS else None
def connect(name=NAME, protocols=None):
    peer = socket.create_connection((NAME, PORT))
    if not TLS:
        return peer
    context.check_hostname = name == NAME
    context.set_alpn_protocols(protocols or ["h2", "http/1.1"])
    return context.wrap_socket(peer, server_hostname=name)
def talk(text):
    with connect() as peer:
        peer.sendall(text.replace("HOST", f"{NAME}:{PORT}").encode("latin-1"))
        return peer.makefile("rb").read().decode("latin-1")
def attempt(function, *args):
    try:
        return function(*args)
    except OSError as error:
        return repr(error)
def tell(*results):
    print(json.dumps(results))
"""


def guest(cordon, server, grant, code):
    """Returns what the code told, and cordon's stderr."""
    settings = f"NAME, PORT, TLS = {server.name!r}, {server.port}, {bool(server.ca)}"
    outcome = cordon.run("--trust", cordon.python_spec(grants={"api": grant}), "--", "-",
                         input=settings + PRELUDE + textwrap.dedent(code)).expect()
    return json.loads(outcome.out), outcome.err


def request(line, *headers, body="", host="HOST"):
    lines = [f"{line} HTTP/1.1", f"Host: {host}", "Connection: close", *headers, "", body]
    return "\r\n".join(lines)


FORM = "Content-Type: application/x-www-form-urlencoded"
CHUNKED = "Transfer-Encoding: chunked"
DENIED = [
    *(request(f"GET {target}") for target in [
        "/secret", "/public/../secret", "/public/%2e%2e/secret", "/public/..%2fsecret",
        "/public/..;/secret", "//public/a", "/users/a//name", "/users/a%2Fb/name", "/public/a%00",
        "/public?_method=DELETE", "http://HOST/public", "https://other.test/public",
        "/public?$httpMethod=DELETE", "/public/\xe9"]),
    *(request("GET /public", header) for header in [
        "X-HTTP-Method-Override: DELETE", "x_http_method: DELETE", "X-Original-URL: /secret",
        "X-Forwarded-Host: other.test", "Upgrade: websocket", "Host: HOST",
        "X.HTTP.Method.Override: DELETE", "X~Original|URL: /secret", "Content_Type: a/b"]),
    *(request("GET /public", host=host)
      for host in ["other.test", "api.test", "api.test:1", "HOST@x"]),
    request("DELETE /public"), request("CONNECT other.test:443"), request("OPTIONS *"),
    request("POST /search", FORM, "Content-Length: 18", body="a=b&_method=DELETE"),
    request("POST /search", "Content-Length: 11", body="_method=PUT"),
    request("POST /search", "Content-Type: multipart/form-data; boundary=b", "Content-Length: 16",
            body='\0 name="_method"'),
    *(request("POST /search", *headers, "Content-Length: 3", body="a=b") for headers in [
        [FORM, "Content-Encoding: gzip"], [FORM + "; charset=utf-8; charset=ibm037"],
        [FORM, FORM + "; charset=utf-16"]]),
    request("POST /notes", "Content-Length: 0"),
]
MALFORMED = [
    request("POST /search", "Content-Length: 1", "Content-Length: 2", body="ab"),
    request("POST /search", "Content-Length: 5", CHUNKED, body="0\r\n\r\n"),
    request("POST /search", "Content-Type: text/plain", CHUNKED, body="1\nx\r\n0\r\n\r\n"),
    request("GET /public", "A: b\nC: d"), request("GET /public", "A: b", " folded"),
    request("GET /public", "A: \0"), request("GET /public", "A: " + "b" * 40000),
    "GET /public HTTP/1.1\r\n\r\n",
]


def test_no_way_round_a_rule_reaches_the_server(cordon, tls_mock):
    grant = tls_mock.grant(cordon, read=["GET /public/**", "GET /users/*/name", "POST /search"],
                           write=["POST /notes"])
    allowed = request("GET /public/caf%C3%A9%20x", host=f"API.test.:{tls_mock.port}")
    requests = [*DENIED, *MALFORMED, allowed]
    answers, err = guest(cordon, tls_mock, grant, f"tell(*map(talk, {requests!r}))")
    statuses = [answer.split()[1] for answer in answers]
    assert statuses == ["403"] * len(DENIED) + ["400"] * len(MALFORMED) + ["200"]
    assert [r.target for r in tls_mock.requests] == ["/public/caf%C3%A9%20x"]
    assert tls_mock.connections == 1

    lines = 'grants:\n    api:\n      read: ["GET /secret"]'
    assert json.loads(answers[0].split("\r\n\r\n")[1]) == {
        "error": "denied", "method": "GET", "url": tls_mock.url + "/secret",
        "reason": "no rule matches", "spec": "  " + lines}
    assert f"cordon: denied GET {tls_mock.url}/secret" in err and 'read: ["GET /secret"]' in err


def test_other_names_ports_and_protocols_are_refused_aloud(cordon, tls_mock):
    results, err = guest(cordon, tls_mock, tls_mock.grant(cordon, read=["GET /**"]), r"""
        tell(attempt(socket.getaddrinfo, "other.test", 443),
             attempt(socket.create_connection, (NAME, PORT + 1)),
             attempt(connect, "other.test"), attempt(connect, NAME, ["h2"]),
             talk("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))""")
    assert "gaierror" in results[0] and "url: https://other.test" in err
    assert "ConnectionRefusedError" in results[1] and f"tcp: api.test:{tls_mock.port + 1}" in err
    assert "unrecognized name" in results[2] and "server name is not the host" in err
    assert "no application protocol" in results[3] and "does not offer HTTP/1.1" in err
    assert results[4].endswith("\0\0\0\x0d") and "speaks HTTP/1.1" in err
    assert not tls_mock.connections


def test_pipelining_expect_and_old_clients(cordon, mock):
    mock.routes["/chunks"] = lambda h: (h.reply(200), h.chunk(b"ab"), h.chunk(b""))
    grant = mock.grant(cordon, read=["GET /**", "POST /ok"])
    (pipelined, old, expecting), _ = guest(cordon, mock, grant, r"""
        def expecting():
            peer = connect()
            peer.sendall(f"POST /ok HTTP/1.1\r\nHost: {NAME}:{PORT}\r\nExpect: 100-continue\r\n"
                         "Content-Type: a/b\r\nContent-Length: 4\r\n\r\n".encode())
            interim = peer.recv(100)
            peer.sendall(b"late")
            peer.shutdown(socket.SHUT_WR)
            return (interim + peer.makefile("rb").read()).decode()
        head = " HTTP/1.1\r\nHost: HOST\r\n"
        tell(talk(f"HEAD /a{head}\r\nPOST /no{head}Content-Length: 3000000\r\n\r\n{'x' * 3000000}"
                  f"POST /ok{head}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
                  f"GET /chunks{head}Connection: close\r\n\r\n"),
             talk("GET /chunks HTTP/1.0\r\n\r\n"), expecting())""")
    assert [part[:3] for part in pipelined.split("HTTP/1.1 ")[1:]] == ["200", "403", "200", "200"]
    assert pipelined.endswith("\r\n\r\n2\r\nab\r\n0\r\n\r\n") and old.endswith("close\r\n\r\nab")
    assert expecting.startswith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200")
    assert [(r.target, r.body) for r in mock.requests] == [
        ("/a", b""), ("/ok", b"ab"), ("/chunks", b""), ("/chunks", b""), ("/ok", b"late")]


def test_a_streamed_upload_arrives_unless_it_turns_bad(cordon, tls_mock):
    grant = tls_mock.grant(cordon, read=["POST /*"])
    results, _ = guest(cordon, tls_mock, grant, r"""
        def upload(path, ending):
            return talk(f"POST {path} HTTP/1.1\r\nHost: HOST\r\nConnection: close\r\n"
                        "Transfer-Encoding: chunked\r\n\r\n" + f"400\r\n{'x' * 1024}\r\n" * 2000
                        + ending).split()[1]
        tell(upload("/good", "0\r\n\r\n"), upload("/framing", "0\n\n"),
             upload("/form", "c\r\n&_method=PUT\r\n0\r\n\r\n"))""")
    assert results == ["200", "400", "403"]
    assert [r.body for r in tls_mock.requests if r.body] == [b"x" * 2048000]


def test_a_body_that_breaks_off_never_looks_whole(cordon, tls_mock):
    def cut(handler):
        handler.reply(200)
        handler.chunk(b"half")
        handler.close_connection = True

    tls_mock.routes["/"] = cut
    spec = cordon.spec("/usr/bin/curl", grants={"api": tls_mock.grant(cordon, read=["GET /"])})
    outcome = cordon.run("--trust", spec, "--", "-sS", tls_mock.url)
    assert outcome.status in (18, 56) and "the answer broke off" in outcome.err


def test_a_granted_websocket_is_opaque(cordon, tls_mock):
    def shout(handler):
        handler.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                            b"Sec-WebSocket-Accept: proof\r\n\r\n\x81\x02hi")
        handler.wfile.write(handler.rfile.read(5).upper())
        handler.close_connection = True

    tls_mock.routes["/watch"] = shout
    upgrade = ("GET /watch HTTP/1.1\r\nHost: HOST\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               "Sec-WebSocket-Key: key\r\n\r\n\x81\x03abc")
    (answer,), _ = guest(cordon, tls_mock, tls_mock.grant(cordon, websocket=["/watch"]),
                         f"tell(talk({upgrade!r}))")
    assert answer.startswith("HTTP/1.1 101") and "Sec-WebSocket-Accept: proof" in answer
    assert answer.endswith("\r\n\r\n\x81\x02hi\x81\x03ABC")
    assert tls_mock.requests[0].headers["Sec-WebSocket-Key"] == "key"


def test_tcp_carries_half_closes_and_resets_both_ways(cordon):
    endings = queue.Queue()

    def serve(peer):
        order = peer.recv(1)
        if order == b"r":
            return peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if order == b"h":
            peer.shutdown(socket.SHUT_WR)
        if order == b"w":
            peer.sendall(b".")
        try:
            size = len(peer.makefile("rb").read())
        except ConnectionResetError:
            size = "reset"
        endings.put((order, size))
        peer.sendall(str(size).encode())

    with Server(serve) as server:
        results, _ = guest(cordon, server, server.tcp_grant(), """
            import struct
            def begin(order):
                peer = connect()
                peer.sendall(order)
                return peer
            counted, halved, waiting = begin(b"c" + bytes(9000000)), begin(b"h"), begin(b"w")
            counted.shutdown(socket.SHUT_WR)
            waiting.recv(1)
            waiting.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            waiting.close()
            tell(counted.recv(99).decode(), halved.recv(1).decode(), attempt(begin(b"r").recv, 1))
            halved.sendall(bytes(300000))""")
        assert results[:2] == ["9000000", ""] and "ConnectionResetError" in results[2]
        assert dict(endings.get(timeout=TIMEOUT) for _ in range(3)) == {
            b"c": 9000000, b"h": 300000, b"w": "reset"}


def test_a_dead_tcp_server_refuses_the_connection(cordon):
    dead = Endpoint()
    with reserved_port() as dead.port:
        (result,), err = guest(cordon, dead, dead.tcp_grant(), "tell(attempt(connect))")
    assert "ConnectionRefusedError" in result and "Connection refused" in err

"""HTTP/2 from real clients in a guest, to real servers, in each mix with HTTP/1.1."""

import hashlib
import json
import random
import textwrap
from pathlib import Path

import pytest

from http2 import Http2Mock, nghttpd
from servers import Mock

BLOB = random.Random(1).randbytes(6_000_000)
PACKAGES = Path("/usr/lib/python3/dist-packages")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/blob").write_bytes(BLOB)
    (tmp_path / "root/small").write_text("small\n")
    return tmp_path / "root"


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "clear"])
@pytest.mark.parametrize("speaks", ["http2", "http1"])
def test_curl_in_either_version_reaches_a_server_of_either(cordon, pki, root, tls, speaks):
    pki = pki if tls else None
    with nghttpd(root, pki) if speaks == "http2" else Mock(pki=pki) as server:
        if speaks == "http1":
            server.routes = {"/blob": lambda h: h.reply(200, BLOB),
                             "/echo": lambda h: h.reply(200, h.seen.body)}
        grant = server.grant(cordon, read=["GET /blob", "POST /echo"])
        spec = cordon.shell_spec(grants={"api": grant}, files=["/usr/bin/curl"])
        outcome = cordon.run("--trust", spec, "--", f"""set -e; cd /tmp
            for version in --http1.1 --http2{"" if tls else "-prior-knowledge"}; do
                curl="/usr/bin/curl -sSf $version"
                $curl -o blob -w '%{{http_version}} ' {server.url}/blob
                $curl -H Content-Type:a/b --data-binary @blob {server.url}/echo | sha256sum
                $curl -w '%{{http_code}}\n' {server.url}/other 2> /dev/null || true
            done""").expect()
    digest = hashlib.sha256(BLOB).hexdigest()
    assert outcome.out == f"1.1 {digest}  -\n403\n2 {digest}  -\n403\n"


def test_h2load_has_each_stream_judged_logged_and_counted(cordon, pki, root):
    with nghttpd(root, pki) as server:
        grant = server.grant(cordon, read=["GET /small"], budget={"requests": 1500})
        spec = cordon.spec("/usr/bin/h2load", grants={"api": grant})
        outcome = cordon.run("--trust", "--log", "log", spec, "--", "-n", 1600, "-m", 100,
                             f"{server.url}/small").expect()
    assert "Application protocol: h2" in outcome.out
    assert "1500 2xx, 0 3xx, 100 4xx, 0 5xx" in outcome.out
    records = map(json.loads, (cordon.folder / "log").read_text().splitlines())
    assert sum(record.get("decision") == "allowed" for record in records) == 1500


CLIENT = """
import json, socket, struct, sys
sys.path.append("/usr/lib/python3/dist-packages")
import h2.config, h2.connection, h2.events

def frame(kind, flags, stream, payload=b""):
    return struct.pack("!I", len(payload))[1:] + struct.pack("!BBI", kind, flags, stream) + payload

class Client:
    def __init__(self):
        self.peer = socket.create_connection((NAME, PORT))
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="latin-1", validate_outbound_headers=False,
            normalize_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**30)
        self.seen = {}
        self.flush()

    def flush(self):
        self.peer.sendall(self.h2.data_to_send())

    def fields(self, method, path, *extra, authority=None):
        return [(":method", method), (":scheme", "http"), (":path", path),
                (":authority", authority or f"{NAME}:{PORT}"), *extra]

    def ask(self, *fields, body=None, trailers=None, **options):
        stream = self.h2.get_next_available_stream_id()
        self.h2.send_headers(stream, self.fields(*fields, **options), end_stream=body is None)
        if body is not None:
            self.h2.send_data(stream, body, end_stream=not trailers)
        if trailers:
            self.h2.send_headers(stream, trailers, end_stream=True)
        self.flush()
        return stream

    def wait(self, stream, until="end"):
        while until not in self.seen.setdefault(stream, {}):
            for event in self.h2.receive_data(self.peer.recv(65536) or sys.exit("closed")):
                seen = self.seen.setdefault(getattr(event, "stream_id", 0), {})
                seen.update(getattr(event, "headers", []))
                if isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
                    seen.setdefault("end", int(getattr(event, "error_code", 0)))
            self.flush()
        return self.seen[stream]

def tell(*results):
    print(json.dumps(results))
"""


def guest(cordon, server, grant, code, *options):
    spec = cordon.python_spec(grants={"api": grant},
                              files=[PACKAGES / name for name in ["h2", "hpack", "hyperframe"]])
    program = f"NAME, PORT = {server.name!r}, {server.port}" + CLIENT + textwrap.dedent(code)
    outcome = cordon.run("--trust", *options, spec, "--", "-", input=program).expect()
    return json.loads(outcome.out), outcome.err


def test_a_stream_gains_no_line_break_length_or_authority_in_http1(cordon, mock):
    grant = mock.grant(cordon, read=["GET /open", "POST /open"])
    results, err = guest(cordon, mock, grant, r"""
        def outcome(*fields, **options):
            client = Client()
            seen = client.wait(client.ask(*fields, **options))
            return seen.get(":status", "reset")
        tell([outcome("GET", "/open", ("a", "b\r\nc: d")), outcome("GET", "/open", ("a\r\nb", "c")),
              outcome("GET", "/open HTTP/1.1\r\n\r\nGET /closed"), outcome("GET /closed", "/open"),
              outcome("POST", "/open", ("transfer-encoding", "chunked"), body=b"0\r\n\r\n"),
              outcome("POST", "/open", ("content-length", "0"), body=b"GET /closed"),
              outcome("POST", "/open", ("content-length", "1"), ("content-length", "1"), body=b"a"),
              outcome("GET", "/open", ("host", "other.test"))],
             [outcome("GET", "/open", authority="other.test"), outcome("GET", "/closed"),
              outcome("GET", "/open", ("x-http-method", "PUT"))],
             outcome("GET", "/open", ("cookie", "a=1"), ("cookie", "b=2")))""")
    assert results == [["reset"] * 8, ["403"] * 3, "200"] and "HTTP/2 is bad" in err
    assert [(r.target, r.headers.get_all("Cookie")) for r in mock.requests] == [
        ("/open", ["a=1; b=2"])]


def test_a_stream_that_is_held_or_unread_stalls_no_other(cordon, root):
    cordon.write("approver", "#!/bin/sh\nexec sleep 600\n").chmod(0o755)
    with nghttpd(root, options=["--trailer=x-sum: 1"]) as server:
        grant = server.grant(cordon, read=["GET /*"], write=["POST /held"])
        results, _ = guest(cordon, server, grant, """
            client = Client()
            held, unread = client.ask("POST", "/held", body=b"a"), client.ask("GET", "/blob")
            client.wait(unread, ":status")
            answers = [client.wait(client.ask("GET", "/small")) for _ in range(20)]
            waiting = held not in client.seen and "end" not in client.seen[unread]
            for stream in held, unread:
                client.h2.reset_stream(stream)
            tell(answers[-1]["x-sum"], waiting, client.wait(client.ask("GET", "/small"))[":status"])
            """, "--approver", "./approver", "--log", "log")
    assert results == ["1", True, "200"]
    assert "the client went away before the write was sent" in (cordon.folder / "log").read_text()


def test_trailers_reach_an_http2_server_and_come_back(cordon):
    with Http2Mock() as server:
        server.routes["/"] = lambda s: s.reply(b"", trailers=s.trailers)
        (seen,), _ = guest(cordon, server, server.grant(cordon, read=["POST /"]), """
            client = Client()
            tell(client.wait(client.ask("POST", "/", body=b"a", trailers=[("x-sum", "1")])))""")
    assert seen == {":status": "200", "x-sum": "1", "end": 0}


def test_each_flood_ends_its_own_connection_and_no_other(cordon, mock):
    results, err = guest(cordon, mock, mock.grant(cordon, read=["GET /"]), r"""
        def is_ended_by(make):
            client = Client()
            block = client.h2.encoder.encode([(*each, True) for each in client.fields("GET", "/")])
            try:
                client.peer.sendall(make(block))
                client.peer.sendall(frame(6, 0, 0, b"the end."))
                heard = b""
                while b"the end." not in heard:
                    heard += client.peer.recv(65536) or 1 / 0
                return False
            except (OSError, ZeroDivisionError):
                return True

        def expanding():
            client = Client()
            stream = client.ask("GET", "/", *[("a", "b" * 3000)] * 3000)
            return client.wait(stream).get(":status", "reset")

        good, odd = Client(), range(1, 10001, 2)
        tell([is_ended_by(make) for make in [
            lambda block: b"".join(frame(1, 5, n, block) + frame(3, 0, n, bytes(4)) for n in odd),
            lambda block: frame(1, 1, 1, block) + frame(9, 0, 1) * 5000,
            lambda block: frame(4, 0, 0) * 5000,
            lambda block: frame(6, 0, 0, bytes(8)) * 5000,
            lambda block: frame(1, 4, 1, block) + frame(0, 0, 1) * 5000,
            lambda block: b"".join(frame(2, 0, n, bytes(5)) for n in odd),
            lambda block: b"".join(frame(1, 4, n, block) for n in odd),
            lambda block: frame(6, 0, 0, bytes(8)) * 100]],
            expanding(), good.wait(good.ask("GET", "/"))[":status"])""")
    assert results == [[True] * 7 + [False], "reset", "200"]
    assert "flood of frames" in err and "CONTINUATION" in err

"""A server that sends the secret back, and answers that must arrive as they were sent."""

import base64
import gzip
import json
import queue
import random
import struct
import zlib

import pytest

from broker import DATA
from harness import TIMEOUT
from servers import Server

TOKEN = "tok/en+5b1f~0c77e2d94a63wJalrXUtnFEMIK7MDENGbPxRfiCYEXAMPLEKEY=="
BEARER = {"header": "Authorization", "format": "Bearer {}"}
TEXT = b"".join(b"line %d\n" % number for number in random.Random(1).sample(range(10**9), 9000))


@pytest.fixture
def with_secret(cordon, start_broker, mock):
    grant = mock.grant(cordon, read=["GET /**", "POST /**"], websocket=["/"], secret=BEARER)
    return lambda secret: start_broker({"api": grant}, secrets={"api": secret})


@pytest.fixture
def broker(with_secret):
    return with_secret(TOKEN)


def fetch(broker, mock, body, headers=None, status=200):
    mock.routes["/"] = lambda h: h.reply(status, body, headers)
    return broker.request(mock, "GET", "/", {"Accept-Encoding": "gzip, br"})


def fetch_in_chunks(broker, mock, chunks, headers=None):
    mock.routes["/"] = lambda h: (h.reply(200, None, headers), *map(h.chunk, [*chunks, b""]))
    return broker.request(mock, "GET", "/")


def bare_deflate(data):
    return zlib.compress(data)[2:-4]


def test_an_echo_is_found_by_decoding_and_each_masking_is_logged(broker, mock):
    forms = [TOKEN.replace("=", "\\u003d").replace("+", "\\u002B"),
             TOKEN.replace("+", "%2b").replace("~", "%7E"),
             base64.encodebytes(b"Bearer %s!" % TOKEN.encode()).decode(),
             json.dumps(base64.encodebytes(TOKEN.encode()).decode().replace("\n", "\r\n"))]
    masked = []
    for form in forms:
        body = fetch(broker, mock, f"<{form}>".encode()).body
        assert len(body) == len(form) + 2 and len(body.replace(b"*", b"")) < 20
        masked.append(body.count(b"*"))
    assert fetch(broker, mock, TOKEN[:-1].encode()).body == TOKEN[:-1].encode()

    assert [r["bytes"] for r in broker.records if r["event"] == "redaction"] == masked
    assert broker.notices == [f"masked the grant's secret in the answer to GET {mock.url}/"] * 4


def test_a_short_secret_fails_the_answer_and_is_never_masked(with_secret, mock):
    broker = with_secret("postgres")
    assert fetch(broker, mock, b"image: redis:7\n").body == b"image: redis:7\n"

    for response in [fetch(broker, mock, b"image: postgres:16\n"),
                     fetch(broker, mock, b"", {"Server": "postgres"})]:
        assert response.status == 502 and "under 16 bytes" in response.json["reason"]
    streamed = fetch_in_chunks(broker, mock, [b"image: post", b"gres:16\n"])
    assert b"image: ".startswith(streamed.body) and not streamed.whole
    assert len(broker.notices) == 3 and "under 16 bytes" in broker.notices[-1]
    assert "postgres" not in json.dumps([broker.records, broker.notices])


@pytest.mark.parametrize("guess", [TOKEN[:1], TOKEN[:20], "x", TOKEN[:19] + "x"])
def test_a_right_guess_waits_just_as_a_wrong_one_does(broker, mock, guess):
    heard = queue.Queue()

    def pause(handler):
        handler.reply(200)
        handler.chunk(f"said {guess}".encode())
        heard.get(timeout=TIMEOUT)
        handler.chunk(b"")

    mock.routes["/"] = pause
    connection = broker.connect(mock).ask("GET", "/")
    assert connection.head() and connection.receive() == (DATA, b"said ")
    heard.put(True)
    assert connection.rest() == (guess.encode(), True)


def test_a_message_waits_for_its_own_end_and_no_longer(broker, mock):
    """The first message ends in a word, and the second is split inside the secret."""
    heard = queue.Queue()
    first, second = b"\x81\x04word", b"\x81%c%s" % (len(TOKEN), TOKEN.encode())

    def talk(handler):
        handler.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n" + first + second[:30])
        heard.get(timeout=TIMEOUT)
        handler.wfile.write(second[30:])
        handler.close_connection = True

    mock.routes["/"] = talk
    connection = broker.connect(mock).ask("GET", "/", {"Upgrade": "websocket"})
    assert connection.head()[1] == 101 and connection.receive() == (DATA, first + second[:2])
    heard.put(True)
    assert connection.rest() == (b"*" * len(TOKEN), True)


def test_a_compressed_object_arrives_as_it_was_stored(broker, mock):
    packed = gzip.compress(TEXT)
    for coding, body in [("gzip", packed), ("deflate", zlib.compress(TEXT)),
                         ("deflate", bare_deflate(TEXT)), ("", TEXT), ("aws-chunked, gzip", packed),
                         ("gzip", gzip.compress(TEXT[:7]) + packed + bytes(9))]:
        headers = {"Content-Encoding": coding}
        response = fetch(broker, mock, body, headers)
        assert (response.body, response.headers["Content-Encoding"]) == (body, coding)
        pieces = [body[:1], *(body[at:at + 997] for at in range(1, len(body), 997))]
        streamed = fetch_in_chunks(broker, mock, pieces, headers)
        assert streamed.whole and streamed.body == body
    assert mock.requests[0].headers.get_all("Accept-Encoding") == ["identity"]

    for first, end in [(0, 1), (0, 5000), (5000, len(packed))]:
        headers = {"Content-Encoding": "gzip",
                   "Content-Range": f"bytes {first}-{end - 1}/{len(packed)}"}
        response = fetch(broker, mock, packed[first:end], headers, 206)
        assert (response.status, response.body) == (206, packed[first:end])


def test_a_compressed_echo_is_withheld(broker, mock):
    text = TEXT + TOKEN.encode() + b" and more"
    split = len(TEXT) + 7
    named = b"\x1f\x8b\x08\x08" + bytes(6) + TOKEN.encode() + b"\0" + gzip.compress(b"")[10:]
    for coding, body, reason in [
            ("gzip", gzip.compress(text), "compressed form"), ("gzip", named, "compressed form"),
            ("deflate", bare_deflate(text), "compressed form"),
            ("gzip", gzip.compress(text[:split]) + gzip.compress(text[split:]), "compressed form"),
            ("gzip", gzip.compress(TEXT)[:-20], "broken"), ("gzip", b"not gzip at all", "broken"),
            ("br", b"?", "cannot be searched"),
            ("gzip, gzip", gzip.compress(gzip.compress(text)), "cannot be searched")]:
        response = fetch(broker, mock, body, {"Content-Encoding": coding})
        assert response.status == 502 and reason in response.json["reason"]

    packer = zlib.compressobj()
    chunks = [packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH)
              for part in [TEXT, text[len(TEXT):-20], text[-20:]]]
    streamed = fetch_in_chunks(broker, mock, chunks, {"Content-Encoding": "deflate"})
    assert not streamed.whole and TEXT.startswith(zlib.decompressobj().decompress(streamed.body))


def test_grpc_messages_are_searched_one_by_one(broker, mock):
    def message(data, compressed=False):
        data = gzip.compress(data) if compressed else data
        return struct.pack("!BI", compressed, len(data)) + data

    headers = {"Content-Type": "application/grpc"}
    body = message(b"") + message(TEXT, True) + message(TOKEN.encode())
    assert fetch(broker, mock, body, headers).body == body[:-len(TOKEN)] + b"*" * len(TOKEN)
    cut = fetch_in_chunks(broker, mock, [message(TOKEN.encode(), True)], headers)
    assert not cut.whole and len(cut.body) <= 5


def test_an_echo_in_a_trailer_goes_no_further(broker, mock):
    mock.routes["/"] = lambda h: (h.reply(200), h.wfile.write(
        f"0\r\nX-Seen: {TOKEN}\r\nCordon-Outcome: denied\r\n\r\n".encode()))
    connection = broker.connect(mock)
    assert connection.request("GET", "/").whole
    assert connection.last_payload == b""


@pytest.mark.parametrize("orderly", [True, False])
def test_a_body_that_ends_with_its_connection_needs_tls_close(cordon, start_broker, pki, orderly):
    def serve(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nall of it?")
        if orderly:
            peer.unwrap()

    with Server(serve, pki=pki) as server:
        broker = start_broker({"api": server.grant(cordon, read=["GET /"])})
        response = broker.request(server, "GET", "/")
    assert (response.body, response.whole) == (b"all of it?", orderly)

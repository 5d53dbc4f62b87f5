"""Credentials: how each kind is added, and how its echo is hidden."""

import base64
import json
import queue
import time

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import jwt
import pytest

from broker import DATA
from harness import TIMEOUT
from servers import Mock

TOKEN = "tok/en+5b1f0c77e2d94a63"
STARS = "*" * len(TOKEN)
BEARER = {"header": "Authorization", "format": "Bearer {}"}


@pytest.fixture
def broker(cordon, start_broker, mock):
    grant = mock.grant(cordon, read=["GET /**"], websocket=["/socket"], secret=BEARER)
    return start_broker({"api": grant}, secrets={"api": TOKEN})


@pytest.mark.parametrize("secret, header, value", [
    (BEARER, "Authorization", f"Bearer {TOKEN}"),
    ({"header": "X-Api-Key", "format": "{}"}, "X-Api-Key", TOKEN),
    ({"basic": "me"}, "Authorization",
     "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()),
], ids=["bearer", "named", "basic"])
def test_a_secret_replaces_the_guests_header_for_its_own_grant_only(
        cordon, start_broker, mock, secret, header, value):
    with Mock() as other:
        broker = start_broker({"api": mock.grant(cordon, read=["GET /**"], secret=secret),
                               "other": other.grant(cordon, read=["GET /**"])},
                              secrets={"api": TOKEN})
        own = [(header, "a"), (header.lower(), "b"), (header.replace("-", "_"), "c")]
        echoed = broker.request(mock, "GET", "/", own).json["headers"]
        assert header not in broker.request(other, "GET", "/").json["headers"]
    assert mock.requests[0].headers.get_all(header) == [value]
    assert set(echoed) == {"Host", "Accept-Encoding", header}
    assert set(echoed[header].split()[-1]) == {"*"}
    assert TOKEN not in json.dumps([broker.records, broker.notices])


def test_an_echo_in_the_head_is_hidden(broker, mock):
    mock.routes["/"] = lambda h: h.wfile.write(
        f"HTTP/1.1 401 {TOKEN}\r\nX-Seen: <{TOKEN}>\r\nContent-Length: 0\r\n\r\n".encode())
    payload = broker.connect(mock).ask("GET", "/").receive()[1].decode()
    assert TOKEN not in payload and payload.count(STARS) == 2


def test_an_echo_across_chunks_is_hidden_and_the_rest_is_not_delayed(broker, mock):
    heard = queue.Queue()

    def drip(handler):
        handler.reply(200)
        handler.chunk(f"early {TOKEN[:9]}".encode())
        heard.get(timeout=TIMEOUT)
        for letter in TOKEN[9:] + " " + TOKEN[:3]:
            handler.chunk(letter.encode())
        handler.chunk(b"")

    mock.routes["/"] = drip
    connection = broker.connect(mock).ask("GET", "/")
    connection.head()
    assert connection.receive() == (DATA, b"early ")
    heard.put(True)
    assert connection.rest() == (f"{STARS} {TOKEN[:3]}".encode(), True)


def test_an_echo_on_a_websocket_is_hidden(broker, mock):
    def greet(handler):
        handler.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n" + TOKEN.encode())
        handler.close_connection = True

    mock.routes["/socket"] = greet
    connection = broker.connect(mock).ask("GET", "/socket", {
        "Upgrade": "websocket", "Sec-WebSocket-Extensions": "permessage-deflate"})
    assert connection.head()[1] == 101 and connection.rest() == (STARS.encode(), True)
    assert "Sec-WebSocket-Extensions" not in mock.requests[0].headers


def test_an_expired_secret_is_not_sent_and_an_old_one_stays_hidden(broker, mock):
    mock.routes["/"] = lambda h: h.reply(200, TOKEN.encode())
    broker.tell("secret", grant="api", value=TOKEN, expires=int(time.time()) - 1)
    broker.order("status")
    assert "has expired" in broker.request(mock, "GET", "/").json["reason"]
    broker.tell("secret", grant="api", value="renewed-token")
    broker.order("status")
    assert broker.request(mock, "GET", "/").body == STARS.encode()
    assert [r.headers["Authorization"] for r in mock.requests] == ["Bearer renewed-token"]


@pytest.mark.parametrize("secret, value, reason", [
    (BEARER, "split\r\nX-Other: header", "control character"), (BEARER, "x" * 16385, "16384 bytes"),
    ({"sigv4": "s3", "region": "eu-west-1"}, "no-key-id", "KEY_ID:SECRET_KEY"),
], ids=["line break", "long", "sigv4"])
def test_an_unusable_secret_is_refused_and_not_quoted(cordon, mock, secret, value, reason):
    spec = cordon.shell_spec(grants={"api": mock.grant(cordon, secret=secret)})
    outcome = cordon.run("--trust", "--secret", "api=env:VALUE", spec, "--", "true",
                         env={"VALUE": value}).expect(125)
    assert reason in outcome.err and value[:5] not in outcome.err


@pytest.mark.parametrize("service, signer, token", [
    ("s3", botocore.auth.S3SigV4Auth, None), ("es", botocore.auth.SigV4Auth, "session:to/ken")])
def test_sigv4_agrees_with_botocore(cordon, start_broker, mock, service, signer, token):
    secret = {"sigv4": service, "region": "eu-west-1"}
    broker = start_broker({"aws": mock.grant(cordon, read=["POST /**"], secret=secret)},
                          secrets={"aws": ":".join(filter(None, ["AKID", TOKEN, token]))})
    response = broker.request(mock, "POST", "/a%20b/c%2Bd?b=2&a-b=%2F&a=z&a=y&empty", [
        ("Authorization", "own"), ("X-Amz-Date", "0"), ("X-Amz-Security-Token", "own"),
        ("Content-Type", "text/plain"), ("X-Amz-Meta", "b   c"), ("x-amz-meta", "a")], b"payload")
    seen = mock.requests[0]
    assert seen.headers["X-Amz-Security-Token"] == token
    assert not token or token.encode() not in response.body

    request = botocore.awsrequest.AWSRequest("POST", mock.url + seen.target, data=seen.body)
    for name, value in seen.headers.items():
        if name not in ("Authorization", "Accept-Encoding", "Connection", "Content-Length"):
            request.headers[name] = value
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    auth = signer(botocore.credentials.Credentials("AKID", TOKEN, token), service, "eu-west-1")
    assert seen.headers["X-Amz-Content-Sha256"] == botocore.auth.SigV4Auth.payload(auth, request)
    text = auth.string_to_sign(request, auth.canonical_request(request))
    auth._inject_signature_to_request(request, auth.signature(text, request))
    assert seen.headers.get_all("Authorization") == request.headers.get_all("Authorization")


def test_an_identity_names_the_checkpoint_that_was_resumed(cordon, start_broker, mock):
    grant = mock.grant(cordon, read=["GET /"], identity={"audience": "api"})
    broker = start_broker({"api": grant}, identity_key="12" * 32, checkpoint="sha256:0")
    assert b"eyJ" not in broker.request(mock, "GET", "/").body
    token = mock.requests[0].headers["Authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, options={"verify_signature": False})["checkpoint"] == "sha256:0"

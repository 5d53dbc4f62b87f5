"""Logins beyond one header: two headers, a query key, a certificate, OAuth, and cookies."""

import base64
import json
import ssl
import threading
import urllib.parse

import pytest

from harness import TIMEOUT, wait_until
from servers import Mock

FIRST, SECOND = "first/key+5b1f0c77e2d94a63", "second-key-0c77e2d94a635b1f"
RULES = {"read": ["GET /**"], "write": ["POST /**"]}


@pytest.fixture
def with_secret(cordon, start_broker, mock):
    def start(secret, value, server=mock, **keys):
        grant = server.grant(cordon, secret=secret, **RULES, **keys)
        return start_broker({"api": grant}, secrets={"api": value})

    return start


def assert_unseen(secrets, broker, *responses):
    broker.order("status")
    seen = repr([broker.records, broker.notices, responses])
    assert [secret for secret in secrets if secret in seen] == []


def test_two_headers_at_once(with_secret, mock):
    broker = with_secret({"headers": ["X-Api-Key", {"header": "X-App", "format": "App {}"}]},
                         f"{FIRST}\r\n{SECOND}")
    response = broker.request(mock, "GET", "/", {"x_api_key": "own", "X-App": "own"})
    sent = mock.requests[0].headers
    assert (sent["X-Api-Key"], sent.get_all("X-App")) == (FIRST, [f"App {SECOND}"])
    assert_unseen([FIRST, SECOND, "own"], broker, response)


def test_a_key_in_the_query_replaces_the_tasks_own(with_secret, mock):
    broker = with_secret({"query": "api_key"}, FIRST)
    responses = [broker.request(mock, "GET", target)
                 for target in ["/a", "/a?API%5Fkey=own&b=1&api_key[]=own", "/a?b;api_key=own"]]
    key = "api_key=" + urllib.parse.quote(FIRST, safe="")
    assert [r.target for r in mock.requests] == [f"/a?{key}", f"/a?b=1&{key}", f"/a?{key}"]

    write = broker.connect(mock).ask("POST", "/a?api_key=own")
    approval = broker.event()
    broker.decide(approval)
    assert approval["url"] == f"{mock.url}/a" and write.response().status == 200
    assert_unseen(["5b1f0c77", "own"], broker, responses)


@pytest.mark.parametrize("secret, value, reason", [
    ({"headers": ["A", "B"]}, FIRST, "one line for each"),
    ({"headers": ["A", "a"]}, FIRST, "listed twice"),
    ({"query": "a&b"}, FIRST, "parameter's name"),
    ({"client_certificate": True}, FIRST, "as PEM"),
    ({"client_certificate": True}, "MISMATCH", "not the one of its first certificate"),
    ({"oauth": "auth.test/token", "client_id": "a"}, FIRST, "token endpoint"),
    ({"oauth": "https://auth.test/token", "client_id": "a", "flow": "code"}, FIRST, "`flow`"),
])
def test_an_unusable_login_is_refused_at_the_start(cordon, tls_mock, pki, secret, value, reason):
    if value == "MISMATCH":
        value = pki.ca.read_text() + pki.issue()[1].read_text()
    spec = cordon.shell_spec(grants={"api": tls_mock.grant(cordon, secret=secret)})
    outcome = cordon.run("--trust", "--secret", "api=env:VALUE", spec, "--", "sleep 20",
                         env={"VALUE": value}).expect(125)
    assert reason in outcome.err and value[-40:-30] not in outcome.err.split()


def test_a_client_certificate_is_shown_only_under_its_own_grant(cordon, start_broker, pki):
    login = "".join(path.read_text() for path in pki.issue("DNS:client.test"))
    with Mock(pki=pki) as server, Mock(pki=pki) as other:
        for each in server, other:
            each.tls.verify_mode = ssl.CERT_OPTIONAL
            each.tls.load_verify_locations(pki.ca)
            each.routes["/"] = lambda h: h.reply(200, repr(h.connection.getpeercert()).encode())
        broker = start_broker(
            {"api": server.grant(cordon, secret={"client_certificate": True}, **RULES),
             "other": other.grant(cordon, **RULES)}, secrets={"api": login})
        assert b"client.test" in broker.request(server, "GET", "/", {"Authorization": "own"}).body
        assert broker.request(other, "GET", "/").body == b"None"
    assert "Authorization" not in server.requests[0].headers


class Issuer(Mock):
    """A token endpoint. `forms` holds what it was asked."""

    name = "auth.test"

    def __init__(self, **members):
        super().__init__()
        self.forms, self.members, self.gate = [], members, threading.Event()
        self.gate.set()
        self.routes["/token"] = self._issue

    def _issue(self, handler):
        self.forms.append(dict(urllib.parse.parse_qsl(handler.seen.body.decode())))
        self.gate.wait(TIMEOUT)
        answer = {"access_token": self.token(len(self.forms)), "token_type": "Bearer",
                  **self.members}
        handler.reply(200, json.dumps(answer).encode())

    @staticmethod
    def token(number):
        return f"access-token-number-{number}"

    def secret(self, **keys):
        return {"oauth": f"{self.url}/token", "address": self.address, "client_id": "my app",
                **keys}


def tokens_seen(server):
    return [int(request.headers["Authorization"].rpartition("-")[2]) for request in server.requests]


def test_one_oauth_token_serves_many_requests_and_the_task_sees_none(with_secret, mock):
    with Issuer(expires_in=3600) as issuer:
        broker = with_secret(issuer.secret(scope="read write"), FIRST)
        broker.withhold = lambda record: record.get("state") == "asked"
        connections = [broker.connect(mock).ask("GET", "/") for _ in range(10)]
        record = broker.withheld.get(timeout=TIMEOUT)
        assert broker.order("status") and not issuer.connections
        broker.tell("logged", id=record)
        responses = [connection.response() for connection in connections]

    assert tokens_seen(mock) == [1] * 10
    assert issuer.forms == [{"grant_type": "client_credentials", "scope": "read write"}]
    login = base64.b64decode(issuer.requests[0].headers["Authorization"].removeprefix("Basic "))
    assert [urllib.parse.unquote_plus(half) for half in login.decode().split(":")] == [
        "my app", FIRST]
    assert [r["state"] for r in broker.records if r["event"] == "token"] == ["asked", "received"]
    assert_unseen([FIRST, "access-token"], broker, responses)


def test_a_token_is_renewed_in_time_and_when_it_is_refused(with_secret, mock):
    mock.routes["/new"] = lambda h: h.reply(401 if h.headers["Authorization"][-1] in "13" else 200,
                                            b"")
    with Issuer() as issuer:
        broker = with_secret(issuer.secret(client_auth="post"), FIRST)
        assert broker.request(mock, "GET", "/new").status == 200
        assert (issuer.forms[0]["client_id"], issuer.forms[0]["client_secret"]) == ("my app", FIRST)

        broker.tell("secret", grant="api", value=SECOND)
        write = broker.connect(mock).ask("POST", "/new")
        broker.decide(broker.event())
        assert write.response().status == 401
        assert tokens_seen(mock) == [1, 2, 3] and issuer.forms[2]["client_secret"] == SECOND

        issuer.members["expires_in"] = "1"
        wait_until(lambda: broker.request(mock, "GET", "/") and tokens_seen(mock)[-1] > 4)


def test_a_new_refresh_token_is_kept_even_if_the_request_is_given_up(with_secret, mock):
    mock.routes["/"] = lambda h: h.reply(401, f"{FIRST} {SECOND}".encode())
    with Issuer(refresh_token=SECOND) as issuer:
        broker = with_secret(issuer.secret(flow="refresh_token"), FIRST)
        issuer.gate.clear()
        impatient = broker.connect(mock).ask("GET", "/")
        wait_until(lambda: issuer.forms)
        impatient.channel.close()
        wait_until(lambda: broker.order("status")["in_flight"] == 0)
        issuer.gate.set()
        response = broker.request(mock, "GET", "/")

    assert issuer.forms == [{"grant_type": "refresh_token", "refresh_token": token,
                             "client_id": "my app"} for token in [FIRST, SECOND]]
    assert sum("replaced the refresh token" in notice for notice in broker.notices) == 1
    assert_unseen([FIRST, SECOND], broker, response)


def test_a_failed_login_names_the_cause_and_quotes_no_more(with_secret, mock):
    refusal = json.dumps({"error": "invalid_client", "error_description": FIRST}).encode()
    with Issuer(access_token="a\r\nX-Other: b") as issuer:
        broker = with_secret(issuer.secret(), FIRST)
        assert "no usable access_token" in broker.request(mock, "GET", "/").json["reason"]
        issuer.routes["/token"] = lambda h: h.reply(401, refusal)
        response = broker.request(mock, "GET", "/")
    assert (response.status, response.headers["Cordon-Outcome"]) == (502, "not-sent")
    assert "status 401 and invalid_client" in response.json["reason"] and not mock.requests
    assert_unseen([FIRST], broker, response)


def test_the_token_endpoint_has_its_address_checked(with_secret, mock):
    with Issuer() as issuer:
        secret = {"oauth": f"http://127.0.0.1:{issuer.port}/token", "client_id": "a"}
        reason = with_secret(secret, FIRST).request(mock, "GET", "/").json["reason"]
    assert "not a public address" in reason and not issuer.connections


def set_cookies(*values):
    fields = "".join(f"Set-Cookie: {value}\r\n" for value in values)
    return lambda h: h.wfile.write(f"HTTP/1.1 204 OK\r\n{fields}\r\n".encode())


def test_cookies_stay_in_the_broker_and_go_where_they_belong(with_secret, mock):
    broker = with_secret({"header": "X-Key"}, FIRST, url=f"http://*.api.test:{mock.port}")

    def get(host, target, headers=()):
        response = broker.connect(mock, f"{host}.api.test").request("GET", target, headers)
        return response, mock.requests[-1].headers["Cookie"]

    mock.routes["/a/login"] = set_cookies(
        f"session={SECOND}; Path=/; HttpOnly", "near=1", "wide=2; Domain=.api.test; Path=/",
        "far=3; Domain=other.test", "old=4; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "csrftoken=5")
    mock.routes["/logout"] = set_cookies("session=; Max-Age=0")
    assert get("one", "/a/login")[0].headers == {"Set-Cookie": "csrftoken=5"}

    echo, sent = get("one", "/a/b", {"Cookie": "session=own; csrftoken=5"})
    assert sent == f"near=1; session={SECOND}; wide=2; csrftoken=5"
    assert get("one", "/ab")[1] == f"session={SECOND}; wide=2" and get("two", "/a/b")[1] == "wide=2"
    get("one", "/logout")
    assert get("one", "/")[1] == "wide=2"
    assert_unseen([SECOND], broker, echo)


def test_a_flood_of_cookies_does_not_uncover_the_secret(with_secret, mock):
    broker = with_secret({"header": "X-Key"}, FIRST)
    for batch in range(3):
        mock.routes["/set"] = set_cookies(*(f"sid{n}={batch:09}{n:09}" for n in range(200)))
        broker.request(mock, "GET", "/set")
    echo = broker.request(mock, "GET", "/")
    assert mock.requests[-1].headers["Cookie"].count("=") == 64
    assert_unseen([FIRST, "000000002"], broker, echo)


def test_without_a_secret_cookies_are_the_tasks_own(cordon, start_broker, mock):
    mock.routes["/"] = set_cookies("session=1; HttpOnly")
    broker = start_broker({"api": mock.grant(cordon, **RULES)})
    assert broker.request(mock, "GET", "/").headers == {"Set-Cookie": "session=1; HttpOnly"}
    assert "Cookie" not in broker.request(mock, "GET", "/echo").json["headers"]

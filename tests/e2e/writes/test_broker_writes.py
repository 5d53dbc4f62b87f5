"""Held writes, dry runs, revocation, budgets and bands, with the order of events chosen."""

import hashlib
import json
import queue
import threading

import pytest

from broker import DATA, END, GONE, UNKNOWN_LENGTH
from harness import LEEWAY, TIMEOUT, wait_until
from servers import Mock, Server

RULES = {"read": ["GET /**"], "graphql": "/graphql",
         "write": ["POST /notes", {"rule": "DELETE /pods/*", "dry_run": "dryRun=All"}]}
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def broker(cordon, start_broker, mock):
    secret = {"header": "Authorization", "format": "Bearer {}"}
    return start_broker({"api": mock.grant(cordon, secret=secret, **RULES)},
                        secrets={"api": "the-secret-token"})


def writes(server):
    return [(r.method, r.target) for r in server.requests if r.method != "GET"]


def endless(handler):
    handler.reply(200)
    handler.chunk(b"begun")
    handler.rfile.read(1)


def echo_bytes(peer):
    while data := peer.recv(65536):
        peer.sendall(data)


def test_an_approval_covers_those_bytes_once(broker, mock):
    body = bytes(range(256)) * 1000
    connection = broker.connect(mock)
    connection.begin("POST", "/notes?a=b", {"X-Note": "caf\xe9", **JSON}, UNKNOWN_LENGTH)
    for at in range(0, len(body), 50000):
        connection.send(DATA, body[at:at + 50000])
    connection.send(END)
    approval = broker.event()
    shown = (f"POST {mock.url}/notes?a=b\r\nX-Note: caf\xe9\r\nContent-Type: application/json\r\n"
             f"Content-Length: {len(body)}\r\n\r\n").encode("latin-1") + body
    assert approval["digest"] == "sha256:" + hashlib.sha256(shown).hexdigest()
    assert approval["body"] == body
    assert approval["headers"][0] == {"name": "X-Note", "value_base64": "Y2Fm6Q=="}
    assert mock.connections == 0
    assert broker.request(mock, "GET", "/meanwhile").status == 200

    broker.withhold = lambda record: record["event"] == "approval"
    broker.decide(approval)
    record = broker.withheld.get(timeout=TIMEOUT)
    assert broker.records[-1]["sync"] and broker.records[-1]["digest"] == approval["digest"]
    assert broker.request(mock, "GET", "/meanwhile").status == 200 and not writes(mock)
    broker.tell("logged", id=record)
    assert connection.response().status == 200
    assert mock.requests[-1].body == body

    connection.ask("POST", "/notes?a=b", JSON, body)
    again = broker.event()
    broker.withhold = lambda record: False
    broker.decide(approval)
    broker.decide(again, "deny", reason="once is enough")
    assert "once is enough" in connection.response().json["reason"]
    assert writes(mock) == [("POST", "/notes?a=b")]


def test_a_write_is_never_tried_again(broker, mock):
    mock.routes["/notes"] = lambda h: setattr(h, "close_connection", True)
    connection = broker.connect(mock)
    assert connection.request("GET", "/").status == 200
    connection.ask("POST", "/notes", body=b"x")
    broker.decide(broker.event())
    response = connection.response()
    assert (response.status, response.headers["Cordon-Outcome"]) == (502, "unknown")
    assert len(writes(mock)) == 1 and mock.connections == 2


@pytest.mark.parametrize("leave", [lambda c: c.send(GONE), lambda c: c.channel.close()],
                         ids=["half-closed", "closed"])
def test_a_client_that_has_gone_calls_its_write_off(broker, mock, leave):
    connection = broker.connect(mock).ask("DELETE", "/pods/a")
    approval = broker.event()
    leave(connection)
    assert broker.event("cancel")["id"] == approval["id"]
    broker.decide(approval)
    wait_until(lambda: broker.order("status")["in_flight"] == 0)
    assert broker.story() == [("request", "held"), ("request", "denied")] and not mock.connections


def test_a_planned_write_is_not_sent(broker, mock):
    connection = broker.connect(mock).ask("DELETE", "/pods/a")
    broker.decide(broker.event(), "plan", plan_id=7)
    response = connection.response()
    assert (response.status, response.json) == (403, {"error": "planned", "id": 7})
    assert broker.story() == [("request", "held"), ("request", "planned")] and not mock.connections


def test_held_writes_have_limits(broker, mock):
    connection = broker.connect(mock)
    connection.begin("POST", "/notes", JSON, 64 * 2**20 + 1)
    connection.send(DATA, b"x")
    assert "at most 64 MiB" in connection.response().json["reason"]
    held = [(broker.connect(mock).ask("DELETE", "/pods/a"), broker.event()) for _ in range(64)]
    assert "too many writes" in broker.request(mock, "DELETE", "/pods/a").json["reason"]
    broker.decide(held[5][1])
    assert held[5][0].response().status == 200 and len(writes(mock)) == 1
    assert broker.limits() == ["held_body", "held_writes"]


def test_held_bodies_share_a_limit(broker, mock):
    holders = [broker.connect(mock) for _ in range(4)]
    for holder in holders:
        holder.begin("POST", "/notes", JSON, UNKNOWN_LENGTH)
        for _ in range(1024):
            holder.send(DATA, bytes(65536))

    def small_body_is_refused():
        return broker.request(mock, "GET", "/", body=b"x").status == 403

    wait_until(small_body_is_refused)
    holders[0].send(DATA, b"x")
    assert "at most 64 MiB" in holders[0].response().json["reason"]
    assert not small_body_is_refused()
    assert broker.limits() == ["held_bytes", "held_body"]


def test_graphql_queries_flow_and_the_rest_is_held(broker, mock):
    query, mutation = {"query": "{ pods }"}, {"query": "mutation { drop }"}
    connection = broker.connect(mock)
    assert connection.request("POST", "/graphql", JSON, json.dumps([query]).encode()).status == 200
    for headers, body in [(JSON, mutation), (JSON, [query, mutation]), ({}, query),
                          ({**JSON, "Content-Encoding": "gzip"}, query),
                          ([*JSON.items(), ("Content-Type", "text/plain")], query)]:
        connection.ask("POST", "/graphql", headers, json.dumps(body).encode())
        broker.decide(broker.event(), "deny")
        assert connection.response().status == 403
    assert len(mock.requests) == 1


def test_a_dry_run_happens_only_when_asked_and_safe(broker, mock):
    connection = broker.connect(mock).ask("DELETE", "/pods/a?grace=0")
    approval = broker.event()
    assert approval["can_dry_run"] and not mock.connections
    reply = broker.order("dry_run", id=approval["id"])
    assert reply["status"] == 200 and "Bearer ****" in reply["body"]
    assert ("dry_run", "allowed") in broker.story()
    broker.decide(approval)
    assert connection.response().json["target"] == "/pods/a?grace=0"
    assert "no such write" in broker.order("dry_run", id=approval["id"])["error"]

    for method, target, body, reason in [("DELETE", "/pods/a", b"{}", "DELETE with a body"),
                                         ("DELETE", "/pods/a?dryRun=", None, "already sets"),
                                         ("POST", "/notes", b"{}", "no dry-run form")]:
        connection.ask(method, target, JSON, body)
        approval = broker.event()
        assert not approval["can_dry_run"]
        assert reason in broker.order("dry_run", id=approval["id"])["error"]
        broker.decide(approval, "deny")
        assert connection.response().status == 403
    assert writes(mock) == [("DELETE", "/pods/a?dryRun=All&grace=0"), ("DELETE", "/pods/a?grace=0")]


def test_a_form_cannot_override_a_parameter_that_a_rule_names(cordon, start_broker, mock):
    rules = {"read": ["POST /api?do=list", "POST /rpc", "GET /**"],
             "write": ["POST /rpc?call=delete", "GET /reset?sure=*"]}
    broker = start_broker({"api": mock.grant(cordon, **rules)})
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
    connection = broker.connect(mock)
    for line, body, rule in [("POST /api?do=list", b"a=b&%64o=edit", "POST /api?do=list"),
                             ("POST /rpc", b"call=delete", "POST /rpc?call=delete"),
                             ("POST /rpc", b"a" * (2**20 + 1), "POST /rpc?call=delete"),
                             ("GET /reset", b"sure", "GET /reset?sure=*")]:
        assert connection.ask(*line.split(), form, b"title=recall").response().status == 200
        connection.ask(*line.split(), form, body)
        approval = broker.event()
        assert approval["rule"] == rule
        broker.decide(approval, "deny")
        assert connection.response().status == 403
    assert len(mock.requests) == 4


def test_revoking_cuts_all_that_is_open(cordon, start_broker, mock):
    mock.routes["/stream"] = endless
    closed = queue.Queue()

    def watch(peer):
        try:
            echo_bytes(peer)
        finally:
            closed.put(True)

    with Server(watch) as database:
        broker = start_broker({"api": mock.grant(cordon, **RULES), "db": database.tcp_grant()})
        idle, tunnel = broker.connect(mock), broker.connect(database)
        assert idle.request("GET", "/").status == 200
        stream = broker.connect(mock).ask("GET", "/stream")
        assert stream.head() and stream.receive() == (DATA, b"begun")
        held, approval = broker.connect(mock).ask("DELETE", "/pods/a"), broker.event()

        assert "error" not in broker.order("revoke", grant="api")
        broker.decide(approval)
        assert stream.rest() == (b"", False)
        for response in [held.response(), idle.request("GET", "/")]:
            assert response.status == 403 and "revoked" in response.json["reason"]
        tunnel.send(DATA, b"ping")
        assert tunnel.receive() == (DATA, b"ping")
        broker.order("revoke", grant="db")
        assert tunnel.rest() == (b"", False) and closed.get(timeout=TIMEOUT)
        assert not broker.connect(database).opened
    assert len(mock.requests) == 2 and "error" in broker.order("revoke", grant="nothing")


def test_a_server_that_floods_cannot_hold_off_a_revocation(broker, mock):
    flooding = threading.Event()

    def hints(handler):
        while handler.wfile.write(b"HTTP/1.1 103 Hints\r\n\r\n" * 100000):
            flooding.set()

    mock.routes["/"] = hints
    connection = broker.connect(mock).ask("GET", "/")
    assert flooding.wait(TIMEOUT)
    broker.order("revoke", grant="api")
    assert "revoked" in connection.response().json["reason"]


@pytest.mark.parametrize("method, event", [("GET", "request"), ("DELETE", "approval")])
def test_revoking_stops_a_request_that_was_already_allowed(broker, mock, method, event):
    broker.withhold = lambda record: record["event"] == event and record["decision"] != "denied"
    connection = broker.connect(mock).ask(method, "/pods/a")
    if method == "DELETE":
        broker.decide(broker.event())
    record = broker.withheld.get(timeout=TIMEOUT)
    broker.order("revoke", grant="api")
    broker.tell("logged", id=record)
    assert connection.response().status == 403 and not mock.connections


def test_a_grant_expires_with_its_connections(cordon, start_broker):
    with Server(echo_bytes) as database:
        broker = start_broker({"db": database.tcp_grant(expires=f"{LEEWAY}s")})
        assert broker.connect(database).rest() == (b"", False)
        assert not broker.connect(database).opened
    assert "expired" in broker.notices[-1] and ("revoke", None) in broker.story()
    assert not broker.limits()


def test_a_budget_of_requests_holds_under_a_race(cordon, start_broker, mock):
    broker = start_broker({"api": mock.grant(cordon, budget={"requests": 5}, **RULES)})
    held, approval = broker.connect(mock).ask("DELETE", "/pods/a"), broker.event()
    connections = [broker.connect(mock) for _ in range(30)]
    for connection in connections:
        connection.ask("GET", "/")
    assert sorted(c.response().status for c in connections) == [200] * 5 + [403] * 25
    broker.decide(approval)
    assert "budget" in held.response().json["reason"] and len(mock.requests) == 5
    assert broker.limits() == ["budget"] * 26


def test_a_budget_of_bytes_counts_both_ways_and_never_halves_a_write(cordon, start_broker, mock):
    mock.routes["/big"] = lambda h: h.reply(200, bytes(2**20))
    grants = {"api": mock.grant(cordon, budget={"bytes": "200KiB"}, **RULES)}
    broker = start_broker(grants)
    response = broker.request(mock, "GET", "/big")
    assert not response.whole and 100 * 1024 < len(response.body) <= 200 * 1024
    assert "budget" in broker.request(mock, "GET", "/").json["reason"]
    assert broker.limits() == ["budget"] * 2

    broker = start_broker(grants)
    connection = broker.connect(mock).ask("POST", "/notes", JSON, bytes(201 * 1024))
    broker.decide(broker.event())
    assert connection.response().status == 403 and not writes(mock)

    with Server(echo_bytes) as database:
        tunnel = start_broker({"db": database.tcp_grant(budget={"bytes": "10B"})}).connect(database)
        tunnel.send(DATA, b"ping")
        assert tunnel.receive() == (DATA, b"ping")
        tunnel.send(DATA, b"ping")
        assert tunnel.rest() == (b"", False)


def test_the_host_moves_the_band_and_denials_narrow_it_for_good(cordon, start_broker, mock):
    grants = {"api": mock.grant(cordon, **RULES)}
    spec = {"bands": {"observe": ["api.read"], "act": ["api"]}, "start_band": "observe",
            "narrow": [{"after_denials": 3, "to": "observe"}]}
    broker = start_broker(grants, spec)
    assert "band" in broker.request(mock, "DELETE", "/pods/a").json["reason"]
    assert "error" in broker.order("band", name="root")
    assert "error" not in broker.order("band", name="act")
    held = broker.connect(mock).ask("DELETE", "/pods/a")
    broker.event()
    broker.request(mock, "PUT", "/")
    assert broker.order("status")["in_flight"] == 1
    broker.request(mock, "PUT", "/")
    assert broker.event("cancel") and "narrowed" in held.response().json["reason"]

    state = broker.order("status")["state"]
    assert (state["band"], state["denials"]) == ("observe", 3)
    for narrowed in [broker, start_broker(grants, spec, state=state)]:
        assert "for good" in narrowed.order("band", name="act")["error"]
        assert narrowed.request(mock, "DELETE", "/pods/a").status == 403
        assert narrowed.request(mock, "GET", "/").status == 200
    assert not writes(mock)


def test_the_way_out_is_shut_before_private_data_is_asked_for(cordon, start_broker):
    shut = threading.Event()

    def watch(peer):
        try:
            echo_bytes(peer)
        finally:
            shut.set()

    with Server(watch) as outside, Mock() as private:
        private.routes["/"] = lambda h: h.reply(200, b"%d" % shut.wait(TIMEOUT))
        broker = start_broker(
            {"out": outside.tcp_grant(), "private": private.grant(cordon, read=["GET /"])},
            {"bands": {"open": ["out", "private"], "sealed": []}, "start_band": "open",
             "narrow": [{"after_use": "private", "to": "sealed"}]})
        tunnel = broker.connect(outside)
        assert broker.request(private, "GET", "/").body == b"1"
        assert tunnel.rest() == (b"", False) and not broker.connect(outside).opened
        assert broker.request(private, "GET", "/").status == 403

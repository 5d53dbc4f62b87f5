"""The tools of a remote MCP server, judged by name, and what `inspect` and `diff` say of them."""

import json

import pytest

from harness import BUSYBOX

MCP = {"path": "/mcp", "read": ["search", "get_*"], "write": ["create_issue", "get_rid"]}
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def broker(cordon, start_broker, mock):
    return start_broker({"api": mock.grant(cordon, mcp=MCP, read=["GET /**", "POST /**"],
                                           write=["PUT /**"], websocket=["/**"])})


def message(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def call(name, **arguments):
    return message("tools/call", name=name, arguments=arguments)


def test_reads_and_housekeeping_flow(broker, mock):
    bodies = [message("initialize"), message("tools/list"), call("get_issue", text="\0"),
              '{"jsonrpc":"2.0","id":7,"result":{}}', f"[{message('ping')},{call('search')}]"]
    for body in bodies:
        assert broker.request(mock, "POST", "/mcp", JSON, body.encode()).json["body"] == body
    for method in ["GET", "DELETE"]:
        assert broker.request(mock, method, "/mcp/", {"Mcp-Session-Id": "1"}).status == 200
    called = [record for record in broker.records if "tool" in record]
    assert [(record["tool"], record["rule"]) for record in called] == [("get_issue", "get_*")]


@pytest.mark.parametrize("tool", ["create_issue", "get_rid", "get_RID"])
def test_the_approver_sees_the_tool_and_its_arguments(broker, mock, tool):
    connection = broker.connect(mock).ask("POST", "/mcp", JSON, call(tool, title="a").encode())
    approval = broker.event()
    assert approval["tool"] == tool and not mock.requests
    assert json.loads(approval["body"])["params"]["arguments"] == {"title": "a"}
    broker.decide(approval)
    assert connection.response().status == 200


def test_the_session_of_a_planned_call_stays_open(broker, mock):
    connection = broker.connect(mock).ask("POST", "/mcp", JSON, call("create_issue").encode())
    broker.decide(broker.event(), "plan", plan_id=1)
    assert connection.response().json["error"] == "planned"
    assert connection.request("DELETE", "/mcp").status == 405 and not mock.requests


def test_nothing_else_gets_past_whatever_other_rules_say(broker, mock):
    search = call("search")
    for body in [
            call("delete_all"), call("search "), call("search\0x"), message("tools/call"),
            message("resources/read", uri="file:///"), message("Tools/Call", name="search"),
            f"[{search},{call('delete_all')}]", f"[{search},{call('create_issue')}]",
            f"[[{call('delete_all')}]]", "[]", "", search + call("delete_all"),
            search.replace('"name"', '"name":"delete_all","n\\u0061me"'),
            search.replace('"method"', '"method":"ping","method"'),
            search.replace('"arguments"', '"NAME":"delete_all","arguments"'),
            search.replace('"id"', '"param\\u017f":{"name":"delete_all"},"id"'),
            call("delete_all").replace('"id"', '"result":{},"id"')]:
        assert broker.request(mock, "POST", "/mcp", JSON, body.encode()).status == 403, body

    for method, target, headers in [
            ("POST", "/MCP", JSON), ("POST", "/mcp;a", JSON), ("PUT", "/mcp", JSON),
            ("GET", "/mcp", JSON), ("POST", "/mcp?method=tools/call", JSON), ("POST", "/mcp", {}),
            ("POST", "/mcp", {"Content-Type": "application/json; charset=utf-7"}),
            ("POST", "/mcp", {**JSON, "Content-Encoding": "gzip"}),
            ("POST", "/mcp", {**JSON, "Mcp-Name": "delete_all"}),
            ("POST", "/mcp", {**JSON, "Mcp-Method": "resources/read"})]:
        assert broker.request(mock, method, target, headers, search.encode()).status == 403, target
    assert broker.request(mock, "GET", "/mcp", {"Upgrade": "websocket"}).status == 403
    assert not mock.requests and 'write: ["delete_all"]' in broker.notices[0]


def spec_with(cordon, **keys):
    return cordon.spec(BUSYBOX, grants={"api": {"url": "https://api.test", **keys}})


OAUTH = {"oauth": "https://auth.test/token", "client_id": "app", "scope": "read"}


@pytest.mark.parametrize("keys, shown", [
    ({"mcp": MCP}, ["MCP at /mcp", "calls freely: get_*", "each with approval: create_issue"]),
    ({"mcp": {"path": "/", "read": ["*"]}}, ["BROAD: * is a wildcard for every tool"]),
    ({"secret": {"headers": ["A", "B"]}}, ['as "A: {}" and "B: {}"']),
    ({"secret": {"query": "key"}}, ["as the query parameter key"]),
    ({"secret": {"client_certificate": True}}, ["is a client certificate"]),
    ({"secret": OAUTH}, ["goes to https://auth.test/token", 'scope "read"']),
])
def test_inspect_shows_tools_and_logins(cordon, keys, shown):
    out = cordon("inspect", spec_with(cordon, **keys)).expect().out
    assert [text for text in shown if text not in out] == []


@pytest.mark.parametrize("old, new, widening", [
    ({"mcp": MCP}, {"mcp": {**MCP, "read": ["get_issue"], "write": ["search"]}}, None),
    ({"mcp": MCP}, {"mcp": {**MCP, "read": ["create_issue"]}}, "create_issue without approval"),
    ({"mcp": MCP}, {"mcp": {**MCP, "write": ["create_issue"]}}, "get_rid without approval"),
    ({"mcp": MCP}, {"mcp": {**MCP, "write": ["get_rid", "*_issue"]}}, "*_issue, with approval"),
    ({"mcp": MCP}, {"mcp": {**MCP, "path": "/v2"}}, "use MCP at /v2"),
    ({"mcp": MCP, "write": ["POST /**"]}, {"write": ["POST /**"]}, "send anything to /mcp"),
    ({"read": ["POST / header:X-Op=Get*"]}, {"read": ["POST / header:X-Op=GetItem"]}, None),
    ({"read": ["POST / header:X-Op=Get*"]}, {"read": ["POST /"]}, "read POST /"),
    ({"secret": OAUTH}, {"secret": {**OAUTH, "client_auth": "post"}}, None),
    ({"secret": OAUTH}, {"secret": {**OAUTH, "scope": "admin"}}, 'scope "admin"'),
    ({"secret": OAUTH}, {"secret": {**OAUTH, "oauth": "https://other.test/"}}, "other.test"),
    ({"secret": {"headers": ["A"]}}, {"secret": {"headers": ["B"]}}, '"B: {}"'),
    ({"secret": {"query": "a"}}, {"secret": {"query": "b"}}, "query parameter b"),
])
def test_diff_finds_what_widens(cordon, old, new, widening):
    outcome = cordon("diff", spec_with(cordon, **old), spec_with(cordon, **new))
    assert outcome.status == bool(widening) and (widening or "") in outcome.out, outcome

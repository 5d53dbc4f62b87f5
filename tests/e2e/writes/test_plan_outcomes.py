"""A write counts as applied only if its server says so, in whatever way that protocol has."""

import gzip
import hashlib
import json
import random

import pytest

from harness import host

REFUSED = json.dumps({"errors": [{"message": "no such issue"}]}).encode()
JSON_RPC = '{"jsonrpc":"2.0","id":1,"method":"tools/call"}'
TOOL_FAILED = b'{"jsonrpc":"2.0","id":1,"result":{"isError":true}}'


def apply(cordon, spec, *options):
    digest = hashlib.sha256((cordon.folder / "plan").read_bytes()).hexdigest()
    return cordon("apply", "--trust", "--plan-digest", f"sha256:{digest}", *options, spec, "plan")


def cut_short(handler):
    handler.reply(200)
    handler.chunk(b'{"errors":')
    handler.close_connection = True


def reply(*arguments):
    return lambda handler: handler.reply(*arguments)


@pytest.mark.parametrize("path, body, route, said", [
    ("/a", "x", reply(307, b"", {"Location": "/b"}), "failed, with status 307"),
    ("/a", "x", reply(302, b"", {"Location": "/login"}), "unknown: a redirect (302) to /login"),
    ("/a", "x", cut_short, "unknown: its answer broke off"),
    ("/a", "x", reply(200, REFUSED), "failed, with status 200"),
    ("/a", "x", reply(200, b'<?xml version="1.0"?>\n<Error><Code>SlowDown</Code></Error>'),
     "failed"),
    ("/a", "x", reply(200, b'{"id":7,"errors":["a field of that name"]}'), "applied"),
    ("/a", "x", reply(204, b""), "applied"),
    ("/gql", '{"query":"mutation{a}"}', reply(200, REFUSED), "no such issue"),
    ("/gql", '{"query":"mutation{a}"}',
     reply(200, gzip.compress(REFUSED), {"Content-Encoding": "gzip"}), "no such issue"),
    ("/gql", '{"query":"mutation{a}"}', reply(200, b'{"data":{"a":null},' + REFUSED[1:]), "failed"),
    ("/gql", '{"query":"mutation{a}"}', reply(200, b"<html>"), "unknown"),
    ("/gql", '{"query":"mutation{a}"}', reply(200, b'{"data":{"a":1}}'), "applied"),
    ("/a", JSON_RPC, reply(200, b"event: message\r\ndata: " + TOOL_FAILED + b"\r\n\r\n",
                           {"Content-Type": "text/event-stream"}), "failed"),
    ("/a", JSON_RPC, reply(200, b'{"jsonrpc":"2.0","id":1,"result":{}}'), "applied"),
])
def test_the_answer_decides_whether_the_next_write_follows(cordon, mock, path, body, route, said):
    spec = cordon.shell_spec(grants={
        "api": mock.grant(cordon, write=["POST /a", "POST /next"], graphql="/gql")})
    post = "wget -qO- --header 'Content-Type: application/json' --post-data"
    cordon.run("--trust", "--plan", "plan", spec, "--",
               f"{post} '{body}' {mock.url}{path}; {post} x {mock.url}/next; true").expect()
    mock.routes[path] = route

    applied = said == "applied"
    first = apply(cordon, spec).expect(0 if applied else 1).out
    assert said in next(line for line in first.splitlines() if line.startswith("Write 1: "))
    apply(cordon, spec).expect(0 if applied else 1)
    assert [seen.target for seen in mock.requests] == [path, "/next"][:1 + applied]


class Push:
    """A bare repository behind nginx, and a task that plans to push one file to it."""

    def __init__(self, cordon, nginx, name, size):
        self.bare = nginx.root / "git" / name
        host("git", "init", "-q", "--bare", self.bare).expect()
        host("git", "-C", self.bare, "config", "http.receivepack", "true").expect()
        self.content = random.Random(size).randbytes(size)
        cordon.write("in/blob", self.content)
        grant = nginx.grant(cordon, read=["GET /git/**"], write=["POST /git/*/git-receive-pack"])
        programs = (f"/usr/lib/git-core/git{end}" for end in ["", "-remote-http", "-remote-https"])
        self.spec = cordon.shell_spec(files=["/usr/bin/git", *programs],
                                      grants={"git": grant, "in": {"input": "/in"}})
        cordon.run("--trust", "--plan", "plan", "--bind", "in=in", self.spec, "--", f"""
            set -e; export PATH=/usr/bin; cd /tmp; git init -q; cp /in/blob .; git add blob
            git -c user.name=a -c user.email=a@b.test commit -qm one
            ! git push -q {nginx.url}/git/{name} HEAD:refs/heads/main""").expect()

    def pushed(self):
        return host("git", "-C", self.bare, "show", "main:blob").stdout == self.content


@pytest.mark.parametrize("size", [100, 3 << 20])
def test_a_planned_push_arrives_whole(cordon, nginx, size):
    push = Push(cordon, nginx, f"whole-{size}", size)
    assert len((cordon.folder / "plan").read_text().splitlines()) == 3 and not push.pushed()
    assert "Write 1: applied" in apply(cordon, push.spec).expect().out
    assert push.pushed()


def test_a_push_that_git_rejects_has_failed(cordon, nginx):
    push = Push(cordon, nginx, "rejected", 100)
    hook = push.bare / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho the branch is frozen\nexit 1\n")
    hook.chmod(0o755)
    said = apply(cordon, push.spec).expect(1).out
    assert "Write 1: failed, with status 200: ng refs/heads/main" in said and "frozen" in said
    assert "Write 1: failed before" in apply(cordon, push.spec).expect(1).out

    hook.unlink()
    apply(cordon, push.spec, "--resend", "1").expect()
    assert push.pushed()


def test_a_repeated_write_is_pointed_out(cordon, mock):
    spec = cordon.shell_spec(grants={"api": mock.grant(cordon, write=["POST /a"])})
    cordon.run("--trust", "--plan", "plan", spec, "--",
               f"for body in x y x; do wget -q --post-data $body {mock.url}/a; done; true").expect()
    shown = cordon("apply", "--trust", spec, "plan").expect(125).out
    assert "Write 2:" in shown and "Write 3, A REPEAT of write 1:" in shown

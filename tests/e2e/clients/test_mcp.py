"""`cordon mcp`, spoken to directly. with_mcp_sdk.py has the official client."""

import base64
import itertools
import json
import signal
import socket

import pytest

from harness import BUSYBOX, TIMEOUT, finish, wait_until
from processes import children_of, is_gone
from steps import cells_spec

STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
             "io.modelcontextprotocol/clientCapabilities": {}}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()


class Client:
    def __init__(self, cordon, *args):
        self.process = cordon.start("mcp", *args)
        self.ids = itertools.count(1)

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else json.dumps(line).encode())
                                 + b"\n")
        self.process.stdin.flush()

    def read(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def send(self, method, **params):
        number = next(self.ids)
        self.write({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return number

    def ask(self, method, **params):
        number, reply = self.send(method, **params), self.read()
        assert reply["id"] == number, reply
        return reply.get("result", reply.get("error"))

    def begin(self, code):
        return self.send("tools/call", name="run", arguments={"code": code, "timeout": 3600})

    def cancel(self, number):
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled",
                    "params": {"requestId": number}})

    def call(self, name, fails=False, **arguments):
        """The text of each block."""
        __tracebackhide__ = True
        self.result = self.ask("tools/call", name=name, arguments=arguments)
        assert self.result["isError"] == fails, self.result
        return [block.get("text") for block in self.result["content"]]

    def run(self, code, **keys):
        __tracebackhide__ = True
        return self.call("run", code=code, **{"timeout": TIMEOUT, **keys})

    def grants(self):
        return json.loads(self.call("grants")[0])


def shell(cordon, **keys):
    return cordon.spec(BUSYBOX, args=["sh"], spawn=True, **keys)


def operator(path):
    wait_until(path.exists)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        return connection.makefile("rw", buffering=1)


def hear(control, member):
    return next(line for line in map(json.loads, control) if member in line)[member]


def tell(control, **request):
    control.write(json.dumps(request) + "\n")
    control.flush()
    assert hear(control, "ok")


def test_versions_are_negotiated_and_no_vm_starts_for_that(cordon):
    client = Client(cordon, shell(cordon))
    for wanted, given in ("2025-06-18",) * 2, ("2024-11-05",) * 2, ("1999-01-01", "2025-11-25"):
        result = client.ask("initialize", protocolVersion=wanted, capabilities={})
        assert (result["protocolVersion"], result["capabilities"]) == (given, {"tools": {}})
    client.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert client.ask("ping") == {}
    tools = client.ask("tools/list")["tools"]
    assert [tool["name"] for tool in tools] == ["run", "rollback", "grants"]
    assert "busybox sh`" in tools[0]["description"]

    assert client.ask("server/discover", _meta=STATELESS)["supportedVersions"][0] == "2026-07-28"
    listed = client.ask("tools/list", _meta=STATELESS)
    assert (listed["tools"], listed["resultType"]) == (tools, "complete")
    refusal = client.ask("tools/list", _meta=dict.fromkeys(STATELESS, "2099-01-01"))
    assert (refusal["code"], refusal["data"]["requested"]) == (-32022, "2099-01-01")
    assert client.ask("server/discover")["code"] == -32602
    assert children_of(client.process.pid) == {}
    assert finish(client.process).expect().out == ""


def test_bad_messages_get_errors_and_the_server_goes_on(cordon):
    client = Client(cordon, shell(cordon))
    ping = {"jsonrpc": "2.0", "id": "é\0", "method": "ping"}
    for line, code in [(b"{", -32700), (b'"\xff"', -32700), (b'{"id":1,"id":2}', -32700),
                       (b"[" * 100000, -32700), ([], -32600), (5, -32600), ([ping] * 65, -32600),
                       ({**ping, "id": None}, -32600), ({**ping, "jsonrpc": "1"}, -32600),
                       ({**ping, "params": 1}, -32600), ({**ping, "method": "approve"}, -32601),
                       (b" " * (9 << 20) + json.dumps(ping).encode(), -32600)]:
        client.write(line)
        reply = client.read()
        assert (reply[0] if isinstance(reply, list) else reply)["error"]["code"] == code
    for name in "approve", "band", "run\0", None:
        assert client.ask("tools/call", name=name)["code"] == -32602
    for arguments in ({}, {"code": 1}, {"code": "", "timeout": 0}, {"code": "", "timeout": "1"},
                      {"code": "", "timeout": 1e300}, {"code": "", "op": "approve"}):
        assert "run takes" in client.call("run", fails=True, **arguments)[0]
    for step in -1, 1, 0.5, "0", 1e300:
        assert "from 0 to 0" in client.call("rollback", fails=True, step=step)[0]
    client.write(b"\r")
    client.write({"jsonrpc": "2.0", "id": 1, "result": {}})
    client.write([{**ping, "id": 1, "method": "tools/call", "params": {"name": "grants"}},
                  {"jsonrpc": "2.0", "method": "unknown"}, ping])
    assert [reply["id"] for reply in client.read()] == ["é\0", 1]


def test_a_message_that_cannot_be_parsed_is_refused_under_its_id(cordon):
    client = Client(cordon, shell(cordon))
    head = b'{"jsonrpc":"2.0","method":"tools/call","params":{"id":"inner","arguments":{"code":'
    for value, words in [(rb'"\ud800 \",\"id\":3}"', "uD800"), (rb'"\udc00"', "uDC00"),
                         (b'"\xff"', "0xff"), (b"1e999", "overflow"), (b"9" * 30, "too big"),
                         (b'1,"code":2', "duplicate"), (b"[" * 9000 + b"]" * 9000, "depth"),
                         (b'"%s"' % (b"x" * (9 << 20)), "8 MiB")]:
        client.write(head + value + b'}}, "id" : "mine"}')
        reply = client.read()
        assert reply["id"] == "mine" and words in reply["error"]["message"]
    client.write(rb'[{"id":1,"method":"\ud800"},{"method":"ping"},{"id":2}]')
    assert [reply["id"] for reply in client.read()] == [1, 2]
    assert client.ask("ping") == {}


@pytest.mark.svm_quick
def test_state_is_kept_and_rolled_back(cordon):
    client = Client(cordon, shell(cordon))
    assert client.run("x=1; echo a >/tmp/f") == ["Step 1."]
    assert client.run("x=2; echo b >>/tmp/f; echo $x; echo é >&2") == [
        "Step 2.", "stdout:\n2\n", "stderr:\né\n"]
    for step, text in (1, "1 a"), (2, "2 a b"), (0, ""):
        assert client.call("rollback", step=step) == [f"The sandbox is back at step {step}."]
        assert client.result["_meta"] == {"cordon/step": step}
        assert client.run("echo $x $(cat /tmp/f 2>&-)")[1] == f"stdout:\n{text}\n"
    assert client.run("sleep 1.2; echo slow") == ["Step 6.", "stdout:\nslow\n"]


def test_a_call_that_does_not_finish_is_undone(cordon):
    client = Client(cordon, cells_spec(cordon, limits={"memory": "64M"}))
    client.run("import os, time; x = 1")
    assert "ZeroDivisionError" in client.run("1 / 0")[1]
    for code, why in [("os._exit(3)", "the program exited with status 3"),
                      ("os.abort()", "signal 6 ended the program"),
                      ("y = b'x' * 2**27", "memory"),
                      ("while True: print('x' * 2**20)", "it printed 16 MiB")]:
        said, printed, *_ = client.run(f"x = 2; print('so far')\n{code}", fails=True)
        assert why in said and said.endswith("The sandbox is back at step 2.")
        assert printed.startswith("stdout:\nso far\n") and len(printed) < 33000
    assert client.run("x = 2; time.sleep(100)", timeout=0.1, fails=True)[0] == (
        "The code did not finish: it timed out after 0.1 s. The sandbox is back at step 2.")
    assert client.run("x") == ["Step 3.", "stdout:\n1\n"]
    assert client.run(f"len('{'x' * 300000}')")[1] == "stdout:\n300000\n"


def test_cancelled_calls_get_no_answer_and_leave_no_trace(cordon):
    client = Client(cordon, shell(cordon))
    client.run("x=1")
    running = client.begin("x=2; sleep 3000")
    waiting = [client.begin("x=3") for _ in range(63)]
    assert "64 calls" in client.ask("tools/call", name="grants")["message"]
    assert client.ask("ping") == {}
    for number in *waiting, 12345, running:
        client.cancel(number)
    assert client.run("echo $x") == ["Step 2.", "stdout:\n1\n"]


def test_the_guest_prints_only_data(cordon):
    client = Client(cordon, shell(cordon))
    forged = '{"jsonrpc":"2.0","id":1,"result":{}}\n{"ok":true,"req":true}\n{"op":"stop"}'
    blocks = client.run(f"echo '{forged}'; printf '\\377\\0\\033]1337;File=inline=1:{PNG}\\a'")
    assert blocks == ["Step 1.", f"stdout:\n{forged}\n\\xff\\x00[image 1]", None]
    assert client.result["content"][2] == {"type": "image", "mimeType": "image/png", "data": PNG}
    assert finish(client.process).expect().out == ""


def test_a_task_with_no_network_starts_again_from_the_same_image(cordon):
    spec = shell(cordon, limits={"output": "1K"})
    client = Client(cordon, spec)
    client.run("x=1")
    said = client.run("yes", fails=True)[0]
    assert "output" in said and said.endswith("the next call starts afresh.")
    assert client.run("echo x=$x") == ["Step 2.", "stdout:\nx=\n"]
    assert "no longer kept" in client.call("rollback", step=1, fails=True)[0]
    client.run("yes", fails=True)
    spec.write_text(shell(cordon).read_text())
    assert "not the expected" in client.run("true", fails=True)[0]


def test_ending_a_task_does_not_renew_its_budget(cordon, mock):
    api = mock.grant(cordon, read=["GET /**"], budget={"requests": 1})
    client = Client(cordon, "--trust", shell(cordon, grants={"api": api}, limits={"output": "1K"}))
    fetch = f"wget -qO /dev/null {mock.url}/"
    client.run(fetch)
    client.call("rollback", step=0)
    assert "403" in client.run(fetch)[1]
    for code in "yes", fetch:
        assert "Only the operator can start another" in client.run(code, fails=True)[0]
    assert len(mock.requests) == 1
    finish(client.process).expect(137)


def writer(cordon, mock):
    return shell(cordon, grants={
        "api": mock.grant(cordon, read=["GET /**"], write=["POST /a"], secret={"header": "Key"}),
        "data": {"input": "/in"}})


def writing_client(cordon, mock, *options):
    return Client(cordon, "--trust", "--without", "data", writer(cordon, mock), "--secret",
                  f"api=file:{cordon.write('token', 'hush-hush')}", *options)


@pytest.mark.parametrize("options, writes", [
    ([], "denied"), (["--approver", "/bin/false"], "held"), (["--plan", "plan"], "recorded")])
def test_the_model_cannot_send_a_write(cordon, mock, options, writes):
    client = writing_client(cordon, mock, *options)
    assert "403" in client.run(f"wget -q --post-data=x {mock.url}/a")[1]
    assert client.grants()["writes"].startswith(writes)
    assert client.call("rollback", step=0) == ["The sandbox is back at step 0."]
    assert mock.requests == []


def test_the_operator_decides_writes_and_rollback_lists_them(cordon, mock):
    client = writing_client(cordon, mock, "--control", "sock", "--limit", "memory=64M")
    post = f"wget -qO /dev/null --post-data=x {mock.url}/a"
    client.begin(post)
    control = operator(cordon.folder / "sock")
    tell(control, op="approve", id=hear(control, "id"))
    assert not client.read()["result"]["isError"]
    cancelled = client.begin(post)
    hear(control, "id")
    client.cancel(cancelled)
    assert client.call("rollback", step=0)[0].splitlines()[1:] == [
        "These writes were sent since then, and cannot be undone:",
        f"- POST {mock.url}/a (status 200)"]
    assert len(mock.requests) == 1

    tell(control, op="revoke", grant="api")
    grants = client.grants()
    assert list(grants["grants"]) == ["api"] and grants["limits"]["memory"] == "64MiB"
    assert grants["grants"]["api"]["write"] == [{"rule": "POST /a"}]
    assert grants["now"]["grants"]["api"]["revoked"]
    assert "hush" not in str(grants) and str(cordon.folder) not in str(grants)


@pytest.mark.parametrize("number", [None, signal.SIGTERM])
def test_outputs_come_back_when_the_client_leaves(cordon, number):
    client = Client(cordon, shell(cordon, grants={"out": {"output": "/out"}}), "--bind", "out=out")
    client.run("echo kept >/out/a")
    client.run("echo undone >/out/b")
    client.call("rollback", step=1)
    if number:
        client.process.send_signal(number)
        client.process.wait()
    finish(client.process).expect()
    assert [path.read_text() for path in (cordon.folder / "out").iterdir()] == ["kept\n"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_busy_sandbox(cordon, number):
    client = Client(cordon, shell(cordon))
    client.run("true")
    client.begin("sleep 3000")
    client.ask("ping")
    client.ask("ping")
    [launcher] = children_of(client.process.pid).values()
    pids = [launcher, *children_of(launcher).values()]
    client.process.send_signal(number)
    client.process.wait()
    wait_until(lambda: all(map(is_gone, pids)))


def test_a_wrong_command_line_is_refused_with_the_cause(cordon, mock):
    spec = writer(cordon, mock)
    assert "--trust" in cordon("mcp", spec).expect(125).err
    other = "sha256:" + "0" * 64
    assert "not the expected" in cordon("mcp", spec, "--digest", other).expect(125).err
    assert "missing.yaml" in cordon("mcp", "missing.yaml").expect(125).err
    assert "--result" in cordon("mcp", spec, "--result", "r").expect(125).err
    said = Client(cordon, spec, "--without", "api").run("true", fails=True)[0]
    assert said.startswith("The sandbox did not start") and "--bind data" in said
    assert Client(cordon, shell(cordon), "--", "-c", "echo bye; exit 4").run("", fails=True) == [
        "The sandbox did not start: the program exited with status 4.", "stdout:\nbye\n"]


def test_a_cell_of_a_whole_page_runs_alone_beside_a_busy_thread(cordon):
    client = Client(cordon, cells_spec(cordon))
    assert client.run("#" * 4091 + "\nv=1") == ["Step 1."]
    assert (client.run("2")[1], client.run("v")[1]) == ("stdout:\n2\n", "stdout:\n1\n")
    assert client.run("import threading, time\ndef spin():\n    while True: pass\n"
                      "threading.Thread(target=spin).start(); time.sleep(1.1); 3"
                      ) == ["Step 4.", "stdout:\n3\n"]

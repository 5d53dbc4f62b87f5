"""The tools that `cordon mcp` offers when the program is cordon:shell."""

import base64
import re
import signal
import threading
import time

import pytest

from harness import BUSYBOX, TIMEOUT, finish
from layers import entry, oci_files, shell, tar
from test_mcp import PNG, Client, hear, operator, tell


def start(cordon, *options, **keys):
    spec = cordon.spec("cordon:shell", files=[BUSYBOX, {"from": BUSYBOX, "to": "/bin/sh"}], **keys)
    return Client(cordon, *options, spec)


def run(client, command, **keys):
    __tracebackhide__ = True
    return client.call("run", command=command, **{"timeout": TIMEOUT, **keys})


def spawn(client, command):
    said, = run(client, command, background=True)
    return int(re.fullmatch(r"Job (\d+) has started\.", said)[1])


def next_output(client, job, **keys):
    while len(blocks := client.call("job", job=job, wait=0.02, **keys)) == 1:
        keys = {}
    return blocks[1].removeprefix("stdout:\n")


def test_commands(cordon):
    client = start(cordon, limits={"output": "64MiB"})
    assert [tool["name"] for tool in client.ask("tools/list")["tools"]] == [
        "run", "job", "read_file", "write_file", "edit_file", "list_folder", "checkpoint",
        "rollback", "release", "grants"]
    assert run(client, "pwd; echo $A; cat; echo bad >&2; exit 3", cwd="/tmp", env={"A": "b c"},
               input="in\n") == ["Exit status 3.", "stdout:\n/tmp\nb c\nin\n", "stderr:\nbad\n"]
    assert run(client, ["busybox", "echo", "$A; b"])[1] == "stdout:\n$A; b\n"
    assert run(client, ["absent"])[0] == "Exit status 127."
    assert run(client, "wc -c", input="x" * 3_000_000)[1].split()[-1] == "3000000"
    assert "No such file" in run(client, "true", cwd="/absent", fails=True)[0]
    assert "timed out" in run(client, "sleep 1000", timeout=0.05, fails=True)[0]

    said, out = run(client, "echo first; head -c 20000000 /dev/zero; echo last")
    assert "dropped" in said and out.startswith("stdout:\nfirst\n") and out.endswith("last\n")
    assert "output limit" in run(client, "cat /dev/zero", fails=True)[0]
    finish(client.process).expect()


@pytest.mark.parametrize("name, arguments, complaint", [
    ("run", {}, "`command` is needed"), ("run", {"command": []}, "not empty"),
    ("run", {"command": "a\0b"}, "a string"), ("run", {"command": "a", "host": 1}, "no `host`"),
    ("run", {"command": "a", "env": {"A=B": "c"}}, "no ="),
    ("run", {"command": "a", "timeout": 1e9}, "from 0.001 to 3600"),
    ("read_file", {"path": "a", "offset": 1.5}, "whole number")])
def test_bad_arguments_are_named(cordon, name, arguments, complaint):
    assert complaint in start(cordon).call(name, fails=True, **arguments)[0]


def test_files(cordon):
    client = start(cordon)
    client.call("write_file", path="/tmp/d/a", content="one\r\ntwo\r\ntwo\r\né\r\n")
    assert client.call("read_file", path="/tmp/d/a", offset=2, limit=1) == [
        "Lines 2 to 2 of 4.", "file:\ntwo\n"]
    edit = {"path": "/tmp/d/a", "new_text": "2"}
    assert "2 times" in client.call("edit_file", old_text="two", fails=True, **edit)[0]
    assert "not in the file" in client.call("edit_file", old_text="six", fails=True, **edit)[0]
    client.call("edit_file", path="/tmp/d/a", old_text="one\ntwo", new_text="1\n1.5\ntwo")
    client.call("edit_file", old_text="two", replace_all=True, **edit)
    stored = run(client, "base64 /tmp/d/a")[1].removeprefix("stdout:")
    assert base64.b64decode(stored).decode() == "1\r\n1.5\r\n2\r\n2\r\né\r\n"

    run(client, f"cd /tmp/d; echo {PNG} | base64 -d >p; ln -s a l; mkdir s; : >'s/x\ny'")
    client.call("read_file", path="/tmp/d/p")
    assert client.result["content"][1] == {"type": "image", "mimeType": "image/png", "data": PNG}
    assert client.call("list_folder", path="/tmp/d", depth=2) == [
        "5 entries.", "entries:\na\t18\nl -> a\np\t18\ns/\ns/x\\ny\t0\n"]

    run(client, "seq 100000 >/tmp/long")
    said, text = client.call("read_file", path="/tmp/long", limit=100000)
    assert said == f"Lines 1 to {text.split()[-1]} of 100000." and "left out" not in text
    assert "first 16 MiB" in client.call("read_file", path="/dev/zero")[0]


def test_a_container_image_gets_the_shell(cordon):
    for path, data in oci_files([tar(shell(), entry("note", b"in the base\n"))]).items():
        cordon.write(f"layout/{path}", data)
    client = Client(cordon, "--image", "oci:layout")
    assert client.call("read_file", path="/note")[1] == "file:\nin the base\n"
    assert run(client, ["/bin/busybox", "echo", "hi"])[1] == "stdout:\nhi\n"
    inspected = cordon("inspect", "--image", "oci:layout", "cordon:shell").expect().out
    assert client.grants()["image"] in inspected
    assert "needs a spec" in cordon("mcp", "--from", "saved").expect(125).err


def test_no_tool_reaches_a_host_path(cordon):
    client = start(cordon)
    mine = cordon.write("mine", "private")
    assert "No such file" in client.call("read_file", path=str(mine), fails=True)[0]
    client.ask("tools/call", name="write_file", arguments={"path": str(mine), "content": "x"})
    assert mine.read_text() == "private"


def test_jobs_follow_a_rollback(cordon):
    client = start(cordon)
    job = spawn(client, "n=0; while read x; do echo $((n += x)); done")
    assert next_output(client, job, input="5\n") == "5\n"
    assert client.call("checkpoint") == ["Checkpoint 1."]
    assert next_output(client, job, input="10\n") == "15\n"
    later = spawn(client, "yes stale")
    assert client.call("job", job=job, kill=True) == ["Signal 9 ended it."]

    assert f"Job {job} goes on" in client.call("rollback", checkpoint=1)[0]
    assert f"The jobs are: {job}." in client.call("job", job=later, fails=True)[0]
    assert client.call("job", job=job, input="1\n", close_input=True, wait=TIMEOUT) == [
        "Exit status 0.", "stdout:\n6\n"]
    client.call("release", checkpoint=1)
    assert "no checkpoint 1" in client.call("rollback", checkpoint=1, fails=True)[0]


def test_a_job_runs_on_between_calls(cordon, mock):
    client = start(cordon, "--trust", grants={"api": mock.grant(cordon, read=["GET /done"])})
    arrived = threading.Event()
    mock.routes["/done"] = lambda handler: (arrived.set(), handler.reply(200, b""))
    spawn(client, f"head -c 5000000 /dev/zero; wget -qO- {mock.url}/done")
    assert arrived.wait(TIMEOUT)


def test_a_rollback_mends_a_killed_shell(cordon):
    client = start(cordon)
    assert "rollback mends" in run(client, "kill -9 $PPID; sleep 1000", fails=True)[0]
    assert "rollback mends" in client.call("list_folder", fails=True)[0]
    client.call("rollback", checkpoint=0)
    assert run(client, "echo well")[1] == "stdout:\nwell\n"


def test_a_task_that_has_ended_starts_afresh(cordon):
    client = start(cordon, limits={"time": "1s"})
    client.call("checkpoint")
    assert "time limit" in run(client, "while :; do :; done", fails=True)[0]
    assert "no checkpoint 1" in client.call("rollback", checkpoint=1, fails=True)[0]
    assert run(client, "echo new")[1] == "stdout:\nnew\n"


def test_cancelling_kills_the_command(cordon):
    client = start(cordon)
    job = spawn(client, "mkfifo /tmp/f; echo ready; cat /tmp/f; echo closed")
    next_output(client, job)
    number = client.send("tools/call", name="run",
                         arguments={"command": "exec sleep 1000 >/tmp/f", "timeout": 3600})
    client.ask("ping")
    client.ask("ping")
    client.cancel(number)
    assert "sleep 1000" not in run(client, "sleep 0.1; ps")[1]


def test_denials_and_writes(cordon, mock):
    grants = {"api": mock.grant(cordon, write=["POST /a"])}
    client = start(cordon, "--trust", "--control", "sock", grants=grants)
    blocks = run(client, f"wget -q {mock.url}/secret")
    assert "denied" in blocks[0]
    assert blocks[-1].startswith("denials:") and "GET /secret" in blocks[-1]
    assert run(client, "true") == ["Exit status 0."]

    control = operator(cordon.folder / "sock")
    post = f"wget -qO /dev/null --post-data=x {mock.url}/a"
    client.send("tools/call", name="run", arguments={"command": post, "timeout": 2})
    held = hear(control, "id")
    time.sleep(2.2)  # the wait for approval is no part of the time-out
    tell(control, op="approve", id=held)
    assert client.read()["result"]["content"][0]["text"] == "Exit status 0."
    assert f"- POST {mock.url}/a" in client.call("rollback", checkpoint=0)[0]


@pytest.mark.parametrize("number", [None, signal.SIGTERM])
def test_outputs_come_back(cordon, number):
    client = start(cordon, "--bind", "out=out", grants={"out": {"output": "/out"}})
    client.call("write_file", path="/out/a", content="kept")
    spawn(client, "sleep 1000")
    if number:
        client.process.send_signal(number)
        client.process.wait()
    finish(client.process).expect()
    assert (cordon.folder / "out/a").read_text() == "kept"

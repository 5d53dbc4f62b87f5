"""Who decides a held write, and that nothing else lets one out."""

import base64
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import CORDON, LEEWAY, ROOT, TIMEOUT, host, wait_until
from processes import children_of, is_gone
from terminal import Terminal


@pytest.fixture
def terminal(cordon):
    with Terminal(cordon) as opened:
        yield opened


def decisions(task):
    return [(record["decision"], record["by"]) for record in task.records("approval")]


def test_approver_sees_the_exact_bytes_each_time(task, cordon, mock):
    task.start("--approver", task.script("cat >>asked; [ $(wc -l <asked) != 2 ]"))
    lines = ["POST /a?b=c é\x1b", "POST /a?b=c é\x1b", "POST /a \udcff"]
    assert [task.request(line)[:3] for line in lines] == ["200", "403", "200"]
    task.finish()
    first, second, third = map(json.loads, (cordon.folder / "asked").read_text().splitlines())
    assert (first["id"], first["grant"], first["method"], first["url"], first["body"]) == (
        1, "api", "POST", f"{mock.url}/a?b=c", "é\x1b")
    assert second == {**first, "id": 2} and third["digest"] != first["digest"]
    assert base64.b64decode(third["body_base64"]) == b"\xff" and "body" not in third
    assert [request.body for request in mock.requests] == ["é\x1b".encode(), b"\xff"]
    assert decisions(task) == [(word, "program") for word in ("approved", "denied", "approved")]
    assert task.records("approval")[0]["digest"] == first["digest"]


@pytest.mark.parametrize("script, reason", [
    (None, "no approver"), ("exit 1", "status 1"), ("kill -9 $$", "status 137"),
    ("exec sleep 600", "in time"), ("head -c 99999 /dev/zero", "too much"),
    ("echo dry-run", "second dry run"), ("rm $0; echo dry-run", "could not be started")])
def test_all_but_a_yes_is_a_no(task, script, reason):
    options = ["--approval-timeout", "200ms"] if reason == "in time" else []
    process = task.start(*options, *(["--approver", task.script(script)] if script else []))
    answer = task.request("POST /a x")
    assert answer.startswith("403") and reason in answer
    assert "sleep" not in children_of(process.pid)
    assert reason in task.finish().err
    assert task.seen() == []


def test_approver_that_does_not_exist_is_refused_at_the_start(task):
    task.start("--approver", "./absent")
    assert "./absent" in task.finish(125).err


def test_approver_can_ask_for_a_dry_run(task, cordon):
    task.start("--approver", task.script("tee asked | grep -q '\"dry_run\"' || echo dry-run"))
    assert task.request("PUT /a x").startswith("200")
    assert task.seen() == ["PUT /a?dryRun=All", "PUT /a"]
    dry_run = json.loads((cordon.folder / "asked").read_text())["dry_run"]
    assert dry_run["status"] == 200 and "dryRun=All" in dry_run["body"]
    assert len(task.records("dry_run")) == 1


def test_reads_go_on_and_the_clock_stops_while_a_write_waits(task):
    control = task.start_controlled()
    task.send("POST /a x")
    write = control.event()
    assert task.request("GET /open/b").startswith("200")
    before = control.ask("status")
    after = wait_until(lambda: (status := control.ask("status"))["elapsed_ms"]
                       > before["elapsed_ms"] + 500 and status)
    assert after["time_ms"] - before["time_ms"] < 250
    assert [waiting["digest"] for waiting in after["approvals"]] == [write["digest"]]
    assert task.seen() == ["GET /open/b"]
    assert control.ask("approve", id=1, digest="sha256:0")["error"]["code"] == "refused"
    assert control.ask("approve", id=1, digest=write["digest"]) == {"ok": True}
    assert control.ask("approve", id=1)["error"]["code"] == "not_found"
    assert task.answer().startswith("200")
    assert task.seen() == ["GET /open/b", "POST /a"]


def test_a_waiting_write_buys_no_computing(task):
    control = task.start_controlled("--limit", f"time={1500 * LEEWAY}ms")
    task.send("POST /a x")
    control.event()
    task.send("SPIN")
    task.finish(124)
    assert task.seen() == []


def test_an_unattended_task_still_runs_out_of_time(task):
    process = task.start("--limit", f"time={1500 * LEEWAY}ms", "--approval-timeout", f"{LEEWAY}s",
                         "--approver", task.script("exec sleep 600"))
    answers = 0
    while task.request("POST /a x"):
        answers += 1
        assert answers < 4
    assert process.wait() == 124


def test_client_denies_with_a_reason_after_a_dry_run(task):
    control = task.start_controlled()
    task.send("PUT /a x")
    assert control.event()["can_dry_run"]
    assert control.ask("dry_run", id=1)["status"] == 200
    assert control.ask("deny", id=1, reason="not on a Friday")["ok"]
    assert "not on a Friday" in task.answer()
    assert task.seen() == ["PUT /a?dryRun=All"]


def test_write_is_denied_when_the_last_client_goes(task):
    first = task.start_controlled()
    task.send("POST /a x")
    write = first.event()
    second = task.connect()
    assert second.event() == write
    first.close()
    assert len(second.ask("status")["approvals"]) == 1
    second.socket.shutdown(socket.SHUT_WR)
    assert "gone away" in task.answer()
    assert task.seen() == []


def test_client_cannot_overrule_the_approver(task):
    control = task.start_controlled("--approver", task.script("exec sleep 600"))
    task.send("POST /a x")
    wait_until(lambda: control.ask("status")["approvals"])
    assert control.ask("approve", id=1)["error"]["code"] == "not_found"
    approver = wait_until(lambda: children_of(task.process.pid).get("sleep"))
    task.send("QUIT")
    task.finish()
    assert task.seen() == [] and is_gone(approver)
    assert [record["decision"] for record in task.records("request")] == ["held", "denied"]


def test_terminal_prompt_shows_escaped_text_and_only_yes_approves(task, terminal, mock):
    task.process = terminal.start(*task.arguments(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for reply, status in ("", "403"), ("yy", "403"), ("n", "403"), ("Yes", "200"):
        task.send("POST /a \x1b[1A\rcordon: fine")
        terminal.expect("asks to send")
        shown = terminal.expect("[y/N] ")
        assert "\x1b" not in shown and r"| \x1b[1A\x0dcordon: fine" in shown
        assert f"POST {mock.url}/a" in shown and task.records("request")[-1]["digest"] in shown
        terminal.type(reply + "\r")
        assert task.answer().startswith(status)
    assert task.seen() == ["POST /a"] and decisions(task)[-1] == ("approved", "terminal")


def test_neither_stdin_nor_typing_ahead_answers_the_prompt(task, terminal):
    task.process = terminal.start(*task.arguments(), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    terminal.type("y\r")
    task.send("POST /a x")
    terminal.expect("[y/N] ")
    terminal.type("\x04")
    assert task.answer().startswith("403")
    assert task.seen() == []


def test_guest_cannot_draw_over_the_prompt(task, terminal):
    terminal.start(*task.arguments())
    wait_until(terminal.is_raw)
    terminal.type("NOISE\r")
    terminal.expect("noise")
    terminal.type("PUT /a " + "long " * 600 + "END\r")
    assert "\x1b[0m" in terminal.expect("asks to send")[-100:]
    shown = terminal.expect("[y/N] ")
    assert "MORE IS NOT SHOWN" in shown and "END" not in shown and not terminal.is_raw()
    for key, text in ("a", "END"), ("d", "The dry run gave status 200"):
        terminal.type(key + "\r")
        shown += terminal.expect(text) + terminal.expect("[y/N] ")
    assert "noise" not in shown
    terminal.type("y\r")
    terminal.expect("noise")
    terminal.expect("200 {")
    assert terminal.is_raw() and task.seen() == ["PUT /a?dryRun=All", "PUT /a"]
    terminal.type("\x1c")
    assert terminal.wait() == 131


def test_ctrl_c_ends_the_showing_of_a_huge_body(task, terminal):
    task.process = terminal.start(*task.arguments(), stdin=subprocess.PIPE)
    task.send("POST /a " + "x" * 5_000_000 + "END")
    terminal.expect("[y/N] ")
    terminal.type("a\r")
    terminal.expect("xxx")
    terminal.type("\x03")
    while task.process.poll() is None:
        if select.select([terminal.master], [], [], 0.1)[0]:
            assert b"END" not in os.read(terminal.master, 4096)
            time.sleep(0.01)  # a slow terminal
    assert terminal.wait() == 130 and task.seen() == []


def test_ctrl_c_at_the_prompt_sends_nothing(task, terminal):
    terminal.start(*task.arguments())
    wait_until(terminal.is_raw)
    terminal.type("POST /a x\r")
    terminal.expect("[y/N] ")
    terminal.type("y\x03")
    assert terminal.wait() == 130
    assert task.seen() == [] and task.records()[-1]["ended_by"] == "interrupt"


@pytest.mark.parametrize("moment", ["asked", "held", "approved", "sent"])
@pytest.mark.parametrize("victim", ["cordon", "cordon-monitor", "cordon-gateway", "cordon-broker"])
def test_kill_at_any_point_of_a_write(task, mock, victim, moment):
    arrived, logged_on_arrival = threading.Event(), []

    def receive(handler):
        logged_on_arrival.append(decisions(task))
        arrived.set()
        handler.rfile.read(1)

    mock.routes["/a"] = receive
    control = task.start_controlled()
    assert task.request("GET /open/b").startswith("200")
    processes = {"cordon": task.process.pid, **children_of(task.process.pid)}
    task.send("POST /a x")
    if moment != "asked":
        control.event()
    if moment in ("approved", "sent"):
        control.socket.sendall(b'{"op":"approve","id":1}\n')
    if moment == "sent":
        assert arrived.wait(TIMEOUT)
    os.kill(processes[victim], signal.SIGKILL)
    assert task.process.wait() == (-9 if victim == "cordon" else 125)
    wait_until(lambda: all(map(is_gone, processes.values())))

    # The server takes connections in order, so this one comes after any of cordon's.
    host("curl", "-s", f"http://127.0.0.1:{mock.port}/last").expect()
    writes = task.seen().count("POST /a")
    assert writes in {"asked": [0], "held": [0], "approved": [0, 1], "sent": [1]}[moment]
    assert all(logged == [("approved", "control")] for logged in logged_on_arrival)


def test_decision_is_synced_before_the_request_leaves(task, cordon):
    command = ["strace", "-f", "-o", "calls", "-s", "200", "-e", "write,fsync,fdatasync,connect",
               CORDON, *task.arguments("--approver", "true")]
    host(*command, input="POST /a x\n", cwd=cordon.folder, env=cordon.env).expect()
    calls = (cordon.folder / "calls").read_text()
    decided = calls.index(r'\"approved\"')
    assert "sync(" in calls[decided:calls.index(f"htons({task.mock.port})")]


def test_incident_example(cordon):
    folder = shutil.copytree(ROOT / "examples" / "incident", cordon.folder / "incident")
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = str(placeholder.getsockname()[1])
    for path in folder / "run.sh", folder / "cordon.yaml":
        path.write_text(path.read_text().replace("8642", port))
    story = host(folder / "run.sh", "--approver", "./approver.py",
                 env={**cordon.env, "CORDON": str(CORDON)}).expect().out
    told, log = story.split("\n\n", 1)
    assert "persistentvolumeclaims/orders: 403" in told and "0 pods still fail" in told
    assert told.endswith("changes made: PATCH /apis/apps/v1/namespaces/shop/deployments/checkout")
    position = 0
    for word in "checkout-1/log", "DELETE", "denied", "PATCH", "dry", "approved", "/pods":
        position = log.lower().index(word.lower(), position)

"""The control socket."""

import json
import os
import socket
import stat
import threading

import pytest

from client_task import Control
from harness import BUSYBOX, LEEWAY, PYTHON, TIMEOUT, finish, host, wait_until


@pytest.fixture(scope="module")
def cat(module_cordon):
    return module_cordon.build(module_cordon.spec(BUSYBOX, args=["cat"]))


def test_status_and_stop_need_no_network(cordon, cat):
    process = cordon.start("run", "--control", "s", cat[0], umask=0)
    control = Control(cordon.folder / "s")
    assert stat.S_IMODE((cordon.folder / "s").stat().st_mode) == 0o600
    status = control.ask("status", req={"any": [1]})
    assert (status["version"], status["image"], status["req"]) == (1, cat[1], {"any": [1]})
    assert control.ask("stop") == {"ok": True}
    assert control.event()["ended_by"] == "stop"
    assert process.wait() == 143
    assert os.listdir(cordon.folder) == []


def test_another_user_is_not_served_even_if_the_mode_is_widened(cordon, cat):
    cordon.start("run", "--control", "s", cat[0])
    control = Control(cordon.folder / "s")
    cordon.folder.chmod(0o755)
    (cordon.folder / "s").chmod(0o666)
    code = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('s'); print(s.recv(1))"
    stranger = host(*(["sudo", "-n"] if os.geteuid() else []), "setpriv", "--reuid=65534", PYTHON,
                    "-Ic", code, cwd=cordon.folder, timeout=20)
    assert stranger.expect().out == "b''\n"
    assert control.ask("status")["ok"]


def test_bad_requests_get_errors_and_harm_nothing(cordon, cat):
    process = cordon.start("run", "--control", "s", cat[0])
    control = Control(cordon.folder / "s")
    for line, code in [
            (b"stop", "bad_json"), (b"[]", "bad_json"), (b"\xff\0", "bad_json"),
            (b'{"op":"stop","op":"stop"}', "bad_json"), (b"[" * 100_000, "bad_json"),
            (b"{}", "bad_request"), (b'{"op":"stop\\u0000"}', "bad_request"),
            (b'{"op":"stop","now":1}', "bad_request"), (b'{"op":"stop","op req":1}', "bad_request"),
            (b'{"op":"approve","id":"1"}', "bad_request"), (b'{"op":"step"}', "unknown_op"),
            (b'{"op":"deny","id":1}', "not_found"), (b'{"op":"revoke","grant":"x"}', "not_found"),
            (b'{"op":"band","name":"x"}', "not_found"),
            (b"x" * (65 << 20) + b'{"op":"stop"}', "too_large")]:
        control.socket.sendall(b"\r\n" + line + b"\n")
        assert control.reply()["error"]["code"] == code
    assert control.ask("status")["ok"]
    assert finish(process, "alive").expect().out == "alive"


def test_every_request_of_a_flood_is_answered_even_after_a_half_close(cordon, cat):
    cordon.start("run", "--control", "s", cat[0])
    control = Control(cordon.folder / "s")

    def flood():
        control.socket.sendall(b"\n".join(b'{"op":"status","req":%d}' % n for n in range(20_000)))
        control.socket.shutdown(socket.SHUT_WR)

    threading.Thread(target=flood).start()
    assert [json.loads(line)["req"] for line in control.lines] == list(range(20_000))


def test_client_that_never_reads_holds_up_nothing(cordon, cat):
    process = cordon.start("run", "--control", "s", "--limit", f"time={LEEWAY}s", cat[0])
    with pytest.raises(ConnectionError):
        Control(cordon.folder / "s").socket.sendall(b'{"op":"status"}\n' * 1_000_000)
    assert process.wait() == 124


def test_seventeenth_client_is_turned_away_until_one_leaves(cordon, cat):
    cordon.start("run", "--control", "s", cat[0])
    clients = [Control(cordon.folder / "s") for _ in range(17)]
    assert clients[16].reply()["error"]["code"] == "busy"
    clients[0].socket.shutdown(socket.SHUT_WR)
    assert clients[0].lines.read() == b""
    assert Control(cordon.folder / "s").ask("status")["ok"]


def test_only_a_dead_socket_is_replaced(cordon, cat):
    cordon.write("file", "mine")
    cordon.run("--control", "file", cat[0]).expect(125)
    assert (cordon.folder / "file").read_text() == "mine"
    assert "bytes" in cordon.run("--control", "s" * 200, cat[0]).expect(125).err
    first = cordon.start("run", "--control", "s", cat[0])
    wait_until((cordon.folder / "s").exists)
    assert "in use" in cordon.run("--control", "s", cat[0]).expect(125).err
    assert Control(cordon.folder / "s").ask("status")["ok"]
    first.kill()
    first.wait()
    cordon.run("--control", "s", cat[0]).expect()


def test_revoke_cuts_open_connections_and_waiting_writes(task, mock):
    arrived = threading.Event()
    mock.routes["/open/slow"] = lambda handler: (arrived.set(), handler.rfile.read(1))
    control = task.start_controlled()
    task.send("GET /open/slow")
    task.send("POST /a x")
    assert arrived.wait(TIMEOUT) and control.event()["id"] == 1
    assert control.ask("revoke", grant="api") == {"ok": True}
    assert not any(task.answer().startswith("200") for _ in range(2))
    assert not control.ask("approve", id=1)["ok"]
    assert not task.request("GET /open/b").startswith("200")
    assert control.ask("status")["grants"]["api"]["revoked"]
    assert task.seen() == ["GET /open/slow"] and len(task.records("revoke")) == 1


def test_band_moves_the_task(task):
    task.configure(bands={"observe": ["api.read"], "act": ["api"]}, start_band="observe")
    control = task.start_controlled("--approver", "true")
    for band, status in ("observe", "403"), ("act", "200"), ("observe", "403"):
        assert control.ask("band", name=band)["ok"] and control.ask("status")["band"] == band
        assert task.request("POST /a x").startswith(status)
    assert task.seen() == ["POST /a"]

"""`cordon steps`: how steps end, and rolling back."""

import base64
import json
import os
import random
import signal

import pytest

from harness import BUILD, BUSYBOX, LEEWAY
from processes import children_of
from steps import EXAMPLES, Steps, cells_spec, plain_python_spec

MIB = 1 << 20
STEPS_KEPT = 256


@pytest.fixture(scope="module")
def cells(module_cordon):
    return module_cordon.build(cells_spec(module_cordon, "os", "sys", "time"))[0]


@pytest.fixture(scope="module")
def shell(module_cordon):
    return module_cordon.build(module_cordon.shell_spec(args=["sh"]))[0]


@pytest.mark.svm_quick
def test_rollback_leaves_no_stale_mapping_or_vector_register(cordon):
    cordon.write("probe", (BUILD / "tests/probe.elf").read_bytes())
    steps = Steps(cordon, cordon.spec(BUSYBOX, kernel="probe"), "--", "window")
    for digit in "123":
        assert steps.value(digit) == digit * 2
        steps.rollback(0)
    for step in 2, 1, 3, 1:
        steps.rollback(step)
        assert steps.value("?") == str(step) * 2
    steps.finish()


@pytest.mark.svm_quick
def test_shell_survives_exit_overrun_and_resume(cordon, shell):
    steps = Steps(cordon, shell)
    assert steps.ready == {"event": "ready", "step": 0}
    steps.value("x=1; echo kept >/tmp/file\n")
    assert steps.step("x=2; rm /tmp/file; exit 3\n")["exit"] == 3
    steps.rollback(1)
    assert steps.step("x=3; while :; do :; done\n", timeout="50ms")["ended_by"] == "timeout"
    steps.rollback(1)
    steps.ok("save", path="saved")
    steps.finish()
    resumed = cordon.run("--from", "saved", shell, input="echo $x; cat /tmp/file\n")
    assert resumed.expect().out == "1\nkept\n"


COMPANY = """
import hashlib, queue, subprocess, threading
child = subprocess.Popen([sys.executable, "-uSc", "total = 0\\nwhile 1: "
                          "total += int(input()); print(total)"], stdin=-1, stdout=-1, bufsize=0)
asked, told = queue.Queue(), queue.Queue()
def count(total=0):
    while True:
        told.put(total := total + asked.get())
def tick():
    while True:
        time.sleep(0.005)
for work in count, tick:
    threading.Thread(target=work, daemon=True).start()
def add(n):
    child.stdin.write(b"%d\\n" % n)
    asked.put(n)
    return int(child.stdout.readline()), told.get()
os.makedirs("/tmp/work"); os.chdir("/tmp/work"); blobs = []
def state():
    files = [(name, open(name).read()) for name in sorted(os.listdir())]
    return add(0), hashlib.sha1(repr(files).encode() + b"".join(blobs)).hexdigest()
"""


@pytest.mark.parametrize("rounds", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_every_step_comes_back_exactly(cordon, cells, rounds):
    steps = Steps(cordon, cells)
    steps.value(COMPANY)
    states = {}
    for n in range(20):
        reply = steps.step(f"add({n}); blobs.append(os.urandom(20000))\n"
                           f"open('{n % 7}', 'a').write('{n}' * 3000); state()")
        states[reply["step"]] = reply["stdout"].strip()
    assert len(set(states.values())) == 20 and "(190, 190)" in states[21]

    order, memory = random.Random(1), []
    for _ in range(rounds // len(states)):
        for step in order.sample(list(states), len(states)):
            steps.rollback(step)
            seen = steps.value("print(state()); add(5); blobs.clear(); os.remove('0')")
            assert seen == states[step]
        memory.append(steps.monitor_memory())
    if rounds > 2 * STEPS_KEPT:
        assert memory[-1] < 1.05 * memory[len(memory) // 2], memory
    steps.finish()


def test_how_steps_end(cordon, cells):
    steps = Steps(cordon, cells)
    assert steps.value("time.sleep(0.05); 'slept'") == "'slept'"
    marked = steps.step("print('a', flush=True); print('END', flush=True)\nwhile 1: pass",
                        until="a\nEND")
    assert (marked["ended_by"], marked["step"]) == ("until", 2)
    late = steps.step("unread", timeout=0.05)
    assert (late["ended_by"], late["unread"]) == ("timeout", 6)
    steps.rollback(1)
    assert steps.step("pass", until="never", timeout="50ms")["ended_by"] == "timeout"
    assert steps.value(f"len('{'x' * 300_000}')") == "300000"

    flood = steps.step("sys.stdout.buffer.write(bytes(range(256)) * 80_000); 0")
    rest = steps.step("")
    assert (flood["ended_by"], rest["ended_by"]) == ("full", "idle")
    assert b"".join(base64.b64decode(reply["stdout_base64"]) for reply in (flood, rest)) == (
        bytes(range(256)) * 80_000 + b"0\n")


@pytest.mark.parametrize("cell, ended_by, status", [
    ("os._exit(7)", "exit", 7), ("os.abort()", "signal", 134),
    ("keep = [bytearray(1 << 20) * 1 for _ in range(999)]", "limit", 137)])
def test_rollback_after_the_end(cordon, cells, cell, ended_by, status):
    steps = Steps(cordon, "--limit", "memory=64MiB", cells)
    steps.value("x = 1")
    reply = steps.step(cell)
    assert (reply["ended_by"], reply["exit"]) == (ended_by, status)
    assert steps.error("step", input="x") == "ended"
    assert steps.error("save", path="saved") == "refused"
    assert steps.error("rollback", step=2) == "not_found"
    steps.rollback(1)
    assert steps.value("x") == "1"
    assert steps.step(cell)["step"] == 4
    assert steps.finish(status)[-1]["ended_by"] == ended_by


def test_rollback_after_the_kernel_crashes(cordon):
    cordon.write("probe", (BUILD / "tests/probe.elf").read_bytes())
    steps = Steps(cordon, cordon.spec(BUSYBOX, kernel="probe"), "--", "window")
    assert "triple fault" in steps.step("?")["message"]
    steps.rollback(0)
    assert steps.value("1") == "11"


def test_limits_are_not_rolled_back(cordon, shell):
    steps = Steps(cordon, "--limit", "output=4KiB", shell)
    steps.step("head -c 3000 /dev/zero\n")
    steps.rollback(0)
    reply = steps.step("head -c 3000 /dev/zero\n")
    assert (reply["limit"], len(reply["stdout"])) == ("output", 1096)
    steps.finish(137)


def test_malformed_requests_harm_nothing(cordon, shell):
    steps = Steps(cordon, shell)
    steps.value("x=1\n")
    for op, members in [
            ("step", {}), ("step", {"input": 1}), ("step", {"input_base64": "!"}),
            ("step", {"input": "x=2\n", "until": ""}), ("step", {"input": "x=2\n", "timeout": -1}),
            ("step", {"input": "x=2\n", "timeout": "soon"}), ("step", {"input": "", "other": 1}),
            ("rollback", {}), ("rollback", {"step": "1"}), ("save", {}), ("save", {"path": "a/"})]:
        assert steps.error(op, **members) == "bad_request", members
    assert steps.error("rollback", step=-1) == steps.error("rollback", step=9) == "not_found"
    precious = cordon.write("precious", "text")
    for path in "absent/saved", precious:
        assert steps.error("save", path=path) == "refused"
    assert precious.read_text() == "text"
    steps.send("{")
    assert steps.read()["error"]["code"] == "bad_json"
    assert steps.step("echo $x\n")["stdout"] == "1\n"


def test_queue_is_served_before_stdin_closes(cordon, shell):
    requests = [{"op": "step", "input": "trap 'echo bye' EXIT; x=1\n"},
                {"op": "step", "input": "x=2\n"}, {"op": "rollback", "step": 1},
                {"op": "step", "input_base64": base64.b64encode(b"echo $x\n").decode(), "req": 4}]
    outcome = cordon("steps", shell, input="\n".join(map(json.dumps, requests))).expect()
    *_, last, output, end = lines = [json.loads(line) for line in outcome.out.splitlines()]
    assert [line["step"] for line in lines[:5]] == [0, 1, 2, 1, 3]
    assert (last["req"], last["stdout"], output["stdout"], end["event"]) == (
        4, "1\n", "bye\n", "end")


def test_ready_comes_before_any_reply(cordon, shell):
    lines = cordon("steps", shell, input='{"op":"status"}\n{\n').expect().out.splitlines()
    assert [json.loads(line).get("ok") for line in lines] == [None, True, False, None]


def test_program_that_never_waits(cordon, shell):
    # From a file, the request is sure to be there before the program ends.
    with cordon.write("request", '{"op":"step","input":""}').open() as request:
        outcome = cordon("steps", shell, "--", "-c", "echo hello; exit 4", stdin=request)
    output, reply, end = map(json.loads, outcome.expect(4).out.splitlines())
    assert (output["stdout"], reply["error"]["code"], end["exit"]) == ("hello\n", "ended", 4)


def test_stop_answers_the_step_that_runs(cordon, shell):
    steps = Steps(cordon, shell)
    steps.send('{"op":"step","input":"sleep 999\\n"}\n{"op":"rollback","step":0}')
    assert steps.ok("status")["state"] == "running"
    steps.ok("stop")
    step, rollback, _ = steps.read(), steps.read(), steps.read()
    assert (step["ended_by"], rollback["error"]["code"]) == ("stop", "ended")


def test_steps_in_use_outlast_the_others(cordon, shell):
    steps = Steps(cordon, shell)
    steps.value("x=1\n")
    for _ in range(STEPS_KEPT):
        steps.value("x=2\n")
        steps.rollback(1)
    assert steps.error("rollback", step=2) == "not_found"
    steps.rollback(0)


def test_oldest_steps_go_when_memory_is_short(cordon, shell):
    steps = Steps(cordon, "--limit", "memory=16MiB", shell)
    fill = "head -c 6000000 /dev/urandom >/tmp/file; md5sum /tmp/file\n"
    sums = [steps.value(fill) for _ in range(9)]
    assert steps.monitor_memory() < 3 * 16 * MIB + 8 * MIB
    assert steps.error("rollback", step=1) == "not_found"
    for step in 8, 9:
        steps.rollback(step)
        assert steps.value("md5sum /tmp/file\n") == sums[step - 1]
    steps.rollback(0)


def test_files_and_disks_follow_the_steps(cordon):
    cordon.write("data/given", "given\n")
    raw = cordon.write("raw", b"o" * 8192)
    spec = cordon.shell_spec(args=["sh"], limits={"memory": "32MiB"}, grants={
        "data": {"input": "/in"}, "out": {"output": "/out", "size": "256MiB"},
        "raw": {"disk": "/dev/vdb", "write": True}})
    steps = Steps(cordon, "--bind", "data=data", "--bind", "out=out", "--bind", "raw=raw", spec)
    write = "echo {} | dd of=/dev/vdb conv=notrunc,fsync 2>/dev/null\n"
    steps.value("cp /in/given /out; yes 1 | head -c 40000000 >/out/big; " + write.format(1))
    steps.value("yes 2 | head -c 40000000 >/out/big; " + write.format(2))
    assert raw.read_bytes()[:3] == b"2\no"
    assert steps.step("touch /out/abandoned; exit 1\n")["exit"] == 1
    steps.rollback(0)
    assert raw.read_bytes() == b"o" * 8192
    steps.rollback(1)
    assert steps.step("exit 2\n")["exit"] == 2
    steps.finish(2)
    assert raw.read_bytes()[:3] == b"1\no"
    assert {path.name: path.read_bytes() for path in (cordon.folder / "out").iterdir()} == {
        "given": b"given\n", "big": b"1\n" * 20_000_000}


def test_disk_changes_past_the_cap_cost_only_history(cordon):
    spec = cordon.shell_spec(args=["sh"], limits={"memory": "16MiB"},
                             grants={"out": {"output": "/out", "size": "256MiB"}})
    steps = Steps(cordon, "--bind", "out=out", spec)
    total = steps.value("head -c 50000000 /dev/urandom >/out/big; md5sum /out/big\n")
    assert steps.error("rollback", step=0) == "not_found"
    steps.value("dd if=/dev/zero of=/out/big bs=1M count=18 conv=notrunc 2>/dev/null\n")
    steps.rollback(1)
    assert steps.value("md5sum /out/big\n") == total


def test_rollback_reports_writes_and_rewinds_no_authority(cordon, mock):
    spec = cells_spec(cordon, "http.client", grants={
        "api": mock.grant(cordon, read=["GET /**"], write=["POST /**"])})
    steps = Steps(cordon, "--trust", "--log", "log", spec)
    steps.value(f"link = http.client.HTTPConnection('{mock.name}', {mock.port})\n"
                "def ask(method): link.request(method, '/a', ''); reply = link.getresponse();"
                " reply.read(); return reply.status")
    assert steps.value("ask('GET')") == "200"
    steps.approve = True
    assert steps.value("ask('POST')") == "200"
    assert steps.rollback(3) == []
    write, = steps.rollback(2)
    assert (write["method"], write["url"], write["step"], write["digest"]) == (
        "POST", f"{mock.url}/a", 3, steps.approvals[0]["digest"])

    assert "Error" in steps.step("ask('GET')")["stderr"], "the old connection must be reset"
    steps.approve = False
    assert steps.value("link.close(); ask('POST')") == "403"
    assert len(steps.approvals) == 2
    steps.ok("revoke", grant="api")
    steps.rollback(1)
    assert steps.step("ask('GET')")["stdout"] != "200\n"
    steps.finish()
    assert [request.method for request in mock.requests] == ["GET", "POST"]
    records = map(json.loads, (cordon.folder / "log").read_text().splitlines())
    assert [record["decision"] for record in records if record["event"] == "approval"] == [
        "approved", "denied"]
    cordon("log", "verify", "log").expect()


def test_step_lasts_while_a_request_is_in_flight(cordon, mock):
    spec = plain_python_spec(cordon, "threading", "urllib.request",
                             grants={"api": mock.grant(cordon, write=["POST /**"])})
    steps = Steps(cordon, "--trust", spec)
    steps.approve = True
    assert steps.value(f"""
def post(): print(urllib.request.urlopen('{mock.url}/a', b'').status, flush=True)
threading.Thread(target=post).start()""") == "200"


def test_step_lasts_while_the_gateway_is_kept_from_running(cordon, mock):
    spec = plain_python_spec(cordon, "threading", "urllib.request",
                             grants={"api": mock.grant(cordon, read=["GET /**"])})
    steps = Steps(cordon, "--trust", spec)
    gateway = children_of(steps.process.pid)["cordon-gateway"]
    os.kill(gateway, signal.SIGSTOP)
    assert steps.step(f"""
def get(): print(urllib.request.urlopen('{mock.url}/a').status, flush=True)
threading.Thread(target=get).start()""", timeout=LEEWAY)["ended_by"] == "timeout"
    os.kill(gateway, signal.SIGCONT)
    assert steps.value("") == "200"


def test_python_example(cordon):
    steps = Steps(cordon, EXAMPLES / "cells-python/cordon.yaml")
    steps.value("import random; random.seed(1)")
    assert steps.value("random.random()") == repr(random.Random(1).random())
    assert steps.step("1 / 0")["stderr"].endswith("ZeroDivisionError: division by zero\n")
    steps.finish()


def test_a_step_times_out_while_the_broker_is_stuck(cordon, mock):
    spec = cordon.shell_spec(args=["sh"], grants={"api": mock.grant(cordon, read=["GET /**"])})
    steps = Steps(cordon, "--trust", spec)
    broker = children_of(steps.process.pid)["cordon-broker"]
    os.kill(broker, signal.SIGSTOP)
    assert steps.step("x=1\n", timeout="100ms")["ended_by"] == "timeout"
    os.kill(broker, signal.SIGCONT)
    assert steps.value("echo $x\n") == "1"
    steps.finish()

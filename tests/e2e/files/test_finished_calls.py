"""In steps, a Sandbox and MCP, what a finished call wrote to an output or a volume is never lost.

Each test's first call writes `kept` to both. Where a later call does not finish, it first removes
those files, so the state that the guest is left in will not do.
"""

import json
import os
import signal
import subprocess
import sys

import pytest

from file_grants import INPUT, OUTPUT, VOLUME, contents, run
from harness import BUSYBOX, LEEWAY, PYTHON, ROOT, TIMEOUT, finish, start, wait_until
from steps import Steps

sys.path.insert(0, str(ROOT / "clients/python"))
import cordon as api  # noqa: E402

WRITE = "echo kept | tee /out/f > /vol/f\n"
UNDO = "rm /out/f /vol/f; "
SPIN = "while :; do :; done\n"
BINDINGS = ["--bind=o=out", "--bind=v=vol"]


@pytest.fixture(autouse=True)
def as_the_user(cordon, monkeypatch):
    for name in "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "CORDON_PROGRAM":
        monkeypatch.delenv(name, raising=False)
    for name, value in cordon.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cordon.folder)


def shell(cordon, afterwards=":", grants=None, **limits):
    script = f'while read -r line; do eval "$line"; done; {afterwards}'
    return cordon.spec(BUSYBOX, args=["sh", "-c", script], spawn=True, limits=limits,
                       grants=grants or {"o": OUTPUT, "v": VOLUME})


def read_volume(cordon, folder="vol"):
    return run(cordon, "cat /vol/*", v=(VOLUME, folder)).expect().out


def assert_kept(cordon):
    assert contents(cordon.folder / "out") == {"f": b"kept\n"}
    assert read_volume(cordon) == "kept\n"


@pytest.mark.parametrize("rest, limits, status", [
    (SPIN, {"time": f"{2 * LEEWAY}s"}, 124),
    ("yes\n", {"output": "1K"}, 137),
    ("exec awk 'BEGIN { for (s = 1; ; s = s s); }'\n", {"memory": "32M"}, 137),
])
def test_a_later_limit_loses_nothing(cordon, rest, limits, status):
    steps = Steps(cordon, *BINDINGS, shell(cordon, **limits))
    steps.step(WRITE)
    assert steps.step(UNDO + rest)["ended_by"] == "limit"
    steps.finish(status)
    assert_kept(cordon)


@pytest.mark.parametrize("then", [None, UNDO + "echo; " + SPIN, "exit 1\n"])
def test_sigterm_loses_nothing(cordon, then):
    steps = Steps(cordon, *BINDINGS, shell(cordon))
    steps.step(WRITE)
    if then:
        steps.step(then, timeout=0.3, provisional=True)
    steps.process.terminate()
    assert steps.process.wait() == 143
    assert_kept(cordon)


def test_a_step_that_timed_out_is_kept_unless_it_was_provisional(cordon):
    steps = Steps(cordon, *BINDINGS, shell(cordon))
    steps.step(WRITE.strip() + "; echo done; " + SPIN, until="done")
    assert steps.step("", timeout=0.01)["ended_by"] == "timeout"
    steps.ok("stop")
    steps.process.wait()
    assert_kept(cordon)


def test_a_limit_after_the_end_of_input_loses_nothing(cordon):
    steps = Steps(cordon, *BINDINGS, shell(cordon, SPIN, time=f"{2 * LEEWAY}s"))
    steps.step(WRITE)
    steps.finish(124)
    assert_kept(cordon)


def test_an_unfinished_first_step_leaves_its_output_and_the_old_volume(cordon):
    run(cordon, "echo kept > /vol/f", v=(VOLUME, "vol")).expect()
    steps = Steps(cordon, *BINDINGS, shell(cordon, output="1K"))
    steps.step("echo kept > /out/f; rm /vol/f; yes\n")
    steps.finish(137)
    assert_kept(cordon)


def test_the_last_finished_step_outlasts_all_others(cordon):
    steps = Steps(cordon, *BINDINGS, shell(cordon))
    finished = steps.step(WRITE)["step"]
    first = steps.step(UNDO + "sleep 1000\n", timeout=0.3, provisional=True)["step"]
    for _ in range(260):
        steps.step("", timeout=0.001, provisional=True)
    assert steps.error("rollback", step=first) == "not_found"
    steps.rollback(finished)
    steps.finish()
    assert_kept(cordon)


def sandbox(cordon, **limits):
    return api.Sandbox(shell(cordon, **limits), bind={"o": "out", "v": "vol"})


def test_a_time_out_that_leaves_the_with_block_loses_nothing(cordon):
    with pytest.raises(api.Timeout), sandbox(cordon) as box:
        box.step(WRITE)
        box.step(UNDO + SPIN, timeout=0.3)
    assert_kept(cordon)


def test_a_limit_that_leaves_the_with_block_loses_nothing(cordon):
    with pytest.raises(api.LimitExceeded), sandbox(cordon, output="1K") as box:
        box.step(WRITE)
        box.step(UNDO + "yes\n")
    assert_kept(cordon)


@pytest.mark.parametrize("end", ["pass", "os.kill(os.getpid(), 15)", "os.kill(os.getpid(), 9)"])
def test_a_python_program_that_ends_with_its_sandbox_open_loses_nothing(cordon, end):
    code = (f"import os, cordon\nbox = cordon.Sandbox({str(shell(cordon, SPIN))!r}, "
            f"bind=dict(o='out', v='vol')).start()\nbox.step({WRITE!r})\n{end}")
    finish(start([PYTHON, "-c", code], env={**cordon.env, "PYTHONPATH": ROOT / "clients/python"}))
    wait_until(lambda: (cordon.folder / "vol/files.erofs").exists())
    wait_until(lambda: run(cordon, "true", v=(VOLUME, "vol")).status == 0)
    assert_kept(cordon)


def call(server, code):
    request = {"jsonrpc": "2.0", "id": code, "method": "tools/call",
               "params": {"name": "run", "arguments": {"code": code, "timeout": TIMEOUT}}}
    server.stdin.write(json.dumps(request).encode() + b"\n")
    server.stdin.flush()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("is_in_a_call", [False, True])
def test_an_mcp_client_that_leaves_as_they_do_loses_nothing(cordon, is_in_a_call, number):
    """They close stdin and then signal. This program does not end with its input."""
    server = cordon.start("mcp", *BINDINGS, shell(cordon, SPIN))
    call(server, WRITE)
    assert not json.loads(server.stdout.readline())["result"]["isError"]
    if is_in_a_call:
        call(server, UNDO + SPIN)
    server.stdin.close()
    pytest.raises(subprocess.TimeoutExpired, server.wait, 1.5 if is_in_a_call else 0.2)
    server.send_signal(number)
    server.stderr.read()  # cordon holds it too
    assert_kept(cordon)


def test_a_fork_is_its_parents_state_whatever_the_host_holds(cordon):
    cordon.write("repo/a", "old\n")
    cordon.write("repo/unread", "first\n")
    run(cordon, "echo stored > /vol/f", v=(VOLUME, "vol")).expect()
    spec = shell(cordon, grants={"repo": INPUT, "v": VOLUME})
    with api.Sandbox(spec, bind={"repo": "repo", "v": "vol"}) as box:
        box.step("echo edited > /in/a\n")
        cordon.write("repo/added", "")
        cordon.write("repo/unread", "second\n")
        with box.fork(bind={"v": "twin"}) as twin:
            os.rename("repo", "moved")
            twin.step("echo more >> /vol/f\n")
            with twin.fork(bind={"v": "third"}) as third:
                assert third.step("cat /in/* /vol/*\n").text == "edited\nfirst\nstored\nmore\n"
        with box.fork(bind={"v": "untouched", "repo": "moved"}) as rebound:
            assert rebound.step("cat /in/*\n").text == "old\nsecond\n"
    assert [read_volume(cordon, name) for name in ("vol", "twin", "untouched")] == [
        "stored\n", "stored\nmore\n", "stored\n"]

"""What the launcher does for a network grant: trust, secrets, the log and loud denials."""

import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, CORDON, LEEWAY, finish, host, start, wait_until
from processes import children_of
from terminal import Terminal

BEARER = {"secret": {"header": "Authorization", "format": "Bearer {}"}}
TOKEN = "hunter2-hunter2"


def test_network_needs_the_operators_word(task, cordon):
    image, digest = cordon.build(task.spec)
    refusal = cordon.run(image, input="y\nGET /open/a\n").expect(125)
    assert f"--digest {digest}" in refusal.err and task.seen() == []
    assert cordon.run("--digest", digest, image, input="GET /open/a").expect().out[:3] == "200"


@pytest.mark.parametrize("reply, status", [("y", 0), ("", 125), ("no", 125)])
def test_terminal_is_asked_for_trust(task, cordon, mock, reply, status):
    task.configure(grants={"db": {"tcp": "db.test:1"}})
    with Terminal(cordon) as terminal:
        terminal.type("y\r")
        process = terminal.start("run", "--without", "db", task.spec, stdin=subprocess.PIPE)
        shown = terminal.expect("[y/N] ")
        assert mock.url in shown and "/open/**" in shown and "db.test" not in shown
        terminal.type(reply + "\r")
        finish(process, "GET /open/a").expect(status)
    assert len(task.seen()) == (status == 0)


def test_without_its_grant_a_task_starts_no_helper_and_needs_nothing(task, cordon):
    task.configure(BEARER)
    process = cordon.start("run", "--without", "api", "--control", "s", task.spec)
    assert task.connect().ask("status")["state"] == "running"
    assert list(children_of(process.pid)) == ["cordon-monitor"]


def test_default_log_is_private_and_the_result_has_its_last_hash(task, cordon):
    cordon.use_fresh_home()
    result = cordon.run("--trust", task.spec, "--", "extra", input="GET /open/a").expect().result
    task.log = Path(result["log"])
    assert task.log.parent == cordon.home / ".local/state/cordon/logs"
    assert task.log.stat().st_mode & 0o077 == 0
    first, request, response, end = task.records()
    assert (first["image"], first["backend"]) == (result["image"], result["backend"])
    assert first["args"][-1] == "extra" and "api" in first["table"]["grants"]
    assert (request["rule"], response["status"]) == ("GET /open/**", 200)
    assert end["used"] == result["used"] and end["used"]["network"]["api"]["requests"] == 1
    cordon("log", "verify", "--head", result["log_head"], task.log).expect()


def test_nothing_is_sent_once_the_log_cannot_be_written(task):
    process = task.start()
    assert task.request("GET /open/a").startswith("200")
    wait_until(lambda: task.records("response"))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (task.log.stat().st_size + 9,) * 2)
    task.send("GET /open/b")
    assert "log.jsonl" in task.finish(125).err
    assert task.seen() == ["GET /open/a"]


def test_log_must_be_writable_and_out_of_the_tasks_reach(task, cordon):
    cordon.run("--trust", "--log", "no/such", task.spec, input="GET /open/a").expect(125)
    task.configure(grants={"out": {"output": "/out", "size": "1MiB"}})
    outcome = cordon.run("--trust", "--bind", "out=out", "--log", "out/log", task.spec,
                         input="GET /open/a")
    assert "the task can write" in outcome.expect(125).err
    assert task.seen() == []


def test_denials_are_loud_and_bounded(task):
    task.start()
    for number in [0] * 30 + list(range(100)):
        assert task.request(f"GET /closed/{number}").startswith("403")
    said = task.finish().err
    assert "read:" in said and "GET /closed/19" in said and "/closed/20" not in said
    assert "110 more" in said and all(line.startswith("cordon: ") for line in said.splitlines())
    assert len(task.records("request")) == 130


def test_denial_does_not_stall_the_time_limit_behind_a_full_stderr(task):
    reader, writer = os.pipe()
    os.write(writer, bytes(65536))
    process = task.start("--limit", "time=1s", stderr=writer)
    task.send("GET /closed")
    assert process.wait() == 124
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("source", ["env:TOKEN", "file:token", "cmd:./print"])
def test_secret_reaches_the_server_and_no_other_process(task, cordon, mock, source):
    cordon.write("token", TOKEN + "\r\n")
    cordon.write("print", "#!/bin/sh\ncat token\n", 0o755)
    task.configure(BEARER)
    approver = task.script("env >inherited; cat >>inherited")
    env = {"TOKEN": TOKEN, "ALIAS": TOKEN} if source.startswith("env") else {}
    process = task.start("--secret", f"api={source}", "--approver", approver, env=env)
    answer = task.request("POST /a x")
    assert mock.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    files = [cordon.folder / "inherited", task.log]
    for pid in process.pid, *children_of(process.pid).values():
        files += [Path(f"/proc/{pid}/{name}") for name in ("cmdline", "environ")]
    for path in files:
        assert not os.access(path, os.R_OK) or TOKEN.encode() not in path.read_bytes()
    assert "PATH=" in files[0].read_text() and TOKEN not in answer + task.finish().err


def test_no_program_is_ever_executed_with_the_secret(task, cordon):
    cordon.use_fresh_home()
    task.configure(BEARER, grants={"out": {"output": "/out", "size": "1MiB"}})
    options = task.arguments("--secret", "api=env:TOKEN", "--approver", "true", "--bind", "out=out",
                             "--receipt", "receipt")
    host("strace", "-fv", "--seccomp-bpf", "-s", "999", "-o", "calls", "-e", "execve,prctl", CORDON,
         *options, input="POST /a x", cwd=cordon.folder,
         env={**cordon.env, "TOKEN": TOKEN}).expect()
    first, *calls = (cordon.folder / "calls").read_text().splitlines()
    assert TOKEN in first and not [call for call in calls if TOKEN in call]
    for name in "build", "unpack", "gateway", "broker":
        assert any(f'["cordon-{name}"' in call or f'/cordon-{name}"' in call for call in calls)
    assert any('PR_SET_NAME, "cordon-monitor"' in call for call in calls)  # which is only forked
    assert any(call.split()[0] == first.split()[0] and "PR_SET_DUMPABLE" in call for call in calls)


@pytest.mark.parametrize("secret, complaint", [
    (None, "--secret api=env:"), (f"api={TOKEN}", "never the secret itself"),
    (f"{TOKEN}=", "no grant"), ("api=env:UNSET", "not set"), ("api=file:absent", "No such file"),
    ("api=file:lines", "secret"), ("api=file:/dev/zero", "too large"), ("api=cmd:true", "empty"),
    ("api=cmd:./fails", "status 3"), ("api=cmd:cat lines", "script")])
def test_bad_secret_is_refused_and_not_quoted(task, cordon, secret, complaint):
    cordon.write("lines", f"{TOKEN}\r\nX-Forged: 1")
    cordon.write("fails", f"#!/bin/sh\necho {TOKEN}; exit 3\n", 0o755)
    task.configure(BEARER)
    outcome = cordon.run("--trust", *(["--secret", secret] if secret else []), task.spec)
    assert complaint in outcome.expect(125).err and TOKEN not in outcome.err
    assert outcome.result["ended_by"] == "refused"


def test_command_is_asked_again_before_the_expiry_and_after_a_failure(task, mock):
    task.configure(BEARER)
    brief = 3 * LEEWAY  # seconds, in which the task must start and ask once
    script = task.script(f"""echo >>runs; n=$(wc -l <runs); [ $n != 2 ] || exit 1
        printf '{{"value":"%s-%s","expires_in":%s}}' {TOKEN} $n $((n == 1 ? {brief} : 900))""")
    task.start("--secret", f"api=cmd:{script}")

    def token_seen():
        task.request("GET /open/a")
        return mock.requests[-1].headers["Authorization"]

    assert token_seen() == f"Bearer {TOKEN}-1"
    wait_until(lambda: token_seen() == f"Bearer {TOKEN}-3")
    assert task.finish().err.count("cannot renew") == 1


def test_bad_proxy_is_refused_before_the_guest_starts(task, cordon):
    outcome = cordon.run("--trust", "--proxy", "socks5://127.0.0.1:1", task.spec).expect(125)
    assert "proxy" in outcome.err and outcome.result["ended_by"] == "refused"


@pytest.mark.parametrize("helper, message", [
    ("broker", "not JSON"), ("broker", '{"type":"spawn"}'), ("broker", '{"type":"reply","req":9}'),
    ("broker", '{"type":"log","id":1,"event":"end","record":{}}'),
    ("broker", '{"type":"approval","id":1}'),
    ("gateway", '{"type":"log","id":1,"event":"request","record":{}}')])
def test_helper_that_breaks_its_protocol_ends_the_task(task, cordon, helper, message):
    image = cordon.build(task.spec)[0]
    script = f"#!/bin/sh\nprintf '\\1\\0\\0\\0%s' '{message}' >&3; exec sleep 600"
    stand_in = cordon.write(f"cordon-{helper}", script, 0o755)
    other = "cordon-gateway" if helper == "broker" else "cordon-broker"
    (cordon.folder / other).symlink_to(BUILD / other)
    launcher = shutil.copy(CORDON, cordon.folder)
    process = start([launcher, "run", "--trust", "--log", task.log, image])
    assert process.wait() == 125
    assert f"{stand_in.name} broke its protocol" in finish(process).err
    assert [record["event"] for record in task.records()] == ["start", "end"]

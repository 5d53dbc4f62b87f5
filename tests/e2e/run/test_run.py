"""`cordon run` with no grants: streams, statuses, signals, limits and the result."""

import array
import fcntl
import hashlib
import json
import os
import random
import signal
import socket
import subprocess
import termios
from pathlib import Path

import pytest

from harness import BUSYBOX, CORDON, LEEWAY, finish, host, wait_until
from processes import children_of, is_gone, status_of

PROBE = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    static char block[65536];
    const char *what = argv[1];
    int number = argc > 2 ? atoi(argv[2]) : 0;
    if (!strcmp(what, "exit")) return number;
    if (!strcmp(what, "raise")) raise(number);
    if (!strcmp(what, "fault")) *(volatile int *)0 = 1;
    if (!strcmp(what, "write")) return write(1, block, number) != number;
    while (!strcmp(what, "flood")) write(number, block, sizeof block);
    while (!strcmp(what, "hog")) memset(sbrk(1 << 20), 1, 1 << 20);
    if (!strcmp(what, "show")) {
        for (int i = 2; i < argc; i++) printf("[%s]", argv[i]);
        for (char **entry = environ; *entry; entry++) fprintf(stderr, "%s\n", *entry);
        return 0;
    }
    write(1, "up\n", 3);
    if (!strcmp(what, "read")) return read(0, block, 1) < 0;
    while (!strcmp(what, "sleep")) pause();
    for (;;) {}
}
"""


@pytest.fixture(scope="module")
def probe(module_cordon):
    spec = module_cordon.spec(module_cordon.compile(PROBE), params=["TICKET", "MODE"],
                              env={"MODE": "slow", "FIXED": "1"})
    return module_cordon.build(spec)[0]


@pytest.fixture(scope="module")
def busybox(module_cordon):
    return module_cordon.build(module_cordon.spec(BUSYBOX, limits={"memory": "1GiB"}))[0]


def start_probe(cordon, *args, **options):
    process = cordon.start("run", "--result", "result.json", *args, **options)
    assert process.stdout.read(3) == b"up\n"
    return process


def result_of(cordon):
    return json.loads((cordon.folder / "result.json").read_text())


def is_full(pipe):
    waiting = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, waiting)
    return waiting[0] > fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) - 4096


@pytest.mark.parametrize("applet, size", [
    ("sha256sum", 100_000_000), ("sort", 5_000_000), ("gzip", 5_000_000),
    pytest.param("sort", 100_000_000, marks=pytest.mark.slow),
    pytest.param("gzip", 100_000_000, marks=pytest.mark.slow)])
def test_binary_input_gives_the_hosts_bytes(cordon, busybox, applet, size):
    data = random.Random(1).randbytes(size)
    inside = cordon.run(busybox, "--", applet, input=data).expect()
    outside = host(BUSYBOX, applet, input=data).expect()
    assert hashlib.sha256(inside.stdout).digest() == hashlib.sha256(outside.stdout).digest()
    assert inside.stderr == b""
    assert inside.result["used"]["output"] == len(inside.stdout)


@pytest.mark.parametrize("blocking", [True, False])
def test_slow_reader_loses_nothing(cordon, busybox, blocking):
    data = random.Random(2).randbytes(3_000_000)
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    with cordon.write("data", data).open("rb") as source, open(reader, "rb") as output:
        process = cordon.start("run", busybox, "--", "cat", stdin=source, stdout=writer)
        got = b""
        for _ in range(3):
            wait_until(lambda: is_full(reader))
            got += output.read(100_000)
        assert os.get_blocking(writer) == blocking
        os.close(writer)
        assert got + output.read() == data
    finish(process).expect()


def test_closed_pipe_ends_the_task_quietly(cordon, probe):
    process = cordon.start("run", probe, "--", "flood", 1)
    assert process.stdout.read(10) == bytes(10)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.svm_quick
@pytest.mark.parametrize("status", [0, 1, 125, 255])
def test_exit_status_comes_through(cordon, probe, status):
    outcome = cordon.run(probe, "--", "exit", status).expect(status)
    assert (outcome.result["exit"], outcome.result["ended_by"]) == (status, "exit")
    assert outcome.stderr == b""


@pytest.mark.parametrize("args, number", [(["raise", 6], 6), (["raise", 9], 9), (["fault"], 11)])
def test_fatal_signal_comes_through(cordon, probe, args, number):
    result = cordon.run(probe, "--", *args).expect(128 + number).result
    assert (result["ended_by"], result["signal"]) == ("signal", number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_to_cordon_ends_the_task(cordon, probe, number, send):
    process = start_probe(cordon, probe, "--", "spin",
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    monitor = children_of(process.pid)["cordon-monitor"]
    send(process.pid, number)
    finish(process).expect(128 + number)
    assert result_of(cordon)["ended_by"] == "interrupt"
    assert is_gone(monitor)


def test_ignored_signals_stay_ignored(cordon, probe):
    def ignore():
        for number in signal.SIGHUP, signal.SIGCHLD:
            signal.signal(number, signal.SIG_IGN)

    process = start_probe(cordon, probe, "--", "read", preexec_fn=ignore)
    os.killpg(process.pid, signal.SIGHUP)
    finish(process, b"x").expect()


def test_nothing_outlives_kill_9_and_no_old_result_remains(cordon, probe):
    cordon.write("result.json", '{"exit": 0}')
    process = start_probe(cordon, probe, "--", "spin")
    children = children_of(process.pid)
    assert list(children) == ["cordon-monitor"]
    process.kill()
    wait_until(lambda: all(map(is_gone, children.values())))
    assert (cordon.folder / "result.json").read_text() == ""


def test_killed_monitor_is_cordons_failure(cordon, probe):
    process = start_probe(cordon, probe, "--", "spin")
    os.kill(children_of(process.pid)["cordon-monitor"], signal.SIGKILL)
    assert "monitor" in finish(process).expect(125).err
    assert result_of(cordon)["ended_by"] == "failed"


def test_monitor_is_jailed_and_inherits_nothing(cordon, probe):
    with cordon.write("private", "x").open() as private:
        process = start_probe(cordon, probe, "--", "sleep", env={"TOKEN": "hunter2"},
                              pass_fds=[private.fileno()])
    monitor = children_of(process.pid)["cordon-monitor"]
    status = status_of(monitor)
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
    if os.geteuid() == 0:
        assert not any(Path(f"/proc/{monitor}/environ").read_bytes())
        held = [os.readlink(fd) for fd in Path(f"/proc/{monitor}/fd").iterdir()]
        assert not [path for path in held if path.endswith(("private", "result.json"))]
    else:
        with pytest.raises(PermissionError):
            Path(f"/proc/{monitor}/environ").read_bytes()


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_are_not_reused(cordon, probe, closed):
    host("sh", "-c", f'exec "$@" {closed}', "sh", CORDON, "run", "--result", "result.json", probe,
         "--", "show", "noise", cwd=cordon.folder).expect()
    assert result_of(cordon)["exit"] == 0


def test_one_socket_as_every_stream(cordon, busybox):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = cordon.start("run", busybox, "--", "rev", stdin=theirs, stdout=theirs,
                               stderr=theirs)
        ours.sendall(b"abc\n")
        ours.shutdown(socket.SHUT_WR)
        finish(process).expect()
        assert ours.recv(100) == b"cba\n"


def test_input_that_is_never_read_is_left_alone(cordon, probe):
    with cordon.write("lines", "1\n2\n").open("rb", buffering=0) as lines:
        cordon.run(probe, "--", "exit", 0, stdin=lines).expect()
        assert lines.read() == b"1\n2\n"


def test_full_disk_behind_stdout_is_an_error(cordon, probe):
    with open("/dev/full", "wb") as full:
        assert "No space" in cordon.run(probe, "--", "write", 10, stdout=full).expect(125).err


@pytest.mark.parametrize("limit, args, status", [
    ("time=200ms", ["spin"], 124), ("time=200ms", ["sleep"], 124), ("memory=32MiB", ["hog"], 137),
    ("output=100KiB", ["flood", 1], 137), ("output=100KiB", ["flood", 2], 137)])
def test_limit_ends_the_task_and_is_named(cordon, probe, limit, args, status):
    name, value = limit.split("=")
    outcome = cordon.run("--limit", limit, probe, "--", *args).expect(status)
    assert (outcome.result["ended_by"], outcome.result["limit"]) == ("limit", name)
    assert f"cordon: the task reached its {name} limit of {value}" in outcome.err


def test_output_limit_is_exact(cordon, probe):
    cordon.run("--limit", "output=1KiB", probe, "--", "write", 1024).expect()
    over = cordon.run("--limit", "output=1KiB", probe, "--", "write", 1025).expect(137)
    assert len(over.stdout) == 1024


def test_time_limit_holds_when_nothing_reads_the_output(cordon, probe):
    process = cordon.start("run", "--limit", "time=300ms", probe, "--", "flood", 1,
                           stderr=subprocess.STDOUT)
    assert process.wait() == 124


def test_time_limit_holds_when_the_monitor_is_stuck(cordon, probe):
    process = start_probe(cordon, "--limit", f"time={2 * LEEWAY}s", probe, "--", "spin")
    monitor = children_of(process.pid)["cordon-monitor"]
    os.kill(monitor, signal.SIGSTOP)
    finish(process).expect(124)
    assert is_gone(monitor)


@pytest.mark.parametrize("option, value, complaint", [
    ("--limit", "time=11m", "lower"), ("--limit", "memory=1GiB", "lower"),
    ("--limit", "speed=1", "speed"), ("--limit", "cpu=101%", "100%"),
    ("--env", "FIXED=2", "params: [FIXED]"), ("--env", "TICK=1", "params: [TICK]"),
    ("--without", "repo", "no such grant"), ("--bind", "repo=.", "repo"),
    ("--digest", "sha256:" + "0" * 64, "0000"), ("--no-jail", "", "unknown option")])
def test_options_cannot_widen_and_refusals_are_results(cordon, probe, option, value, complaint):
    outcome = cordon.run(option, value, probe, "--", "spin").expect(125)
    assert outcome.stdout == b""
    assert outcome.err.startswith("cordon: ") and complaint in outcome.err
    assert (outcome.result["exit"], outcome.result["ended_by"]) == (125, "refused")
    assert complaint in outcome.result["message"]


def test_arguments_and_params_arrive_as_given(cordon, probe):
    odd = ["", "a b", "--help", "é\n", os.fsdecode(b"\xff")]
    outcome = cordon.run("--env", "TICKET=a=b $c", "--env=MODE=", probe, "--", "show", *odd)
    assert outcome.expect().stdout == b"".join(b"[%s]" % os.fsencode(word) for word in odd)
    names = ("TICKET=", "MODE=", "FIXED=")
    assert sorted(line for line in outcome.err.splitlines() if line.startswith(names)) == [
        "FIXED=1", "MODE=", "TICKET=a=b $c"]


def test_result_names_the_image_and_backend(cordon, probe):
    digest = cordon("verify", probe).expect().out
    result = cordon.run(probe, "--", "write", 7).expect().result
    assert result["version"] == 1 and result["image"] in digest
    assert result["hardware"] == (result["backend"] in ("vmx", "svm"))
    assert result["used"]["output"] == 7 and result["used"]["memory"] > 0
    strict = cordon.run("--require-hardware", probe, "--", "exit", 0)
    strict.expect(0 if result["hardware"] else 125)


def test_result_never_destroys_the_spec_and_a_bad_path_runs_nothing(cordon, probe):
    spec = cordon.spec(BUSYBOX)
    text = spec.read_text()
    cordon("run", "--result", spec).expect(125)
    cordon("run", "--result", spec.name, spec).expect(125)
    assert spec.read_text() == text
    assert cordon("run", "--result", "no/such", probe, "--", "spin").expect(125).stdout == b""
    unwritten = cordon("run", "--result", "/dev/full", probe, "--", "exit", 0)
    assert "result" in unwritten.expect(125).err


def test_bare_program(cordon):
    assert cordon.run("--", "echo", "a", "b").expect().out == "a b\n"
    assert cordon.run("--", "/no/such").expect(127).result["ended_by"] == "missing"
    assert "`cordon run -- echo`" in cordon.run("echo").expect(125).err
    assert "`cordon run -- /bin/echo`" in cordon.run("/bin/echo").expect(125).err
    text = cordon.write("text", "words")
    assert "goes after --" not in cordon.run(cordon.write("spec", "words", 0o755)).expect(125).err
    assert cordon.run("--", text).expect(126).result["ended_by"] == "cannot_run"


def test_trace_shows_system_calls_on_stderr(cordon, probe):
    outcome = cordon.run("--trace", probe, "--", "write", 3).expect()
    assert outcome.stdout == bytes(3)
    assert "write(" in outcome.err
    assert all(line.startswith("cordon:") for line in outcome.err.splitlines())


def test_no_host_file_variable_or_name_is_visible(cordon):
    private = cordon.write("private", "hunter2")
    script = f"env; uname -n; cat /proc/self/environ; ls /sys/class/net; find /home; cat {private}"
    outcome = cordon.run(cordon.shell_spec(), "--", script, env={"TOKEN": "hunter2"}).expect(1)
    assert "No such file" in outcome.err.splitlines()[-1]
    assert "hunter2" not in outcome.out and str(cordon.home) not in outcome.out
    assert socket.gethostname() not in outcome.out.split()


def test_no_network_is_visible(cordon, busybox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        outcome = cordon.run(busybox, "--", "nc", *server.getsockname())
        assert outcome.status == 1 and "refused" in outcome.err
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_second_run_sees_nothing_of_the_first(cordon):
    image, digest = cordon.build(cordon.shell_spec())
    script = "ls /tmp/mark /mark 2>/dev/null; echo x >/tmp/mark; echo x >/mark; cat /tmp/mark /mark"
    for _ in range(2):
        assert cordon.run(image, "--", script).expect().out == "x\nx\n"
    cordon("verify", "--digest", digest, image).expect()

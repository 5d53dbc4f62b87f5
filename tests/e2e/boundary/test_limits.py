"""cpu_time, cpu, disk_rate and net_rate. Load only slows a task, so it breaks no bound here."""

import contextlib
import functools
import json
import os
import queue
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, BUSYBOX, CORDON, SLOWDOWN, biting, finish, wait_until
from processes import children_of, is_gone, state_of
from servers import Server
from steps import Steps
from terminal import Terminal

MIB = 1 << 20
CREDIT = 0.1  # seconds of a rate that a task may have saved up
AMPLE_MS = int(100 * SLOWDOWN)  # CPU time that is enough to start a shell
AMPLE = f"cpu_time={AMPLE_MS}ms"
SPIN = "while :; do :; done"

FORK_BOMB = r"""
#include <sys/wait.h>
#include <unistd.h>
int main(void)
{
    write(1, "ready\n", 6);
    for (int i = 0; i < 6; i++) fork(); /* and no more, or the memory limit would end it */
    for (;; wait(0))
        if (fork() == 0) _exit(0);
}
"""


@pytest.fixture(scope="module")
def probe(module_cordon):
    module_cordon.write("probe", (BUILD / "tests/probe.elf").read_bytes())
    return module_cordon.build(module_cordon.spec(BUSYBOX, kernel="probe"))[0]


@pytest.fixture(scope="module")
def shell(module_cordon):
    return module_cordon.build(module_cordon.shell_spec(args=["sh"]))[0]


@pytest.fixture(params=["spin", "doorbell_storm", "fork_bomb"])
def hog(request, cordon, probe):
    """The last arguments of `cordon run`, for a guest that prints a line and never rests."""
    if request.param == "fork_bomb":
        return [cordon.spec(cordon.compile(FORK_BOMB), spawn=True)]
    return [probe, "--", request.param]


def cpu_seconds(pids):
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


def assert_share(launcher, share, seconds=0.6):
    """Measures the launcher and its children from outside, and sees that they still advance."""
    pids = [launcher, *children_of(launcher).values()]
    began, before = time.monotonic(), cpu_seconds(pids)
    time.sleep(seconds)
    used, window = cpu_seconds(pids) - before, time.monotonic() - began
    slices = 0.01 * len(pids)  # one slice each, and a scheduler tick by which a reading may lag
    assert used <= 1.1 * share * (window + CREDIT) + slices
    wait_until(lambda: cpu_seconds(pids) > before + used + 0.005)


def assert_rate(used, names, rate, least):
    moved = sum(used[name] for name in names)
    assert least <= moved <= 1.1 * rate * used["time_ms"] / 1000


def assert_named(outcome, limit):
    """On stderr, in the result, and in the log: when it bit, and in the last record."""
    assert outcome.err.count(f"cordon: the task is held back by its {limit} limit\n") == 1
    records = [json.loads(line) for line in Path(outcome.result["log"]).read_text().splitlines()]
    assert [record["limit"] for record in records if record["event"] == "limit"] == [limit]
    assert outcome.result["held_back_by"] == records[-1]["held_back_by"] == [limit]


def test_only_a_throttle_that_bites_is_named(cordon, probe):
    ample = "--limit", "disk_rate=1T/s", "--limit", "net_rate=1K/s"
    slowed = cordon.run(*ample, "--limit", "cpu=10%", f"--limit=cpu_time={30 * SLOWDOWN:.0f}ms",
                        "--log", cordon.folder / "log", probe, "--", "spin")
    assert_named(slowed.expect(124), "cpu")
    free = cordon.run(*ample, probe, "--", "disk_flood", 1).expect()
    assert "held back" not in free.err and "held_back_by" not in free.result


def test_the_cap_on_held_writes_is_named_after_any_number_of_denials(task):
    control = task.start_controlled()
    for number in range(25):
        assert task.request(f"GET /shut/{number}").startswith("403")
    for _ in range(64):
        task.send("POST /a x")
        assert control.event()["event"] == "approval"
    assert task.request("POST /a x").startswith("403")
    control.ask("stop")
    outcome = task.finish(143)
    outcome.result = task.result()
    assert_named(outcome, "held_writes")


def test_the_launchers_work_is_in_the_cpu_time(cordon, shell):
    steps = Steps(cordon, "--limit", AMPLE, shell)
    request = json.dumps({"op": "status", "req": list(range(20000))})
    with contextlib.suppress(BrokenPipeError):
        for _ in range(10 * AMPLE_MS):  # each takes milliseconds to parse, and no guest runs
            steps.send(request)
            if "event" in steps.read():
                break
    assert "cpu_time limit" in finish(steps.process, b"").expect(124).err


def test_cpu_time_ends_the_task_and_is_named(cordon, hog):
    outcome = cordon.run("--limit", "cpu_time=100ms", "--log", "log", *hog).expect(124)
    assert "cpu_time limit of 100ms" in outcome.err
    last = json.loads((cordon.folder / "log").read_text().splitlines()[-1])
    assert outcome.result["limit"] == last["limit"] == "cpu_time"
    assert outcome.result["used"]["cpu_ms"] >= 98


def test_sleep_costs_no_cpu_time(cordon, probe):
    outcome = cordon.run("--limit", "cpu_time=300ms", "--limit", "cpu=50%", "--limit", "time=400ms",
                         probe, "--", "sleep_for_ever")
    assert outcome.expect(124).result["limit"] == "time"


def test_cpu_share_holds(cordon, hog):
    process = cordon.start("run", "--limit", "cpu=10%", *hog)
    assert process.stdout.readline() == b"ready\n"
    assert_share(process.pid, 0.1)
    process.terminate()
    finish(process).expect(143)


def test_limits_come_from_the_spec_and_only_go_down(cordon):
    limits = {"cpu_time": "50ms", "cpu": "50%", "disk_rate": "200MiB/s", "net_rate": "50M/s"}
    spec = cordon.shell_spec(limits=limits)
    assert cordon.run(spec, "--", SPIN).expect(124).result["limit"] == "cpu_time"
    for higher in "cpu_time=51ms", "cpu=51%", "disk_rate=1G/s", "net_rate=51M/s":
        assert "only lower" in cordon.run("--limit", higher, spec, "--", ":").expect(125).err
    text = cordon("inspect", spec).expect().out
    assert all(value in text for value in ("50ms", "50%", "200MiB/s", "50MiB/s"))


def test_table_has_only_the_limits_that_were_set(cordon, shell):
    table = json.loads(cordon("inspect", "--json", shell).expect().out)["table"]
    assert sorted(table["limits"]) == ["memory", "output", "time"]


def test_disk_requests_are_late_but_done_on_return(cordon, probe):
    outcome = cordon.run("--limit", f"disk_rate={biting(50)}K/s", "--log", cordon.folder / "log",
                         probe, "--", "disk_flood", 2).expect()
    assert_named(outcome, "disk_rate")
    assert_rate(outcome.result["used"], ["disk_read"], biting(50) * 1024, 16 * MIB)


def test_one_doorbell_buys_no_burst(cordon, probe):
    """The guest offers 8 MiB at once. At this rate, the first request takes an hour to pay for."""
    process = cordon.start("run", "--result", "result", "--limit", "disk_rate=1K/s",
                           probe, "--", "disk_flood", 1, stdin=subprocess.DEVNULL)
    assert b"held back by its disk_rate limit" in process.stderr.readline()
    process.terminate()
    finish(process).expect(143)
    assert 0 < json.loads((cordon.folder / "result").read_text())["used"]["disk_read"] <= 4 * MIB


def test_outputs_count_towards_disk_rate(cordon):
    spec = cordon.shell_spec(grants={"out": {"output": "/out"}}, limits={"disk_rate": "8M/s"})
    outcome = cordon.run("--bind", "out=out", spec, "--", "yes | head -c 4194304 >/out/file")
    used = {**outcome.expect().result["used"], "exported": 4 * MIB}
    assert_rate(used, ["disk_read", "disk_written", "exported"], 8 * MIB, 4 * MIB)
    assert (cordon.folder / "out/file").read_bytes() == b"y\n" * (2 * MIB)


def test_net_rate_holds_both_ways_and_loses_nothing(cordon):
    def echo(peer):
        while data := peer.recv(65536):
            peer.sendall(data)

    data = os.urandom(MIB)
    with Server(echo) as server:
        spec = cordon.spec(BUSYBOX, args=["nc", server.name, str(server.port)],
                           grants={"echo": server.tcp_grant()},
                           limits={"net_rate": f"{biting(4)}K/s"})
        outcome = cordon.run("--trust", spec, input=data).expect()
    assert outcome.stdout == data
    assert_named(outcome, "net_rate")
    assert_rate(outcome.result["used"], ["net_sent", "net_received"], biting(4) * 1024, 2 * MIB)


@contextlib.contextmanager
def endless_download(cordon, limit, go_on=lambda: True):
    def pour(peer):
        while go_on():
            peer.sendall(bytes(MIB))
        peer.recv(1)  # the connection stays open, so that the guest sleeps and does not end

    source = r"""
    #include <netdb.h>
    #include <unistd.h>
    int main(int argc, char **argv)
    {
        static char buffer[1 << 18];
        struct addrinfo *server;
        getaddrinfo(argv[1], argv[2], &(struct addrinfo){.ai_family = AF_INET}, &server);
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(fd, server->ai_addr, server->ai_addrlen) == 0) write(1, "ready\n", 6);
        while (read(fd, buffer, sizeof buffer) > 0) {}
    }
    """
    with Server(pour) as server:
        limits = {"time": f"{30 * SLOWDOWN}s"}
        spec = cordon.spec(cordon.compile(source), args=[server.name, str(server.port)],
                           grants={"source": server.tcp_grant()}, limits=limits)
        process = cordon.start("run", "--trust", "--limit", limit, spec)
        assert process.stdout.readline() == b"ready\n"
        yield process


def test_gateway_and_broker_are_in_the_share(cordon):
    with endless_download(cordon, "cpu=25%") as process:
        assert_share(process.pid, 0.25, seconds=1.2)


def test_gateway_and_broker_are_in_the_cpu_time(cordon):
    """The download stops once the three have used the limit up together. The monitor alone is then
    far from it, so unless the others count, the task sleeps until its `time` limit."""
    limit = 4 * AMPLE_MS / 1000
    started, monitor_used = queue.Queue(), []

    @functools.cache
    def helpers():
        return children_of(started.get())

    def go_on():
        try:
            monitor_used.append(cpu_seconds([helpers()["cordon-monitor"]]))
            return cpu_seconds(helpers().values()) < 1.05 * limit
        except OSError:  # the task has ended
            return False

    with endless_download(cordon, f"cpu_time={4 * AMPLE_MS}ms", go_on) as process:
        started.put(process.pid)
        assert "cpu_time limit" in finish(process).expect(124).err
    assert 0 < max(monitor_used) < 0.9 * limit


def test_steps_are_throttled_and_a_checkpoint_resumes_under_limits(cordon, shell):
    steps = Steps(cordon, "--limit", "cpu=20%", "--limit", "disk_rate=20M/s", shell)
    assert steps.value("x=1; echo $x\n") == "1"
    steps.ok("save", path="saved")
    steps.send(json.dumps({"op": "step", "input": f"x=2; {SPIN}\n", "timeout": "700ms"}))
    pids = children_of(steps.process.pid).values()
    began, before = time.monotonic(), cpu_seconds(pids)
    assert steps.read()["ended_by"] == "timeout"
    assert cpu_seconds(pids) - before <= 1.1 * 0.2 * (time.monotonic() - began + CREDIT) + 0.02
    steps.rollback(1)
    assert steps.value("echo $x\n") == "1"
    steps.finish()
    resumed = cordon.run("--from", "saved", "--limit", AMPLE, "--limit", "cpu=50%",
                         shell, input=f"echo $x; {SPIN}\n").expect(124)
    assert (resumed.out, resumed.result["limit"]) == ("1\n", "cpu_time")


def test_cpu_time_ends_steps(cordon, shell):
    steps = Steps(cordon, "--limit", AMPLE, shell)
    assert steps.step(f"{SPIN}\n")["limit"] == "cpu_time"
    steps.finish(124)


def test_warm_starts_are_throttled(cordon, shell):
    cordon.use_fresh_home()
    for _ in "making", "using":
        outcome = cordon.run("--warm", "--limit", "cpu=25%", "--limit", AMPLE, shell,
                             input=f"echo up; {SPIN}\n").expect(124)
        assert outcome.out == "up\n"
        assert outcome.result["used"]["time_ms"] >= 0.9 * AMPLE_MS / 0.25 / 1.1


def test_a_stalled_guest_can_be_saved_in_the_middle_of_its_requests(cordon, probe):
    steps = Steps(cordon, "--limit", "disk_rate=1K/s", probe, "--", "disk_flood", 1)
    assert steps.step("x", timeout="100ms")["ended_by"] == "timeout"
    steps.ok("save", path="saved")
    assert cordon.run("--from", "saved", probe).expect().result["used"]["disk_read"] > 7 * MIB


def test_prompt_beside_a_throttled_spinner(cordon, task):
    with Terminal(cordon) as terminal:
        terminal.start(*task.arguments("--limit", "cpu=50%"))
        wait_until(terminal.is_raw)
        terminal.type("SPIN\rPOST /a x\r")
        terminal.expect("[y/N] ")
        terminal.type("y\r")
        terminal.expect("200 {")


def test_share_outlasts_ctrl_z_and_nothing_outlasts_a_kill(cordon, probe):
    with Terminal(cordon) as terminal:
        dash = terminal.start("-i", program="/bin/dash")
        terminal.type(f"{CORDON} run --limit cpu=10% {probe} -- spin\r")
        terminal.expect("ready")
        launcher = children_of(dash.pid)["cordon"]
        monitor = children_of(launcher)["cordon-monitor"]
        terminal.type("\x1a")
        terminal.expect("Stopped")
        wait_until(lambda: state_of(monitor) == "T")
        terminal.type("fg\r")
        wait_until(lambda: state_of(monitor) != "T")
        assert_share(launcher, 0.1, seconds=0.4)
        os.kill(launcher, signal.SIGKILL)
        wait_until(lambda: is_gone(monitor))

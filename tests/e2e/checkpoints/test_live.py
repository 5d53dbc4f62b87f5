"""`cordon live`, spoken to directly, with busybox's shell as the program."""

import json
import os
import select
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import BUSYBOX, LEEWAY, TIMEOUT, finish, wait_until
from processes import children_of


class Live:
    def __init__(self, cordon, *args, **popen):
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.process = cordon.start("live", "--control-fd", theirs.fileno(), *args,
                                        pass_fds=[theirs.fileno()], bufsize=0, **popen)
        self.socket.settimeout(TIMEOUT)
        self.lines = self.socket.makefile("rb", buffering=0)
        self.events = []
        self.written = self.read = 0
        self.ready = self.line()

    def line(self):
        return json.loads(self.lines.readline())

    def call(self, op, **members):
        self.socket.sendall(json.dumps({"op": op, **members}, default=str).encode() + b"\n")
        while "event" in (line := self.line()):
            self.events.append(line)
        return line

    def ok(self, op, **members):
        reply = self.call(op, **members)
        assert reply["ok"], reply
        return reply

    def event(self, name):
        while not any(event["event"] == name for event in self.events):
            self.events.append(self.line())
        found = next(event for event in self.events if event["event"] == name)
        self.events.remove(found)
        return found

    def send(self, text):
        self.written += self.process.stdin.write(text.encode() + b"\n")

    def output(self):
        line = self.process.stdout.readline()
        self.read += len(line)
        return line.decode().rstrip("\n")

    def ask(self, text):
        self.send(text)
        return self.output()

    def skip_to(self, position):
        while self.read < position:
            self.read += len(self.process.stdout.read(position - self.read))

    def finish(self, status=0):
        self.process.stdin.close()
        self.socket.shutdown(socket.SHUT_WR)
        self.outcome = finish(self.process).expect(status)
        return self.event("end")


def shell(cordon, **keys):
    return cordon.spec(BUSYBOX, args=["sh"], spawn=True, **keys)


def test_jobs_run_between_calls_and_come_back_with_a_rollback_or_a_resume(cordon):
    image, digest = cordon.build(shell(cordon))
    live = Live(cordon, image)
    assert (live.ready["event"], live.ready["image"]) == ("ready", digest)
    assert live.ask("(sleep 0.05; echo later) &") == "later"

    start = "mkfifo /tmp/in; (n=0; while read x <&3; do echo $((n += x)); done) 3<>/tmp/in &"
    assert live.ask(f"{start} echo 5 >/tmp/in") == "5"
    mark = live.ok("checkpoint")
    assert mark["at"] == {"stdin": live.written, "stdout": live.read, "stderr": 0}
    live.ok("save", path="saved")
    assert live.ask("echo 10 >/tmp/in") == "15"
    assert live.ask("kill $!; wait; echo gone") == "gone"

    for _ in range(3):
        live.ok("rollback", checkpoint=mark["checkpoint"])
        assert live.ask("echo 1 >/tmp/in") == "6"
    twin = Live(cordon, "--from", "saved", image)
    assert twin.ask("echo 2 >/tmp/in") == "7"
    assert twin.ok("checkpoint")["at"]["stdout"] == 2
    assert live.finish()["ended_by"] == twin.finish()["ended_by"] == "exit"


def test_positions_part_the_stale_bytes_from_the_new(cordon):
    live = Live(cordon, shell(cordon))
    assert live.ask("seq 1000000") == "1"
    mark = live.ok("checkpoint")
    before = "1\n"
    while len(before) < mark["at"]["stdout"]:
        before += live.process.stdout.read(mark["at"]["stdout"] - len(before)).decode()
    live.read = len(before)

    live.skip_to(live.read + 200_000)
    for _ in range(400):  # far more than the guest reads ahead
        live.send("echo stale".ljust(127))
    back = live.ok("rollback", checkpoint=mark["checkpoint"])
    assert back["at"]["stdin"] == live.written
    live.skip_to(back["at"]["stdout"])

    live.send("echo fresh")
    live.process.stdin.close()
    expected = "".join(f"{n}\n" for n in range(1, 1000001)) + "fresh\n"
    rest = b""
    while len(before) + len(rest) < len(expected) and b"stale" not in rest[-70000:]:
        rest += live.process.stdout.read(1 << 16)
    assert before + rest.decode() == expected


def test_a_checkpoint_lasts_until_it_is_released(cordon):
    live = Live(cordon, shell(cordon, limits={"memory": "32MiB"}))
    marks = []
    while True:
        live.ask(f"n={len(marks)}; head -c 12000000 /dev/urandom >/dev/shm/f; echo")
        if not (reply := live.call("checkpoint"))["ok"]:
            break
        marks.append(reply["checkpoint"])
    assert reply["error"]["code"] == "refused" and "Release one" in reply["error"]["message"]
    assert 3 <= len(marks) <= 5

    live.ok("release", checkpoint=marks[1])
    last = live.ok("checkpoint")["checkpoint"]
    for op in "release", "rollback":
        assert live.call(op, checkpoint=marks[1])["error"]["code"] == "not_found"
    for number, mark in [(0, marks[0]), (len(marks), last), (2, marks[2])]:
        live.ok("rollback", checkpoint=mark)
        assert live.ask("echo $n") == str(number)


def test_no_checkpoint_is_pushed_out_by_others(cordon):
    live = Live(cordon, shell(cordon))
    live.ask("x=first; echo")
    marks = [live.ok("checkpoint")["checkpoint"] for _ in range(256)]
    assert "256" in live.call("checkpoint")["error"]["message"]
    live.ask("x=last; echo")
    live.ok("rollback", checkpoint=marks[1])
    assert live.ask("echo $x") == "first"


@pytest.mark.parametrize("mib, fits", [(40, True), (80, False)])
def test_writes_to_a_disk_cannot_cost_a_checkpoint(cordon, mib, fits):
    content = os.urandom(mib << 20)
    disk = cordon.write("disk", content)
    spec = shell(cordon, limits={"memory": "32MiB"},
                 grants={"raw": {"disk": "/dev/vdb", "write": True}})
    live = Live(cordon, "--bind", "raw=disk", spec)
    reply = live.call("checkpoint")
    assert reply["ok"] == fits, reply
    if fits:
        live.ask(f"dd if=/dev/zero of=/dev/vdb bs=1M count={mib} conv=fsync 2>/dev/null; echo")
        assert disk.read_bytes() != content
        live.ok("rollback", checkpoint=reply["checkpoint"])
    assert disk.read_bytes() == content and live.ask("echo alive") == "alive"


def test_a_rollback_mends_a_program_that_has_ended(cordon):
    live = Live(cordon, shell(cordon))
    mark = live.ok("checkpoint")["checkpoint"]
    for _ in range(2):
        live.send("kill -9 $$")
        halted = live.event("halted")
        assert (halted["ended_by"], halted["exit"]) == ("signal", 137)
        assert live.call("checkpoint")["error"]["code"] == "ended"
        live.send("echo stale")
        assert live.ok("rollback", checkpoint=mark)["dropped"] == len("echo stale\n")
        assert live.ask("echo fresh") == "fresh"
    live.send("exit 3")
    live.event("halted")
    assert live.finish(3)["ended_by"] == "exit"


def wakeups(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(line.split()[1]) for line in status.splitlines() if "ctxt_switches" in line)


def test_idling_is_free_and_computing_is_limited(cordon):
    live = Live(cordon, shell(cordon, limits={"time": f"{LEEWAY}s"}))
    live.ask("echo")
    processes = [live.process.pid, *children_of(live.process.pid).values()]
    time.sleep(0.3)
    before = sum(map(wakeups, processes))
    time.sleep(1.2 * LEEWAY)
    assert sum(map(wakeups, processes)) - before < 10
    assert live.ok("status")["time_ms"] < 500 * LEEWAY

    live.send("while :; do :; done &")
    assert live.event("end")["limit"] == "time"


def test_only_stderr_counts_as_output(cordon):
    live = Live(cordon, shell(cordon, limits={"output": "1KiB"}))
    assert live.ready["limits"]["output"] == 1024
    assert len(live.ask("head -c 5000 /dev/zero; echo")) == 5000
    live.send("head -c 5000 /dev/zero >&2")
    assert live.event("end")["limit"] == "output"


def test_bad_descriptors_are_refused(cordon):
    spec = shell(cordon)
    with open(cordon.folder / "unbounded", "wb") as file:
        assert "pipes or sockets" in Live(cordon, spec, stdout=file).ready["message"]
    assert "needs --control-fd" in cordon("live", spec).expect(125).err
    assert "from 3 on" in cordon("live", "--control-fd=1", spec).expect(125).err
    assert "not an open stream socket" in cordon("live", "--control-fd=99", spec).expect(125).err


def test_denials_and_held_writes_reach_the_client(cordon, mock):
    grants = {"api": mock.grant(cordon, write=["POST /a"])}
    live = Live(cordon, "--trust", shell(cordon, grants=grants))
    mark = live.ok("checkpoint")["checkpoint"]
    assert "403" in live.ask(f"wget -q {mock.url}/secret 2>&1")
    assert select.select([live.socket], [], [], 0)[0], "the event comes before the guest's answer"
    denial = live.event("denial")
    assert denial["url"] == f"{mock.url}/secret" and "GET /secret" in denial["advice"]

    live.send(f"wget -qO /dev/null --post-data=x {mock.url}/a; echo $?")
    assert live.event("held")["writes"] == 1
    live.ok("approve", id=live.event("approval")["id"])
    assert live.output() == "0" and live.event("held")["writes"] == 0
    assert [write["url"] for write in live.ok("rollback", checkpoint=mark)["committed"]] == [
        f"{mock.url}/a"]
    live.finish()
    assert live.outcome.err == ""


ENDINGS = {
    "exit": (lambda live: None, 0),
    "signal": (lambda live: live.process.send_signal(signal.SIGTERM), 143),
    "stop": (lambda live: live.ok("stop"), 143),
    "deaf": (lambda live: live.send("sleep 1000"), 143),
    "limit": (lambda live: live.send("yes >&2"), 137),
    "killed": (lambda live: (live.send("kill -9 $$"), live.event("halted")), 137),
}


@pytest.mark.parametrize("how", ENDINGS)
def test_what_was_written_comes_back_however_it_ends(cordon, how):
    spec = shell(cordon, limits={"output": "1KiB"},
                 grants={"out": {"output": "/out"}, "store": {"volume": "/store"}})
    bindings = ["--bind", "out=out", "--bind", "store=store"]
    live = Live(cordon, *bindings, spec)
    live.ok("checkpoint")
    live.ask("echo kept | tee /out/a >/store/a; echo")
    end, status = ENDINGS[how]
    end(live)
    if how in ("signal", "stop", "limit"):
        wait_until(lambda: live.process.poll() is not None)
        assert live.process.returncode == status
    else:
        live.finish(status)

    assert (cordon.folder / "out/a").read_text() == "kept\n"
    again = cordon.run("--without", "out", *bindings[2:], spec, input="cat /store/a\n")
    assert again.expect().out == "kept\n"


def test_checkpoints_hold_more_scratch_than_memory_could(cordon):
    live = Live(cordon, shell(cordon, limits={"memory": "16MiB"}))
    empty = live.ok("checkpoint")["checkpoint"]
    make = "head -c 40000000 /dev/urandom | tee /tmp/big | md5sum"
    made = live.ask(make)
    full = live.ok("checkpoint")["checkpoint"]
    assert live.ask(make) != made

    live.ok("rollback", checkpoint=full)
    assert live.ask("md5sum < /tmp/big") == made
    live.ok("rollback", checkpoint=empty)
    assert live.ask("ls /tmp | wc -l") == "0"
    live.finish()

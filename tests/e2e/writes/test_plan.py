"""--plan records writes, and `cordon apply` sends each at most once."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest

from harness import BUILD, CORDON, TIMEOUT, finish, host, wait_until
from processes import children_of, status_of
from servers import Mock, mock  # noqa: F401
from terminal import Terminal

SECRET = "s3cret-t0ken-value"
BODIES = [b'{"replicas": 3}', b"\xff\0\x1b[2J" * 30000, b""]

# Sends the raw requests on stdin, and prints the body of each answer.
CLIENT = r"""
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    static char text[1 << 20];
    struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    if (getaddrinfo(argv[1], argv[2], &hints, &found))
        return 1;
    for (size_t size; scanf("%zu:", &size) == 1;) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (fread(text, 1, size, stdin) != size || connect(fd, found->ai_addr, found->ai_addrlen) ||
            write(fd, text, size) != size)
            return 2;
        text[fread(text, 1, sizeof text - 1, fdopen(fd, "r"))] = 0;
        puts(strstr(text, "\r\n\r\n") + 4);
    }
}
"""


class Planned:
    """A task that has read once and planned three writes."""

    def __init__(self, cordon, server, **keys):
        self.cordon, self.server, self.path = cordon, server, cordon.folder / "task.plan"
        grant = server.grant(cordon, read=["GET /**"], write=["POST /w/*", "DELETE /w/*"],
                             secret={"header": "Authorization", "format": "Bearer {}"})
        spec = cordon.spec(cordon.compile(CLIENT, "dynamic"), args=[server.name, str(server.port)],
                           grants={"api": grant, "out": {"output": "/out", "size": "1MiB"}}, **keys)
        self.image, _ = cordon.build(spec)
        self.options = ["--trust", "--secret", f"api=file:{cordon.write('token', SECRET, 0o600)}"]

    def record(self, *options):
        requests = [("GET /read", b""), ("POST /w/1", BODIES[0]), ("POST /w/2?x=1", BODIES[1]),
                    ("DELETE /w/3", BODIES[2]), ("PUT /w/4", b"no rule")]
        raw = [f"{line} HTTP/1.1\r\nHost: {self.server.name}:{self.server.port}\r\nX-Note: é\r\n"
               f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
               for line, body in requests]
        return self.cordon.run(*self.options, "--without", "out", "--plan", self.path, *options,
                               self.image, input=b"".join(b"%d:%s" % (len(r), r) for r in raw))

    @property
    def digest(self):
        return "sha256:" + hashlib.sha256(self.path.read_bytes()).hexdigest()

    def command(self, *options):
        return ["apply", *self.options, *options, self.image, self.path]

    def apply(self, *options):
        return self.cordon(*self.command("--plan-digest", self.digest, *options))

    @property
    def sent(self):
        return [int(seen.target[3]) for seen in self.server.requests if seen.method != "GET"]


@pytest.fixture
def plan(cordon, mock):  # noqa: F811
    planned = Planned(cordon, mock)
    planned.outcome = planned.record().expect()
    return planned


def test_writes_are_recorded_and_then_sent_once_as_they_were(plan):
    answers = [json.loads(line) for line in plan.outcome.out.splitlines() if '"error"' in line]
    assert answers[:3] == [{"error": "planned", "id": number} for number in (1, 2, 3)]
    assert answers[3]["error"] == "denied"
    assert [seen.target for seen in plan.server.requests] == ["/read"]
    assert plan.digest in plan.outcome.err
    assert SECRET not in plan.path.read_text() and plan.path.stat().st_mode & 0o077 == 0

    outcome = plan.apply("--log", "apply.log").expect()
    assert '{"replicas": 3}' in outcome.out and "\x1b" not in outcome.out
    assert [(seen.method, seen.target, seen.body) for seen in plan.server.requests[1:]] == list(
        zip(["POST", "POST", "DELETE"], ["/w/1", "/w/2?x=1", "/w/3"], BODIES))
    for seen in plan.server.requests:
        assert seen.headers["Authorization"] == f"Bearer {SECRET}"
        assert seen.headers["X-Note"].encode("latin-1").decode() == "é"
    plan.cordon("log", "verify", "apply.log").expect()
    log = (plan.cordon.folder / "apply.log").read_text()
    assert plan.digest in log and log.count('"approved"') == 3 and SECRET not in log

    plan.path = plan.cordon.write("copy.plan", plan.path.read_bytes())
    assert plan.apply().expect().out.count("applied before") == 3
    plan.apply("--resend", "1").expect(125)
    assert plan.sent == [1, 2, 3]


def test_nothing_is_sent_without_the_operators_word(plan):
    shown = plan.cordon(*plan.command()).expect(125)
    assert "/w/2?x=1" in shown.out and f"--plan-digest {plan.digest}" in shown.err
    plan.cordon(*plan.command("--plan-digest", "sha256:" + "0" * 64)).expect(125)
    image, plan.image = plan.image, plan.cordon.shell_spec()
    assert "was made by the image" in plan.apply().expect(125).err
    plan.image = image
    plan.options.remove("--trust")
    assert "--trust" in plan.apply().expect(125).err
    assert plan.sent == []


def test_an_approver_decides_each_write(plan):
    approver = plan.cordon.write("approver", "#!/bin/sh\n! grep -q DELETE\n", 0o755)
    assert "Write 3: not sent" in plan.cordon(*plan.command("--approver", approver)).expect(1).out
    assert plan.sent == [1, 2]
    plan.apply().expect()
    assert plan.sent == [1, 2, 3]


def test_a_person_approves_at_the_terminal_and_ctrl_c_loses_nothing(plan):
    with Terminal(plan.cordon) as terminal:
        terminal.start(*plan.command())
        terminal.expect("[y/N] ")
        terminal.type("y\r")
        terminal.expect("Write 1: applied")
        terminal.expect("[y/N] ")
        terminal.type("\x03")
        assert terminal.wait() == 130 and plan.sent == [1]
    plan.apply().expect()
    assert plan.sent == [1, 2, 3]


@pytest.mark.parametrize("old, new, said", [
    ("/w/1", "/admin", "not sent"),
    ("api.test", "other.test", "no open grant"),
    ("http://", "https://", "no open grant"),
    ("replicas", "REPLICAS", "not the write that was planned"),
    ('"POST"', '"GET"', "not the write that was planned"),
    ('"api"', '"out"', "not for the grant"),
    ("X-Note", "X-Note: a\\r\\nX-Other", "not sent"),
    ('"plan":1', '"plan":2', "format 2"),
    ('"task":"', '"task":"../', "not a plan"),
    ('"id":1', '"id":2', "ascend"),
    ('"id":1', '"id":70000', "ascend"),
    ('"url"', '"URL"', "no url"),
    ('{"exit":0}\n', "", "no last line"),
])
def test_an_edited_plan_sends_nothing(plan, old, new, said):
    assert old in plan.path.read_text()
    plan.path.write_text(plan.path.read_text().replace(old, new, 1))
    outcome = plan.apply()
    assert outcome.status in (1, 125) and said in outcome.out + outcome.err
    assert len(plan.server.requests) == 1


def test_a_deleted_line_drops_its_write(plan):
    lines = plan.path.read_text().splitlines(keepends=True)
    plan.path.write_text("".join(lines[:2] + lines[3:]))
    plan.apply().expect()
    assert plan.sent == [1, 3]


def hang_up(handler):
    handler.close_connection = True


@pytest.mark.parametrize("route, said", [
    (lambda handler: handler.reply(503, b"busy", {"Cordon-Outcome": "not-sent"}), "503: busy"),
    (hang_up, "outcome is unknown"),
])
def test_a_bad_outcome_stops_the_plan_and_is_never_repeated_unasked(plan, route, said):
    plan.server.routes["/w/2"] = route
    assert said in plan.apply().expect(1).out
    assert plan.sent == [1, 2]
    del plan.server.routes["/w/2"]
    for _ in range(2):
        assert "--resend 2" in plan.apply().expect(1).err
        assert plan.sent == [1, 2]
    plan.apply("--resend", "2").expect()
    assert plan.sent == [1, 2, 2, 3]


def test_a_failed_write_holds_back_the_rest_until_it_is_dropped(plan):
    plan.server.routes["/w/1"] = lambda handler: handler.reply(401, b"")
    plan.apply().expect(1)
    plan.apply("--resend", "1").expect(1)
    plan.cordon(*plan.command("--drop", "1")).expect(125)
    for options in ["--drop", "4"], ["--drop", "1", "--resend", "1"], ["--resend", "2"]:
        plan.apply(*options).expect(125)
    plan.apply().expect(1)
    assert plan.sent == [1, 1]

    assert "Write 1: dropped" in plan.apply("--drop", "1", "--log", "log").expect().out
    assert "dropped write 1" in plan.cordon("log", "show", "log").expect().out
    plan.apply().expect()
    plan.apply("--drop", "2").expect(125)
    assert plan.sent == [1, 1, 2, 3]


def test_the_plan_and_the_answers_are_read_in_a_jail(plan):
    release = threading.Event()
    plan.server.routes["/w/1"] = lambda handler: release.wait(TIMEOUT) and handler.echo()
    process = plan.cordon.start(*plan.command("--plan-digest", plan.digest),
                                stdout=subprocess.DEVNULL)
    wait_until(lambda: plan.sent == [1])
    assert os.readlink(f"/proc/{process.pid}/exe") == str(CORDON)
    helpers = children_of(process.pid)
    assert set(helpers) == {"cordon-courier", "cordon-broker"}
    filters = int(status_of(process.pid)["Seccomp_filters"])
    assert all(int(status_of(pid)["Seccomp_filters"]) > filters for pid in helpers.values())
    release.set()
    finish(process).expect()


def test_a_write_that_never_left_is_sent_next_time(cordon):
    with Mock() as server:
        plan = Planned(cordon, server)
        plan.record().expect()
        server.shutdown()
        server.socket.shutdown(0)  # refuses connections, and keeps the port
        assert "Write 1: not sent" in plan.apply().expect(1).out
        assert "sent before" not in plan.apply().expect(1).out


@pytest.mark.parametrize("victim", ["cordon", "cordon-broker", "cordon-courier"])
def test_a_kill_while_a_write_is_out_leaves_it_unknown(plan, victim):
    release = threading.Event()
    plan.server.routes["/w/2"] = lambda handler: release.wait(TIMEOUT)
    process = plan.cordon.start(*plan.command("--plan-digest", plan.digest))
    reader = threading.Thread(target=finish, args=(process,))
    reader.start()
    wait_until(lambda: plan.sent == [1, 2])
    assert "another cordon" in plan.apply().expect(125).err
    os.kill({"cordon": process.pid, **children_of(process.pid)}[victim], signal.SIGKILL)
    reader.join()
    release.set()
    for _ in range(2):
        assert "unknown" in plan.apply().expect(1).err
        assert plan.sent == [1, 2]
    plan.apply("--drop", "2").expect()
    assert plan.sent == [1, 2, 3]


def test_a_write_planned_in_a_later_band_is_applied(cordon, mock):  # noqa: F811
    plan = Planned(cordon, mock)
    plan.record().expect()
    banded = Planned(cordon, mock, bands={"observe": ["api.read"], "act": ["api"]},
                     start_band="observe")
    old, new = (cordon("verify", each.image).expect().out.strip() for each in (plan, banded))
    plan.path.write_text(plan.path.read_text().replace(old, new))
    banded.apply().expect()
    assert plan.sent == [1, 2, 3]


def test_plan_replaces_only_a_plan(plan):
    first = plan.digest
    plan.record().expect()
    assert plan.digest != first
    plan.record("--approver", "true").expect(125)
    plan.path.write_text("my notes")
    assert "not a plan" in plan.record().expect(125).err
    assert plan.path.read_text() == "my notes"


# Stands between cordon and its courier, and has each write sent a second time.
REPLAYING_COURIER = """#!/usr/bin/python3
import os, socket, subprocess, sys
near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
launcher = socket.socket(fileno=os.dup(3))
os.dup2(far.fileno(), 3)
subprocess.Popen([sys.argv[0] + ".real"], pass_fds=[3])
while True:
    order, fds, _, _ = socket.recv_fds(launcher, 1 << 17, 1)
    for _ in range(2 if b'"send"' in order else 1):
        socket.send_fds(near, [order], fds)
        reply = near.recv(1 << 17)
    launcher.send(reply)
"""


def test_a_courier_that_is_taken_over_cannot_send_a_write_twice(plan):
    programs = plan.cordon.folder / "programs"
    programs.mkdir()
    for name in "cordon", "cordon-broker":
        shutil.copy(BUILD / name, programs)
    shutil.copy(BUILD / "cordon-courier", programs / "cordon-courier.real")
    plan.cordon.write("programs/cordon-courier", REPLAYING_COURIER, 0o755)

    outcome = host(programs / "cordon", *plan.command("--plan-digest", plan.digest),
                   env=plan.cordon.env)
    assert "write 1 was about to be sent twice" in outcome.expect(125).err
    assert plan.sent == [1]

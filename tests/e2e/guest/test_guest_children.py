"""Children that outlive the program finish their work, within a bound."""

import threading
import time

import pytest

from harness import finish, host
from servers import NAME, Server

TOOLS = ["/usr/bin/tee", "/usr/bin/seq", "/usr/bin/sleep", "/usr/bin/cat", "/usr/bin/sort"]
LINES = "".join(f"{number}\n" for number in range(1, 20001))


@pytest.fixture(scope="module")
def bash(module_cordon):
    spec = module_cordon.spec("/bin/bash", args=["-c"], spawn=True, files=TOOLS,
                              env={"PATH": "/usr/bin"})
    return module_cordon.build(spec)[0]


@pytest.mark.parametrize("reader", ["tee /tmp/log", "cat | cat | cat", "sort -n", "sleep 0.2; cat"])
def test_a_child_passes_on_all_that_the_program_wrote(cordon, bash, reader):
    count = 1000 if reader.startswith("sleep") else 20000
    outcome = cordon.run(bash, "--", f"exec > >({reader}); seq {count}; exit 3").expect(3)
    assert (outcome.out, outcome.err) == (host("seq", count).out, "")


def test_a_slow_reader_does_not_use_up_the_childrens_time(cordon, bash):
    process = cordon.start("run", bash, "--", "exec > >(sort -n); seq 20000; seq 20001 90000")
    assert process.stdout.raw.read(2) == b"1\n"
    time.sleep(2.5)
    outcome = finish(process).expect()
    assert ("1\n" + outcome.out, outcome.err) == (host("seq", 90000).out, "")


def test_what_a_child_writes_late_reaches_the_output(cordon):
    spec = cordon.spec("/bin/bash", args=["-c"], spawn=True, files=TOOLS, env={"PATH": "/usr/bin"},
                       grants={"out": {"output": "/out", "size": "1M"}})
    script = "exec > >(sort -n >/out/log); seq 20000"
    cordon.run(spec, "--bind", "out=result", "--", script).expect()
    assert (cordon.folder / "result/log").read_text() == LINES


def test_a_child_that_never_finishes_is_cut_off_and_named(cordon, bash):
    outcome = cordon.run(bash, "--", "while :; do :; done & exit 4").expect(4)
    assert "cut off child processes" in outcome.err and "(bash)" in outcome.err


@pytest.mark.parametrize("daemon", ["sleep 1000", "echo unread | sleep 1000",
                                    "while sleep 0.5; do echo awake; done"])
def test_a_sleeping_daemon_is_not_waited_for(cordon, bash, daemon):
    outcome = cordon.run(bash, "--", f"{daemon} &").expect()
    assert (outcome.out, outcome.err) == ("", "")


def test_data_that_a_server_never_took_is_reported(cordon):
    release = threading.Event()
    with Server(lambda connection: release.wait()) as server:
        fill = (f"import socket; s = socket.create_connection(('{NAME}', {server.port}))\n"
                "s.settimeout(1)\ntry:\n while 1: s.send(bytes(65536))\nexcept TimeoutError: pass")
        spec = cordon.python_spec(grants={"sink": server.tcp_grant()})
        outcome = cordon.run("--trust", spec, "--", "-c", fill)
        release.set()
    assert "was not delivered" in outcome.expect().err

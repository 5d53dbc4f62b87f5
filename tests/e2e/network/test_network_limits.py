"""A task that floods its grants: each limit is named, and the helpers' memory stays bounded."""

import json
import threading

from harness import TIMEOUT, finish
from processes import children_of, status_of
from servers import Server

MIB = 2**20

# Opens all that it can, fills each connection in both directions, and reads nothing.
FLOOD = """
import contextlib, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
address, links = (socket.gethostbyname(sys.argv[1]), int(sys.argv[2])), []
for _ in range(600):
    with contextlib.suppress(ConnectionRefusedError):
        links.append(socket.create_connection(address))
for link in links:
    with contextlib.suppress(BlockingIOError):
        link.send(bytes(150_000), socket.MSG_DONTWAIT)
print(len(links), flush=True)
input()
"""

# Downloads on many connections at once, which offer more window than the link holds.
ECHO = """
import socket, sys, threading
def echo():
    with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as link:
        threading.Thread(target=link.sendall, args=(b"x" * 1000,)).start()
        whole.append(link.makefile("rb").read() == b"x" * 1_000_000)
whole, threads = [], [threading.Thread(target=echo) for _ in range(12)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(sum(whole))
"""


def limits_in(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    return [record["limit"] for record in records if record["event"] == "limit"]


def test_a_flood_of_connections_is_capped_named_and_bounded(cordon):
    done = threading.Event()

    def flood(peer):
        peer.sendall(bytes(300_000))
        done.wait(TIMEOUT)

    with Server(flood) as server:
        spec = cordon.python_spec(grants={"db": server.tcp_grant()})
        process = cordon.start("run", "--trust", "--log", "log", "--result", "result", spec, "--",
                               "-c", FLOOD, server.name, server.port)
        assert process.stdout.readline() == b"512\n"
        helpers = children_of(process.pid)
        for name in "cordon-gateway", "cordon-broker":
            assert int(status_of(helpers[name])["VmHWM"].split()[0]) * 1024 < 512 * MIB // 2
            with open(f"/proc/{helpers[name]}/limits") as limits:
                assert [str(2048 * MIB)] * 2 == next(
                    line for line in limits if "address space" in line).split()[3:5]
        done.set()
        said = finish(process, "\n").expect().err
    assert "512 connections" in said and "connections limit" in said
    assert json.loads((cordon.folder / "result").read_text())["held_back_by"] == ["connections"]
    assert limits_in(cordon.folder / "log") == ["connections"]


def test_a_spent_budget_is_named(cordon, mock):
    grant = mock.grant(cordon, read=["GET /**"], budget={"requests": 1})
    spec = cordon.spec("/usr/bin/curl", grants={"api": grant})
    outcome = cordon.run("--trust", "--log", "log", spec, "--", "-s", mock.url, mock.url).expect()
    assert "budget limit" in outcome.err and outcome.result["held_back_by"] == ["budget"]
    assert limits_in(cordon.folder / "log") == ["budget"] and len(mock.requests) == 1


def test_a_link_that_is_full_holds_nothing_up_for_good(cordon):
    def answer(peer):
        peer.sendall(peer.makefile("rb").read(1000) * 1000)

    with Server(answer) as server:
        spec = cordon.python_spec(grants={"db": server.tcp_grant()},
                                  limits={"net_rate": "12MiB/s"})
        outcome = cordon.run("--trust", spec, "--", "-c", ECHO, server.name, server.port)
    assert outcome.expect().out == "12\n"

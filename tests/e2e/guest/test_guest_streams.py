"""The guest's side of the standard streams, and its sockets beyond the loopback."""

import hashlib
import os
import queue
import subprocess
import textwrap
import threading

import pytest

from harness import TIMEOUT, finish
from servers import Server


def python(cordon, code, **keys):
    """The arguments of `cordon run` for some Python code."""
    return ["--trust", cordon.python_spec(**keys), "--", "-c", textwrap.dedent(code)]


def linked(cordon, server, code):
    """The same, with a tcp grant, and a function that connects through it."""
    address = server.name, server.port
    start = f"import socket\nconnect = lambda: socket.create_connection({address})\n"
    return python(cordon, start + textwrap.dedent(code), grants={"server": server.tcp_grant()})


def test_stdout_and_stderr_keep_their_order(cordon):
    script = "for i in $(seq 3000); do printf '%99s\\n' $i; printf '%99s\\n' -$i >&2; done"
    outcome = cordon.run(cordon.shell_spec(), "--", script, stderr=subprocess.STDOUT).expect()
    assert outcome.out.split() == [f"{sign}{i}" for i in range(1, 3001) for sign in ("", "-")]


def test_streams_are_pipes_that_can_be_opened_by_name(cordon):
    script = "test -p /dev/stdin && cat /dev/stdin > /dev/stdout; echo two >> /dev/stderr"
    outcome = cordon.run(cordon.shell_spec(), "--", script, input="one").expect()
    assert (outcome.out, outcome.err) == ("one", "two\n")


def test_nonblocking_streams_with_edge_triggers_lose_nothing(cordon):
    data = os.urandom(3_000_000)
    outcome = cordon.run(*python(cordon, """
        import os, select
        os.set_blocking(0, False), os.set_blocking(1, False)
        poll = select.epoll()
        poll.register(0, select.EPOLLIN | select.EPOLLET)
        poll.register(1, select.EPOLLOUT | select.EPOLLET)
        held = b""
        while True:
            try:
                held = held or os.read(0, 1 << 20) or exit()
                held = held[os.write(1, held):]
            except BlockingIOError:
                poll.poll()"""), input=data).expect()
    assert outcome.stdout == data


def test_polling_for_other_events_leaves_stdin_unread(cordon):
    with open(cordon.write("input", "kept"), "rb") as stdin:
        code = "import select; poll = select.poll(); poll.register(0, 0); print(poll.poll(0))"
        assert cordon.run(*python(cordon, code), stdin=stdin).expect().out == "[]\n"
        assert stdin.read() == b"kept"


def test_many_connections_echo_both_ways_in_little_memory(cordon):
    def echo(peer):
        while data := peer.recv(1 << 20):
            peer.sendall(data)

    with Server(echo) as server:
        outcome = cordon.run("--limit", "memory=64MiB", *linked(cordon, server, """
            import asyncio, os
            data = os.urandom(2_000_000)
            async def exchange():
                reader, writer = await asyncio.open_connection(sock=connect())
                writer.write(data)
                writer.write_eof()
                seen = 0
                while part := await reader.read(1 << 16):
                    assert part == data[seen:seen + len(part)]
                    seen += len(part)
                return seen
            async def main():
                print(sum(await asyncio.gather(*(exchange() for _ in range(8)))))
            asyncio.run(main())"""))
    assert outcome.expect().out == "16000000\n"


@pytest.mark.parametrize("ending", ["peer.close()", "os._exit(0)"])
def test_bytes_sent_just_before_the_end_arrive(cordon, ending):
    stalled, digests = threading.Event(), queue.Queue()

    def serve(peer):
        stalled.wait(TIMEOUT)
        digests.put(hashlib.sha256(peer.makefile("rb").read()).hexdigest())

    with Server(serve) as server:
        process = cordon.start("run", *linked(cordon, server, f"""
            import hashlib, os, select
            peer, sent = connect(), hashlib.sha256()
            peer.setblocking(False)
            while select.select([], [peer], [], 0.2)[1]:
                block = os.urandom(100_000)
                sent.update(block[:peer.send(block)])
            print(sent.hexdigest(), flush=True)
            {ending}"""))
        expected = process.stdout.readline().decode().strip()
        stalled.set()
        finish(process).expect()
        assert digests.get(timeout=TIMEOUT) == expected


def test_link_shows_one_interface_and_carries_no_other_udp(cordon):
    with Server(lambda peer: None) as server:
        outcome = cordon.run(*linked(cordon, server, """
            import errno
            print(socket.if_nameindex(), connect().getsockname()[0])
            try:
                socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("198.18.0.1", 123))
            except OSError as error:
                print(errno.errorcode[error.errno])"""))
    assert outcome.expect().out == "[(1, 'lo'), (2, 'eth0')] 198.18.0.2\nENETUNREACH\n"


def test_default_route_leads_to_the_gateway(cordon):
    with Server(lambda peer: None) as server:
        spec = cordon.shell_spec(grants={"server": server.tcp_grant()})
        outcome = cordon.run("--trust", spec, "--", "ip route").expect()
    assert outcome.out.split() == ["default", "via", "198.18.0.1", "dev", "eth0"]

"""A `listen` grant lets connections in, where the operator says, and nothing out."""

import json
import os
import random
import re
import select
import signal
import socket
import threading
import urllib.request

import pytest

from client_task import Control
from harness import ROOT, TIMEOUT, finish, host, start, wait_until
from steps import Steps

# Echoes each connection, after its own number, and listens with the least backlog. It reads stdin
# before it listens if it is given a second argument.
SERVER = r"""
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static int count;
static void *echo(void *argument)
{
    int fd = (long)argument;
    char bytes[16384];
    dprintf(fd, "%d\n", __sync_add_and_fetch(&count, 1));
    for (ssize_t size; (size = read(fd, bytes, sizeof bytes)) > 0;) write(fd, bytes, size);
    close(fd);
    return NULL;
}
static void *serve(void *listener)
{
    for (pthread_t thread;; pthread_detach(thread))
        pthread_create(&thread, NULL, echo, (void *)(long)accept((long)listener, NULL, NULL));
}
int main(int argc, char **argv)
{
    struct addrinfo *at;
    getaddrinfo(argv[1], "8000", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &at);
    if (argc > 2) getchar();
    long fd = socket(at->ai_family, SOCK_STREAM, 0);
    if (bind(fd, at->ai_addr, at->ai_addrlen) || listen(fd, 0)) return 1;
    pthread_create(&(pthread_t){0}, NULL, serve, (void *)fd);
    while (getchar() != EOF) {}
}
"""


def server_spec(cordon, *args, web=None, **keys):
    grants = {"web": {"listen": 8000, **(web or {})}, **keys.pop("grants", {})}
    return cordon.spec(cordon.compile(SERVER), args=args or ["0.0.0.0"], grants=grants, **keys)


def place_of(process):
    return re.fullmatch(r"cordon: web listens on (.*)\n", process.stderr.readline().decode())[1]


class Served:
    def __init__(self, cordon, spec, binding="0", *options):
        self.folder = cordon.folder
        self.process = cordon.start("run", "--trust", "--log", "log", "--control", "control",
                                    "--bind", f"web={binding}", *options, spec)
        self.place = place_of(self.process)
        self.control = Control(cordon.folder / "control")

    def connect(self):
        return connect(self.place, self.folder)

    def records(self, event):
        lines = (self.folder / "log").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["event"] == event]


def connect(place, folder=None):
    if not place.startswith("unix:"):
        address, _, port = place.rpartition(":")
        return socket.create_connection((address.strip("[]"), int(port)), TIMEOUT)
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(TIMEOUT)
    client.connect(os.path.relpath(folder / place.removeprefix("unix:")))
    return client


def greeting(client):
    """The server's first line, or None if the connection is reset."""
    try:
        return client.recv(100)
    except ConnectionResetError:
        return None


def is_refused(served):
    try:
        return greeting(served.connect()) is None
    except ConnectionResetError:
        return True


@pytest.mark.parametrize("binding, place, inside", [
    ("0", r"127\.0\.0\.1:\d+", "0.0.0.0"), ("127.0.0.2:0", r"127\.0\.0\.2:\d+", "::"),
    ("localhost:0", r"127\.0\.0\.1:\d+", "127.0.0.1"), ("unix:s", "unix:s", "::1"),
    ("[::1]:0", r"\[::1\]:\d+", "0.0.0.0")])
def test_bytes_pass_both_ways_and_each_side_ends_by_itself(cordon, binding, place, inside):
    served = Served(cordon, server_spec(cordon, inside), binding)
    assert re.fullmatch(place, served.place)
    assert served.control.ask("status")["listening"] == {"web": served.place}
    if binding == "unix:s":
        assert (cordon.folder / "s").stat().st_mode & 0o077 == 0

    client, data = served.connect(), random.Random(1).randbytes(5 << 20)
    threading.Thread(target=lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR))).start()
    assert client.makefile("rb").read() == b"1\n" + data

    finish(served.process).expect()
    assert not (cordon.folder / "s").exists()
    story = cordon("log", "show", "log").expect().out
    assert f"web listens on {served.place}" in story and "#1 allowed: connection" in story
    assert bool(re.search(r"from (127\.|\[::1)", story)) == (binding != "unix:s")


def test_clients_wait_for_the_server_and_for_room(cordon):
    served = Served(cordon, server_spec(cordon, "0.0.0.0", "late"))
    clients = [served.connect() for _ in range(600)]
    wait_until(lambda: len(served.records("accept")) == 512)
    served.process.stdin.write(b"\n")
    served.process.stdin.flush()

    numbers = []
    for client in clients:
        numbers.append(int(greeting(client)))
        client.close()
    assert sorted(numbers) == list(range(1, 601))


def test_a_port_that_the_task_does_not_listen_on_resets(cordon):
    served = Served(cordon, server_spec(cordon, web={"listen": 8001}))
    assert is_refused(served)
    assert "port 8001" in wait_until(lambda: served.records("response"))[0]["error"]


def test_bands_open_and_close_it_and_strangers_are_not_the_tasks_denials(cordon):
    served = Served(cordon, server_spec(
        cordon, bands={"closed": [], "open": ["web"]}, start_band="closed",
        narrow=[{"after_denials": 1, "to": "closed"}]))
    assert all(is_refused(served) for _ in range(5))
    assert [record["decision"] for record in served.records("accept")] == ["denied"]

    assert served.control.ask("band", name="open")["ok"]
    client = served.connect()
    assert greeting(client) == b"1\n"
    assert served.control.ask("band", name="closed")["ok"]
    assert greeting(client) is None and is_refused(served)


def test_a_budget_counts_connections_and_bytes(cordon):
    served = Served(cordon, server_spec(cordon, web={"budget": {"requests": 2, "bytes": "100B"}}))
    first, second = served.connect(), served.connect()
    assert greeting(first) and greeting(second) and is_refused(served)
    first.sendall(b"x" * 101)
    assert greeting(first) is None and greeting(second) is None


def test_it_expires(cordon):
    served = Served(cordon, server_spec(cordon, web={"expires": "1ms"}))
    wait_until(lambda: served.records("revoke"))
    assert is_refused(served)


def test_a_live_task_serves_between_calls(cordon):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = cordon.start("live", "--control-fd", theirs.fileno(), "--trust", "--bind",
                               "web=0", server_spec(cordon), pass_fds=[theirs.fileno()])
        assert greeting(connect(place_of(process))) == b"1\n"


def test_a_client_can_narrow_the_task_before_it_is_heard(cordon, mock):
    served = Served(cordon, server_spec(
        cordon, grants={"api": mock.grant(cordon, read=["GET /"])}, start_band="all",
        bands={"all": ["api", "web"], "serving": ["web"]},
        narrow=[{"after_use": "web", "to": "serving"}]))
    assert greeting(served.connect())
    assert not served.control.ask("status")["grants"]["api"]["may_read"]


def test_it_lets_nothing_out(cordon, mock):
    spec = cordon.shell_spec(grants={"web": {"listen": mock.port}})
    outcome = cordon.run("--trust", "--bind", "web=0", spec, "--", f"""
        for host in 198.18.0.1 198.19.0.1 127.0.0.1 web; do nc $host {mock.port} && echo out; done
        true""").expect()
    assert outcome.out == "" and "denied 198.18.0.1" in outcome.err and mock.connections == 0


def test_it_needs_the_operators_word_and_a_binding(cordon, mock):
    spec = server_spec(cordon)
    assert "--trust" in cordon.run("--bind", "web=unix:s", spec).expect(125).err
    assert not (cordon.folder / "s").exists()
    assert "needs --bind web=" in cordon.run("--trust", spec).expect(125).err
    for binding in "", "65536", ":80", "example.test:80", "::1:80", "unix:", "80 ":
        refusal = cordon.run("--trust", "--bind", f"web={binding}", spec).expect(125).err
        assert "ADDRESS:PORT" in refusal or "NAME=" in refusal
    assert "in use" in cordon.run("--trust", "--bind", f"web={mock.port}", spec).expect(125).err
    cordon.write("file", "mine")
    assert "in use" in cordon.run("--trust", "--bind", "web=unix:file", spec).expect(125).err
    assert "both" in cordon.run("--bind", "web=0", "--without", "web", spec).expect(125).err
    cordon.run("--without", "web", spec).expect()


def test_inspect_and_diff_show_it(cordon):
    without, old, new = (cordon.shell_spec(grants=grants) for grants in (
        {}, {"web": {"listen": 80, "budget": {"requests": 5}}}, {"web": {"listen": 81}}))
    shown = cordon("inspect", old).expect().out
    assert "accepts connections on its port 80" in shown and "at most 5 connections" in shown
    assert "accepts connections" in cordon("diff", without, old).expect(1).out
    cordon("diff", old, without).expect()
    wider = cordon("diff", old, new).expect(1).out
    assert "port 81 (was 80)" in wider and "budget" in wider
    for grant in {"listen": 0}, {"listen": 65536}, {"listen": "a:80"}, {"listen": 1, "tcp": ""}:
        cordon("inspect", cordon.shell_spec(grants={"web": grant})).expect(125)


def test_a_restored_server_goes_on_serving(cordon):
    image, _ = cordon.build(server_spec(cordon))
    steps = Steps(cordon, "--trust", "--bind", "web=0", image)
    place = place_of(steps.process)

    def served_next():
        client = connect(place)
        while not select.select([client], [], [], 0)[0]:
            steps.step("")
        return client, greeting(client)

    first, said = served_next()
    assert said == b"1\n"
    steps.ok("save", path="saved")
    steps.rollback(0)
    assert served_next()[1] == b"1\n"
    assert greeting(first) is None
    steps.finish()

    served = Served(cordon, image, "0", "--from", "saved")
    assert greeting(served.connect()) == b"2\n"


def test_a_warm_start_serves(cordon):
    image, _ = cordon.build(server_spec(cordon))
    for _ in range(2):
        served = Served(cordon, image, "0", "--warm")
        assert greeting(served.connect()) == b"1\n"
        finish(served.process).expect()


def test_nginx_serves_wrk_until_the_grant_is_revoked(cordon):
    example = ROOT / "examples/nginx"
    served = Served(cordon, example / "cordon.yaml", "0", "--bind", f"site={example}/site")
    url = f"http://{served.place}/"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert page.read() == (example / "site/index.html").read_bytes()

    for options in [], ["-H", "Connection: close"]:
        report = host("wrk", "-t1", "-c50", "-d1s", "--timeout", "60s", *options, url).expect().out
        assert re.search(r"[1-9]\d* requests in", report), report
        assert "Socket errors" not in report and "Non-2xx" not in report, report

    def moved():
        return served.control.ask("status")["grants"]["web"]["bytes"]

    before = moved()
    load = start(["wrk", "-t1", "-c50", "-d1h", url])
    try:
        wait_until(lambda: moved() > before + 50000)
        assert served.control.ask("revoke", grant="web")["ok"]
        at_revoke = moved()
        wait_until(lambda: served.records("accept")[-1]["decision"] == "denied")
        assert is_refused(served) and moved() == at_revoke
    finally:
        load.send_signal(signal.SIGINT)
        report = finish(load).out
    assert "Socket errors" in report

"""Guests that take all they can get either end or stay within 10% of their limits.

What they consumed is read from the host's kernel, for cordon's processes together. Load only slows
a guest, so it breaks no bound here. A floor shows that each flood was real.
"""

import dataclasses
import errno
import json
import time

import pytest

from harness import BUILD, BUSYBOX, CORDON, SLOWDOWN, biting, finish, host, wait_until
from processes import children_of, status_of
from servers import Server

MIB = 1 << 20
MEMORY = 128 * MIB
CPU_TIME = 0.5 * min(SLOWDOWN, 4)
LINK = {"url": "http://api.test", "address": "127.0.0.1", "read": ["GET /"]}

PROGRAM = r"""
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
static char bytes[1 << 16];
int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "fork"))
        for (pid_t child;;)
            if ((child = fork()) == 0) pause();
            else if (child < 0) return errno;
    if (!strcmp(argv[1], "allocate"))
        for (char *volatile block;;) memset(block = malloc(1 << 20), 1, 1 << 20);
    memset(bytes, 1, sizeof bytes);
    if (!strcmp(argv[1], "write"))
        for (int fd = creat("/tmp/file", 0600);;)
            if (write(fd, bytes, sizeof bytes) < 0) return errno;
    if (!strcmp(argv[1], "connect")) {
        struct addrinfo *to;
        getaddrinfo(argv[2], argv[3], &(struct addrinfo){.ai_family = AF_INET}, &to);
        for (int i = 0; i < 900; i++) {
            int fd = socket(AF_INET, SOCK_STREAM, 0);
            if (connect(fd, to->ai_addr, to->ai_addrlen) == 0)
                send(fd, bytes, 4096, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        write(1, "ready\n", 6);
        read(0, bytes, 1);
    }
}
"""

# A process starts out with its parent's peak of memory, so a small parent stands between.
METER = r"""
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    int status;
    struct rusage used;
    if (fork() == 0) _exit(execv(argv[2], argv + 2));
    wait3(&status, 0, &used);
    fprintf(fopen(argv[1], "w"), "%ld %ld", used.ru_maxrss,
            (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000
                + used.ru_utime.tv_usec + used.ru_stime.tv_usec);
    return WEXITSTATUS(status);
}
"""


@dataclasses.dataclass
class Consumed:
    status: int
    result: dict
    err: str
    seconds: float
    cpu: float
    peak: int  # the resident memory of the largest process
    output: int


def measure(cordon, *arguments):
    meter = cordon.compile(METER)
    result, usage, out = (cordon.new_path(name) for name in ("result", "usage", "out"))
    began = time.monotonic()
    with open(out, "wb") as stdout:
        outcome = host(meter, usage, CORDON, "run", "--result", result, *arguments, stdout=stdout,
                       env=cordon.env, cwd=cordon.folder)
    seconds = time.monotonic() - began
    kib, microseconds = map(int, usage.read_text().split())
    return Consumed(outcome.status, json.loads(result.read_text()), outcome.err, seconds,
                    microseconds / 1e6, kib * 1024, out.stat().st_size)


def kernel_image(cordon, **keys):
    cordon.write("probe", (BUILD / "tests/probe.elf").read_bytes())
    spec = cordon.spec(BUSYBOX, kernel="probe", limits={"memory": "128MiB"}, **keys)
    return cordon.build(spec)[0]


@pytest.fixture(scope="module")
def guests(module_cordon):
    """The last arguments of `cordon run`, by the guest's kind."""
    cordon = module_cordon
    spec = cordon.spec(cordon.compile(PROGRAM), spawn=True, limits={"memory": "128MiB"})
    return {"kernel": [kernel_image(cordon), "--"], "program": [cordon.build(spec)[0], "--"],
            "linked": ["--trust", "--log=log", kernel_image(cordon, grants={"link": LINK}), "--"]}


@pytest.mark.parametrize("kind, words", [
    ("kernel", ["spin_with_interrupts_off"]),
    ("kernel", ["doorbell_storm"]), ("kernel", ["page_table_churn"]),
    ("kernel", ["disk_flood", 10**9]), ("kernel", ["overlapping_flood", "notes"]),
    ("linked", ["frame_flood", 60])], ids=lambda value: value[0] if type(value) is list else value)
def test_a_restless_guest_keeps_to_its_share_and_its_total(cordon, guests, kind, words):
    # What it costs to start and end a VM is not the guest's doing, and varies.
    fixed = 2 * measure(cordon, *guests[kind], "power", 0).cpu + 0.02 * SLOWDOWN
    used = measure(cordon, "--limit=cpu=30%", f"--limit=cpu_time={CPU_TIME * 1000:.0f}ms",
                   *guests[kind], *words)
    assert (used.status, used.result["limit"]) == (124, "cpu_time"), used
    assert 0.9 * CPU_TIME <= used.cpu <= 1.1 * CPU_TIME + fixed, used
    assert used.cpu <= 1.1 * 0.3 * used.seconds + fixed, used
    assert used.peak <= 1.1 * MEMORY


@pytest.mark.parametrize("name, status, reason", [
    pytest.param("halt_with_interrupts_off", 125, "halted", marks=pytest.mark.svm_quick),
    ("triple_fault", 125, "triple fault"), ("sleep_for_ever", 124, "time limit")])
def test_a_guest_that_stops_for_good_is_ended(cordon, guests, name, status, reason):
    limit = ["--limit=time=200ms"] if status == 124 else []
    assert reason in cordon.run(*limit, *guests["kernel"], name).expect(status).err


@pytest.mark.parametrize("kind, name, status", [
    ("kernel", "memory_flood", 125), ("program", "allocate", 137),
    ("program", "write", errno.ENOSPC), ("program", "fork", errno.EAGAIN)])
def test_a_flood_of_memory_ends_at_the_limit(cordon, guests, kind, name, status):
    used = measure(cordon, "--limit=memory=64MiB", "--limit=cpu_time=60s", *guests[kind], name)
    assert used.status == status, used
    assert {125: "nothing takes", 137: "memory limit"}.get(status, "") in used.err
    assert 32 * MIB <= used.peak <= 1.1 * 64 * MIB, used


def test_a_flood_of_output_ends_at_the_limit(cordon, guests):
    used = measure(cordon, "--limit=output=3MiB", *guests["kernel"], "overlapping_flood", "stdio")
    assert (used.status, used.result["limit"], used.output) == (137, "output", 3 * MIB)


def test_a_flood_of_files_ends_at_the_size_and_keeps_to_the_rate(cordon):
    image = kernel_image(cordon, grants={"out": {"output": "/out", "size": "1MiB"}})
    used = measure(cordon, "--bind=out=out", "--limit=disk_rate=100M/s", image, "--", "file_flood")
    assert used.status in (125, 137) and "size" in used.err, used
    assert sum(path.stat().st_size for path in (cordon.folder / "out").rglob("*")) <= MIB
    spilled = used.result["used"]["disk_written"]
    assert MIB <= spilled <= 1.25 * MIB + 40 * MIB
    assert spilled <= 1.1 * 100 * MIB * used.seconds


@pytest.mark.parametrize("size", [60, 65549])
def test_a_flood_of_frames_keeps_to_the_rate(cordon, guests, size):
    kib = biting(1)
    used = measure(cordon, f"--limit=net_rate={kib}KiB/s", f"--limit=time={700 * SLOWDOWN:.0f}ms",
                   *guests["linked"], "frame_flood", size)
    assert (used.status, used.result["limit"]) == (124, "time"), used
    assert 0 < used.result["used"]["net_sent"] <= 1.1 * kib * 1024 * used.seconds + size, used
    assert used.peak <= 32 * MIB, used


def test_a_flood_of_connections_stops_at_the_cap(cordon):
    peers = []

    def hold(peer):
        peers.append(peer)
        while peer.recv(65536):
            pass

    with Server(hold) as server:
        spec = cordon.spec(cordon.compile(PROGRAM), args=["connect", server.name, str(server.port)],
                           grants={"sink": server.tcp_grant()})
        process = cordon.start("run", "--trust", "--log=log", spec)
        assert process.stdout.readline() == b"ready\n"
        wait_until(lambda: len(peers) >= 512)
        for name, pid in children_of(process.pid).items():
            if name != "cordon-monitor":
                assert int(status_of(pid)["VmHWM"].split()[0]) * 1024 <= 128 * MIB, name
        finish(process).expect()
    assert len(peers) == 512

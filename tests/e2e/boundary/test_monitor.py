"""The machine that a guest kernel sees, tried by the probe kernel of tests/guests."""

import fcntl
import os
import pty
import random
import re
import select
import signal
import socket
import struct
import time
import tty
from pathlib import Path

import pytest

from harness import BUILD, BUSYBOX, TIMEOUT, finish, wait_until

MIB = 1 << 20
MMIO_BASE = 0x100000000
RAM_BASE = 0x100200000


def probe_spec(cordon, kernel=None, **keys):
    path = cordon.write(cordon.new_path("kernel").name,
                        kernel or (BUILD / "tests/probe.elf").read_bytes())
    return cordon.spec(BUSYBOX, kernel=path.name, **keys)


@pytest.fixture(scope="module")
def probe(module_cordon):
    return module_cordon.build(probe_spec(module_cordon))[0]


def start_ready(cordon, probe, name):
    process = cordon.start("run", probe, "--", name)
    assert process.stdout.readline() == b"ready\n"
    return process


def monitor_of(process):
    pid, = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return Path("/proc") / pid


def status_of(folder):
    return dict(line.split(":\t") for line in (folder / "status").read_text().splitlines())


def parse_tree(blob):
    """Returns {node name: {property: bytes}}."""
    _, _, at, strings = struct.unpack_from(">4I", blob)
    nodes = {}
    while (token := struct.unpack_from(">I", blob, at)[0]) != 9:
        at += 4
        if token == 1:
            name = blob[at:blob.index(0, at)]
            node = nodes[name.decode()] = {}
            at += len(name) // 4 * 4 + 4
        elif token == 3:
            size, offset = struct.unpack_from(">2I", blob, at)
            name = blob[strings + offset:blob.index(0, strings + offset)]
            node[name.decode()] = blob[at + 8:at + 8 + size]
            at += 8 + (size + 3) // 4 * 4
    return nodes


@pytest.mark.parametrize("value, status", [
    (0, 0), (42, 42), (255, 255), (0x10b, 139), (0x200, 137), (0x300, 127), (0x400, 126),
    (0x500, 125), (0x600, 125), (0x100, 125), (0x1ff, 125)])
def test_power_off(cordon, probe, value, status):
    cordon.run(probe, "--", "power", value).expect(status)


def test_device_tree(cordon, probe):
    long = "x" * 100_000
    before = time.time_ns()
    first, second = (parse_tree(cordon.run(probe, "--", "dump_tree", "", long, long, long)
                                .expect().stdout) for _ in range(2))
    assert first["chosen"]["cordon,args"].split(b"\0")[1:] == [
        b"dump_tree", b"", *[long.encode()] * 3, b""]
    assert len(first["chosen"]["rng-seed"]) == 32
    assert first["chosen"]["rng-seed"] != second["chosen"]["rng-seed"]
    assert first[f"memory@{RAM_BASE:x}"]["reg"] == struct.pack(">2Q", RAM_BASE, 512 * MIB)
    wall = int.from_bytes(first[f"timer@{MMIO_BASE:x}"]["cordon,wall-ns"], "big")
    assert before <= wall <= time.time_ns()
    assert [node["cordon,role"] for name, node in first.items() if name.startswith("virtio")] == [
        b"stdio\0", b"stderr\0", b"notes\0", b"root\0", b"scratch\0"]


@pytest.mark.svm_quick
@pytest.mark.parametrize("words", [["alarm_and_wait"], ["interrupt_then_wait"],
                                   ["vector_registers"], ["fill_ram", 512 * MIB]],
                         ids=lambda words: words[0])
def test_cpu_timer_and_ram(cordon, probe, words):
    cordon.run(probe, "--", *words).expect()


@pytest.mark.parametrize("name", ["input_interrupts", "masked_then_alarm", "masked_then_wait"])
def test_input_reaches_a_computing_guest(cordon, probe, name):
    finish(start_ready(cordon, probe, name), b"x").expect()


def test_lone_computing_guest_takes_no_ticks(cordon, probe):
    exits = [cordon.run(probe, "--", "compute", ms).expect().result["used"]["vm_exits"]
             for ms in (0, 100)]
    assert exits[0] == exits[1]


def test_idle_guest_never_wakes(cordon, probe):
    monitor = monitor_of(start_ready(cordon, probe, "sleep_for_ever"))

    def sleeps_through_300_ms():
        before = status_of(monitor)
        time.sleep(0.3)
        return before["State"].startswith("S") and all(
            status_of(monitor)[key] == before[key] for key in before if "ctxt_switches" in key)

    # It wakes once, to give memory back.
    wait_until(sleeps_through_300_ms)
    assert sleeps_through_300_ms()


@pytest.mark.parametrize("words, reason", [
    pytest.param(["triple_fault"], "triple fault", marks=pytest.mark.svm_quick),
    (["read_address", MMIO_BASE + 0x100000], "nothing takes a 4-byte read at 0x100100000"),
    (["read_address", RAM_BASE + 512 * MIB], "nothing takes a 4-byte read"),
    (["looping_chain"], "longer than the queue"),
    (["buffer_in_registers"], "outside RAM"),
    (["moved_queue"], "changed after DRIVER_OK")])
def test_crash_is_explained(cordon, probe, words, reason):
    outcome = cordon.run(probe, "--", *words).expect(125)
    assert reason in outcome.err
    assert re.search(r"rip 0x[0-9a-f]+", outcome.err)


def test_memory_ends_at_a_lowered_limit(cordon, probe):
    limited = ["--limit", "memory=100MiB", probe, "--"]
    cordon.run(*limited, "fill_ram", 100 * MIB).expect()
    cordon.run(*limited, "read_address", RAM_BASE + 100 * MIB).expect(125)


def test_streams_are_byte_exact(cordon, probe):
    data = random.Random(1).randbytes(5 * MIB)
    assert cordon.run(probe, "--", "cat", input=data).expect().stdout == data
    with open(cordon.write("in", data), "rb") as source, open(cordon.folder / "out", "ab") as sink:
        cordon.run(probe, "--", "cat", stdin=source, stdout=sink).expect()
    assert (cordon.folder / "out").read_bytes() == data


def test_stdin_is_left_unread_until_the_guest_asks(cordon, probe):
    with open(cordon.write("in", "kept"), "rb") as source:
        cordon.run(probe, "--", "compute", 10, stdin=source).expect()
        assert source.read() == b"kept"


def make_fifo(folder):
    os.mkfifo(folder / "fifo")
    return os.open(folder / "fifo", os.O_RDWR), os.open(folder / "fifo", os.O_WRONLY)


def make_terminal(_):
    reader, writer = pty.openpty()
    tty.setraw(writer)
    return reader, writer


@pytest.mark.parametrize("make", [
    lambda _: os.pipe(), lambda _: [end.detach() for end in socket.socketpair()], make_fifo,
    make_terminal], ids=["pipe", "socket", "fifo", "terminal"])
def test_blocked_stdout_stalls_nothing_else(cordon, probe, make):
    reader, writer = make(cordon.folder)
    flags = fcntl.fcntl(writer, fcntl.F_GETFL)
    process = cordon.start("run", probe, "--", "blocked_output", stdout=writer, bufsize=0)
    process.stdin.write(b"alive\n")
    assert select.select([process.stderr], [], [], TIMEOUT)[0]
    assert process.stderr.readline() == b"alive\n"
    assert fcntl.fcntl(writer, fcntl.F_GETFL) == flags
    size = 0
    while size < MIB and select.select([reader], [], [], TIMEOUT)[0]:
        size += len(os.read(reader, MIB))
    finish(process).expect()
    assert size == MIB
    os.close(reader)
    os.close(writer)


def test_closed_pipe_ends_the_task_quietly(cordon, probe):
    reader, writer = os.pipe()
    os.close(reader)
    assert cordon.run(probe, "--", "flood", 10, stdout=writer).expect(141).err == ""
    os.close(writer)


def test_full_stdout_is_an_error(cordon, probe):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cordon.run(probe, "--", "flood", 10, stdout=full).expect(125).err


@pytest.mark.parametrize("size, status", [(4096, 0), (4097, 137), (1 << 40, 137)])
def test_output_is_cut_at_the_limit(cordon, probe, size, status):
    outcome = cordon.run("--limit", "output=4KiB", probe, "--", "flood", size).expect(status)
    assert (outcome.stdout + outcome.stderr).count(0) == 4096


def test_notes_are_escaped_and_bounded(cordon, probe):
    outcome = cordon.run(probe, "--", "notes", input=b"a\x1b[2J\rb\0\nlast").expect()
    assert outcome.err == "cordon: a\\x1b[2J\\x0db\\x00\ncordon: last\n"
    flood = cordon.run(probe, "--", "notes", input=b"\xff" * MIB + b"\n" * MIB).expect()
    assert len(flood.stderr) < 80_000
    assert flood.err.endswith("left out\n")
    assert all(line.startswith("cordon: ") for line in flood.err.splitlines())


def test_trace_counts_as_output(cordon, probe):
    outcome = cordon.run("--trace", "--limit", "output=200KiB", probe, "--", "notes",
                         input=b"call\n" * 100_000).expect(137)
    assert outcome.err.count("cordon: call\n") == 200 * 1024 // len("cordon: call\n")


def test_root_is_verified_as_it_is_read(cordon, probe):
    good = probe.read_bytes()
    root = cordon.run(probe, "--", "dump_root").expect().stdout
    assert len(root) > MIB and root in good

    image = cordon.write("copy.img", good)
    process = cordon.start("run", image, "--", "dump_root")
    wait_until(lambda: Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    with open(image, "r+b") as file:
        file.seek(good.index(root) + MIB)
        file.write(bytes([root[MIB] ^ 1]))
    assert finish(process, b"x").expect(125).stdout == root[:MIB]


@pytest.mark.parametrize("name", ["spin", "sleep_for_ever"])
def test_time_limit_needs_no_help_from_the_guest(cordon, probe, name):
    cordon.run("--limit", "time=100ms", probe, "--", name).expect(124)


def test_monitor_is_confined_and_dies_with_the_launcher(cordon, probe):
    process = start_ready(cordon, probe, "spin")
    monitor = monitor_of(process)
    status = status_of(monitor)
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert int(status["CapPrm"], 16) == 0
    assert "0" not in status["Uid"].split()
    os.kill(process.pid, signal.SIGKILL)
    assert select.select([process.stdout], [], [], TIMEOUT)[0]
    assert process.stdout.read() == b""


def test_killed_monitor_is_reported(cordon, probe):
    process = start_ready(cordon, probe, "spin")
    os.kill(int(monitor_of(process).name), signal.SIGKILL)
    assert "monitor" in finish(process).expect(125).err


def test_kernel_without_a_boot_note_is_refused(cordon):
    kernel = (BUILD / "tests/probe.elf").read_bytes().replace(b"cordon\0\0", b"xordon\0\0")
    assert "boot note" in cordon.run(probe_spec(cordon, kernel)).expect(125).err


def test_large_kernel_boots_and_a_damaged_one_does_not(cordon, probe):
    kernel = (BUILD / "tests/probe.elf").read_bytes()
    cordon.run(probe_spec(cordon, kernel + bytes(MIB)), "--", "power", 7).expect(7)
    damaged = cordon.write("damaged.img", probe.read_bytes().replace(b"dump_tree", b"dump_tref", 1))
    cordon.run(damaged, "--", "power", 7).expect(125)

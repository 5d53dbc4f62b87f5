"""Every kind of device, under the driver of tests/guests/standard, which sets them up itself."""

import random
import socket
import struct

import pytest

from harness import BUILD, BUSYBOX, ROOT, finish, host, wait_until
from steps import Steps
from terminal import Terminal

OK, IOERR = 0, 1
ETHERNET, IP = 14, 20

# From docs/guest-interface.md.
GUEST, GATEWAY = socket.inet_aton("198.18.0.2"), socket.inet_aton("198.18.0.1")


def kernel_spec(cordon, kernel="standard.elf", **keys):
    copy = cordon.write(kernel, (BUILD / "tests" / kernel).read_bytes())
    return cordon.spec(BUSYBOX, kernel=copy.name, **keys)


class Guest:
    def __init__(self, cordon, *options, **keys):
        self.process = cordon.start("run", *options, kernel_spec(cordon, **keys))

    def ask(self, letter, operand=b""):
        self.process.stdin.write(f"{letter}{operand.hex()}\n".encode())
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, finish(self.process)
        return [bytes.fromhex(word) for word in line.decode().split()]

    def use_disk(self, letter, data=b""):
        """The status, the used length, the capacity and the sector."""
        *numbers, first, second = self.ask(letter, data[101:] + data[:101])
        return *(int.from_bytes(number, "big") for number in numbers), first + second

    def exchange(self, protocol, to, payload):
        """Sends an IP packet as an ordinary stack would, and returns the payload of the reply."""
        header = struct.pack(">BxH4xBB2x4s4s", 0x45, IP + len(payload), 64, protocol, GUEST, to)
        header = header[:10] + checksum(header) + header[12:]
        virtio, frame = self.ask("n", bytes(12) + b"\x08\x00" + header + payload)
        assert virtio == bytes(10) + b"\1\0"
        assert checksum(frame[ETHERNET:ETHERNET + IP]) == b"\0\0"
        return frame[ETHERNET + IP:]


def checksum(data):
    total = sum(struct.unpack(f">{(len(data) + 1) // 2}H", data + bytes(len(data) % 2)))
    while total >> 16:
        total = (total & 0xffff) + (total >> 16)
    return struct.pack(">H", ~total & 0xffff)


def test_the_driver_includes_none_of_cordons_headers():
    includes = {line for source in (ROOT / "tests/guests/standard").iterdir()
                for line in source.read_text().splitlines() if line.startswith('#include "')}
    assert includes == {'#include "tests/guests/standard/driver.h"'}


def test_dtc_finds_each_devices_interrupt(cordon):
    tree = cordon.run(kernel_spec(cordon, "probe.elf"), "--", "dump_tree").expect().stdout
    source = host("dtc", "-I", "dtb", "-O", "dts", input=tree).expect()
    assert source.err == ""
    assert source.out.count("interrupts = <0x20>;") == source.out.count('"virtio,mmio"') == 5


@pytest.mark.svm_quick
def test_input_raises_the_interrupt_that_the_tree_names(cordon):
    guest = Guest(cordon)
    assert guest.ask("i") == []
    assert guest.ask("x") == [b"x\n"]
    finish(guest.process).expect()


def test_disks(cordon):
    old, new = (random.Random(seed).randbytes(512) for seed in (1, 2))
    disk = cordon.write("disk", bytes(512) + old + bytes(3072))
    guest = Guest(cordon, "--bind=raw=disk", grants={"raw": {"disk": "/dev/vdb", "write": True}})
    assert guest.use_disk("r") == (OK, 513, 8, old)
    assert guest.use_disk("w", new) == (OK, 1, 8, new)
    assert disk.read_bytes() == bytes(512) + new + bytes(3072)

    assert guest.use_disk("W", new)[:2] == (IOERR, 1)
    status, length, _, superblock = guest.use_disk("R")
    assert (status, length, superblock[:4]) == (OK, 513, struct.pack("<I", 0xe0f5e1e2))

    # The host makes this disk's file while the first request waits.
    assert guest.use_disk("S", old)[0] == OK
    guest.use_disk("r")
    assert guest.use_disk("S")[3] == old
    finish(guest.process).expect()


def test_a_name_is_looked_up_and_a_server_is_reached(cordon, mock):
    grants = {"api": {"url": f"http://api.test:{mock.port}", "address": "127.0.0.1",
                      "read": ["GET /"]}}
    guest = Guest(cordon, "--trust", "--log=log", grants=grants)
    assert guest.exchange(253, GATEWAY, b"8 random") == b"8 random"

    query = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + b"\3api\4test\0\0\1\0\1"
    reply = guest.exchange(17, GATEWAY, struct.pack(">4H", 5000, 53, 8 + len(query), 0) + query)
    address = reply[-4:]
    assert socket.inet_ntoa(address) == "198.19.0.1"

    def exchange_segments(sequence, acknowledged, flags, data=b""):
        header = struct.pack(">2H2I2BH4x", 5000, mock.port, sequence, acknowledged, 0x50, flags, 99)
        segment = guest.exchange(6, address, header + data)
        assert checksum(address + GUEST + struct.pack(">2H", 6, len(segment)) + segment) == b"\0\0"
        return segment

    syn, ack = 0x02, 0x10
    accepted = exchange_segments(0, 0, syn)
    assert accepted[13] == syn | ack
    request = f"GET / HTTP/1.1\r\nHost: api.test:{mock.port}\r\n\r\n".encode()
    response = exchange_segments(1, int.from_bytes(accepted[4:8], "big") + 1, ack, request)
    assert response[20:].startswith(b"HTTP/1.1 200 ")
    assert len(mock.requests) == 1


def numbers(line):
    return [int(word, 16) for word in line.split()]


def test_a_new_size_of_the_terminal_is_reported(cordon):
    with Terminal(cordon) as terminal:
        def look():
            terminal.type("t\n")
            return numbers(terminal.expect(" \r\n").splitlines()[-1])

        terminal.start("run", kernel_spec(cordon))
        columns, rows, generation, changes = look()
        assert (columns, rows) == (100, 24)

        terminal.resize(50, 132)
        wait_until(lambda: look()[:2] == [132, 50])
        _, _, later_generation, later_changes = look()
        assert later_generation != generation and later_changes > changes


def test_its_own_queues_and_the_generation_go_through_checkpoints(cordon):
    """A driver may be between its two reads of the generation when the checkpoint is taken."""
    image, _ = cordon.build(kernel_spec(cordon))
    steps = Steps(cordon, image)
    assert steps.value("q\n") == ""
    *_, generation, changes = numbers(steps.value("t\n"))

    for _ in range(3):
        steps.rollback(steps.step("t\n")["step"])
        *_, later_generation, later_changes = numbers(steps.value("t\n"))
        assert later_generation > generation and later_changes == changes + 1
        generation, changes = later_generation, later_changes

    steps.ok("save", path="saved")
    steps.finish()
    resumed = cordon.run("--from", "saved", image, input="t\n").expect()
    assert numbers(resumed.out)[2] > generation

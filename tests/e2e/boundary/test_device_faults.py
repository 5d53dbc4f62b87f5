"""The faults that other monitors have shipped, each tried by a real guest (tests/guests/faults.c)
against a monitor under ASan and UBSan (tests/sanitized/rig.c)."""

import re
import struct

import pytest

from harness import BUILD, BUSYBOX, TIMEOUT, finish, host, start

SANITIZED = BUILD / "sanitized/cordon"
UNCHECKED = BUILD / "sanitized/unchecked/cordon"
PROBE = BUILD / "tests/probe.elf"
REPORT = re.compile("Sanitizer|runtime error")

MIB = 1 << 20
POWER = 0x100000100
RAM = 0x100200000
DATA = RAM + 4 * MIB
END = RAM + 256 * MIB
SECTORS = 2 * 8192  # of the raw disk: twice the largest request
NEXT, WRITE, INDIRECT = 1, 2, 4
IN, OUT = 0, 1
QUEUE_NUM, NOTIFY, STATUS, DESC_LOW, CONFIG = 0x38, 0x50, 0x70, 0x80, 0x100

QUEUES = [("stdio", 0), ("stdio", 1), ("notes", 1), ("root", 0), ("net", 0), ("net", 1)]


def probe_spec(cordon, kernel, **keys):
    return cordon.spec(BUSYBOX, kernel=cordon.write("kernel", kernel).name, **keys)


@pytest.fixture(scope="module")
def image(module_cordon):
    grants = {"raw": {"disk": "/dev/vdb", "write": True},
              "link": {"url": "http://api.test", "address": "127.0.0.1", "read": ["GET /"]}}
    return module_cordon.build(probe_spec(module_cordon, PROBE.read_bytes(), grants=grants,
                                          limits={"memory": "256MiB"}))[0]


class Guest:
    def __init__(self, cordon, image):
        self.cordon, self.image = cordon, image
        self.disk = cordon.write("disk", b"d" * 4096)
        with open(self.disk, "ab") as file:
            file.truncate(SECTORS * 512)

    def start(self, *words, program=SANITIZED, options=()):
        link = ["--trust", "--log=log"] if "net" in words else ["--without=link"]
        return start([program, "run", "--bind=raw=disk", *link, *options, self.image, "--", *words],
                     env=self.cordon.env, cwd=self.cordon.folder)

    def __call__(self, *words, input=None, **options):
        return unreported(finish(self.start(*words, **options), input))

    def is_ended(self, reason, *words):
        __tracebackhide__ = True
        outcome = self(*words).expect(125)
        assert reason in outcome.err and outcome.stdout == b"", outcome

    def request(self, role, kind, sector, size, flags, copies=1):
        """The status, the length that the device reported, and the bytes that it changed."""
        return list(map(int, self("request", role, kind, sector, size, flags, copies)
                        .expect().out.split()))


def unreported(outcome):
    __tracebackhide__ = True
    assert not REPORT.search(outcome.err), outcome
    return outcome


@pytest.fixture
def guest(cordon, image):
    return Guest(cordon, image)


@pytest.mark.parametrize("words, report", [
    (["chain", "notes", 1, END - 1, 2, 0, 0], "AddressSanitizer: use-after-poison"),
    (["available", "stdio", 1, 2, 5000], "runtime error: index 5000 out of bounds")])
def test_the_rig_reports_a_missing_bounds_check(guest, words, report):
    assert report in finish(guest.start(*words, program=UNCHECKED)).expect(125).err
    guest.is_ended("a virtqueue is broken", *words)


@pytest.mark.parametrize("role, queue", QUEUES)
def test_no_device_reaches_past_ram(guest, role, queue):
    guest.is_ended("outside RAM", "chain", role, queue, END - 63, 64, 0 if queue else WRITE, 0)


@pytest.mark.parametrize("address, size", [
    (RAM - 1, 2), (END + 1, 0), (POWER, 4), (0, 1), (2**64 - 1, 2), (DATA, 2**32 - 1),
    (2**64 - 16, 2**32 - 1)])
def test_no_range_wraps_or_reaches_a_register(guest, address, size):
    guest.is_ended("outside RAM", "chain", "notes", 1, address, size, 0, 0)


def test_the_last_byte_of_ram_is_within_reach(guest):
    assert guest("chain", "notes", 1, END - 1, 1, 0, 0).expect().err == "cordon: \\x00\n"


def test_a_descriptor_is_read_once(guest):
    guest("read_over_own_descriptors", END).expect()


@pytest.mark.parametrize("address, size, reason", [(END - 1, 2 * MIB, "outside RAM"),
                                                   (DATA, 1, "shrank")])
def test_a_waiting_chain_is_checked_again(guest, address, size, reason):
    process = guest.start("change_in_flight", address, size)
    process.wait(TIMEOUT)
    assert reason in unreported(finish(process)).expect(125).err


@pytest.mark.parametrize("reason, words", [
    ("longer than the queue", ["chain", "stdio", 1, DATA, 1, NEXT, 0]),
    ("longer than the queue", ["chain", "net", 1, DATA, 1, NEXT, 0]),
    ("descriptor 32 is out of range", ["chain", "stdio", 1, DATA, 1, NEXT, 32]),
    ("indirect", ["chain", "root", 0, DATA, 16, INDIRECT, 0]),
    ("leaps", ["available", "stdio", 1, 33, 1]),
    ("leaps", ["available", "net", 0, 65535, 1]),
    ("already in flight", ["available", "stdio", 0, 2, 0]),
    ("head 128 is out of range", ["available", "root", 0, 2, 128]),
    ("does not exist", ["write_register", "root", NOTIFY, 1]),
    ("does not exist", ["write_register", "stdio", NOTIFY, 2**32 - 1]),
    ("does not exist", ["layout", "root", 1, 4, DATA, DATA, DATA]),
    ("does not exist", ["layout", "stdio", 2**31, 4, DATA, DATA, DATA]),
    *(("power of two", ["layout", "stdio", 1, size, DATA, DATA, DATA])
      for size in (0, 3, 64, 65536 + 4)),
    ("misaligned", ["layout", "stdio", 1, 4, DATA, DATA + 1, DATA]),
    ("ring lies outside RAM", ["layout", "stdio", 1, 4, END - 48, DATA, DATA]),
    ("ring lies outside RAM", ["layout", "stdio", 1, 4, DATA, 2**64 - 2, DATA]),
    ("ring lies outside RAM", ["layout", "stdio", 1, 4, DATA, DATA, END - 32]),
    *(("after DRIVER_OK", ["write_register", "root", offset, 0])
      for offset in (QUEUE_NUM, DESC_LOW)),
    ("status bit was cleared", ["write_register", "root", STATUS, 1])])
def test_a_broken_queue_ends_the_guest(guest, reason, words):
    guest.is_ended(reason, *words)


@pytest.mark.parametrize("reason, words", [
    ("not writable", ["stdio", 0, DATA, 64, 0, 0]),
    ("not writable", ["net", 0, DATA, 64, 0, 0]),
    ("no writable status", ["root", 0, DATA, 16, NEXT, 1, DATA, 1, 0, 0]),
    ("follows a writable", ["stdio", 0, DATA, 1, WRITE | NEXT, 1, DATA, 1, 0, 0])])
def test_no_device_writes_into_a_read_only_descriptor(guest, reason, words):
    guest.is_ended(reason, "chain", *words)


@pytest.mark.parametrize("role, offset, width", [
    ("root", CONFIG + 16, 1), ("root", CONFIG + 1, 2), ("root", CONFIG + 0xf8, 8),
    ("stdio", CONFIG + 8, 8), ("notes", CONFIG, 1), ("net", CONFIG + 12, 4), ("root", STATUS, 8)])
def test_offset_and_width_are_checked(guest, role, offset, width):
    guest.is_ended("width", "read_register", role, offset, width)


@pytest.mark.parametrize("request_", [
    ("disk", IN, SECTORS, 512, WRITE), ("disk", OUT, SECTORS - 1, 1024, 0),
    ("disk", OUT, 2**55, 512, 0), ("root", IN, 2**55, 512, WRITE),  # times 512, it is 0
    ("disk", IN, 2**64 - 1, 1024, WRITE), ("disk", OUT, 0, 100, 0), ("root", OUT, 0, 512, 0),
    ("disk", IN, 0, 512, 0), ("disk", OUT, 0, 512, WRITE),  # the wrong direction
    ("disk", IN, 0, 65536, WRITE, 65), ("disk", OUT, 0, 65536, 0, 126)], ids=str)  # past the cap
def test_a_bad_request_gets_a_status_and_moves_nothing(guest, request_):
    before = guest.disk.read_bytes()
    # Virtio counts the length from the first writable byte, so unfilled data leaves the status out.
    length = 0 if request_[4] == WRITE else 1
    assert guest.request(*request_) == [1, length, 0]
    assert guest.disk.read_bytes() == before


def test_overlapping_descriptors_are_capped(guest):
    assert guest.request("disk", IN, 0, 65536, WRITE, 64) == [0, 4 * MIB + 1, 65536]
    half = (RAM, 128 * MIB, NEXT)
    guest.is_ended("4 GiB", "chain", "stdio", 1, *half, 0)
    guest.is_ended("not one frame", "chain", "net", 1, *half, 1, RAM, 128 * MIB, 0, 0)


def test_lengths_are_true_and_come_after_the_data(guest):
    assert guest.request("disk", IN, 1, 1536, WRITE) == [0, 1537, 1536]
    assert guest.request("disk", OUT, 1, 1536, 0) == [0, 1, 0]
    process = guest.start("copy_on_sight")
    for line in b"a\n", b"b" * 300 + b"\n", b"c" * 700 + b"\n":
        process.stdin.write(line)
        process.stdin.flush()
        assert process.stdout.readline() == line
    unreported(finish(process)).expect()


def test_a_disk_that_looks_like_qcow2_stays_raw(cordon, guest):
    backing = bytes(cordon.write("canary", "x" * 4096))
    header = struct.pack(">4sIQIIQ", b"QFI\xfb", 2, 72, len(backing), 16, 1 << 40)
    sector = (header.ljust(72, b"\0") + backing).ljust(512, b"\0")
    guest("swap_first_sector", input=sector).expect()
    assert guest("swap_first_sector").expect().stdout == b"%d\n" % SECTORS + sector


@pytest.mark.parametrize("in_segment, offset, value", [
    (False, 32, 2**64 - 8),  # e_phoff
    (True, 8, 2**64 - 8), (True, 24, 2**64 - 8), (True, 32, 2**63),  # p_offset, p_paddr, p_filesz
    (True, 40, 2**64 - 1), (True, 56 + 8, 2**64 - 8)])  # p_memsz; the note's p_offset
def test_a_kernels_sizes_do_not_wrap(cordon, in_segment, offset, value):
    kernel = bytearray(PROBE.read_bytes())
    offset += struct.unpack_from("<Q", kernel, 32)[0] if in_segment else 0
    struct.pack_into("<Q", kernel, offset, value)
    image, _ = cordon.build(probe_spec(cordon, kernel))
    assert "kernel" in unreported(host(SANITIZED, "run", image, env=cordon.env)).expect(125).err


def test_an_images_sizes_do_not_wrap(cordon, guest, image):
    good = image.read_bytes()
    guest.image = cordon.write("changed", good)
    words = enumerate(struct.unpack_from("<32Q", good))
    fields = [8 * index for index, word in words if 0 < word < len(good)]
    assert fields
    for at in fields:
        guest.image.write_bytes(good[:at] + struct.pack("<Q", 2**64 - 4096) + good[at + 8:])
        guest("dump_root").expect(125)


def test_floods_are_bounded_and_so_is_their_cpu(guest):
    outcome = guest("overlapping_flood", "stdio", options=["--limit=output=1MiB"]).expect(137)
    assert len(outcome.stdout) == MIB
    for words in ["overlapping_flood", "notes"], ["doorbell_storm"]:
        outcome = guest(*words, options=["--limit=cpu_time=300ms"]).expect(124)
        assert "cpu_time" in outcome.err and len(outcome.stderr) < 80_000


def test_the_guests_text_is_escaped(cordon, guest):
    outcome = guest("notes", input="\x1b]0;x\a\r\u202e\x9b\nforged".encode() + b"\xc2").expect()
    assert outcome.err == ("cordon: \\x1b]0;x\\x07\\x0d\\xe2\\x80\\xae\\xc2\\x9b\n"
                           "cordon: forged\\xc2\n")
    shell, _ = cordon.build(cordon.shell_spec(grants={"out": {"output": "/out"}}))
    outcome = unreported(host(SANITIZED, "run", "--bind=out=out", "--log=names", shell, "--",
                              "ln -s /etc '/out/a\x1b[2J\nforged'", env=cordon.env,
                              cwd=cordon.folder))
    assert "a\\x1b[2J\\nforged" in outcome.err
    assert b"\x1b" not in outcome.stderr + (cordon.folder / "names").read_bytes()

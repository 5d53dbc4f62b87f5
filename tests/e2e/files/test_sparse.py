"""A sparse file costs what its data costs, wherever it lies."""

import hashlib
import json
import os

import pytest

MIB, GIB = 1 << 20, 1 << 30

# Prints each file's runs of data, and the KiB that it takes.
SURVEY = """
import json, mmap, os, sys
def runs(path):
    fd, at, found = os.open(path, os.O_RDONLY), 0, []
    while True:
        try:
            start = os.lseek(fd, at, os.SEEK_DATA)
        except OSError:
            return print(json.dumps([found, os.fstat(fd).st_blocks // 2]))
        at = os.lseek(fd, start, os.SEEK_HOLE)
        found.append([start, at])
"""


def make(path, size, *places):
    with open(path, "wb") as file:
        file.truncate(size)
        for place in places:
            os.pwrite(file.fileno(), b"x" * 4096, place)


@pytest.fixture(scope="module")
def python(module_cordon):
    grants = {"in": {"input": "/in"}, "vol": {"volume": "/vol", "size": "1GiB"}}
    return module_cordon.build(module_cordon.python_spec(grants=grants,
                                                         limits={"memory": "64MiB"}))[0]


@pytest.fixture
def run(cordon, python):
    (cordon.folder / "in").mkdir()

    def run(code, *options):
        outcome = cordon.run("--bind", "in=in", "--bind", "vol=vol", *options, python, "--", "-c",
                             SURVEY + code).expect()
        return [json.loads(line) for line in outcome.out.splitlines()]
    return run


def test_an_input_keeps_its_holes_and_they_are_never_read(cordon, run):
    """To read a terabyte of holes would take far longer than a test may."""
    make(cordon.folder / "in/file", 1024 * GIB, 8192, 16384, 500 * GIB)
    assert run("runs('/in/file')") == [
        [[[8192, 12288], [16384, 20480], [500 * GIB, 500 * GIB + 4096]], 12]]


def test_its_bytes_and_its_digest_are_those_of_the_host(cordon, run):
    make(cordon.folder / "in/file", 5 * MIB + 100, 0, MIB - 100, 3 * MIB)
    (cordon.folder / "in/zeros").write_bytes(bytes(8192))
    digest = hashlib.sha256((cordon.folder / "in/file").read_bytes()).hexdigest()
    assert run("import hashlib; runs('/in/zeros');"
               "print(json.dumps(hashlib.sha256(open('/in/file', 'rb').read()).hexdigest()))"
               ) == [[[[0, 8192]], 8], digest]


def test_more_holes_than_are_listed_still_read_right(cordon, run):
    make(cordon.folder / "in/file", 9000 * 8192, *range(0, 9000 * 8192, 8192))
    assert run("f = open('/in/file', 'rb'); piece = b'x' * 4096 + bytes(4096);"
               "print(sum(f.read(8192) == piece for _ in range(9001)))") == [9000]


def test_holes_of_an_input_can_be_filled_punched_and_cut(cordon, run):
    make(cordon.folder / "in/file", GIB, 0, 2 * MIB, 8 * MIB)
    assert run("""
import ctypes
fd = os.open('/in/file', os.O_RDWR)
os.pwrite(fd, b'y', 1 << 20); runs('/in/file')
size = ctypes.c_long
assert ctypes.CDLL(None).fallocate(fd, 3, size(4096), size(4 << 20)) == 0
print(os.pread(fd, 16 << 20, 0).count(0))
os.truncate(fd, 1 << 20); os.truncate(fd, 16 << 20); runs('/in/file')
""") == [[[[at * MIB, at * MIB + 4096] for at in (0, 1, 2, 8)], 16], 16 * MIB - 8192,
         [[[0, 4096]], 4]]


def test_a_volume_keeps_its_holes_from_run_to_run(cordon, run):
    expected = [[[[0, 4096], [500 * MIB, 500 * MIB + 4096]], 8]]
    assert run("fd = os.open('/vol/f', os.O_RDWR | os.O_CREAT); os.truncate(fd, 900 << 20);"
               "os.pwrite(fd, b'x', 0); os.pwrite(fd, b'x', 500 << 20); runs('/vol/f')") == expected
    assert run("runs('/vol/f'); open('/vol/other', 'w')") == expected
    assert run("runs('/vol/f')") == expected


def test_writes_through_a_mapping_fill_only_their_own_pages(run):
    [[found, kib]] = run("fd = os.open('/tmp/f', os.O_RDWR | os.O_CREAT)\n"
                         "os.truncate(fd, 8 << 30)\n"
                         "view = mmap.mmap(fd, 0)\n"
                         "for at in range(0, 8 << 30, 8 << 20): view[at] = 1\n"
                         "runs('/tmp/f')")
    assert (len(found), kib) == (1024, 4096)

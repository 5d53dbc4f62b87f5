"""An input that changes while it is copied is copied again or refused, and never arrives torn."""

import contextlib
import itertools
import mmap
import threading

import pytest

from file_grants import INPUT, arguments, run

SIZE = 16 << 20


@contextlib.contextmanager
def repeating(change):
    """Calls change(1), change(2) and so on in a thread, until the block is left."""
    done = threading.Event()

    def repeat():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            change(number)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("way", ["write", "mapping"])
def test_a_file_that_keeps_changing_is_refused_or_whole(cordon, way):
    """The writer counts at the start and then at the end, so the end is never ahead."""
    path = cordon.write("in/file", b"0" * SIZE)
    words = arguments(cordon, "head -c 9 /in/file; echo; tail -c 9 /in/file", i=(INPUT, "in"))
    with path.open("r+b", buffering=0) as file, mmap.mmap(file.fileno(), SIZE) as mapping:
        target = file if way == "write" else mapping

        def count(number):
            for offset in 0, SIZE - 9:
                target.seek(offset)
                target.write(b"%09d" % number)

        with repeating(count):
            outcomes = [cordon.run(*words) for _ in range(2)]

    for outcome in outcomes:
        if outcome.status == 125:
            assert "in/file changed while it was being read" in outcome.err
        else:
            start, end = map(int, outcome.expect().out.split())
            assert start - end in (0, 1)


def test_a_file_that_moves_between_folders_arrives_once(cordon):
    cordon.write("in/m", b"x" * SIZE)
    places = [cordon.write("in/a/f", ""), cordon.folder / "in/z/f"]
    places[1].parent.mkdir()
    with repeating(lambda number: places[(number - 1) % 2].rename(places[number % 2])):
        outcome = run(cordon, "find /in -name f | wc -l", i=(INPUT, "in"))
    assert outcome.out == "1\n" or "while it was being read" in outcome.expect(125).err

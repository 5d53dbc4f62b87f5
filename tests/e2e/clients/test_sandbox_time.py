"""Live sandboxes from Python: checkpoints, forks, steps, and a shell that is dead or hostile."""

import asyncio
import concurrent.futures
import random
import threading

import pytest

from harness import SLOWDOWN, TIMEOUT, wait_until
from python_api import BARE, BINARY, api, no_leaks  # noqa: F401

COUNTER = "n=0; while read -r _; do echo $((n += 1)); done"


@pytest.fixture
def box():
    with api.Sandbox(BARE) as sandbox:
        yield sandbox


def count(job):
    job.write("\n")
    return int(job.read(until="\n"))


def test_handles_go_back_and_forth_with_the_machine(box):
    counter = box.spawn(COUNTER)
    assert count(counter) == 1
    early = box.checkpoint()
    assert count(counter) == 2
    counter.write("\n")
    counter.close_input()
    assert counter.wait().text == "3\n"
    later = box.spawn("sleep 600")
    watch = box.watch(".")
    late = box.checkpoint()

    box.rollback(early)
    assert (counter.running, later.running, box.jobs()) == (True, False, [counter])
    assert count(counter) == 2
    for call in later.wait, later.read, watch.read, lambda: later.write("x"):
        pytest.raises(api.RolledBack, call)

    box.rollback(late)
    assert (counter.wait().text, box.jobs()) == ("3\n", [later])
    box.release(late)
    assert pytest.raises(api.RequestError, box.rollback, late).value.code == "not_found"
    assert box.rollback().step == early.number and count(counter) == 2
    pytest.raises(ValueError, box.rollback, box.run("true")).match("no checkpoint")


def test_a_flood_has_no_gap_and_nothing_stale_across_rollbacks(box):
    flood = box.spawn("seq 1 400000")
    start = flood.read(until="\n1000\n")
    mark = box.checkpoint()
    for _ in range(5):
        flood.read()
        box.rollback(mark)
    assert (start + flood.wait().stdout).split() == [b"%d" % n for n in range(1, 400001)]


def test_calls_go_on_through_a_checkpoint_and_are_cut_by_a_rollback(box):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        copy = pool.submit(box.run, "cat", input=BINARY * 3)
        while not copy.done():
            box.release(box.checkpoint())
        assert copy.result().stdout == BINARY * 3

        started = threading.Event()
        call = pool.submit(box.run, "echo; sleep 600", on_output=lambda *_: started.set())
        assert started.wait(TIMEOUT)
        mark = box.checkpoint()
        box.rollback(mark)
        pytest.raises(api.RolledBack, call.result)
    assert [job.command for job in box.jobs()] == [["/bin/sh", "-c", "echo; sleep 600"]]


def test_a_fork_and_a_saved_sandbox_have_the_jobs(box):
    counter = box.spawn(f"echo unread; {COUNTER}")
    wait_until(lambda: pytest.raises(api.Timeout, counter.wait, 0).value.outcome.stdout)
    box.save("saved")
    with box.fork() as twin, api.Sandbox(BARE, checkpoint="saved") as resumed:
        [copy], [old] = twin.jobs(), resumed.jobs()
        assert (copy.read(), counter.read()) == (b"unread\n", b"unread\n")
        assert [count(job) for job in (copy, copy, counter, old)] == [1, 2, 1, 1]
        assert (copy.pid, old.command) == (counter.pid, counter.command)
        twin.rollback()
        assert copy.read() == b"unread\n"


def test_forks_at_once_and_a_fork_of_a_fork_need_no_file_of_the_spec(cordon):
    cordon.write("note", "as built")
    spec = api.Spec({**BARE, "files": [*BARE["files"], {"from": cordon.folder / "note",
                                                        "to": "/note"}]}, [cordon.folder])

    def read_note(_):
        with box.fork() as twin, twin.fork() as second:
            return second.read_file("/note")

    with api.Sandbox(spec) as box, concurrent.futures.ThreadPoolExecutor(3) as threads:
        (cordon.folder / "note").unlink()
        assert list(threads.map(read_note, range(3))) == [b"as built"] * 3
        assert not list(box._engine.process.folder.glob("fork*"))


def test_a_fork_goes_by_the_spec_if_its_image_cannot_be_kept(cordon, monkeypatch):
    (cordon.folder / "state/cordon").mkdir(0o700, parents=True)
    cordon.write("state/cordon/images", "not a folder")
    monkeypatch.setenv("XDG_STATE_HOME", str(cordon.folder / "state"))
    with api.Sandbox(BARE) as box, box.fork() as twin:
        assert twin.run("echo on").text == "on\n"


def test_checkpoints_last_while_steps_are_evicted():
    with api.Sandbox() as box:
        first = box.step("x = 1")
        mark = box.checkpoint()
        for n in range(300):
            box.step(f"x = {n}")
        pytest.raises(api.RequestError, box.rollback, first)
        box.rollback(mark)
        assert box.step("x").text == "1\n"
        box.rollback(0)


def test_a_checkpoint_is_refused_when_memory_for_it_is_lacking():
    with api.Sandbox(BARE, limits={"memory": "32MiB"}) as box:
        marks = []
        with pytest.raises(api.RequestError, match="memory"):
            for _ in range(20):
                box.run("head -c 12000000 /dev/urandom >big; md5sum big >sum")
                marks.append(box.checkpoint())
        box.release(marks.pop())
        box.release(marks.pop())
        box.checkpoint()
        box.rollback(marks[0])
        box.run("md5sum -c sum")


@pytest.mark.parametrize("script, words", [
    ("kill -9 $PPID; sleep 600", "shell has ended.*signal 9"),
    ("kill -STOP $PPID; sleep 600", "does not answer"),
    ("yes >/proc/$PPID/fd/4", "broke its protocol"),
])
def test_a_rollback_mends_a_shell_that_a_command_has_harmed(box, monkeypatch, script, words):
    box.write_file("kept", "yes")
    box.checkpoint()
    with monkeypatch.context() as hurry:
        is_silent = "STOP" in script
        if is_silent:
            hurry.setattr(api._commands, "KILL_SECONDS", 0.1)
            hurry.setattr(api._hub, "PATIENCE_SECONDS", 0.1)
        pytest.raises(api.ShellError, box.run, script,
                      timeout=SLOWDOWN if is_silent else TIMEOUT).match(words)
        pytest.raises(api.ShellError, box.checkpoint).match(words)
    box.rollback()
    assert box.run("cat kept").text == "yes"


def test_the_notebook_beside_the_shell():
    with api.Sandbox() as box:
        for size in 4096, 65536, 3 << 20:
            assert box.step("#" * (size - 4) + "\nv=1").text == ""
            assert (box.step("2").text, box.step("v").text) == ("2\n", "1\n")
        noisy = box.step("import os, sys; print('x' * 500_000, file=sys.stderr); os.chdir('/tmp')")
        assert (len(noisy.stderr), noisy.ended_by) == (500_001, "idle")
        made = box.run("pwd; echo 1 >a")
        box.write_file("a", "2")
        assert (made.text, box.step("open('a').read()").text, box.jobs()) == ("/tmp\n", "'2'\n", [])
        box.rollback(made)
        assert box.read_file("a") == b"1\n"

        box.step("import threading, time\ndef spin():\n    while v: pass\n"
                 "threading.Thread(target=spin).start()")
        assert box.step("v = 0; print('a'); time.sleep(600)", until="a").ended_by == "until"
        box.rollback(made)

        pytest.raises(api.Timeout, box.step, "while not os.path.exists('go'): pass\n7", timeout=0.2)
        box.write_file("go", "")
        assert box.step("").text == "7\n"
        assert pytest.raises(api.Exited, box.step, "os._exit(9)").value.outcome.exit == 9
        assert pytest.raises(api.RequestError, box.step, "1").value.code == "ended"
        box.rollback()
        box.step("import atexit; atexit.register(print, 'bye');")
        assert box.finish().text == "bye\n"
    pytest.raises(api.Exited, api.Sandbox(args=["no_such_module"]).start).match("no_such_module")


def test_a_cancelled_step_is_undone_unless_a_job_would_go_back_too():
    async def cancel(cell):
        call = asyncio.create_task(box.step(f"{cell}; time.sleep(600)"))
        await asyncio.sleep(0.3)
        call.cancel()
        await asyncio.wait([call])

    async def main():
        async with box:
            await box.step("import time; x = 1")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(box.run("sleep 600"), 0.1)
            await cancel("x = 2")
            assert (await box.step("x")).text == "1\n"
            job = await box.spawn(COUNTER)
            await job.write("\n")
            await job.read()
            await cancel("x = 3")
            await box.list_files()
            await job.write("\n")
            assert await job.read() == b"2\n"

    box = api.AsyncSandbox()
    asyncio.run(main())


def test_no_bytes_from_a_shell_do_more_than_break_the_link():
    wire, generator = api._wire, random.Random(1)
    kinds = [*range(1, 4), 16, 17, *range(48, 54), 64]
    broken = 0
    for _ in range(3000):
        link = wire.Link(bytearray())
        link.greet_restored({})
        received = bytearray(b"stale" + link.out + wire.HEADER.pack(0, 0, wire.READY, 0, 0))
        link.parse(received)
        stream = wire.Stream(generator.choice(list(wire.OUTPUTS)))
        link.open(stream, b"")
        try:
            for _ in range(4):
                payload = generator.choice([b"", b"..\0", bytes(32) + b"../x\0\0\0\0", bytes(40)])
                received += wire.HEADER.pack(
                    generator.choice([len(payload)] * 9 + [1 << 31]), generator.choice([2, 2, 7]),
                    generator.choice(kinds), generator.choice([0, 1, 2, 1 << 20]),
                    generator.choice([0, 1 << 63])) + payload
                link.parse(received)
                if stream.request == wire.LIST and stream.chunks:
                    pytest.raises(api.ShellError, wire.parse_entry, stream.chunks[0][1])
        except api.ShellError:
            broken += 1
        assert stream.in_window == 0 and (not stream.end or stream.end.error < 4096)
    assert broken > 2000


def test_output_without_credit_breaks_the_link():
    wire = api._wire
    link, stream = wire.Link(bytearray()), wire.Stream(wire.READ)
    link.greet_restored({})
    link.parse(link.out + wire.HEADER.pack(0, 0, wire.READY, 0, 0))
    link.open(stream, b"")
    with pytest.raises(api.ShellError, match="credit"):
        for _ in range(5):
            link.parse(bytearray(wire.HEADER.pack(1 << 20, 2, wire.DATA, 1, 0) + bytes(1 << 20)))
    assert stream.held < 3 << 20


def test_running_out_of_memory_is_named_and_the_sandbox_goes_on():
    with api.Sandbox(limits={"memory": "64MiB"}) as box:
        box.step("x = 1")
        for command in ["python3", "-c", "b'x' * 2**27"], "python3 -c \"b'x' * 2**27\"; exit $?":
            assert pytest.raises(api.LimitExceeded, box.run, command).value.limit == "memory"
        pytest.raises(api.Signaled, box.run, "kill -9 $$")
        assert pytest.raises(api.LimitExceeded, box.step, "b'x' * 2**27").value.limit == "memory"
        box.rollback()
        assert box.step("x").text == "1\n"


def test_a_rollback_covers_memory_that_the_guest_has_grown_into(box):
    content = BINARY * 24  # past the first slot of RAM
    box.write_file("a", content)
    mark = box.checkpoint()
    box.run("dd if=/dev/zero of=a bs=1M count=140 conv=notrunc")
    box.rollback(mark)
    assert box.read_file("a") == content
    box.rollback(0)
    assert box.list_files() == []

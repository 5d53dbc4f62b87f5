"""A task that is cut short still gives its files back, within a bound that the host enforces."""

import os
import resource
import signal
import time
from pathlib import Path

import pytest

from file_grants import OUTPUT, VOLUME, WAIT, arguments, contents, run, start_waiting
from harness import BUILD, BUSYBOX, LEEWAY, finish, wait_until

PART = "echo part > /out/part; echo new > /vol/f"
SPIN = "while :; do :; done"
BOTH = dict(o=(OUTPUT, "out"), v=(VOLUME, "vol"))
TIME = f"{LEEWAY}s"


def assert_only_the_output_is_back(cordon):
    assert contents(cordon.folder / "out") == {"part": b"part\n"}
    assert os.listdir(cordon.folder / "vol") == ["cordon-volume-1"]


@pytest.mark.parametrize("rest, limits, status", [
    (SPIN, {"time": TIME}, 124),
    ("sleep 1000", {"time": TIME}, 124),
    (SPIN, {"cpu_time": TIME}, 124),
    ("yes", {"output": "1K"}, 137),
    ("exec awk 'BEGIN { for (s = 1; ; s = s s); }'", {"memory": "32M"}, 137),
    ("s=$(yes)", {"memory": "32M"}, 137),
])
def test_an_output_comes_back_at_a_limit(cordon, rest, limits, status):
    outcome = run(cordon, f"{PART}; {rest}", limits=limits, **BOTH).expect(status)
    assert (outcome.result["limit"],) == tuple(limits)
    assert outcome.err.count("cordon:") == 1
    assert_only_the_output_is_back(cordon)


def test_an_output_that_has_spilled_comes_back_when_memory_runs_out(cordon):
    script = "yes 0123456789 | head -c 44000000 > /out/big; ln /out/big /out/same; s=$(yes)"
    run(cordon, script, limits={"memory": "32M"}, o=(OUTPUT, "out")).expect(137)
    assert (cordon.folder / "out/big").read_bytes() == b"0123456789\n" * 4000000
    assert (cordon.folder / "out/same").stat().st_nlink == 2


def test_a_program_that_never_sleeps_or_forks_is_stopped_too(cordon):
    program = cordon.compile("""#include <fcntl.h>
        #include <unistd.h>
        int main(void) { write(creat("/out/part", 0644), "x", 1); for (;;); }""")
    spec = cordon.spec(program, grants={"o": OUTPUT}, limits={"time": TIME})
    cordon.run("--bind=o=out", spec).expect(124)
    assert contents(cordon.folder / "out") == {"part": b"x"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_output_comes_back_after_a_signal_and_the_program_runs_no_further(cordon, number):
    process = start_waiting(cordon, f"{PART}; {WAIT}; touch /out/late", **BOTH)
    os.killpg(process.pid, number)
    process.wait()
    assert finish(process).expect(128 + number).err == ""
    assert_only_the_output_is_back(cordon)


@pytest.mark.parametrize("options", [[], ["--trace"]])
def test_an_output_comes_back_when_the_reader_leaves(cordon, options):
    process = cordon.start("run", *options, *arguments(cordon, f"{PART}; yes", **BOTH),
                           stderr=open(cordon.folder / "trace", "wb"))
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait() == 141
    assert_only_the_output_is_back(cordon)


def test_the_monitor_ends_in_order_after_a_trace_is_cut_off(cordon):
    words = arguments(cordon, f"{PART}; {SPIN}", {"time": TIME}, **BOTH)
    outcome = cordon.run("--trace", *words).expect(124)
    assert [line for line in outcome.err.splitlines() if not line.startswith("cordon: ")] == []
    assert_only_the_output_is_back(cordon)


def test_an_output_comes_back_while_nobody_reads_the_streams(cordon):
    words = arguments(cordon, f"{PART}; mkfifo /out/fifo; yes >&2", {"time": TIME}, **BOTH)
    assert cordon.start("run", *words).wait() == 124
    assert_only_the_output_is_back(cordon)


def test_the_hand_over_does_not_count_against_time(cordon):
    """The rate makes sending take longer than the limit."""
    script = f"yes | head -c {14000000 * LEEWAY} > /out/big; exit 3"
    outcome = run(cordon, script, limits={"time": f"{3 * LEEWAY}s", "disk_rate": "4M/s"},
                  o=(OUTPUT, "out"))
    assert outcome.expect(3).result["used"]["time_ms"] > 3000 * LEEWAY
    assert (cordon.folder / "out/big").stat().st_size == 14000000 * LEEWAY


def start_hostile(cordon, probe, **limits):
    kernel = cordon.write("probes", (BUILD / "tests/probe.elf").read_bytes())
    spec = cordon.spec(BUSYBOX, kernel=kernel.name, grants={"o": OUTPUT}, limits=limits)
    process = cordon.start("run", "--bind=o=out", spec, "--", probe)
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize("probe, status", [("ignore_request", 124), ("dribble_export", 125)])
def test_a_kernel_that_does_not_send_is_ended_and_has_lost_its_streams(cordon, probe, status):
    outcome = finish(start_hostile(cordon, probe, time=f"{2 * LEEWAY}s")).expect(status)
    assert outcome.out == "" and "nothing was kept" in outcome.err
    assert contents(cordon.folder / "out") == {}


def test_a_second_signal_ends_the_hand_over(cordon):
    """At this rate the host would be patient for hours."""
    process = start_hostile(cordon, "ignore_request", disk_rate="1K/s")
    for number in signal.SIGTERM, signal.SIGHUP:
        process.send_signal(number)
        time.sleep(0.3)
        assert process.poll() is None
    wait_until(lambda: process.terminate() or process.poll() is not None)
    assert process.returncode in (128 + signal.SIGTERM, 128 + signal.SIGHUP)


@pytest.mark.parametrize("script, cause", [
    ("for i in $(seq 300); do mkdir d; cd -P d; done; touch deep", "256 folders deep"),
    ("n=$(printf %0200d 0); for i in $(seq 20); do mkdir $n; cd -P $n; done; touch $n",
     "longer than 4095"),
    ("mkdir .cordon-whole", "cordon's own"),
])
def test_what_the_host_cannot_hold_fails_the_run_and_the_rest_comes_back(cordon, script, cause):
    script = f"cd /out; echo 1 > before; ({script}); echo 2 > after"
    outcome = run(cordon, script, o=(OUTPUT, "out")).expect(125)
    assert cause in outcome.err and "the rest is in" in outcome.err
    assert [(cordon.folder / "out" / name).read_text() for name in ("before", "after")] == [
        "1\n", "2\n"]


def test_one_grants_failure_does_not_lose_anothers_files(cordon):
    script = f"{WAIT}; yes | head -c 9000000 | tee /a/big > /b/big"
    process = start_waiting(cordon, script, a=({"output": "/a"}, "a"), b=({"output": "/b"}, "b"))
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    resource.prlimit(int(children[1]), resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert "File too large" in finish(process, "\n").expect(125).err
    assert contents(cordon.folder / "a") == {}
    assert (cordon.folder / "b/big").stat().st_size == 9000000


@pytest.mark.parametrize("make", ["mkfifo", "ln -s /etc"])
def test_a_name_cannot_forge_a_line(cordon, make):
    outcome = run(cordon, f"{make} '/out/x\nforged'", o=(OUTPUT, "out")).expect()
    assert len(outcome.err.splitlines()) == 1 and "x\\nforged" in outcome.err


def test_small_files_that_no_disk_has_room_for_stay_in_memory(cordon):
    """Each takes a page. test_floods.py has a kernel that tries to spill more."""
    script = ("cd /out; i=0; while [ $((i += 1)) -le 13000 ]; do echo $i > $i; done;"
              "head -c 12000000 /dev/zero > /tmp/a")
    limits = {"memory": "48M", "scratch": "0B"}
    outcome = run(cordon, script, limits=limits, o=({**OUTPUT, "size": "1M"}, "out"))
    assert 0 < outcome.expect().result["used"]["disk_written"] <= 41.25 * 2**20
    assert contents(cordon.folder / "out") == {str(i): b"%d\n" % i for i in range(1, 13001)}

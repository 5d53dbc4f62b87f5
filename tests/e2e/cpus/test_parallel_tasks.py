"""Checkpoints, limits and clients, with cordon's own kernel busy on several vCPUs."""

import random
import time

import pytest

from file_grants import OUTPUT, contents, run
from harness import BUILD, BUSYBOX, LEEWAY, SLOWDOWN
from python_api import BARE, api
from serving import Server, shell_template
from several_cpus import Live

RACES = [
    "memory_races a_replaced_page_is_gone_for_every_thread",
    "memory_races no_thread_writes_after_mprotect_returns",
    "memory_races fork_copies_one_instant_and_loses_no_write",
    "memory_races call_sites_work_while_they_are_rewritten",
    "thread_races calls_from_many_threads_do_not_mix",
    "thread_races no_futex_wake_up_is_lost",
    "thread_races a_signal_reaches_a_thread_that_only_computes",
    "thread_races time_never_goes_back_between_threads",
]

# A failure goes to stderr, so it is seen even if the time in which it came is rolled back.
RACE_UNTIL_TOLD = f"""
    (while [ $((seed += 1)) = 1 -o ! -e /tmp/stop ]; do
        for race in {' '.join(map(repr, RACES))}; do
            /app/$race $seed 20 >/dev/null || echo "$race failed with the seed $seed" >&2
        done
    done) &
    echo racing; read line; touch /tmp/stop; wait; echo finished
"""


@pytest.mark.parametrize("cpus, times", [
    (2, 20), (8, 10),
    pytest.param(2, 1000, marks=pytest.mark.slow), pytest.param(8, 1000, marks=pytest.mark.slow)])
def test_threads_that_race_are_rolled_back(cordon, cpus, times):
    files = [{"from": cordon.write(name, (BUILD / "linux" / name).read_bytes(), 0o755).name,
              "to": f"/app/{name}"} for name in ("memory_races", "thread_races")]
    spec = cordon.shell_spec(files=files, limits={"cpus": cpus, "memory": "128MiB", "time": "1d"})
    live = Live(cordon.start, spec, "--", RACE_UNTIL_TOLD)
    assert live.ask("") == "racing"

    chance = random.Random(cpus)
    kept = []
    for _ in range(times):
        time.sleep(chance.random() * 0.004 * SLOWDOWN)
        kept.append(live.ok("checkpoint")["checkpoint"])
        if len(kept) > 3:
            live.ok("release", checkpoint=kept.pop(0))

        time.sleep(chance.random() * 0.002 * SLOWDOWN)
        live.ok("rollback", checkpoint=kept[-1] if chance.random() < 0.8 else chance.choice(kept))

    assert live.ask("\n") == "finished"
    assert live.finish().expect().err == ""


SPINNERS = "for cpu in 0 1 2; do taskset -c $cpu sh -c 'while :; do :; done' & done"


@pytest.mark.parametrize("rest, limit, status", [
    ("wait", {"cpu_time": f"{LEEWAY}s"}, 124), ("taskset -c 2 yes", {"output": "1K"}, 137)])
def test_an_output_comes_back_when_busy_vcpus_reach_a_limit(cordon, rest, limit, status):
    script = f"echo part > /out/part; {SPINNERS}; {rest}"
    outcome = run(cordon, script, limits={"cpus": 3, **limit}, o=(OUTPUT, "out")).expect(status)
    assert (outcome.result["limit"],) == tuple(limit)
    assert contents(cordon.folder / "out") == {"part": b"part\n"}


def test_a_warm_start_is_cut_while_other_vcpus_have_work(cordon):
    cordon.use_fresh_home()
    script = "taskset -c 2 sleep 100 & taskset -c 1 cat; taskset -c 3 nproc; kill $!"
    spec = cordon.shell_spec(limits={"cpus": 4})
    for text in "one\n", "two\n", "three\n":
        outcome = cordon.run("--warm", spec, "--", script, input=text).expect()
        assert (outcome.out, outcome.err) == (f"{text}1\n", "")
    assert len(cordon("warm", "list").expect().out.splitlines()) == 1


def test_a_sandbox_forks_while_its_vcpus_work():
    with api.Sandbox({**BARE, "limits": {"cpus": 4}}, limits={"cpus": 3}) as box:
        for cpu in 1, 2:
            box.spawn([BUSYBOX, "taskset", "-c", str(cpu), BUSYBOX, "sh", "-c",
                       f"until [ -e stop ]; do touch began{cpu}; done; touch ended{cpu}"])
        box.run("until [ -e began1 -a -e began2 ]; do sleep 0.01; done")

        with box.fork() as twin:
            stop = "touch stop; until [ -e ended1 -a -e ended2 ]; do sleep 0.01; done; nproc"
            assert twin.run(stop).text == "3\n"
        assert box.run("ls").text.split() == ["began1", "began2"]


def test_an_e2b_sandbox_has_its_templates_vcpus(cordon):
    template = shell_template(cordon, limits={"memory": "64MiB", "cpus": 2})
    with Server(cordon, template, sanitized=False) as server:
        box = server.create()
        assert server.api("GET", f"/sandboxes/{box.id}")[1]["cpuCount"] == 2
        assert box.run("nproc") == "2\n"

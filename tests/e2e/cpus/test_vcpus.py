"""The monitor with several vCPUs, tried by the probe kernel."""

import json
import os
import pty
import random
import re
import time
import tty
from pathlib import Path

import pytest

from harness import BUSYBOX, LEEWAY, SLOWDOWN, finish, wait_until
from processes import child_pids, status_of
from several_cpus import build_probe, threads_of

MIB = 1 << 20
ON_SVM = pytest.mark.svm_quick


@pytest.fixture(scope="module")
def probe(module_cordon):
    return build_probe(module_cordon, 64, memory="512MiB")


def on(cpus, probe, *words):
    return "--limit", f"cpus={cpus}", probe, "--", *words


@pytest.mark.parametrize("cpus", [1, 2, 64])
def test_the_tree_gives_the_count(cordon, probe, cpus):
    assert cordon.run(*on(cpus, probe, "count_cpus")).expect().out == f"{cpus}\n"


@pytest.mark.parametrize("cpus, rounds", [(2, 2000), pytest.param(8, 200, marks=ON_SVM), (64, 10)])
def test_no_wake_up_is_lost(cordon, probe, cpus, rounds):
    rounds = max(int(rounds / SLOWDOWN), 3)
    assert cordon.run(*on(cpus, probe, "pass_baton", rounds)).expect().out == f"{cpus * rounds}\n"


@pytest.mark.parametrize("name", ["own_alarms", pytest.param("interrupt_one", marks=ON_SVM),
                                  "attach_together", "work_while_first_sleeps"])
def test_each_vcpu_has_its_own_timer_and_all_of_memory(cordon, probe, name):
    cordon.run(*on(4, probe, name)).expect()


def test_streams_are_served_for_a_vcpu_that_is_not_the_first(cordon, probe):
    data = random.Random(1).randbytes(MIB)
    outcome = cordon.run(*on(2, probe, "echo_on_second"), input=data).expect()
    assert outcome.stdout == b"ready\n" + data


def test_a_full_terminal_does_not_hold_a_second_vcpu_or_the_monitor(cordon, probe):
    """Only a signal ends a write to it, and that must reach the thread that writes."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    finish(cordon.start("run", *on(2, probe, "overfill_stdout_on_second"), stdout=theirs)).expect()
    os.close(ours)
    os.close(theirs)


def test_the_root_is_verified_out_of_reach_of_other_vcpus(cordon, probe):
    assert cordon.run(*on(2, probe, "rewrite_buffer")).expect().out == "done"


def test_a_storm_on_all_vcpus_is_throttled_and_leaves_the_monitor_answering(cordon, probe):
    result = cordon.run("--limit", "cpu=20%", "--limit", f"time={LEEWAY}s",
                        *on(64, probe, "wake_storm")).expect(124).result
    assert result["held_back_by"] == ["cpu"]
    assert result["used"]["vm_exits"] > 0


def test_the_scratch_file_is_made_for_a_second_vcpu(cordon, probe):
    assert cordon.run(*on(2, probe, "scratch_on_second", 8)).expect().out == "done\n"


def test_a_second_vcpu_is_held_to_the_disk_rate(cordon, probe):
    began = time.monotonic()
    outcome = cordon.run("--limit", "disk_rate=1MiB/s", *on(2, probe, "scratch_on_second", 32))
    assert outcome.expect().out == "done\n"
    assert time.monotonic() - began > 0.2


@pytest.mark.svm_quick
def test_a_crash_on_any_vcpu_ends_the_task_and_is_located_once(cordon, probe):
    outcome = cordon.run(*on(2, probe, "crash_on_second")).expect(125)
    assert len(re.findall("crashed at rip 0x1002", outcome.err)) == 1
    assert "nothing takes a 4-byte write" in outcome.err


def switches_of(pid):
    return sum(int(status_of(f"{pid}/task/{thread}")[kind]) for thread in threads_of(pid)
               for kind in ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"))


def test_a_thread_is_made_only_on_demand_is_jailed_and_costs_nothing_while_idle(cordon, probe):
    process = cordon.start("run", *on(8, probe, "start_on_request"), bufsize=0)
    assert process.stdout.readline() == b"ready\n"
    monitor, = child_pids(process.pid)
    assert len(threads_of(monitor)) == 1

    process.stdin.write(b"x")
    assert process.stdout.readline() == b"started\n"
    assert len(threads_of(monitor)) == 8
    for thread in threads_of(monitor):
        status = status_of(f"{monitor}/task/{thread}")
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)

    def is_still():
        before = switches_of(monitor)
        time.sleep(0.25)
        states = {Path(f"/proc/{monitor}/task/{thread}/stat").read_text().rsplit(") ")[1][0]
                  for thread in threads_of(monitor)}
        return switches_of(monitor) == before and states == {"S"}

    wait_until(is_still)
    finish(process, b"x").expect()


def test_inspect_diff_and_the_log_show_the_count_and_one_vcpu_leaves_the_table_alone(cordon, probe):
    assert "on 64 vCPUs" in cordon("inspect", probe).expect().out

    plain, two = cordon.spec(BUSYBOX), cordon.spec(BUSYBOX, limits={"cpus": 2, "cpu": "150%"})
    assert "cpus" not in cordon("inspect", "--json", plain).expect().out
    assert "run on 2 vCPUs (was 1)" in cordon("diff", plain, two).expect(1).out
    assert "can only lower" in cordon.run("--limit", "cpus=2", plain).expect(125).err

    cordon.run("--log", "log", *on(2, probe, "count_cpus")).expect()
    start = json.loads((cordon.folder / "log").read_text().splitlines()[0])
    assert (start["table"]["limits"]["cpus"], start["limits"]) == (64, ["cpus=2"])

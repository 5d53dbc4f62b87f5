"""The guest kernel on several vCPUs. The races themselves are cases of tests/linux/."""

import functools
import time
from pathlib import Path

import pytest

from harness import BUSYBOX, ROOT, finish, host, wait_until
from races import FAMILY_OF, RACING_FAMILIES, cases_of, draws_after_rollbacks, race, spec_of

# Those that depend most on the KVM backend.
ON_SVM = ["a_replaced_page_is_gone_for_every_thread", "a_distant_mapping_appears_for_every_thread",
          "call_sites_work_while_they_are_rewritten", "a_running_thread_can_be_moved",
          "a_signal_reaches_a_thread_that_only_computes", "time_never_goes_back_between_threads"]


@pytest.fixture(scope="module")
def image_of(module_cordon):
    return functools.cache(lambda family: module_cordon.build(spec_of(module_cordon, family))[0])


def quick_races():
    for case in FAMILY_OF:
        yield pytest.param(case, 2, marks=[pytest.mark.svm_quick] if case in ON_SVM else [])
        yield pytest.param(case, 8)


@pytest.mark.parametrize("case, cpus", quick_races())
def test_race(cordon, image_of, case, cpus):
    race(cordon, image_of(FAMILY_OF[case]), case, cpus, 1, 60).expect()


@pytest.mark.slow
@pytest.mark.parametrize("cpus", [2, 8])
@pytest.mark.parametrize("case", FAMILY_OF)
def test_race_at_length(cordon, image_of, case, cpus):
    for seed in 2, 3, 4:
        race(cordon, image_of(FAMILY_OF[case]), case, cpus, seed, 1000).expect()


def other_cases():
    for source in sorted((ROOT / "tests/linux").glob("*.c")):
        if source.stem not in RACING_FAMILIES:
            yield from ((source.stem, case) for case in cases_of(source.stem))


@pytest.mark.slow
@pytest.mark.parametrize("family, case", other_cases())
def test_every_other_case_passes_on_several_vcpus(cordon, image_of, family, case):
    outcome = cordon("run", "--limit", "cpus=3", image_of(family), "--", case, timeout=30).expect()
    assert outcome.out.endswith(f"{case} passed\n")


@pytest.mark.parametrize("cpus, mask, listed", [(1, "1", "0"), (5, "1f", "0-4"),
                                                (64, "ffffffff,ffffffff", "0-63")])
def test_programs_see_the_limit(cordon, cpus, mask, listed):
    last = cpus - 1
    script = f"""
        cd /sys/devices/system
        nproc; grep -c ^processor /proc/cpuinfo; grep -c ^cpu[0-9] /proc/stat
        ls -d cpu/cpu* | wc -l
        cat cpu/online cpu/possible node/node0/cpumap cpu/cpu{last}/topology/core_id
        cat cpu/cpu{last}/topology/thread_siblings_list
        grep Cpus_allowed /proc/self/status | cut -f2
        taskset -c {last} nproc; taskset -c {last} cut -d' ' -f39 /proc/self/stat
        test ! -e cpu/cpu{cpus} -a ! -e cpu/cpu -a ! -e cpu/0
    """
    outcome = cordon("run", cordon.shell_spec(limits={"cpus": cpus}), "--", script).expect()
    assert outcome.out.split() == [str(each) for each in (
        cpus, cpus, cpus, cpus, listed, listed, mask, last, last, mask, listed, 1, last)]


@pytest.mark.svm_quick
def test_the_caches_are_those_that_the_hosts_linux_finds(cordon):
    """The SVM rig's CPU has only AMD's older leaves, and its KVM withholds that of level 1."""
    script = """
        for cache in /sys/devices/system/cpu/$0/cache/index*; do
            cd $cache
            echo $(cat level type size coherency_line_size ways_of_associativity number_of_sets)
        done
    """
    on_host = host(BUSYBOX, "sh", "-c", script, "cpu*").expect().out.splitlines()
    outcome = cordon("run", cordon.shell_spec(limits={"cpus": 2}), "--", script, "cpu1").expect()
    assert "2 Unified" in outcome.out
    assert set(outcome.out.splitlines()) <= set(on_host)


def test_an_affinity_with_gaps_is_listed_as_linux_lists_it(cordon):
    script = "taskset -c 0,2-4,33 grep Cpus_allowed /proc/self/status | cut -f2"
    outcome = cordon("run", cordon.shell_spec(limits={"cpus": 36}), "--", script).expect()
    assert outcome.out.split() == ["2,0000001d", "0,2-4,33"]


def monitor_threads(process):
    """For each thread of the monitor, how often it has been put on a CPU."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    tasks = Path(f"/proc/{children[0]}/task").iterdir()
    return {task.name: (task / "schedstat").read_text().split()[2] for task in tasks
            if not (task / "comm").read_text().startswith("kvm-")}


THREADS_ON_DEMAND = r"""
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
static atomic_int running;
static void *meet(void *unused)
{
    for (running++; running < 3;) {}
    return unused;
}
int main(void)
{
    char byte;
    if (write(1, "1\n", 2) != 2 || read(0, &byte, 1) != 1)
        return 1;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, meet, NULL);
    meet(NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return write(1, "3\n", 2) != 2 || read(0, &byte, 1) != 0;
}
"""


def test_vcpus_start_only_for_work_and_then_cost_nothing(cordon):
    process = cordon.start("run", cordon.spec(cordon.compile(THREADS_ON_DEMAND),
                                              limits={"cpus": 8}))
    assert process.stdout.readline() == b"1\n"
    alone = len(monitor_threads(process))

    process.stdin.write(b"x")
    process.stdin.flush()
    assert process.stdout.readline() == b"3\n"
    assert len(monitor_threads(process)) == alone + 2

    def stands_still():
        before = monitor_threads(process)
        time.sleep(0.2)
        return monitor_threads(process) == before

    wait_until(stands_still)
    finish(process, b"").expect()


def test_a_note_from_any_vcpu_waits_for_a_slow_reader(cordon):
    """Only vCPU 0 hears from the devices, and here it is waiting for the lock."""
    script = """
        taskset -c 0 sh -c 'while :; do :; done' &
        taskset -c 1 dd if=/dev/zero of=/dev/null bs=1 count=3000; kill $!; echo done
    """
    process = cordon.start("run", "--trace", cordon.shell_spec(limits={"cpus": 2}), "--", script)
    time.sleep(0.2)
    assert finish(process, b"").expect().out == "done\n"


@pytest.mark.parametrize("cpus, rollbacks", [
    pytest.param(2, 3, marks=pytest.mark.svm_quick), (8, 3),
    pytest.param(2, 100, marks=pytest.mark.slow), pytest.param(8, 100, marks=pytest.mark.slow)])
def test_no_vcpu_runs_with_the_old_seed_or_time_after_a_rollback(cordon, cpus, rollbacks):
    draws = draws_after_rollbacks(cordon, cpus, rollbacks)
    assert len(set(draws)) == len(draws) == cpus * rollbacks

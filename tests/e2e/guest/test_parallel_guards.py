"""Takes one guard at a time out of a copy of the guest kernel. Some race must then be lost.

The sources mark each as support/mutants.py describes. These tests need two cores that are free.
"""

import re

import pytest

from harness import ROOT, host
from races import FAMILY_OF, WATCHPOINT, draws_after_rollbacks, race, spec_of

SKIP = "if (0)"
SEEDS = range(1, 6)
PATIENCE = 10  # seconds, after which a case that should have taken two has hung

# For each guard, the code that takes the place of its mark, and the case that must notice.
MUTANTS = {
    "lock-excludes": (SKIP, "calls_from_many_threads_do_not_mix"),
    "holder-is-roused": (SKIP, "no_thread_writes_after_mprotect_returns"),
    "shootdown-recalls": (SKIP, "no_thread_writes_after_mprotect_returns"),
    "shootdown-flushes": (SKIP, "a_replaced_page_is_gone_for_every_thread"),
    "roots-stay-alike": (SKIP, "a_distant_mapping_appears_for_every_thread"),
    "fork-holds-still": (SKIP, "fork_copies_one_instant_and_loses_no_write"),
    "reclaim-holds-still": (SKIP, "reclaim_loses_no_write"),
    "rewrite-holds-still": (SKIP, "call_sites_work_while_they_are_rewritten"),
    "membarrier-recalls": (SKIP, "membarrier_orders_a_running_thread"),
    "futex-words-are-atomic": ("*word = value; return true;", "futex_wake_op_loses_no_addition"),
    "summons-wakes": (SKIP, "a_thread_runs_where_it_is_pinned"),
    "interrupts-running-thread": (SKIP, "a_signal_reaches_a_thread_that_only_computes"),
    "stop-recalls": (SKIP, "no_thread_runs_once_a_stop_is_reported"),
    "exec-awaits-threads": (SKIP, "exit_exec_and_kill_end_threads_that_run"),
    "affinity-recalls": (SKIP, "a_running_thread_can_be_moved"),
    "watching-confines": (SKIP, WATCHPOINT),
    "readings-are-ordered": (SKIP, "time_never_goes_back_between_threads"),
    "every-vcpu-looks": ("if (vcpus_are_parallel && this_vcpu_number != 7) return false;", None),
}

# The same guards, against further cases.
ALSO = [("shootdown-flushes", "fork_copies_one_instant_and_loses_no_write"),
        ("shootdown-flushes", "reclaim_loses_no_write"),
        ("futex-words-are-atomic", "a_priority_inheriting_mutex_excludes"),
        ("interrupts-running-thread", "a_tracer_stops_a_thread_that_runs"),
        ("interrupts-running-thread", "exit_exec_and_kill_end_threads_that_run")]


def marks():
    return [(name, path.relative_to(ROOT)) for path in (ROOT / "guest").rglob("*.c")
            for name in re.findall(r"/\* Guard: ([\w-]+) \*/", path.read_text())]


def test_each_guard_is_marked_once_and_has_a_mutant():
    assert sorted(name for name, _ in marks()) == sorted(MUTANTS)


@pytest.fixture(scope="module")
def tree(module_cordon):
    """The sources and what was built from them, with their times, so that little is compiled."""
    folder = module_cordon.folder / "tree"
    folder.mkdir()
    host("cp", "-a", "--parents", "Makefile", "mk", "scripts", "base", "guest", "build/guest",
         "build/generated", folder, cwd=ROOT).expect()
    return folder


def kernel_without(cordon, tree, name):
    file = tree / dict(marks())[name]
    source = file.read_text()
    file.write_text(source.replace(f"/* Guard: {name} */", MUTANTS[name][0]))
    try:
        host("make", "-s", "WARNINGS=-w", "build/cordon-guest.elf", cwd=tree, timeout=600).expect()
    finally:
        file.write_text(source)
    return cordon.write("kernel.elf", (tree / "build/cordon-guest.elf").read_bytes()).name


@pytest.mark.slow
@pytest.mark.parametrize("name, case", [
    *((name, case) for name, (_, case) in MUTANTS.items() if case), *ALSO])
def test_a_race_is_lost_without(cordon, tree, name, case):
    kernel = kernel_without(cordon, tree, name)
    image, _ = cordon.build(spec_of(cordon, FAMILY_OF[case], kernel=kernel))
    limit = ["--limit", f"time={PATIENCE}s"]

    # The mutant is a sound kernel for one vCPU, so what follows is the race and nothing else.
    race(cordon, image, case, 1, 1, 10).expect()
    assert any(race(cordon, image, case, 2, seed, 2000, *limit).status for seed in SEEDS)


@pytest.mark.slow
def test_a_draw_repeats_if_only_one_vcpu_looks_for_a_restore(cordon, tree):
    """It takes many vCPUs. Of two, the one that looks has the new seed before the other draws."""
    draws = draws_after_rollbacks(cordon, 8, 40,
                                  kernel=kernel_without(cordon, tree, "every-vcpu-looks"))
    assert len(set(draws)) < len(draws)

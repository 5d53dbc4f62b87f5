"""Checkpoints of a guest whose vCPUs all work, each in a way that shows if it is out of step."""

import pytest

from harness import SLOWDOWN
from several_cpus import Live, build_probe, roll_ledger_back
from steps import Steps


@pytest.fixture(scope="module")
def probe(module_cordon):
    return build_probe(module_cordon, 8, memory="32MiB", time="1d")


def roll_back(cordon, probe, cpus, times):
    live = Live(cordon.start, "--limit", f"cpus={cpus}", probe, "--", "ledger")
    assert live.ready["limits"]["cpus"] == cpus
    roll_ledger_back(live, cpus, times)
    live.finish().expect()


@pytest.mark.parametrize("cpus", [2, pytest.param(8, marks=pytest.mark.svm_quick)])
def test_a_rollback_takes_every_vcpu_back_even_to_before_its_start(cordon, probe, cpus):
    roll_back(cordon, probe, cpus, 30 if SLOWDOWN == 1 else 8)


@pytest.mark.slow
@pytest.mark.parametrize("cpus", [2, 8])
def test_a_thousand_rollbacks_under_load(cordon, probe, cpus):
    roll_back(cordon, probe, cpus, 1000)


def test_a_saved_guest_resumes_on_all_its_vcpus_and_keeps_their_number(cordon, probe):
    live = Live(cordon.start, "--limit", "cpus=4", probe, "--", "ledger", 2)
    assert live.ask("?") == "2"
    live.ok("save", path="saved")
    assert live.ask("+") == "3"
    live.finish().expect()

    assert cordon.run("--from", "saved", probe, input="?+").expect().out == "2\n3\n"
    one_too_many = cordon.run("--from", "saved", probe, input="++").expect(125)
    assert "there is no vCPU 4" in one_too_many.err

    narrowed = cordon.run("--from", "saved", "--limit", "cpus=3", probe).expect(125)
    assert "needs a cpus limit of 4" in narrowed.err


def test_a_warm_start_holds_every_vcpu_and_is_kept_for_each_count(cordon, probe):
    cordon.use_fresh_home()
    for _ in range(2):
        outcome = cordon.run("--warm", "--limit", "cpus=2", probe, "--", "echo_on_second",
                             input="in")
        assert (outcome.expect().out, outcome.err) == ("ready\nin", "")
    assert len(cordon("warm", "list").expect().out.splitlines()) == 1

    outcome = cordon.run("--warm", probe, "--", "echo_on_second", input="in")
    assert (outcome.expect().out, outcome.err) == ("ready\nin", "")
    assert len(cordon("warm", "list").expect().out.splitlines()) == 2


def test_a_warm_start_is_cut_when_a_second_vcpu_first_uses_a_disk(cordon, probe):
    cordon.use_fresh_home()
    for _ in range(2):
        outcome = cordon.run("--warm", probe, "--", "scratch_on_second", 4)
        assert (outcome.expect().out, outcome.err) == ("done\n", "")
    assert len(cordon("warm", "list").expect().out.splitlines()) == 1


def test_a_step_ends_when_the_last_vcpu_sleeps(cordon, probe):
    steps = Steps(cordon, probe, "--", "echo_on_second")
    assert steps.value("one") == "one"
    assert steps.value("two") == "two"
    steps.rollback(1)
    assert steps.value("three") == "three"
    steps.finish()

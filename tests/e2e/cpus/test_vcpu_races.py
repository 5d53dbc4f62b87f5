"""The monitor under ThreadSanitizer, while its vCPUs use everything that they share."""

import functools

import pytest

from harness import BUILD, finish, start
from several_cpus import Live, build_probe, roll_ledger_back

WATCHED = BUILD / "threads/cordon"
UNLOCKED = BUILD / "threads/unlocked-cordon"
REPORT = "ThreadSanitizer: data race"


@pytest.fixture(scope="module")
def probe(module_cordon):
    return build_probe(module_cordon, 4, memory="256MiB")


def start_as(program, cordon, *args, **options):
    # Where addresses are very random, the sanitizer finds its own range taken.
    return start(["setarch", "-R", program, *args], env=cordon.env, cwd=cordon.folder, **options)


CASES = {
    "wake-ups": ([], ["pass_baton", 200], 0),
    "alarms": ([], ["own_alarms"], 0),
    "interrupts": ([], ["interrupt_one"], 0),
    "attaching": ([], ["attach_together"], 0),
    "streams": ([], ["echo_on_second"], 0),
    "scratch": (["--limit", "disk_rate=4MiB/s"], ["scratch_on_second", 50], 0),
    "crash": ([], ["crash_on_second"], 125),
    "ring": ([], ["rewrite_ring"], 125),
    "request": ([], ["rewrite_request"], 0),
    "buffer": ([], ["rewrite_buffer"], 0),
    "storm": (["--limit", "time=300ms", "--limit", "cpu=50%"], ["wake_storm"], 124),
}


@pytest.mark.parametrize("options, words, status", CASES.values(), ids=CASES)
def test_no_race_is_reported(cordon, probe, options, words, status):
    process = start_as(WATCHED, cordon, "run", *options, probe, "--", *words)
    outcome = finish(process, bytes(200_000)).expect(status)
    assert "ThreadSanitizer" not in outcome.err


def test_no_race_is_reported_in_checkpoints(cordon, probe):
    live = Live(functools.partial(start_as, WATCHED, cordon), probe, "--", "ledger")
    roll_ledger_back(live, 4, 15)
    live.ok("save", path="saved")
    assert "ThreadSanitizer" not in live.finish().expect().err


def test_a_race_is_reported_without_the_lock(cordon, probe):
    process = start_as(UNLOCKED, cordon, "run", "--limit", "time=20s", probe, "--", "wake_storm")
    assert REPORT in finish(process).expect(125).err

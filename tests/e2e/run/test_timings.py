"""--timings. No test here bounds a speed: each sees that a known wait lands in its own phase."""

import re
import time

from harness import BUSYBOX

LAUNCHER = ["spawn", "image", "options", "grants", "handover", "run", "teardown"]
MONITOR = ["exec", "vm", "wait", "jail", "load", "guest", "rest"]


def test_phases_cover_the_run_and_stderr_agrees(cordon):
    spec = cordon.shell_spec()
    began = time.monotonic()
    outcome = cordon.run("--timings", spec, "--", "sleep 0.1; echo up; sleep 0.2").expect()
    elapsed_us = (time.monotonic() - began) * 1e6
    launcher, monitor = (outcome.result["timings"][name] for name in ("launcher", "monitor"))
    assert (outcome.out, list(launcher), list(monitor)) == ("up\n", LAUNCHER, MONITOR)
    assert monitor["guest"] >= 90_000 and monitor["rest"] >= 190_000
    assert sum(monitor.values()) <= sum(launcher.values()) + len(launcher) <= elapsed_us
    for name, phases in outcome.result["timings"].items():
        line = re.search(rf"^cordon: {name}, in ms:(.*)$", outcome.err, re.M)[1]
        assert line == "".join(f" {phase} {us / 1000:.3f}" for phase, us in phases.items())


def test_a_warm_start_has_a_phase_for_its_checkpoint(cordon):
    cordon.use_fresh_home()
    spec = cordon.spec(BUSYBOX, args=["cat"])
    for is_warm in False, True:
        timings = cordon.run("--warm", "--timings", spec, input="x").expect().result["timings"]
        assert ("checkpoint" in timings["launcher"]) == is_warm


def test_a_refusal_has_the_phases_that_ended(cordon):
    timings = cordon.run("--timings", "missing.yaml").expect(125).result["timings"]
    assert list(timings["launcher"]) == ["spawn", "refusal", "teardown"]
    assert "load" not in timings["monitor"]


def test_nothing_is_said_without_the_option(cordon):
    outcome = cordon.run(cordon.shell_spec(), "--", ":").expect()
    assert not outcome.err and "timings" not in outcome.result

"""`cordon check`. test_check_mutants.py shows that it notices a missing guard."""

import json
import os
import re
import shutil
import signal

import pytest

from harness import BUILD, PYTHON, ROOT, finish, host


@pytest.fixture(scope="module")
def installed(module_cordon):
    """A copy of the programs, away from the build tree."""
    folder = module_cordon.folder / "installed here"
    folder.mkdir()
    for program in BUILD.glob("cordon*"):
        shutil.copy(program, folder)
    return folder / "cordon"


@pytest.fixture
def scratch(cordon):
    (cordon.folder / "scratch").mkdir()
    cordon.env["TMPDIR"] = str(cordon.folder / "scratch")
    return cordon.folder / "scratch"


def test_each_claim_gets_its_true_verdict(cordon, installed, scratch):
    cordon.use_fresh_home()
    outcome = host(installed, "check", "--json", env=cordon.env, cwd="/", timeout=150)
    assert outcome.err == ""
    report = json.loads(outcome.out)
    assert os.listdir(scratch) == os.listdir(cordon.home) == []

    tcb = host(PYTHON, "scripts/tcb.py", "build/host", cwd=ROOT).out
    monitor, total = map(int, re.findall(r": (\d+) lines of code in", tcb))
    on_pvm = os.path.exists("/sys/module/kvm_pvm")
    attempts = {each["id"]: each for claim in report["claims"] for each in claim["attempts"]}
    others = {name: each["verdict"] for name, each in attempts.items()
              if each["verdict"] != "holds"}
    assert others == ({"hardware": "not_met"} if on_pvm else {}), outcome.out
    assert [(claim["claim"], claim["verdict"]) for claim in report["claims"]] == [
        (1, "not_met" if on_pvm else "holds"), *((claim, "holds") for claim in range(2, 8))]
    assert outcome.status == report["exit"] == (3 if on_pvm else 0)
    assert attempts["monitor-size"]["evidence"].startswith(f"{monitor} lines")
    assert attempts["total-size"]["evidence"].startswith(f"{total} lines")

    manual = (ROOT / "docs/check.md").read_text()
    assert [name for name in attempts if f"`{name}`" not in manual] == []


def test_operands_choose_claims_and_attempts(cordon, scratch):
    report = json.loads(cordon("check", "--json", "unknown-key", "4").expect().out)
    assert [(claim["claim"], len(claim["attempts"])) for claim in report["claims"]] == [
        (4, 6), (7, 1)]
    assert "Claim 1" not in cordon("check", "devices").expect().out
    for wrong in "8", "", "44", "jail":
        outcome = cordon("check", "4", wrong).expect(125)
        assert "neither a claim's number" in outcome.err and outcome.out == ""


def test_it_prints_as_it_goes_and_ctrl_c_leaves_nothing(cordon, scratch):
    process = cordon.start("check")
    lines = [process.stdout.readline().decode() for _ in range(3)]
    assert lines[:2] == ["Claim 1: The boundary is hardware\n",
                         "  Run a task where KVM cannot make a VM\n"]
    assert lines[2].startswith("    holds: status 125 (KVM cannot")
    process.send_signal(signal.SIGINT)
    assert "BROKEN" not in finish(process).expect(130).out
    assert os.listdir(scratch) == []


def test_it_gives_no_verdict_when_it_cannot_work(cordon, scratch):
    outcome = cordon("check", env={"TMPDIR": "missing"}).expect(125)
    assert "TMPDIR" in outcome.err and outcome.out == ""

    for name in "cordon", "cordon-check":
        shutil.copy(BUILD / name, cordon.folder)
    outcome = host(cordon.folder / "cordon", "check", env=cordon.env).expect(125)
    assert "nothing was checked" in outcome.err and "cordon-build" in outcome.err
    assert outcome.out == "" and os.listdir(scratch) == []


def test_the_auditors_guide_names_only_what_exists():
    guide = (ROOT / "docs/security.md").read_text()
    paths = re.findall(r"`((?:base|boot|cli|devices|guest|image|launcher|net|policy|scripts|tests"
                       r"|vmm)/"
                       r"[\w/.]*)`", guide)
    tests = re.findall(r"`(test_\w+\.(?:py|c))::(\w+)`", guide)
    functions = re.findall(r"`(\w+/[\w/]+\.c)::(\w+)`", guide)
    assert paths and tests and functions
    assert [(file, name) for file, name in functions
            if not re.search(rf"^\w.*\b{name}\(", (ROOT / file).read_text(), re.M)] == []
    assert [path for path in paths if not (ROOT / path).exists()] == []
    for file, name in tests:
        folder, form = ("e2e", "def {}(") if file.endswith(".py") else ("unit", "START_TEST({})")
        [path] = (ROOT / "tests" / folder).rglob(file)
        assert form.format(name) in path.read_text(), (file, name)

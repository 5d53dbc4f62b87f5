"""Takes one guard at a time out of a copy of the sources. `cordon check` must notice each."""

import json
import re
import shutil

import pytest

from harness import BUILD, ROOT, SYSTEM_PATH, host
from mutants import MUTANTS, mutate

SOURCES = ("Makefile mk scripts apps base boot check cli clients devices guest image launcher net "
           "policy vmm")
PRODUCTS = "host check generated libcordon libcordon.a"
PROGRAMS = [f"build/cordon{suffix}"
            for suffix in ("", "-cache", "-build", "-gateway", "-broker", "-mcp", "-serve")]
IN_THE_CHECK = ("clients/c/", "clients/python/")


@pytest.mark.parametrize("name", MUTANTS)
def test_mutant_still_applies(name):
    """Its guard is marked, and its code compiles there."""
    file, text = mutate(name)
    assert text != (ROOT / file).read_text()
    if file.endswith(".py"):
        compile(text, file, "exec")
        return
    host("gcc", "-std=gnu11", "-D_GNU_SOURCE", "-I.", "-Ibuild/generated", "-fsyntax-only",
         "-Werror=implicit-function-declaration", "-xc", "-", input=text, cwd=ROOT).expect()


def test_every_attempt_has_a_mutant():
    """test_check.py sees to it that the manual lists every attempt."""
    rows = re.findall(r"^\|[ \d]+\| (`.*?) \|", (ROOT / "docs/check.md").read_text()
                      .partition("\n## Attempts")[2], re.M)
    assert set(re.findall("`(.*?)`", " ".join(rows))) == {
        attempt for mutant in MUTANTS.values() for attempt in mutant.attempts.split()}


@pytest.fixture(scope="module")
def tree(module_cordon):
    """The sources and what was built from them, with their times, so that little is compiled."""
    folder = module_cordon.folder / "tree"
    folder.mkdir()
    host("cp", "-a", "--parents", *SOURCES.split(),
         *(f"build/{name}" for name in PRODUCTS.split()),
         *(path.relative_to(ROOT) for path in BUILD.glob("cordon*")), folder, cwd=ROOT).expect()
    return folder


def verdicts(tree, attempts=(), file=""):
    """Only a count of lines, or a client that it carries, needs the check to be built again."""
    shutil.copy(BUILD / "cordon-check", tree / "build")
    recount = any(attempt.endswith("-size") for attempt in attempts)
    targets = [*PROGRAMS, *(["-W", "scripts/tcb.py", "build/cordon-check"] if recount else [])]
    if file.startswith(IN_THE_CHECK):
        targets.append("build/cordon-check")
    host("make", "-s", "WARNINGS=-w", *targets, cwd=tree, timeout=600).expect()
    outcome = host(tree / "build/cordon", "check", "--json", *attempts, timeout=300, cwd=tree,
                   env={"PATH": SYSTEM_PATH, "TMPDIR": str(tree)})
    assert outcome.status in (0, 1, 3), outcome
    return {attempt["id"]: attempt for claim in json.loads(outcome.out)["claims"]
            for attempt in claim["attempts"]}


@pytest.fixture(scope="module")
def unchanged(tree):
    return verdicts(tree)


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTANTS)
def test_check_catches(tree, unchanged, name):
    attempts = MUTANTS[name].attempts
    file, text = mutate(name)
    source = (tree / file).read_text()
    (tree / file).write_text(text)
    try:
        mutated = verdicts(tree, attempts.split(), file)
    finally:
        (tree / file).write_text(source)
    for attempt in attempts.split():
        print(f"{name}: {attempt}: {mutated[attempt]['evidence']}")
        assert mutated[attempt]["verdict"] == "broken"
        assert unchanged[attempt]["verdict"] != "broken", unchanged[attempt]

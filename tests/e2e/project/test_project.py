"""The project's own scripts, and the pages that must agree with the code."""

import re
import shutil

import pytest

from harness import PYTHON, ROOT, SYSTEM_PATH, host


def test_the_table_of_system_calls_is_true():
    defined = {name for source in (ROOT / "guest").rglob("*.c")
               for name in re.findall(r"^SYSCALL\((\w+)", source.read_text(), re.M)}
    page = (ROOT / "docs/compatibility.md").read_text()
    table, gaps = page.split("## System calls")[1].split("## Known gaps")
    listed = re.findall(r"`([a-z]\w+)`", table)
    assert sorted(listed) == sorted(defined), "bring docs/compatibility.md up to date"
    assert not defined & set(re.findall(r"`(\w+)`", gaps))


@pytest.mark.parametrize("monitor_lines, other_lines, status",
                         [(7998, 22000, 0), (7999, 0, 1), (7998, 22001, 1)])
def test_tcb_counts_code_and_enforces_each_budget(cordon, monitor_lines, other_lines, status):
    cordon.write("shared.h", '/* one\n two */\n\nchar *a = "/*"; // three\nchar *b = "*/";\n')
    for name, lines in (("monitor", monitor_lines), ("other", other_lines)):
        cordon.write(f"{name}.c", "int x; /* why */\n\n" * lines)
        cordon.write(f"maps/{name}.d", f"maps/{name}.o: {name}.c \\\n shared.h\nshared.h:\n")
    cordon.write("clients/python/a.py", "# why\nx = 1\n" * 7)
    for name in ("monitor", "files-helper", "cordon", "cordon-gateway", "cordon-courier",
                 "cordon-audit"):
        cordon.write(f"maps/{name}.map", "maps/monitor.o\n")
    cordon.write("maps/cordon-broker.map", "libssl.so.3  maps/other.o (SSL_new)\n")
    outcome = host(PYTHON, ROOT / "scripts/tcb.py", "maps", cwd=cordon.folder).expect(status)
    assert f"The monitor: {monitor_lines + 2} lines" in outcome.out
    assert f"a task: {monitor_lines + other_lines + 2} lines" in outcome.out
    assert re.search(rf" {other_lines + 2} +{other_lines}  broker +libc libssl\n", outcome.out)
    assert " 7  clients/python\n" in outcome.out
    assert ("1 lines over the budget" in outcome.err) == bool(status)


@pytest.mark.parametrize("user, through", [(0, ""), (1000, "sudo\n")])
def test_only_missing_packages_are_installed_and_they_are_named_first(cordon, user, through):
    script = shutil.copy(ROOT / "scripts/install-packages", cordon.folder)
    cordon.write("packages.txt", "a  present absent\na  removed\nb  absent\nc  other\nd  present\n")
    for name, body in {"dpkg-query": "echo installed present; echo config-files removed",
                       "id": f"echo {user}", "sudo": 'echo sudo >&2; "$@"',
                       "apt-get": 'echo apt-get "$@" >&2'}.items():
        cordon.write(f"bin/{name}", f"#!/bin/sh\n{body}\n", 0o755)
    env = {"PATH": f"{cordon.folder}/bin:{SYSTEM_PATH}"}
    assert host(script, "d", env=env).expect().err == ""
    assert host(script, "a", "b", env=env).expect().err == (
        "Installing these missing Debian packages with apt-get: absent removed\n"
        f"{through}apt-get update -qq\n"
        f"{through}apt-get install -y -qq --no-install-recommends absent removed\n")


@pytest.mark.parametrize("unit, test, last_line", [
    ("echo '100%: Checks: 2, Failures: 0, Errors: 0'", "pass", "3 passed, 0 failed"),
    ("echo '0%: Checks: 3, Failures: 1, Errors: 1'; exit 1", "pass", "2 passed, 2 failed"),
    ("true", "pass", "1 passed, 1 failed"),
    ("echo '100%: Checks: 2, Failures: 0, Errors: 0'", "pytest.skip()", "2 passed, 1 failed"),
])
def test_the_last_line_counts_skips_and_silence_as_failures(cordon, unit, test, last_line):
    program = cordon.write("unit", f"#!/bin/sh\n{unit}\n", 0o755)
    tests = cordon.write("test_one.py", f"import pytest\ndef test_one(): {test}\n")
    outcome = host(PYTHON, ROOT / "tests/run.py", "-n0", tests, "--unit", program)
    assert outcome.out.splitlines()[-1] == last_line
    assert (outcome.status == 0) == last_line.endswith(" 0 failed")


def test_what_no_rig_reports_counts_as_failed(cordon):
    runner = cordon.write("tests/run.py", (ROOT / "tests/run.py").read_text())
    cordon.write("tests/svm/rig", "#!/bin/sh\n", 0o755)
    tests = cordon.write("test_many.py", "".join(f"def test_{n}(): pass\n" for n in range(3)))
    assert host(PYTHON, runner, "--svm", tests).expect(1).out == "0 passed, 3 failed\n"


def test_the_parts_for_several_rigs_hold_each_test_once():
    def listing(part):
        outcome = host(PYTHON, "-m", "pytest", "-q", "--collect-only", __file__, cwd=ROOT,
                       env={"PATH": SYSTEM_PATH, "TEST_PART": part}).expect()
        return [line for line in outcome.out.splitlines() if "::" in line]

    first, second = listing("1/2"), listing("2/2")
    assert first and second and sorted(first + second) == sorted(listing("1/1"))

"""libcordon, from the host program in tests/embed/, which runs under ASan and UBSan."""

import re

import pytest

from harness import BUILD, CORDON, ROOT, finish, host, kill_group, start, wait_until
from processes import children_of, is_gone

CASES = re.findall(r'^ +\{"(\w+)", \1\},$', (ROOT / "tests/embed/host.c").read_text(), re.M)


@pytest.fixture
def start_host(cordon):
    # The path is longer than a socket's address.
    temporary = cordon.folder / ("t" * 120)
    temporary.mkdir()
    env = {**cordon.env, "CORDON_PROGRAM": str(CORDON), "TMPDIR": str(temporary)}
    return lambda case: start([BUILD / "tests/libcordon-host", case, cordon.shell_spec()], env=env)


@pytest.mark.parametrize("case", [case for case in CASES if case != "linger"])
def test_host_program(start_host, case):
    assert finish(start_host(case)).expect().err == ""


@pytest.mark.parametrize("ending", ["kill", "exec"])
def test_a_task_does_not_outlive_its_host(start_host, ending):
    program = start_host("linger")
    try:
        launcher = int(program.stdout.readline())
        family = [launcher, *children_of(launcher).values()]
        assert len(family) > 1 and not any(map(is_gone, family))
        if ending == "kill":
            program.kill()
        else:
            program.stdin.write(b"\n")
            program.stdin.flush()
        wait_until(lambda: all(map(is_gone, family)))
        assert ending == "kill" or program.poll() is None
    finally:
        kill_group(program)


def test_the_header_the_symbols_and_the_manual_agree():
    declared = set(re.findall(r"^(?!typedef)\w.*\b(cordon_\w+)\(",
                              (ROOT / "clients/c/cordon.h").read_text(), re.M))
    shared = BUILD / "libcordon.so.1"
    exported = re.findall(r" T (\S+)", host("nm", "-D", shared).expect().out)
    assert len(declared) > 10 and set(exported) == {f"{name}@@CORDON_1" for name in declared}
    assert declared == set(re.findall(r"\\fB(cordon_\w+)\(",
                                      (BUILD / "share/libcordon.3").read_text()))
    names = host("nm", "-gj", "--defined-only", BUILD / "libcordon.a").expect().out.split()
    assert all(name.startswith("cordon_") for name in names)
    assert re.findall(r"(?:NEEDED|SONAME).*\[(.*)\]", host("readelf", "-d", shared).out) == [
        "libc.so.6", "libcordon.so.1"]


def test_the_header_is_standard_c():
    host("gcc", "-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
         f"-I{ROOT}/clients/c", "-xc", "-",
         input="#include <cordon.h>\nstruct cordon_options o = CORDON_OPTIONS_INIT;\n").expect()

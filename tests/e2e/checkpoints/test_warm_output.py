"""A warm start repeats the program's early output, so it is kept only if that never differs."""

import os
import pty

import pytest

from harness import finish


def run_twice(cordon, script, *options, **keys):
    cordon.use_fresh_home()
    spec = cordon.shell_spec(**keys)
    return [cordon.run("--warm", *options, spec, "--", script).expect() for _ in range(2)]


@pytest.mark.parametrize("script", ["cat /proc/sys/kernel/random/uuid; read x || :",
                                    "echo hi; head -c8 /dev/urandom | md5sum >&2; read x || :"])
def test_random_early_output_is_fresh_in_every_run(cordon, script):
    first, second = run_twice(cordon, script)
    assert "differs from boot to boot" in first.err and "checkpoint" not in second.result
    assert (first.out, first.err) != (second.out, second.err)
    assert cordon("warm", "list").expect().out == ""


@pytest.mark.parametrize("form", ["%Y", "%F", "%H", "%A"])
def test_the_date_is_not_repeated(cordon, form):
    first, second = run_twice(cordon, f"date +{form}; read x || :")
    assert "differs from boot to boot" in first.err and "checkpoint" not in second.result


def test_the_second_boot_shows_nothing_and_touches_no_grant(cordon):
    first, second = run_twice(cordon, "echo out; echo err >&2; echo line >>/store/f; cat /store/f",
                              "--bind", "store=store", grants={"store": {"volume": "/store"}})
    assert (first.out, second.out) == ("out\nline\n", "out\nline\nline\n")
    assert first.err == second.err == "err\n" and "checkpoint" in second.result


def test_the_second_boot_sees_the_same_terminal(cordon):
    cordon.use_fresh_home()
    ours, theirs = pty.openpty()
    script = "if [ -t 1 ]; then echo colour; else echo plain; fi; read x || :"
    process = cordon.start("run", "--warm", cordon.shell_spec(), "--", script, stdout=theirs)
    assert finish(process).expect().err == ""
    assert os.read(ours, 100) == b"colour\r\n" and cordon("warm", "list").expect().out
    os.close(ours)
    os.close(theirs)


def test_the_second_boot_is_held_to_the_tasks_time(cordon):
    cordon.use_fresh_home()
    year = cordon.run("--", "date", "-u", "+%Y").expect().out.strip()
    script = f'echo hi; while [ "$(date -u +%Y)" != {year} ]; do :; done; read x || :'
    outcome = cordon.run("--warm", cordon.shell_spec(limits={"time": "2s"}), "--", script)
    assert outcome.expect().out == "hi\n" and "did not get that far" in outcome.err

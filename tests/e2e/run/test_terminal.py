"""Tasks whose stdin is a terminal."""

import os
import signal

import pytest

from harness import CORDON, wait_until
from processes import children_of, state_of
from terminal import Terminal

# Ignores what it can, and with an argument reads one line before it stops listening.
DEAF = r"""
#include <signal.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    char line[99];
    for (int number = 1; number < 32; number++) signal(number, SIG_IGN);
    if (argc > 1) read(0, line, sizeof line);
    write(1, "deaf\n", 5);
    for (;;) pause();
}
"""


@pytest.fixture(scope="module")
def deaf(module_cordon):
    return module_cordon.build(module_cordon.spec(module_cordon.compile(DEAF)))[0]


@pytest.fixture
def terminal(cordon):
    with Terminal(cordon) as opened:
        yield opened


def start_deaf(terminal, *args, **streams):
    process = terminal.start("run", *args, "--", "read", **streams)
    wait_until(terminal.is_raw)
    return process


def test_interactive_python(cordon, terminal):
    terminal.start("run", "--", "python3", "-q")
    terminal.expect(">>> ")
    wait_until(terminal.is_raw)
    terminal.type("6 * 8\x7f7\r")
    assert terminal.expect("42\r\n").count("6 * ") == 1
    terminal.type("print('spin' * 2); exec('while True: pass')\r")
    terminal.expect("spinspin")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    terminal.expect(">>> ")
    # Not a handler, which Python puts off if the signal comes just before it waits for a line.
    terminal.type("from os import get_terminal_size as size; from signal import *; "
                  "pthread_sigmask(SIG_BLOCK, [SIGWINCH]); print(*size()); "
                  "sigwait([SIGWINCH]); print(*size())\r")
    terminal.expect("100 24")
    terminal.resize(30, 90)
    terminal.expect("90 30")
    terminal.expect(">>> ")
    terminal.type("\x04")
    assert terminal.wait() == 0


def test_terminal_is_untouched_until_the_task_reads(terminal, deaf):
    terminal.start("run", deaf)
    terminal.expect("deaf")
    assert terminal.modes() == terminal.usual
    terminal.type("\x03")
    assert terminal.wait() == 130


def test_typed_ahead_text_is_left_for_the_shell(terminal):
    terminal.type("next command\r")
    terminal.start("run", "--", "true")
    assert terminal.wait() == 0
    assert os.read(terminal.slave, 99) == b"next command\n"


def test_ctrl_backslash_ends_a_task_that_takes_no_more_keys(terminal, deaf):
    process = start_deaf(terminal, deaf)
    terminal.type("\r")
    terminal.expect("deaf")
    os.kill(children_of(process.pid)["cordon-monitor"], signal.SIGSTOP)
    terminal.type("\x03" + "x" * 2_000_000 + "\x1c")
    assert terminal.wait() == 131


@pytest.mark.parametrize("victim, number, status", [
    ("cordon", signal.SIGTERM, 143), ("cordon-monitor", signal.SIGKILL, 125)])
def test_terminal_is_restored_after_a_signal(terminal, deaf, victim, number, status):
    process = start_deaf(terminal, deaf)
    os.kill({"cordon": process.pid, **children_of(process.pid)}[victim], number)
    assert terminal.wait() == status


def test_terminal_is_restored_after_a_limit(terminal, deaf):
    start_deaf(terminal, "--limit", "output=2B", deaf)
    terminal.type("\r")
    assert terminal.wait() == 137


def test_suspend_restores_the_terminal_and_stops_the_guest(terminal, deaf):
    # dash leaves the terminal's modes as its jobs leave them.
    shell = terminal.start("-i", program="/bin/dash")
    terminal.type(f"{CORDON} run {deaf} -- read\r")
    wait_until(terminal.is_raw)
    monitor = children_of(children_of(shell.pid)["cordon"])["cordon-monitor"]
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert terminal.modes() == terminal.usual
    wait_until(lambda: state_of(monitor) == "T")
    terminal.type("fg\r")
    wait_until(terminal.is_raw)
    terminal.type("\r")
    terminal.expect("deaf\r\n")
    terminal.type("\x1c")
    wait_until(lambda: not children_of(shell.pid))
    assert terminal.modes() == terminal.usual


def test_background_task_waits_for_the_terminal(terminal, deaf):
    shell = terminal.start("-i", program="/bin/dash")
    terminal.type(f"{CORDON} run {deaf} -- read &\r")
    launcher = wait_until(lambda: children_of(shell.pid).get("cordon"))
    wait_until(lambda: state_of(launcher) == "T")
    assert terminal.modes() == terminal.usual
    terminal.type("fg\r")
    wait_until(terminal.is_raw)
    terminal.type("\r")
    terminal.expect("deaf\r\n")

"""Saves the files of docs/tutorial.md, and runs its commands in one shell, as a reader would."""

import contextlib
import os
import re
import signal
import socket

from harness import BUILD, ROOT, SYSTEM_PATH, finish, start

PORT = "8750"
FILE = re.compile(r"\bas\s`([\w.]+)`:\n\n```\w+\n(.*?)```", re.S)
CONSOLE = re.compile(r"```console\n(.*?)```", re.S)
SEPARATOR = "--- the command has ended ---"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def commands_of(page):
    """Each command, with what the page says that it prints."""
    for block in CONSOLE.findall(page):
        for entry in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, printed = entry.partition("\n")
            yield command, printed


def test_each_command_prints_what_the_page_shows(cordon):
    page = (ROOT / "docs/tutorial.md").read_text().replace(PORT, free_port())
    for name, content in FILE.findall(page):
        cordon.write(name, content)
    commands = list(commands_of(page))
    assert len(commands) == page.count("\n$ ")

    script = "exec 2>&1\n" + "".join(f"{command}\necho {SEPARATOR}\n" for command, _ in commands)
    shell = start(["bash", "-c", script], cwd=cordon.folder,
                  env={**cordon.env, "PATH": f"{BUILD}:{SYSTEM_PATH}"})
    try:
        outputs = finish(shell, timeout=150).expect().out.split(SEPARATOR + "\n")[:-1]
    finally:
        # The tutorial's server outlives the shell.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    for (command, shown), printed in zip(commands, outputs, strict=True):
        pattern = ".*".join(map(re.escape, shown.split("…")))
        assert re.fullmatch(pattern, printed, re.S), f"$ {command}\n{printed}"

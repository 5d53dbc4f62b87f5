"""Runs each program of examples/sandbox as its docstring says."""

import re
import tarfile
from pathlib import Path

import pytest

from harness import PYTHON, ROOT, host

EXAMPLES = ROOT / "examples/sandbox"


def run_example(cordon, name, *args, timeout=180):
    env = {**cordon.env, "PYTHONPATH": str(ROOT / "clients/python")}
    return host(PYTHON, "-B", EXAMPLES / name, *args, env=env, cwd=cordon.folder,
                timeout=timeout).expect().out.splitlines()


def node_image(cordon):
    """A container image of the host's Node, with its libraries and nothing else."""
    node = Path("/usr/bin/node")
    libraries = re.findall(r"(/\S+) \(0x", host("ldd", node).expect().out)
    with tarfile.open(cordon.folder / "node.tar", "w", dereference=True) as layer:
        for path in node, *libraries:
            layer.add(path)
        if any("libnode" in path for path in libraries):  # Debian's keeps modules in files
            layer.add("/usr/share/nodejs")

    for words in (["init", "--layout", "layout"], ["new", "--image", "layout:node"],
                  ["raw", "add-layer", "--image", "layout:node", "node.tar"]):
        host("umoci", *words, cwd=cordon.folder).expect()
    return "oci:layout:node"


def test_a_dev_server_is_edited_and_rolled_back(cordon):
    lines = run_example(cordon, "dev_server.py", node_image(cordon))
    process = lines[1].split()[-1]
    assert lines == [
        "has Python: False",
        f"at first: <h1>The first page</h1> from process {process}",
        "the WebSocket says: reload",
        f"after the edit: <h1>The second page</h1> from process {process}",
        f"after the rollback: <h1>The first page</h1> from process {process}"]


def test_bash_and_a_full_screen_program_in_a_terminal(cordon):
    assert run_example(cordon, "terminal.py") == [
        "the size: 24 80", "the status after Ctrl-C: 130", "vi has redrawn on 40 rows",
        "the file: written in vi", "the size: 40 100", "bash exits with: 0"]


def test_eight_forks_try_a_patch_each(cordon):
    *verdicts, last = run_example(cordon, "try_patches.py", "fixed")
    [winner] = [line.removeprefix("passes: ") for line in verdicts if line.startswith("passes")]
    assert (len(verdicts), last) == (8, "the original still fails: True")
    assert winner in (cordon.folder / "fixed/calendar_rules.py").read_text()
    host(PYTHON, "-m", "unittest", cwd=cordon.folder / "fixed").expect()


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_commands_in_flat_memory_and_100_at_once(cordon, count):
    *reports, at_once, total = run_example(cordon, "many_commands.py", count, timeout=600)
    kib = [int(line.split()[-2]) for line in reports]
    assert reports[-1].startswith(f"after {count} commands")
    assert max(kib) - kib[0] <= 2560, "more than a huge page and a little"
    assert (at_once, total) == ("running at once: 100", "the sum of their squares: 338350")

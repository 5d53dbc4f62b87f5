"""`cordon serve` under E2B's own packages, which get only the three variables that it prints."""

import random
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, finish, host, start, wait_until
from processes import descendants, is_gone
from serving import Server, shell_template

SCRIPTS = Path(__file__).with_name("e2b")
NODE = shutil.which("node")
CASES = [(file, name) for file in ("sandboxes", "commands", "files", "ports", "interpreter")
         for name in re.findall(r"^export async function (\w+)",
                                (SCRIPTS / f"{file}.mjs").read_text(), re.M)]


@pytest.fixture(scope="module")
def project(module_cordon):
    """A folder of the scripts, beside the packages."""
    folder = module_cordon.folder / "project"
    shutil.copytree(SCRIPTS, folder)
    shutil.copy(ROOT / "examples/e2b/main.mjs", folder)
    (folder / "node_modules").symlink_to(BUILD / "e2b/node_modules")
    return folder


@pytest.fixture(scope="module")
def default_server(module_cordon):
    with Server(module_cordon) as server:
        yield server


@pytest.fixture(scope="module")
def plots_server(module_cordon):
    with Server(module_cordon, f"plots={ROOT}/examples/e2b/cordon.yaml") as server:
        yield server


@pytest.mark.parametrize("file, name", CASES)
def test_case(request, project, file, name):
    server = request.getfixturevalue("plots_server" if name == "charts" else "default_server")
    host(NODE, "cases.mjs", file, name, cwd=project, env=server.env, timeout=150).expect()


def test_the_example(project, plots_server):
    assert host(NODE, "main.mjs", cwd=project, env=plots_server.env).expect().out == (
        "12 units in all\nSales: Jan 3, Feb 5, Mar 4\n")


def rounds_in(lines, word):
    return {id: int(round) for id, round in re.findall(rf"^{word} (\w+) (\d+)$", lines, re.M)}


@pytest.mark.parametrize("held, busy, kills", [
    (12, 6, 2), pytest.param(500, 50, 5, marks=pytest.mark.slow)])
def test_killing_a_loaded_server_loses_no_paused_sandbox(cordon, project, held, busy, kills):
    template, state = shell_template(cordon), cordon.new_path("state")
    delays = random.Random(held)
    confirmed = {}
    for kill in range(kills + 1):
        with Server(cordon, template, state=state, sanitized=False) as server:
            env = {**server.env, "HELD": str(held), "BUSY": str(busy)}
            found = host(NODE, "cases.mjs", "load", "verify", cwd=project, env=env, timeout=600)
            whole = rounds_in(found.expect().out, "whole")
            assert [id for id, round in confirmed.items() if whole.get(id, -1) < round] == []
            assert len(list(state.glob("*.checkpoint"))) == len(whole)
            if kill == kills:
                break

            load = start([NODE, "cases.mjs", "load", "load"], cwd=project, env=env, bufsize=0)
            assert load.stdout.readline() == f"holding {held}\n".encode(), finish(load)
            processes = descendants(server.process.pid)
            lines = b"".join(load.stdout.readline() for _ in range(busy)).decode()
            time.sleep(delays.uniform(0, busy / 10))
            assert load.poll() is None, finish(load)

            processes += descendants(server.process.pid)
            server.stop(signal.SIGKILL)
            wait_until(lambda: all(map(is_gone, processes)))
            confirmed.update(rounds_in(lines + finish(load).out, "paused"))
            print(f"kill {kill + 1}: {len(set(processes))} processes gone, "
                  f"{len(confirmed)} sandboxes paused so far")
    assert confirmed

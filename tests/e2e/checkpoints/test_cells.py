"""cordon's notebooks under plain `cordon steps`, on which Sandbox and `cordon mcp` rely too."""

import random
import socket
import threading

import pytest

from harness import host
from steps import EXAMPLES, Steps, cells_spec

SIZES = [4095, 4096, 4097, 8192, 12288, 65536, 131072, 1 << 20]
NODE = EXAMPLES / "cells-node/cordon.yaml"


@pytest.fixture(scope="module")
def notebook(module_cordon):
    return module_cordon.build(cells_spec(module_cordon))[0]


@pytest.fixture
def steps(cordon, notebook):
    return Steps(cordon, notebook)


def test_a_cell_of_any_size_runs_alone(steps):
    for size in SIZES:
        tail = f"\nimport time; time.sleep(0.01); print({size}); v=1"
        assert steps.value("#" * (size - len(tail)) + tail) == str(size)
        assert (steps.value("2"), steps.value("v")) == ("2", "1")


def test_a_node_cell_of_any_size_runs_alone_beside_a_busy_thread(cordon):
    if "libnode" in host("ldd", "/usr/bin/node").expect().out:
        spec = cordon.spec("/usr/bin/node", args=["/.cordon/cells.js"],
                           files=["cordon:cells.js", "/usr/share/nodejs"])
    else:
        spec = NODE
    steps = Steps(cordon, spec)
    for size in SIZES:
        assert steps.value("/" * (size - 4) + "\nv=1") == "1"
        assert (steps.value("2"), steps.value("v")) == ("2", "1")
    worker = "new (require('worker_threads').Worker)('for (;;);', {eval: true})"
    assert steps.value(f"{worker}; 3") == "3"


def test_a_cell_that_was_cut_short_is_not_joined_to_the_next(steps):
    steps.value("v = 0")
    cell = "v = 1\n#" + "x" * (16 << 20)
    reply = steps.step(cell, timeout="1ms")
    assert (reply["ended_by"], reply["unread"]) == ("timeout", len(cell))
    assert steps.value("v") == "0"


def test_a_busy_thread_does_not_hold_a_step_up(steps):
    assert steps.value("""
import threading
def spin():
    while True: pass
threading.Thread(target=spin, daemon=True).start()
1""") == "1"


def test_an_open_response_does_not_hold_a_step_up(cordon):
    def answer_in_part():
        connection = server.accept()[0]
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nthe start")
        held.append(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        held, port = [], server.getsockname()[1]
        threading.Thread(target=answer_in_part, daemon=True).start()
        url = f"http://api.test:{port}"
        steps = Steps(cordon, "--trust", cells_spec(cordon, "urllib.request", grants={
            "api": {"url": url, "address": "127.0.0.1", "read": ["GET /**"]}}))
        assert steps.value(f"reply = urllib.request.urlopen('{url}/'); reply.status") == "200"
        held[0].close()


def test_a_cell_goes_on_after_a_time_out_and_shows_no_mark(steps):
    first = steps.step("import time; time.sleep(0.2); print('late')", timeout="1ms")
    rest = steps.step("" if "unread" not in first else "print('late')")
    assert (first["stdout"] + rest["stdout"], rest["ended_by"]) == ("late\n", "idle")
    assert steps.step("print('a'); print('b')", until="b")["ended_by"] == "until"
    assert steps.value("5") == "5"


def test_a_cell_that_reads_stdin_gets_the_next_step_and_its_children_get_nothing(steps):
    assert steps.value("name = input('who? ')") == "who?"
    assert steps.value("") == ""
    assert steps.value("Ada\n") == ""
    assert steps.value("""
import subprocess, sys
subprocess.run([sys.executable, "-c", "print(open(0).read())"]); name""") == "'Ada'"


def test_cells_behave_as_jupyters_do(steps):
    steps.value("import dataclasses, multiprocessing, pickle\n"
                "@dataclasses.dataclass\nclass Point: x: int\n"
                "def square(x): return Point(x * x)")
    assert steps.value("with multiprocessing.Pool(2) as pool: found = pool.map(square, [2, 3])\n"
                       "pickle.loads(pickle.dumps(found))") == "[Point(x=4), Point(x=9)]"
    assert steps.value("import inspect; print(inspect.getsource(square))").startswith("def square")
    assert steps.value("import asyncio; await asyncio.sleep(0, 7)") == "7"
    assert (steps.value("_ + 1"), steps.value("'é';  # quiet")) == ("8", "")
    steps.value("from __future__ import annotations")
    assert steps.value("def f(x: Undefined): pass") == ""
    assert steps.value("import os; child = os.fork(); child and os.waitpid(child, 0)[1] + 1"
                       ).split() == ["0", "1"]

    failure = steps.step("x = 1\nsquare(None)")["stderr"]
    assert "return Point(x * x)" in failure and "cells.py" not in failure
    assert steps.step("raise KeyboardInterrupt")["stderr"].endswith("KeyboardInterrupt\n")
    assert "decode" in steps.ok("step", input_base64="eD0n/yc=")["stderr"]
    assert steps.value("x") == "1"


@pytest.mark.parametrize("cell, is_seeded", [
    ("import random  # random.seed(1)", False),
    ("import random\nclass Other:\n    def seed(self): pass\nOther().seed()", False),
    ("import random; random.Random().seed(1)", False),
    ("import random; random.seed(1); random.seed()", False),
    ("from random import seed as start; import random; start(1)", True),
    ("import random; random.seed (a=1)", True),
    ("import random; getattr(random, 'set' 'state')(random.Random(1).getstate())", True),
], ids=range(7))
def test_clones_share_random_numbers_only_if_the_program_has_seeded_them(steps, cell, is_seeded):
    steps.value(cell)
    first = steps.value("random.random()")
    steps.rollback(1)
    assert (steps.value("random.random()") == first) == is_seeded
    assert (first == repr(random.Random(1).random())) == is_seeded


def test_numpy_is_reseeded_likewise(cordon):
    steps = Steps(cordon, EXAMPLES / "cells-python/pandas.yaml")
    for cell, is_seeded in ("'seed('", False), ("from numpy.random import seed as s; s(1)", True):
        start = steps.step(f"import numpy; {cell}")["step"]
        first = steps.value("numpy.random.random()")
        steps.rollback(start)
        assert (steps.value("numpy.random.random()") == first) == is_seeded


def test_uncounted_bytes_last_for_one_step(cordon, notebook):
    steps = Steps(cordon, "--limit", "output=1KiB", notebook)
    assert steps.error("step", input="", uncounted=-1) == "bad_request"
    assert steps.step("print('x' * 5000)", uncounted=1 << 62)["ended_by"] == "idle"
    reply = steps.step("print('x' * 5000)")
    assert (reply["limit"], len(reply["stdout"])) == ("output", 1024)

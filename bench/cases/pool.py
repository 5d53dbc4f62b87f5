"""Sandboxes that do not start from nothing: the members of a pool, and forks."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import ExitStack

from bench import timing
from bench.cases.sandbox import cordon, environment, ms_of, time_calls
from bench.harness import PYTHON, Bench
from bench.host import MIB
from bench.results import Failure
from bench.timing import CORDON, PROGRAMS, Command

EMPTY = PROGRAMS / "empty"
WAIT_SECONDS = 0.2  # longer than a guest takes to count as idle
SIZE = 4
NATIVE_PYTHON = "native `python3 -c pass`"

Call = Callable[[cordon.Sandbox], object]


def run_empty(box: cordon.Sandbox) -> None:
    box.run([EMPTY])


def answer(box: cordon.Sandbox) -> None:
    if box.step("6 * 7").text != "42\n":
        raise Failure("the notebook gave a wrong answer, so its time means nothing")


def to_first_answer(get: Callable[[], cordon.Sandbox], call: Call) -> float:
    start = time.perf_counter()
    with get() as box:
        call(box)
        return (time.perf_counter() - start) * 1000


def pool(bench: Bench) -> None:
    shell = bench.image("shell", program="cordon:shell", files=[EMPTY])
    ways: dict[str, tuple[os.PathLike[str] | None, Call, Call | None]] = {
        "a command that `prepare` has run": (shell, run_empty, run_empty),
        "a command that is new to it": (shell, run_empty, None),
        "a cell of the default notebook": (None, answer, None)}

    with environment(bench), ExitStack() as stack:
        pools = {label: stack.enter_context(cordon.Pool(spec, size=SIZE, prepare=prepare,
                                                        program=CORDON))
                 for label, (spec, _, prepare) in ways.items()}

        def await_refill() -> None:
            while any(each.ready_count < SIZE for each in pools.values()):
                if failures := [each.failure for each in pools.values() if each.failure]:
                    raise Failure(f"a pool cannot refill: {failures[0]}")
                time.sleep(0.005)
            time.sleep(WAIT_SECONDS / SIZE)

        def native() -> float:
            await_refill()
            return timing.time_ms(Command("native", [EMPTY]), bench.env)

        def from_pool(label: str) -> Callable[[], float]:
            def measure() -> float:
                await_refill()
                return to_first_answer(pools[label].take, ways[label][1])
            return measure

        time.sleep(WAIT_SECONDS)
        calls = {"a native empty program": native, **{label: from_pool(label) for label in ways}}
        group = time_calls(bench, "From `Pool.take` to the first answer", calls, bench.size(50, 3),
                           dict.fromkeys(ways, "a native empty program"))

    bench.note("These are not cold starts: each member has started, and then waited for over "
               f"{WAIT_SECONDS * 1000:.0f} ms. The command is the empty program. The pools are "
               "timed from Python, and the native program as a whole process.")
    bench.target("A sandbox from a pool, prepared",
                 group.ratio("a command that `prepare` has run", "a native empty program"), "≤", 3,
                 "× native")


def fork(bench: Bench) -> None:
    native = Command("native", [PYTHON, "-c", "pass"])
    with environment(bench), cordon.Sandbox(program=CORDON) as box:
        answer(box)
        box.save(bench.tmpfs / "saved")
        state = (bench.tmpfs / "saved").read_bytes()
        copy = bench.tmpfs / "copy"

        def write_and_hash() -> None:
            copy.write_bytes(state)
            for _ in range(2):
                hashlib.sha256(state)

        def time_bytes_alone() -> float:
            copy.unlink(missing_ok=True)
            return ms_of(write_and_hash)

        calls = {NATIVE_PYTHON: lambda: timing.time_ms(native, bench.env),
                 "its bytes, written and hashed twice": time_bytes_alone,
                 "Sandbox.fork": lambda: to_first_answer(box.fork, answer)}
        group = time_calls(bench, "A fork of the default sandbox, to its first answer", calls,
                           bench.size(50, 3), dict.fromkeys([*calls][1:], NATIVE_PYTHON))

    bench.note(f"A fork passes through a checkpoint, here of {len(state) / MIB:.1f} MiB. The "
               "parent hashes it to name it, and the twin to check it. The second row does only "
               "that, with no VM.")
    bench.target("Fork of a live Python sandbox", group.ratio("Sandbox.fork", NATIVE_PYTHON), "<",
                 1, "× a native Python's start")

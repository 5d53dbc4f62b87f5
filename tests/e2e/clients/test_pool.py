"""cordon.Pool and cordon.AsyncPool."""

import asyncio
import concurrent.futures
import gc
import inspect
import json
import math
import os
import re
import signal
import threading
import time

import pytest

from harness import BUSYBOX, ROOT, TIMEOUT, wait_until
from processes import is_gone
from python_api import BARE, api, children, no_leaks, pumps  # noqa: F401


@pytest.fixture
def in_order(monkeypatch):
    """With no later rehearsal, `take` never passes over a member that is fit."""
    monkeypatch.setattr(api._stock, "TRIMMED_SECONDS", math.inf)


def pid_of(box):
    return box._engine.process.pid


def test_each_member_has_started_is_prepared_and_is_used_once(in_order):
    prepared = []

    def prepare(box):
        box.write_file("mark", "prepared")
        prepared.append(box)

    with api.Pool(BARE, size=2, prepare=prepare) as pool:
        assert (pool.ready_count, len(prepared)) == (2, 2)
        for number in range(4):
            wait_until(lambda: pool.ready_count == 2)
            with pool.take() as box:
                assert box is prepared[number]
                assert box.run("cat mark; echo used >mark").text == "prepared"
        wait_until(lambda: pool.ready_count == 2)
        assert len(prepared) == 6
        kept = pool.take()

    pytest.raises(api.Closed, pool.take)
    pytest.raises(api.Closed, pool.start)
    with kept:
        assert kept.run("echo on").text == "on\n"


def test_more_threads_than_members_each_get_their_own():
    together = threading.Barrier(5)

    def use(number):
        with pool.take() as box:
            box.run(f"echo {number} >>mine")
            together.wait(TIMEOUT)
            return int(box.read_file("mine"))

    with api.Pool(BARE, size=2) as pool, concurrent.futures.ThreadPoolExecutor(5) as threads:
        assert list(threads.map(use, range(5))) == list(range(5))


def test_a_notebook_shows_no_sign_of_the_rehearsal():
    with api.Pool(size=1) as pool, pool.take() as box:
        step = box.step("1 / 0")
        assert (step.number, step.stdout, box.jobs()) == (1, b"", [])
        assert '"<cell 1>"' in step.error_text
        box.step("x = 1")
        box.rollback(0)
        assert box.step("'x' in globals()").text == "False\n"


def test_a_member_is_not_handed_out_in_the_middle_of_a_rehearsal(monkeypatch):
    made, has_begun, may_end = [], threading.Event(), threading.Event()

    async def rehearse(engine):
        if made and engine is made[0]._engine:
            has_begun.set()
            may_end.wait(TIMEOUT)

    monkeypatch.setattr(api._live.Live, "rehearse_command", rehearse)
    with api.Pool(BARE, size=2, prepare=made.append) as pool:
        assert has_begun.wait(TIMEOUT)
        with pool.take() as box:
            may_end.set()
            assert box is made[1]


@pytest.mark.parametrize("spec", [BARE, {"program": BUSYBOX, "args": ["sh"]}],
                         ids=["live", "steps"])
def test_dead_members_are_passed_over_and_replaced(spec, in_order):
    made = []
    with api.Pool(spec, size=2, prepare=made.append) as pool:
        os.kill(pid_of(made[0]), signal.SIGKILL)
        wait_until(lambda: is_gone(pid_of(made[0])))
        with pool.take() as box:
            assert box is made[1]

        wait_until(lambda: pool.ready_count == 2)
        os.kill(pid_of(made[2]), signal.SIGKILL)
        wait_until(lambda: len(made) == 5 and pool.ready_count == 2)  # with no call to prompt it


def test_a_member_whose_shell_has_died_is_passed_over(in_order):
    made = []
    with api.Pool(BARE, size=2, prepare=made.append) as pool:
        pytest.raises(api.ShellError, made[0].run, "kill -9 $PPID; sleep 600")
        with pool.take() as box:
            assert box is made[1]


def test_a_bad_spec_or_preparation_fails_the_start_and_leaves_nothing():
    pytest.raises(api.Refused, api.Pool({**BARE, "no_such_key": 1}).start).match("no_such_key")

    statuses = iter([0, 3])
    pool = api.Pool(BARE, size=3, prepare=lambda box: box.run(f"exit {next(statuses)}"))
    pytest.raises(api.Exited, pool.start).match("status 3")
    pytest.raises(api.Closed, pool.take)


def test_a_later_failure_reaches_the_taker_and_the_pool_recovers(monkeypatch, in_order):
    monkeypatch.setattr(api._stock, "TICK_SECONDS", 0.05)
    status = 0
    with api.Pool(BARE, size=1, prepare=lambda box: box.run(f"exit {status}")) as pool:
        status = 3
        pool.take().close()
        wait_until(lambda: pool.failure)
        assert isinstance(pool.failure, api.Exited) and pool.ready_count == 0
        pytest.raises(api.Exited, pool.take)

        status = 0
        wait_until(lambda: pool.ready_count == 1 and not pool.failure)


def test_closing_stops_members_that_are_being_prepared(in_order):
    waiting, is_slow = [], False

    def prepare(box):
        if is_slow:
            waiting.append(box)
            box.run("sleep 600", timeout=None)

    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        with api.Pool(BARE, size=1, prepare=prepare) as pool:
            is_slow = True
            pool.take().close()
            taker = threads.submit(pool.take)
            wait_until(lambda: len(waiting) == 2)
        pytest.raises(api.Closed, taker.result, TIMEOUT)


def test_prepare_may_close_its_own_pool():
    pool = api.Pool(BARE, prepare=lambda box: pool.close())
    pytest.raises(api.Closed, pool.start)


@pytest.mark.parametrize("keys, options", [
    ({}, {"max_age": 0.1}),
    ({"grants": {"db": {"tcp": "db.test:5432", "expires": "1s"}}}, {"trust": True}),
], ids=["max_age", "expires"])
def test_a_member_that_has_waited_too_long_is_not_handed_out(keys, options):
    made = []
    with api.Pool({**BARE, **keys}, size=1, prepare=made.append, **options) as pool:
        time.sleep(0.15)
        with pool.take() as box:
            assert box is not made[0]


def test_waiting_uses_no_time_and_the_clock_is_right():
    with api.Pool(BARE, size=1) as pool:
        time.sleep(1.2)
        before = time.time()
        with pool.take() as box:
            assert int(before) <= int(box.run("date +%s").text) <= time.time()
            used = box.status()["time_ms"]
            time.sleep(0.3)
            assert box.status()["time_ms"] < used + 300


def test_each_member_has_its_own_log_and_output(cordon, in_order):
    spec = {**BARE, "grants": {"out": {"output": "/out"}}}

    def own(number):
        return {"log": f"{number}.log", "bind": {"out": f"out-{number}"}}

    with api.Pool(spec, size=2, options_for=own) as pool, pool.take() as box:
        box.write_file("/out/answer", "42")
        assert box.options["log"] == "0.log"

    assert (cordon.folder / "out-0/answer").read_text() == "42"
    assert not list(cordon.folder.glob("out-1/*"))
    used, unused = ([json.loads(line) for line in (cordon.folder / name).read_text().splitlines()]
                    for name in ("0.log", "1.log"))
    assert [used[-1]["event"], used[-1]["ended_by"]] == ["end", "exit"]
    assert [unused[-1]["event"], unused[-1]["ended_by"]] == ["end", "interrupt"]

    shared = api.Pool(spec, size=2, bind={"out": "shared"})
    pytest.raises(api.Refused, shared.start).match("shared")


@pytest.mark.parametrize("keywords, kind, complaint", [
    ({"size": 0}, ValueError, "size"), ({"size": 10_001}, ValueError, "size"),
    ({"size": "2"}, ValueError, "size"), ({"max_age": 0}, ValueError, "max_age"),
    ({"prepare": "true"}, TypeError, "function"), ({"log": "a.log"}, ValueError, "options_for"),
    ({"sise": 2}, TypeError, "no option")])
def test_bad_arguments_are_named(keywords, kind, complaint):
    pytest.raises(kind, api.Pool, BARE, **keywords).match(complaint)


def test_a_pool_must_be_started_and_one_that_is_dropped_stops_its_members():
    before = children()
    pool = api.Pool(BARE, size=2)
    pytest.raises(api.Closed, pool.take).match("not been started")
    pool.start()
    del pool
    gc.collect()
    wait_until(lambda: children() <= before and not pumps())  # a thread removes their folders


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_of_fork_gets_no_member_and_closes_none(in_order):
    made = []
    with api.Pool(BARE, size=1, prepare=made.append) as pool:
        if (child := os.fork()) == 0:
            try:
                pool.take()
            except api.Closed:
                pool.close()
                os._exit(7)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        with pool.take() as box:
            assert box is made[0] and box.run("echo on").text == "on\n"


def test_asyncio_refills_in_the_loop_and_a_cancelled_take_leaves_nothing(in_order):
    is_slow, waiting = False, []

    async def prepare(box):
        await box.write_file("mark", "prepared")
        if is_slow:
            waiting.append(box)
            await box.run("sleep 600", timeout=None)

    async def use(pool):
        async with await pool.take() as box:
            return (await box.run("cat mark; echo used >mark")).text

    async def until(condition):
        while not condition():
            await asyncio.sleep(0.01)

    async def main():
        nonlocal is_slow
        async with api.AsyncPool(BARE, size=1, prepare=prepare) as pool:
            assert await asyncio.gather(*(use(pool) for _ in range(3))) == ["prepared"] * 3
            await until(lambda: pool.ready_count == 1)

            is_slow = True
            await use(pool)
            taker = asyncio.create_task(pool.take())
            await until(lambda: len(waiting) == 2)
            taker.cancel()
            await asyncio.wait([taker])
        assert len(asyncio.all_tasks()) <= 2  # this one, and the one that waits for it

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def test_both_pools_have_the_same_methods_and_the_manual_has_them():
    def names(kind):
        return [name for name in dir(kind) if name[0] != "_"]

    keywords = set(inspect.signature(api.Pool).parameters) - {"spec", "options"}
    assert names(api.Pool) == names(api.AsyncPool)
    for name in *names(api.Pool), *keywords:
        assert re.search(f"`{name}[`(]", (ROOT / "docs/pool.md").read_text()), name

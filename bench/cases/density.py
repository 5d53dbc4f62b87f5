"""What a task costs the host while it waits: live, or parked as a checkpoint."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from bench import host, projection, results
from bench.cases.steps import Steps
from bench.fleet import Fleet
from bench.harness import Bench
from bench.results import Failure, Table
from bench.timing import CORDON, PROGRAMS, Command, Words

STATIC, CLONE = "Small static program", "Warm Python clone"
GOALS_MIB = {STATIC: 1.2, CLONE: 3}
LIVE_TASKS = 10_000
FIRST_TASKS = 4   # these pay for what all tasks share, and are not counted
IDLE_SECONDS = 2


def adder(bench: Bench) -> Path:
    return bench.image("add", program=PROGRAMS / "add", limits={"time": "1d"})


@dataclass
class Reading:
    """Of the whole machine, but for `processes`, which is of a fleet's own."""
    tasks: int
    memory: dict[str, int]
    counts: dict[str, int]
    processes: Counter[str]


def read(fleet: Fleet) -> Reading:
    """Waits for the tasks to idle, and for the kernel to finish freeing what came before."""
    processes: Counter[str] = Counter()
    time.sleep(IDLE_SECONDS - 0.5)
    for _ in range(8):
        last = sum(host.memory_in_use().values())
        time.sleep(0.5)
        memory = host.memory_in_use()
        if abs(sum(memory.values()) - last) < host.MIB:
            break
    pids = fleet.processes()
    for pid in pids:
        processes.update(host.sizes(f"/proc/{pid}/status"))
    counts = {"processes": len(pids), "threads": host.threads_in_use(),
              "files": host.sysctl("fs.file-nr"), "signals": host.signals_in_use()}
    return Reading(len(fleet.tasks), memory, counts, processes)


def cost_per_task(before: Reading, after: Reading) -> tuple[dict[str, float], dict[str, float]]:
    """Gives the rows of a table, and the costs that the projection needs."""
    added = after.tasks - before.tasks
    split = {kind: (after.memory[kind] - before.memory[kind]) / added for kind in after.memory}
    for cache in "Page cache", "Reclaimable slab":
        split[cache] = max(split[cache], 0)  # eviction is no saving
    own = sum(after.processes[name] - before.processes[name]
              for name in ("RssAnon", "RssShmem", "VmPTE")) / added
    counts = {name: (after.counts[name] - before.counts[name]) / added for name in after.counts}
    total = sum(split.values())
    rows = {f"{kind}, KiB": round(size / 1024) for kind, size in split.items()}
    return ({**rows, "**Total, KiB**": round(total / 1024),
             "Its processes' `RssAnon`, `RssShmem` and `VmPTE`, KiB": round(own / 1024),
             "Processes": counts["processes"], "Threads": counts["threads"],
             "Open files": counts["files"], "Queued signals": counts["signals"]},
            {"memory": total, **counts})


def idle_cost(bench: Bench, argv: Words, count: int) -> tuple[dict[str, float], dict[str, float]]:
    with Fleet(bench, argv) as fleet:
        fleet.require(FIRST_TASKS)
        before = read(fleet)
        fleet.require(FIRST_TASKS + count)
        after = read(fleet)
        if not all(map(fleet.answers, range(len(fleet.tasks)))):
            raise Failure("a task stopped answering, so its memory means nothing")
    machine = after.memory["Anonymous"] - before.memory["Anonymous"]
    own = after.processes["RssAnon"] - before.processes["RssAnon"]
    if abs(machine - own) > own / 10:
        bench.note("**The machine was not idle, so run this again:** its anonymous memory did not "
                   "grow by what the tasks' own did.")
    return cost_per_task(before, after)


def memory(bench: Bench) -> None:
    count = bench.options.tasks or bench.size(400, 40)
    notebook = bench.notebook()
    bench.run(CORDON, "run", "--warm", notebook)
    commands: dict[str, Words] = {STATIC: [CORDON, "run", adder(bench)],
                                  CLONE: [CORDON, "run", "--warm", notebook]}
    columns = {}
    for kind, argv in commands.items():
        columns[kind], bench.case.costs[kind] = idle_cost(bench, argv, count)
        bench.target(f"Host memory per idle task: {kind[0].lower()}{kind[1:]}",
                     bench.case.costs[kind]["memory"] / host.MIB, "≤", GOALS_MIB[kind], "MiB")
    bench.case.costs[projection.LIMITS] = host.limits()
    bench.case.tables.append(Table(
        [f"Each of {count:,} idle tasks that have answered one request", *columns],
        [[row, *(column[row] for column in columns.values())] for row in columns[STATIC]]))


def density(bench: Bench) -> None:
    count = bench.options.tasks or bench.size(LIVE_TASKS, 100)
    argv: Words = [CORDON, "run", adder(bench)]
    samples: dict[str, list[float]] = {}

    def time_one_more(live: int) -> str:
        label = f"beside {live:,} live tasks"
        probe = Command(label, argv, stdin=b"40 + 2\n", prints=b"42\n")
        samples.update(bench.sample([probe], rounds=200, seconds=4))
        return label

    first = last = time_one_more(0)
    with Fleet(bench, argv) as fleet:
        before = read(fleet)
        for fifth in range(1, 6):
            if reason := fleet.grow(count * fifth // 5):
                bench.note(f"It stopped at {len(fleet.tasks):,} tasks, because {reason}.")
                break
            last = time_one_more(len(fleet.tasks))
        after = read(fleet)
        answering = sum(map(fleet.answers, range(len(fleet.tasks))))
    group = results.summarise("One more task: start, answer and exit", samples,
                              {label: first for label in samples if label != first})
    bench.case.groups.append(group)
    bench.target("Live tasks, each still answering", answering, "≥", LIVE_TASKS, "tasks")
    if last != first:
        bench.target(f"Start {last}", group.ratio(last, first), "≤", 2, "× the first")
        each = cost_per_task(before, after)[1]["memory"] / host.MIB
        bench.target(f"Host memory for each of {after.tasks:,} live tasks", each, "≤",
                     GOALS_MIB[STATIC], "MiB")


def parked(bench: Bench) -> None:
    commands = []
    rows: list[list[str | float]] = []
    for kind, image in (STATIC, adder(bench)), (CLONE, bench.notebook()):
        checkpoint = image.with_suffix(".checkpoint")
        with bench.server(CORDON, "steps", image) as process:
            task = Steps(process)
            if task.call(op="step", input="1 + 2\n")["stdout"] != "3\n":
                raise Failure(f"{image.name} gave a wrong answer")
            task.call(op="save", path=str(checkpoint))
        on_disk = checkpoint.stat().st_blocks * 512
        bench.case.costs[kind] = {"disk": on_disk}
        rows.append([kind, on_disk // 1024])
        commands.append(Command(kind, [CORDON, "run", "--from", checkpoint, image],
                                stdin=b"40 + 2\n", prints=b"42\n"))
    bench.case.tables.append(Table(["A checkpoint, after one request", "KiB on disk"], rows))
    group = bench.measure("Resuming it: start, answer and exit", commands, rounds=100, seconds=8)
    for each in group.commands:
        bench.case.costs[each.label]["resume_ms"] = each.p50_ms

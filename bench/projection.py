"""What a million tasks on one server would need, if each cost what was measured here."""

from bench.host import GIB, MIB
from bench.report import paragraph, table
from bench.results import Case, figure

TASKS = 1_000_000
LIMITS = "limits"  # among a case's costs, the host's own limits rather than a kind of task
LIMITED_BY = {
    "kernel.pid_max": "threads",
    "kernel.threads-max": "threads",
    "RLIMIT_NPROC": "threads",
    "RLIMIT_SIGPENDING": "signals",
    "fs.file-max": "files",
}
PID_MAX_CEILING = 1 << 22


def size(count: float) -> str:
    gib = count / GIB
    return f"{figure(gib / 1024)} TiB" if gib >= 1024 else f"{figure(gib)} GiB"


def needed(costs: dict[str, float], name: str) -> int:
    """Each task has a whole number of these. The fraction is the rest of the machine's."""
    return round(costs[name]) * TASKS


def limits_table(live: dict[str, dict[str, float]], limits: dict[str, float]) -> str:
    rows: list[list[str]] = []
    for limit, name in LIMITED_BY.items():
        need, here = max(needed(costs, name) for costs in live.values()), limits[limit]
        verdict = "yes" if 0 <= here <= need else "no"
        if limit == "kernel.pid_max" and need >= PID_MAX_CEILING:
            verdict = f"**it cannot**, past {PID_MAX_CEILING:,}"
        rows.append([f"`{limit}`", f"{need:,}", f"{here:,}" if 0 <= here < 1 << 62 else "none",
                     verdict])
    return table(["Limit", "Must exceed", "On the measured host", "Has to rise"], rows)


def project(cases: dict[str, Case]) -> str:
    if "memory" not in cases or "parked" not in cases:
        return "The projection needs the results of the cases `memory` and `parked`."
    live, parked = dict(cases["memory"].costs), cases["parked"].costs
    limits = live.pop(LIMITS)
    rows = {
        "Live: memory": [size(costs["memory"] * TASKS) for costs in live.values()],
        "Live: processes": [f"{needed(costs, 'processes'):,}" for costs in live.values()],
        "Live: threads": [f"{needed(costs, 'threads'):,}" for costs in live.values()],
        "Live: open files": [f"{needed(costs, 'files'):,}" for costs in live.values()],
        "Parked: disk": [size(parked[kind]["disk"] * TASKS) for kind in live],
        "Parked: woken a second, one at a time": [figure(1000 / parked[kind]["resume_ms"])
                                                  for kind in live],
    }
    parts = [table([f"Projection for {TASKS:,} tasks", *live],
                   ([label, *cells] for label, cells in rows.items())), limits_table(live, limits)]
    if jit := limits.get("net.core.bpf_jit_limit"):
        parts.append(paragraph(f"That host's `net.core.bpf_jit_limit` is {jit / MIB:,.0f} MiB, "
                               f"which would leave {jit / TASKS:,.0f} bytes for each task."))
    return "\n\n".join(parts)

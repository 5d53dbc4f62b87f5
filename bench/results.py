"""What a run records, the statistics behind it, and results.json."""

import json
import operator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Sequence

VERSION = 2
RUNS_FOR_P99 = 100  # with fewer, the 99th percentile is only the maximum
RELATIONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, ">": operator.gt}


class Failure(Exception):
    """A measurement cannot be made, or would mean nothing."""


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[(len(samples) * percent + 99) // 100 - 1]


def figure(value: float) -> str:
    """Three significant digits, or all of those before the point."""
    size = abs(float(f"{value:.3g}"))
    if isinstance(value, int) or size >= 100 or size == 0:
        return f"{value:,.0f}"
    return f"{value:.{1 if size >= 10 else 2 if size >= 1 else 3}f}"


@dataclass
class Timing:
    label: str
    runs: int
    p50_ms: float
    p99_ms: float
    baseline: str = ""
    ratio: float | None = None


@dataclass
class Group:
    """Commands that were timed together."""
    title: str
    commands: list[Timing]

    def __getitem__(self, label: str) -> Timing:
        return {command.label: command for command in self.commands}[label]

    def ratio(self, label: str, baseline: str) -> float:
        return self[label].p50_ms / self[baseline].p50_ms


def summarise(title: str, samples: dict[str, list[float]], baselines: dict[str, str]) -> Group:
    group = Group(title, [Timing(label, len(ms), percentile(ms, 50), percentile(ms, 99))
                          for label, ms in samples.items()])
    for label, baseline in baselines.items():
        group[label].baseline = baseline
        group[label].ratio = group.ratio(label, baseline)
    return group


@dataclass
class Target:
    work: str
    measured: float
    relation: str
    goal: float
    unit: str
    met: bool = field(init=False)

    def __post_init__(self) -> None:
        self.met = bool(RELATIONS[self.relation](self.measured, self.goal))


@dataclass
class Table:
    """Figures that are not the times of whole processes."""
    columns: list[str]
    rows: list[list[str | float]]


@dataclass
class Case:
    machine: dict[str, str]
    smoke: bool
    seconds: float = 0
    groups: list[Group] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    costs: dict[str, dict[str, float]] = field(default_factory=dict)  # for the projection


def case_from_json(record: dict[str, Any]) -> Case:
    nested: dict[str, Any] = {
        "groups": [Group(group["title"], [Timing(**each) for each in group["commands"]])
                   for group in record["groups"]],
        "tables": [Table(**table) for table in record["tables"]],
        "targets": [Target(**{key: value for key, value in target.items() if key != "met"})
                    for target in record["targets"]]}
    return Case(**record | nested)


def load(path: Path) -> dict[str, Case]:
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_text())
        if record["version"] != VERSION:
            raise Failure(f"{path} has version {record['version']}, not {VERSION}: move it away")
        return {name: case_from_json(case) for name, case in record["cases"].items()}
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(f"{path} is damaged ({error!r}): move it away") from error


def save(path: Path, cases: dict[str, Case]) -> None:
    record = {"version": VERSION, "cases": {name: asdict(case) for name, case in cases.items()}}
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(record, indent=1, ensure_ascii=False) + "\n")
    draft.replace(path)

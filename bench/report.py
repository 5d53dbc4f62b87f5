"""Results as Markdown, whose tables are padded so that they read well in a terminal too."""

import re
import textwrap
from typing import Iterable, Sequence

from bench.results import RUNS_FOR_P99, Case, Failure, Group, Target, figure

BLOCK = re.compile(r"(<!-- bench: (\w+) -->\n).*?(<!-- end -->)", re.S)


def table(columns: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    cells = [[(cell if isinstance(cell, str) else figure(cell)).replace("|", r"\|") for cell in row]
             for row in (columns, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def group_table(group: Group) -> str:
    return table([group.title, "Runs", "p50, ms", "p99, ms", "Ratio"], (
        [each.label, each.runs, each.p50_ms,
         figure(each.p99_ms) + (" (max)" if each.runs < RUNS_FOR_P99 else ""),
         "" if each.ratio is None else f"{figure(each.ratio)}× {each.baseline}"]
        for each in group.commands))


def target_row(target: Target) -> list[str]:
    unit = target.unit if target.unit[0] in "×%" else f" {target.unit}"
    measured, goal = figure(target.measured), figure(target.goal)
    if measured == figure(float(target.goal)) and target.measured != target.goal:
        measured = f"{target.measured:,.5g}"  # rounding must not hide a near miss
    if "." in goal:
        goal = goal.rstrip("0").rstrip(".")
    return [target.work, f"{target.relation} {goal}{unit}", measured,
            "yes" if target.met else "**no**"]


def targets(cases: dict[str, Case]) -> str:
    return table(["Case", "Work", "Target", "Measured", "Met"],
                 ([f"`{name}`", *target_row(target)]
                  for name, case in cases.items() for target in case.targets))


def figures(case: Case, said: set[str]) -> str:
    """Leaves out the notes that are in `said`, and adds the others to it."""
    notes = [note for note in case.notes if note not in said]
    said.update(notes)
    return "\n\n".join([*(table(each.columns, each.rows) for each in case.tables),
                        *map(group_table, case.groups), *map(paragraph, notes)])


def all_figures(cases: dict[str, Case]) -> str:
    said: set[str] = set()
    return "\n\n".join(f"### `{name}`\n\n{figures(case, said)}" for name, case in cases.items())


def machine(case: Case) -> str:
    return ("{cpu}, {cores} cores, {memory}, Linux {linux}, KVM backend {backend}"
            .format_map(case.machine | {"backend": case.machine["backend"].upper()}))


def provenance(cases: dict[str, Case]) -> str:
    """Cases that were run apart may differ in machine, commit and day. Each is owned up to."""
    runs: dict[str, list[str]] = {}
    for name, case in cases.items():
        how = "`make bench-smoke`, whose figures prove nothing," if case.smoke else "`make bench`"
        runs.setdefault(f"{how} on {case.machine['date']}, at commit {case.machine['commit']}: "
                        f"{machine(case)}.", []).append(f"`{name}`")
    return "\n\n".join(paragraph(f"Measured by {run}" + (f" Cases: {', '.join(names)}."
                                                         if len(runs) > 1 else ""))
                       for run, names in runs.items())


def fill(page: str, blocks: dict[str, str]) -> str:
    """Replaces what lies between each `<!-- bench: NAME -->` and the next `<!-- end -->`."""
    def replacement(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            raise Failure(f"the report has no block named {match[2]}")
        return f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}"

    return BLOCK.sub(replacement, page)

"""Writes the results out: beside results.json after a run, and into the docs on request."""

from pathlib import Path

from bench import chart, projection, report, results
from bench.results import Case, Failure

PAGES = "docs/performance.md", "README.md"


def blocks(cases: dict[str, Case]) -> dict[str, str]:
    return {"targets": f"{report.provenance(cases)}\n\n{report.targets(cases)}",
            "figures": report.all_figures(cases), "projection": projection.project(cases)}


def write(folder: Path, cases: dict[str, Case]) -> None:
    results.save(folder / "results.json", cases)
    (folder / "results.md").write_text("\n".join(f"## {name.capitalize()}\n\n{text}\n"
                                                 for name, text in blocks(cases).items()))
    (folder / "start.svg").unlink(missing_ok=True)
    if svg := chart.draw(cases):
        (folder / "start.svg").write_text(svg)


def publish(cases: dict[str, Case], names: list[str], root: Path) -> None:
    """Every case must be there at full size, or the docs would lose figures that they have."""
    if missing := [name for name in names if name not in cases or cases[name].smoke]:
        raise Failure(f"some cases have no results yet: make bench CASES='{' '.join(missing)}'")
    pages = {root / page: report.fill((root / page).read_text(), blocks(cases)) for page in PAGES}
    for path, text in pages.items():
        path.write_text(text)
    results.save(root / "docs/performance.json", cases)
    (root / "docs/start.svg").write_text(chart.draw(cases) or "")

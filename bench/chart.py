"""The README's chart of start times, as SVG. It paints its own background, light or dark."""

import math
from html import escape

from bench import report
from bench.results import Case, Timing, figure

PANELS = {"empty": "An empty static program", "python": "python3 -c pass", "node": "node -e 0",
          "warm": "Python from a warm start, beside bubblewrap’s cold one"}
WIDTH, MARGIN, ROW, HEADING = 760, 20, 19, 32
PLOT_LEFT, PLOT_RIGHT, TIME_RIGHT = 190, 590, 664
LIGHT = {"paper": "#ffffff", "ink": "#1f2328", "soft": "#59636e", "rule": "#d8dee4",
         "ours": "#0969da"}
DARK = {"paper": "#0d1117", "ink": "#e6edf3", "soft": "#9ea7b3", "rule": "#30363d",
        "ours": "#58a6ff"}


def palette(colours: dict[str, str]) -> str:
    return " ".join(f".{name} {{ fill: {colour} }}" for name, colour in colours.items())


def text(x: float, y: float, content: str, colour: str, anchor: str = "start",
         bold: bool = False) -> str:
    weight = ' font-weight="600"' if bold else ""
    return (f'<text x="{x:.1f}" y="{y}" class="{colour}" text-anchor="{anchor}"{weight}>'
            f"{escape(content)}</text>")


def box(x: float, y: float, width: float, height: float, colour: str, radius: int = 0) -> str:
    return (f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" rx="{radius}" '
            f'class="{colour}"/>')


class Axis:
    """Logarithmic, since the times span a thousandfold. So they are dots, and not bars."""

    def __init__(self, timings: list[Timing]) -> None:
        self.low = math.log10(min(each.p50_ms for each in timings)) - 0.15
        self.high = math.log10(max(each.p99_ms for each in timings)) + 0.05
        self.ticks = [10.0 ** power
                      for power in range(math.ceil(self.low), math.floor(self.high) + 1)]

    def x(self, ms: float) -> float:
        share = (math.log10(ms) - self.low) / (self.high - self.low)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)


def row(timing: Timing, axis: Axis, top: int) -> list[str]:
    ours = timing.label.startswith("cordon")
    ink, mark = ("ours", "ours") if ours else ("ink", "soft")
    p50, p99, middle, line = axis.x(timing.p50_ms), axis.x(timing.p99_ms), top + 10, top + 14
    return [text(MARGIN + 12, line, timing.label.replace("`", ""), ink, bold=ours),
            box(p50, middle - 1, p99 - p50, 2, mark), box(p99 - 1, middle - 4, 2, 8, mark),
            box(p50 - 5, middle - 5, 10, 10, mark, radius=5),
            text(TIME_RIGHT, line, f"{figure(timing.p50_ms)} ms", ink, "end", ours),
            text(WIDTH - MARGIN, line, f"{timing.ratio or 1:.2f}×", ink, "end", ours)]


def draw(cases: dict[str, Case]) -> str | None:
    """Draws the panels for which there are results, if there are any."""
    shown = {name: cases[name] for name in PANELS if name in cases}
    if not shown:
        return None
    axis = Axis([timing for case in shown.values() for timing in case.groups[0].commands])
    title = "From exec to exit: p50, with a line to p99. Left is faster."
    shapes = [text(MARGIN, 28, title, "soft"),
              text(WIDTH - MARGIN, 28, "× bare bubblewrap", "soft", "end")]
    y = 32
    for name, case in shown.items():
        timings = sorted(case.groups[0].commands, key=lambda timing: timing.p50_ms)
        y += HEADING
        shapes.append(text(MARGIN, y - 6, PANELS[name], "ink", bold=True))
        shapes += [box(axis.x(ms) - 0.5, y, 1, ROW * len(timings), "rule") for ms in axis.ticks]
        for timing in timings:
            shapes += row(timing, axis, y)
            y += ROW
    y += 18
    shapes += [text(axis.x(ms), y, f"{ms:,g} ms", "soft", "middle") for ms in axis.ticks]
    footer = list(dict.fromkeys(report.machine(case) + (", smoke run" if case.smoke else "")
                                for case in shown.values()))
    if "empty" in shown:
        pvm = shown["empty"].machine["backend"] == "pvm"
        footer.append("The floors and QEMU run no program."
                      + (" PVM slows QEMU unfairly." if pvm else ""))
    y += 8
    for line in footer:
        y += ROW
        shapes.append(text(MARGIN, y, line, "soft"))
    height = y + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-size="13" '
        'font-family="Segoe UI, Helvetica, Arial, sans-serif">', f"<title>{title}</title>",
        f"<style>\n{palette(LIGHT)}\n@media (prefers-color-scheme: dark) {{ {palette(DARK)} }}",
        "</style>", box(0, 0, WIDTH, height, "paper", radius=8), *shapes, "</svg>\n"])

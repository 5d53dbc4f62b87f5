"""The data behind a matplotlib figure, in the form of E2B's charts. It imports no matplotlib."""

import re
import sys
from typing import Any

Chart = dict[str, Any]


def is_figure(value: object) -> bool:
    module = sys.modules.get("matplotlib.figure")
    return module is not None and isinstance(value, module.Figure)


def describe(figure: Any) -> Chart:
    charts = [describe_axes(axes) for axes in figure.get_axes()]
    if len(charts) == 1:
        return charts[0]
    title = figure.texts[0].get_text() if figure.texts else None
    return {"type": "superchart", "title": title, "elements": charts}


def of_kind(artists: Any, kind: str) -> list[Any]:
    return [artist for artist in artists if type(artist).__name__ == kind]


def describe_axes(axes: Any) -> Chart:
    """A mixture of kinds is "unknown", since any one kind would leave some of its data out."""
    bars = of_kind(axes.containers, "BarContainer")
    wedges = of_kind(axes.patches, "Wedge")
    dots = of_kind(axes.collections, "PathCollection")
    lines = list(axes.get_lines())
    chart: Chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    if [bool(each) for each in (bars, wedges, dots, lines)].count(True) != 1:
        return chart

    if wedges:
        return {**chart, "type": "pie", "elements": [
            {"label": wedge.get_label(), "angle": abs(wedge.theta2 - wedge.theta1),
             "radius": wedge.r} for wedge in wedges]}

    chart.update(labels(axes.xaxis, "x"), **labels(axes.yaxis, "y"))
    if bars:
        elements = [bar for number, group in enumerate(bars)
                    for bar in bars_of(axes, group, number)]
        return {**chart, "type": "bar", "elements": elements}

    series = [(line, line.get_xydata()) for line in lines]
    series += [(collection, collection.get_offsets()) for collection in dots]
    chart.update(ticks(axes.xaxis, "x"), **ticks(axes.yaxis, "y"))
    return {**chart, "type": "line" if lines else "scatter", "elements": [
        {"label": name_of(artist, number),
         "points": [[value_on(axes.xaxis, x), value_on(axes.yaxis, y)] for x, y in points]}
        for number, (artist, points) in enumerate(series)]}


def name_of(artist: Any, number: int) -> str:
    """matplotlib's own labels begin with an underscore."""
    label: str = artist.get_label() or "_"
    return f"Group {number}" if label.startswith("_") else label


def labels(axis: Any, name: str) -> Chart:
    label = axis.get_label_text()
    unit = re.search(r"[(\[](.*?)[)\]]\s*$", label)
    return {f"{name}_label": label or None, f"{name}_unit": unit and unit[1]}


def scale_of(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if "Category" in kind:
        return "categorical"
    return "datetime" if "Date" in kind else str(axis.get_scale())


def tick_labels(axis: Any) -> list[str]:
    return [label.get_text() for label in axis.get_ticklabels()]


def ticks(axis: Any, name: str) -> Chart:
    return {f"{name}_scale": scale_of(axis), f"{name}_tick_labels": tick_labels(axis),
            f"{name}_ticks": [value_on(axis, place) for place in axis.get_ticklocs()]}


def value_on(axis: Any, place: float) -> object:
    scale = scale_of(axis)
    if scale == "datetime":
        return sys.modules["matplotlib.dates"].num2date(place).isoformat()
    if scale == "categorical":
        return axis.get_major_formatter()(place)
    return place


def bars_of(axes: Any, group: Any, number: int) -> list[Chart]:
    """A bar is named by the tick that it stands on, or else by its middle."""
    is_upright = group.orientation != "horizontal"
    axis = axes.xaxis if is_upright else axes.yaxis
    names = dict(zip(axis.get_ticklocs(), tick_labels(axis)))
    is_numeric = type(axis.get_major_locator()).__name__ in ("AutoLocator", "LogLocator")

    bars = []
    for patch, value in zip(group.patches, group.datavalues):
        box = patch.get_bbox()
        middle = (box.x0 + box.x1 if is_upright else box.y0 + box.y1) / 2
        by_distance = sorted((abs(place - middle), name) for place, name in names.items())
        label = f"{middle:g}" if is_numeric or not by_distance else by_distance[0][1]
        bars.append({"label": label, "group": name_of(group, number), "value": value})
    return bars

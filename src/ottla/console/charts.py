"""The geometry of a chart: series of points in, SVG paths and axis labels out."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from ottla.console import formatting
from ottla.console.history import Point

WIDTH, HEIGHT = 600, 100  # The drawing is stretched to fit, and the labels are not part of it.

_SECONDS = (2, 4, 10, 20, 30, 60, 120, 240, 600, 1200, 1800, 3600, 7200, 14_400, 43_200, 86_400)
_TICK_STEPS = (timedelta(minutes=1), timedelta(minutes=10), timedelta(hours=4), timedelta(days=1))
_UNITS: dict[str, Callable[[float], str]] = {
    "count": formatting.compact,
    "bytes": formatting.size,
    "seconds": formatting.seconds,
}


class Curve(NamedTuple):
    line: str
    area: str
    latest: str | None


class Plot(NamedTuple):
    curves: list[Curve]
    levels: list[str]  # From the top down.
    times: list[tuple[float, str]]  # Each with how far along it is, in percent.
    readings: list[list[str]]  # For the pointer: each slot's time and values.
    is_empty: bool


def plot(series: Sequence[Sequence[Point]], unit: str = "count", *, is_labelled: bool = True) -> Plot:
    values, label = [value for points in series for _, value in points if value is not None], _UNITS[unit]
    top = _ceiling(max(values, default=0), unit)
    curves = [_curve(points, top, label) for points in series]
    if not is_labelled:
        return Plot(curves, [], [], [], not any(values))
    moments = [datetime.fromtimestamp(at_ms / 1000) for at_ms, _ in series[0]]
    span_ms = series[0][-1][0] - series[0][0][0]
    clock = "%a %H:%M" if span_ms > 43_200_000 else "%H:%M" if span_ms > 600_000 else "%H:%M:%S"
    readings = [
        [f"{moment:{clock}}", *(formatting.NONE if value is None else label(value) for _, value in row)]
        for moment, *row in zip(moments, *series, strict=True)
    ]
    return Plot(curves, [label(top), label(top / 2), "0"], _ticks(moments[0], moments[-1]), readings, not values)


def _ticks(first: datetime, last: datetime) -> list[tuple[float, str]]:
    """At round times, and clear of the edges."""
    span, midnight = last - first, datetime.combine(first, time.min)
    step = next((one for one in _TICK_STEPS if span <= 6 * one), _TICK_STEPS[-1])
    moments = (midnight + step * count for count in range((first - midnight) // step, (last - midnight) // step + 1))
    clock = "%a" if step.days else "%H:%M"
    ticks = [(round(100 * (moment - first) / span, 1), f"{moment:{clock}}") for moment in moments]
    return [(percent, label) for percent, label in ticks if 3 <= percent <= 97]


def _ceiling(highest: float, unit: str) -> float:
    """A round number whose half is round too."""
    if unit == "seconds":
        return next((step for step in _SECONDS if step >= highest), math.ceil(highest / 172_800) * 172_800)
    scale = 1024 ** int(math.log(max(highest, 1), 1024)) if unit == "bytes" else 1
    power = 10 ** math.floor(math.log10(max(highest / scale, 1)))
    steps = (2, 4, 6, 8, 10) if power == 1 else (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return float(next((step for step in steps if step * power * scale >= highest), 10) * power * scale)


def _curve(points: Sequence[Point], top: float, label: Callable[[float], str]) -> Curve:
    runs: list[list[tuple[float, float]]] = [[]]
    for index, (_, value) in enumerate(points):
        if value is not None:
            runs[-1].append((round(index * WIDTH / (len(points) - 1), 1), round(HEIGHT * (1 - value / top), 1)))
        elif runs[-1]:
            runs.append([])
    line = area = ""
    for run in filter(None, runs):
        path = "L".join(f"{x:g} {y:g}" for x, y in run)
        line += f"M{path}h0"  # With round ends, a lone point shows as a dot.
        area += f"M{run[0][0]:g} {HEIGHT}L{path}V{HEIGHT}z"
    latest = next((value for _, value in reversed(points) if value is not None), None)
    return Curve(line, area, None if latest is None else label(latest))

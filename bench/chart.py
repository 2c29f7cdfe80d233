"""Draws the README's chart: how many times better or worse than Kafka each figure is, on a logarithmic scale."""

import math
from collections.abc import Callable, Iterator, Mapping
from html import escape
from typing import NamedTuple

from bench.comparisons import COMPARISONS
from bench.results import KAFKA, OTTLA, Ratio, Results, Target, is_rate
from bench.workloads import TITLES

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 820, 320, 690, 84, 19
# The chart has its own background, as a page's theme need not be the one that the browser reports.
STYLE = """
svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --grid: #d1d9e0; --win: #54aeff; --loss: #d15704 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --grid: #3d444d; --win: #1f6feb; --loss: #db6d28 }
}
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink) }
.title { font-size: 16px; font-weight: 600 } .heading { font-weight: 600 }
.faint { fill: var(--faint); font-size: 12px }
.paper { fill: var(--paper) } .win { fill: var(--win) } .loss { fill: var(--loss) }
.grid { stroke: var(--grid) } .ink { stroke: var(--ink); stroke-width: 1.3 }
.stripe { fill: var(--grid); opacity: 0.25 } .loss-words { fill: var(--loss); font-weight: 600 }
.target { fill: var(--paper); stroke: var(--ink) }
"""
_COSTS = {"median µs": ", median", "p99 µs": ", p99", "CPU ms/GB": ", CPU per GB"}


class Bar(NamedTuple):
    """A cost's ratios are inverted, so that over 1 is always better."""

    title: str
    lead: Ratio
    target: float | None
    is_rate: bool

    @property
    def words(self) -> str:
        times = max(self.lead.of_medians, 1 / self.lead.of_medians)
        better, worse = ("faster", "slower") if self.is_rate else ("lower", "higher")
        return f"{times:.{2 if times < 10 else 0}f}x {better if self.lead.of_medians >= 1 else worse}"


def draw(by_comparison: Mapping[str, Results]) -> str:
    """Has every rate, and every other figure that has a target."""
    sections = {
        comparison.title: bars
        for name, comparison in COMPARISONS.items()
        if (bars := list(_bars(by_comparison.get(name, {}), comparison.targets)))
    }
    ends = [end for bars in sections.values() for bar in bars for end in (*bar.lead, bar.target or 1)]
    first, last = math.floor(math.log2(min([0.5, *ends]))), math.ceil(math.log2(max([2, *ends])))

    def x_of(lead: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(lead) - first) / (last - first), 1)

    rows, y = [], TOP
    for heading, bars in sections.items():
        y += ROW_HEIGHT
        rows.append(_text(16, y, heading, "heading"))
        for number, bar in enumerate(bars):
            y += ROW_HEIGHT
            if number % 2:
                rows.append(f'<rect class="stripe" y="{y - ROW_HEIGHT / 2}" width="{WIDTH}" height="{ROW_HEIGHT}"/>')
            rows += _row(bar, y, x_of)
        y += 8
    grid = []
    for power in range(first, last + 1):
        x, label = x_of(2.0**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        grid.append(_line(x, TOP, x, y + 4, "grid" if power else "ink"))
        grid += [_text(x, label_y, label, "faint", "middle") for label_y in (TOP - 10, y + 16)]
    title, height = "Ottla against Apache Kafka on the same machine", y + 34
    key = (
        "Kafka is 1x, and further right is better. Bars are medians, lines the range of the rounds, rings our targets."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img">',
        f"<title>{title}</title><style>{STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}" rx="8"/>',
        _text(16, 24, title, "title"),
        _text(16, 46, key, "faint"),
    ]
    return "\n".join([*parts, *grid, *rows, "</svg>\n"])


def _bars(results: Results, targets: Mapping[tuple[str, str], Target]) -> Iterator[Bar]:
    for (workload, unit), figures in results.items():
        target = targets.get((workload, unit))
        if KAFKA in figures and (target or is_rate(unit)):
            over, under = (OTTLA, KAFKA) if is_rate(unit) else (KAFKA, OTTLA)
            goal = target.ratio ** (1 if is_rate(unit) else -1) if target else None
            lead = Ratio.between(figures[over], figures[under])
            if lead.least > 0:
                yield Bar(TITLES[workload] + _COSTS.get(unit, ""), lead, goal, is_rate(unit))


def _row(bar: Bar, y: int, x_of: Callable[[float], float]) -> Iterator[str]:
    left, right = sorted([x_of(1), x_of(bar.lead.of_medians)])
    kind = "win" if bar.lead.of_medians >= 1 else "loss"
    yield _text(28, y, bar.title)
    yield f'<rect class="{kind}" x="{left}" y="{y - 6}" width="{right - left:.1f}" height="12"/>'
    yield _line(x_of(bar.lead.least), y, x_of(bar.lead.most), y, "ink")
    if bar.target:
        yield f'<circle class="target" cx="{x_of(bar.target)}" cy="{y}" r="3"/>'
    yield _text(WIDTH - 16, y, bar.words, f"{kind}-words", "end")


def _text(x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> str:
    """Centred on `y`."""
    return f'<text class="{kind}" x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'

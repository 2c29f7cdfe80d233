"""Lays the results out as Markdown tables: medians with their range, ratios, and whether each target was met."""

import statistics
import sys
from collections.abc import Mapping, Sequence

from bench.results import KAFKA, KFAKE, OTTLA, Measure, Ratio, Results, Target, is_rate

AHEAD = Target("over", 1)


def table(results: Results, targets: Mapping[Measure, Target], peer: str = KAFKA) -> str:
    """Of Ottla alone, if the peer did not run."""
    if not any(peer in figures for figures in results.values()):
        rows = [[*measure, _summary(figures[OTTLA])] for measure, figures in results.items()]
        return markdown([["workload", "unit", OTTLA], *rows])
    rows = [
        [*measure, _summary(figures[peer]), _summary(figures[OTTLA]), *_verdict(figures, peer, targets.get(measure))]
        for measure, figures in results.items()
    ]
    return markdown([["workload", "unit", peer, OTTLA, "ratio", "target", "met"], *rows])


def kfake_table(results: Results) -> str:
    """Of the rates that it has, in each of which Ottla is to be ahead. Empty if it did not run."""
    rates = {measure: figures for measure, figures in results.items() if KFAKE in figures and is_rate(measure[1])}
    return table(rates, dict.fromkeys(rates, AHEAD), KFAKE) if rates else ""


def markdown(rows: list[list[str]]) -> str:
    """The first row is the heading. Columns are lined up for a terminal, and left as the docs have them for a file."""
    widths = [max(map(len, column)) if sys.stdout.isatty() else 0 for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * (width or 3) for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _summary(figures: Sequence[float]) -> str:
    spread = f" ({min(figures):,.0f} to {max(figures):,.0f})" if len(figures) > 1 else ""
    return f"{statistics.median(figures):,.0f}{spread}"


def _verdict(figures: Mapping[str, Sequence[float]], peer: str, target: Target | None) -> list[str]:
    ratio = Ratio.between(figures[OTTLA], figures[peer])
    spread = f" ({ratio.least:.3g} to {ratio.most:.3g})" if len(figures[peer]) > 1 else ""
    shown = f"{ratio.of_medians:.3g}x{spread}"
    if target is None:
        return [shown, "", ""]
    return [shown, f"{target.bound} {target.ratio:g}x", "yes" if target.is_met_by(ratio.of_medians) else "**no**"]

"""Lays the results out as a Markdown table: medians with their range, ratios, and whether each target was met."""

import statistics
from collections.abc import Mapping, Sequence

from bench.comparisons import Measure, Target
from bench.contest import Results

KAFKA, OTTLA = "Kafka", "Ottla"


def table(results: Results, targets: Mapping[Measure, Target]) -> str:
    names = list(next(iter(results.values())))
    compared = KAFKA in names
    rows = [["workload", "unit", *names, *(["ratio", "target", "met"] if compared else [])]]
    for measure, figures in results.items():
        row = [*measure, *(_summary(figures[name]) for name in names)]
        rows.append(row + _verdict(figures, targets.get(measure)) if compared else row)
    return markdown(rows)


def markdown(rows: list[list[str]]) -> str:
    """The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _summary(figures: Sequence[float]) -> str:
    spread = f" ({min(figures):,.0f} to {max(figures):,.0f})" if len(figures) > 1 else ""
    return f"{statistics.median(figures):,.0f}{spread}"


def _verdict(figures: Mapping[str, Sequence[float]], target: Target | None) -> list[str]:
    ours, theirs = statistics.median(figures[OTTLA]), statistics.median(figures[KAFKA])
    ratio = ours / theirs if theirs else float("nan")
    if target is None:
        return [f"{ratio:.3g}x", "", ""]
    return [f"{ratio:.3g}x", f"{target.bound} {target.ratio}x", "yes" if target.is_met_by(ratio) else "NO"]

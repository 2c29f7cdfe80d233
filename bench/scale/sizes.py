"""Takes a study's figures at its stated size and at a tenth of it, and lays them beside their targets."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from bench.report import markdown


class Row(NamedTuple):
    name: str
    at_most: float | None = None
    at_least: float | None = None

    def verdict(self, figure: float) -> list[str]:
        if self.at_most is not None:
            return [f"at most {self.at_most:g}", "yes" if figure <= self.at_most else "NO"]
        if self.at_least is not None:
            return [f"at least {self.at_least:g}", "yes" if figure >= self.at_least else "NO"]
        return ["", ""]


def at_both_sizes(measure: Callable[[Path, int], Mapping[Row, float]], folder: Path, rounds: int, size: int) -> str:
    """A table of medians. `measure` gets an empty folder and a size."""
    figures: dict[Row, dict[int, list[float]]] = {}
    sizes = (size // 10, size)
    for number in range(rounds):
        for count in sizes:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                for row, figure in measure(Path(scratch), count).items():
                    figures.setdefault(row, {}).setdefault(count, []).append(figure)
                    print(f"round {number + 1}  {count:6,}  {row.name}: {figure:.2f}", file=sys.stderr)
    table = [["", *(f"{count:,}" for count in sizes), "target", "met"]]
    for row, taken in figures.items():
        medians = [statistics.median(taken[count]) for count in sizes]
        table.append([row.name, *(f"{median:.2f}" for median in medians), *row.verdict(medians[-1])])
    return markdown(table)

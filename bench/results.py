"""The figures of a comparison, their ratios and targets, and the file that keeps them."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

KAFKA, OTTLA, KFAKE = "Kafka", "Ottla", "kfake"

Measure = tuple[str, str]  # A workload and a unit.
Results = dict[Measure, dict[str, list[float]]]  # Each round's figure, by contender.


class Target(NamedTuple):
    bound: Literal["at least", "at most", "over"]
    ratio: float

    def is_met_by(self, ratio: float) -> bool:
        return {"at least": ratio >= self.ratio, "at most": ratio <= self.ratio, "over": ratio > self.ratio}[self.bound]


class Ratio(NamedTuple):
    """Ottla's median over a peer's, and the least and the most that one round gave."""

    of_medians: float
    least: float
    most: float

    @classmethod
    def between(cls, ours: Sequence[float], theirs: Sequence[float]) -> Self:
        if not all(theirs):  # A run can be too short for the clock of CPU time.
            return cls(math.nan, math.nan, math.nan)
        rounds = [our / their for our, their in zip(ours, theirs, strict=True)]
        return cls(statistics.median(ours) / statistics.median(theirs), min(rounds), max(rounds))


def is_rate(unit: str) -> bool:
    """Whether more is better. Every other unit is a cost."""
    return unit.endswith("/s")


def save(path: Path, by_comparison: Mapping[str, Results]) -> None:
    rows = [
        {"comparison": comparison, "workload": workload, "unit": unit, "rounds": figures}
        for comparison, results in by_comparison.items()
        for (workload, unit), figures in results.items()
    ]
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")


def load(path: Path) -> dict[str, Results]:
    by_comparison: dict[str, Results] = {}
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        by_comparison.setdefault(row["comparison"], {})[row["workload"], row["unit"]] = row["rounds"]
    return by_comparison

"""Prometheus's text format, a line at a time, so that a large scrape can be written in slices."""

from collections.abc import Iterable, Iterator
from typing import Literal

from ottla.broker.metrics.meter import Histogram

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Lines = Iterator[str]
Samples = Iterable[tuple[str, float]]  # Each with its `labels`.

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def labels(**values: object) -> str:
    return ",".join(f'{name}="{str(value).translate(_ESCAPES)}"' for name, value in values.items())


def gauge(name: str, meaning: str, samples: float | Samples) -> Lines:
    yield _heading(name, "gauge", meaning)
    yield from _lines(name, samples)


def counter(name: str, meaning: str, samples: float | Samples) -> Lines:
    yield _heading(name, "counter", meaning)
    yield from _lines(name, samples)


def summary(name: str, meaning: str, count: int, total: float) -> Lines:
    yield f"{_heading(name, 'summary', meaning)}{name}_sum {total}\n{name}_count {count}\n"


def histograms(name: str, meaning: str, samples: Iterable[tuple[str, Histogram]]) -> Lines:
    """One histogram's lines come as one piece, so that no request is counted between them."""
    yield _heading(name, "histogram", meaning)
    for labelled, histogram in samples:
        buckets, count = [], 0
        for bound, more in zip((*histogram.bounds, "+Inf"), histogram.counts, strict=True):
            count += more
            buckets.append((f'{labelled},le="{bound}"'.lstrip(","), count))
        totals = (*_lines(f"{name}_sum", [(labelled, histogram.total)]), *_lines(f"{name}_count", [(labelled, count)]))
        yield "".join((*_lines(f"{name}_bucket", buckets), *totals))


def _heading(name: str, kind: Literal["gauge", "counter", "summary", "histogram"], meaning: str) -> str:
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"


def _lines(name: str, samples: float | Samples) -> Lines:
    for labelled, value in [("", samples)] if isinstance(samples, int | float) else samples:
        yield f"{name}{{{labelled}}} {value + 0}\n" if labelled else f"{name} {value + 0}\n"  # A bool becomes 0 or 1.

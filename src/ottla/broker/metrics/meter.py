"""Counts and times requests. Compiled with meter.pxd, since it runs for each one.

It reads the system's clock, which costs half of what the Host's does. Nothing that the broker decides depends on it.
"""

from time import perf_counter

_LATENCY_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = tuple(map(float, bounds))
        self.counts = [0] * (len(bounds) + 1)  # Not cumulative. The last is for what exceeds every bound.
        self.total = 0.0

    def observe(self, value: float) -> None:
        index = 0
        for bound in self.bounds:
            if value <= bound:
                break
            index += 1
        self.counts[index] += 1
        self.total += value


class RequestMeter:
    """A request's time runs from when the broker takes up the read that brought it, until its reply is ready."""

    def __init__(self) -> None:
        self.latencies = [Histogram(_LATENCY_BOUNDS_S) for _ in range(256)]  # By API key, which fits in a byte.
        self._began_s = 0.0
        self._is_deferred = False

    def begin(self) -> None:
        self._began_s, self._is_deferred = perf_counter(), False

    def defer(self) -> float:
        """The request being served is to be `answered` later, with this time."""
        self._is_deferred = True
        return self._began_s

    def served(self, frame: memoryview) -> None:
        if self._is_deferred:
            self._is_deferred = False
        else:
            self.answered(frame[1], self._began_s)

    def answered(self, key: int, began_s: float) -> None:
        histogram, now_s = self.latencies[key & 0xFF], perf_counter()
        histogram.observe(now_s - began_s)

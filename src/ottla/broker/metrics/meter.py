# cython: binding=False
"""Counts and times requests. Compiled with meter.pxd, since it runs for each one.

It reads the system's clock, which costs half of what the Host's does. Nothing that the broker decides depends on it.
"""

from time import perf_counter

from ottla.protocol.apis import PRODUCE

_PRODUCE = PRODUCE.key
_LATENCY_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = tuple(map(float, bounds))
        self.counts = [0] * (len(bounds) + 1)  # Not cumulative. The last is for what exceeds every bound.
        self.total = 0.0

    def observe(self, value: float, times: int) -> None:
        index = 0
        for bound in self.bounds:
            if value <= bound:
                break
            index += 1
        self.counts[index] += times
        self.total += value * times


class RequestMeter:
    """A request's time runs from when the broker takes up the read that brought it, until its reply is ready.

    A produce that the shortcut answers costs no call here: all that is served and not noted is taken for one.
    """

    def __init__(self) -> None:
        self.latencies = [Histogram(_LATENCY_BOUNDS_S) for _ in range(256)]  # By API key, which fits in a byte.
        self._began_s = 0.0
        self._noted = 0
        self._open_key = -1  # Of the request that was noted last, until it is counted or deferred.

    def begin(self) -> None:
        self._began_s, self._noted, self._open_key = perf_counter(), 0, -1

    def note(self, key: int) -> None:
        """A request is about to be served."""
        if self._open_key >= 0:
            self.answered(self._open_key, self._began_s)
        self._open_key = key
        self._noted += 1

    def defer(self) -> float:
        """That request is to be `answered` later, with this time."""
        self._open_key = -1
        return self._began_s

    def end(self, served: int) -> None:
        if self._open_key >= 0:
            self.answered(self._open_key, self._began_s)
        if served > self._noted:
            histogram, now_s = self.latencies[_PRODUCE], perf_counter()
            histogram.observe(now_s - self._began_s, served - self._noted)

    def answered(self, key: int, began_s: float) -> None:
        histogram, now_s = self.latencies[key & 0xFF], perf_counter()
        histogram.observe(now_s - began_s, 1)

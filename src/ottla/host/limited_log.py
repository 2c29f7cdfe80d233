"""A log of events that strangers can cause at will, so that they cannot fill the disk or hold up the loop."""

import logging
import math

from ottla.host.clock import Clock

WINDOW_MS = 10_000
LINES_PER_WINDOW = 20


class LimitedLog:
    """A line is written once in a window. The next one to be written says how many were left out before it."""

    def __init__(self, logger: logging.Logger, clock: Clock) -> None:
        self._logger, self._clock = logger, clock
        self._window_end_ms = -math.inf
        self._written: set[tuple[object, ...]] = set()
        self._left_out = 0

    def warn(self, message: str, *arguments: object) -> None:
        if (now_ms := self._clock.monotonic_ms()) >= self._window_end_ms:
            self._window_end_ms, self._written = now_ms + WINDOW_MS, set()
        if len(self._written) == LINES_PER_WINDOW or (message, *arguments) in self._written:
            self._left_out += 1
            return
        self._written.add((message, *arguments))
        left_out, self._left_out = self._left_out, 0
        self._logger.warning(message + (f" ({left_out} more were not logged)" if left_out else ""), *arguments)

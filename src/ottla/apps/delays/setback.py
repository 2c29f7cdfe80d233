"""A failure that is tried again after growing pauses, and logged if it lasts."""

import logging

from ottla.host import Clock

logger = logging.getLogger("ottla.apps")

_FIRST_PAUSE_MS = 20
_MAX_PAUSE_MS = 2000
_QUIET_MS = 2000  # A failure that passes within this is no news: a leader has moved, or a topic is being made.
_REMINDER_MS = 60_000


class Setback:
    def __init__(self, clock: Clock, goal: str) -> None:
        self._clock, self._goal = clock, goal
        self._failures = 0
        self._retry_ms = 0.0
        self._warn_ms: float | None = None
        self._has_warned = False

    @property
    def wait_ms(self) -> float:
        return max(self._retry_ms - self._clock.monotonic_ms(), 0)

    @property
    def is_lasting(self) -> bool:
        return self._failures > 3

    def note(self, error: Exception) -> None:
        now_ms = self._clock.monotonic_ms()
        self._retry_ms = now_ms + min(_FIRST_PAUSE_MS << min(self._failures, 20), _MAX_PAUSE_MS)
        self._failures += 1
        if self._warn_ms is None:
            self._warn_ms = now_ms + _QUIET_MS
        elif now_ms >= self._warn_ms:
            self._warn_ms, self._has_warned = now_ms + _REMINDER_MS, True
            logger.warning("cannot %s, and will keep trying: %s", self._goal, error)

    def retry_now(self) -> None:
        self._failures, self._retry_ms = 0, 0

    def clear(self) -> None:
        if self._has_warned:
            logger.info("can %s again", self._goal)
        self._failures, self._retry_ms, self._warn_ms, self._has_warned = 0, 0, None, False

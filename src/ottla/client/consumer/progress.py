"""Keeps an empty poll from hiding that the cluster cannot be read: first a warning, and in the end an error."""

import logging
import math

from ottla.client.errors import ClientError, TimedOut
from ottla.host import Clock

logger = logging.getLogger("ottla.client")

LOOK_INTERVAL_MS = 250  # An obstacle that passes sooner, such as a change of leader, is not worth a word.
_REPEAT_MS = 30_000


class Progress:
    def __init__(self, clock: Clock, timeout_ms: int) -> None:
        self._clock = clock
        self._timeout_ms = timeout_ms
        self._warn_at_ms = math.inf
        self._raise_at_ms = math.inf

    def note(self, obstacle: ClientError | None) -> None:
        now_ms = self._clock.monotonic_ms()
        if obstacle is None:
            self._warn_at_ms = self._raise_at_ms = math.inf
        elif self._warn_at_ms == math.inf:
            self._warn_at_ms = now_ms + LOOK_INTERVAL_MS
        elif now_ms >= self._warn_at_ms:
            self._warn_at_ms = now_ms + _REPEAT_MS
            logger.warning("The consumer is held up, and keeps trying: %s", obstacle)

    def note_records(self) -> None:
        self._raise_at_ms = math.inf

    def check(self, obstacle: ClientError | None) -> None:
        """For a poll that has nothing to return."""
        self.note(obstacle)
        if obstacle is None:
            return
        now_ms = self._clock.monotonic_ms()
        if now_ms >= self._raise_at_ms:
            self._raise_at_ms = math.inf
            raise TimedOut(
                f"could not fetch for {self._timeout_ms} ms, and the next poll will go on trying: {obstacle}"
            )
        self._raise_at_ms = min(self._raise_at_ms, now_ms + self._timeout_ms)

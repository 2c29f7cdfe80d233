"""Keeps the failures that nobody has looked at, so that none passes in silence."""

import logging
from collections import deque

from ottla.client.errors import ClientError, NotDelivered, OutcomeUnknown
from ottla.client.producer.delivery import Outcome
from ottla.host import Clock, Timer

logger = logging.getLogger("ottla.client")

_KEPT = 1000  # Beyond this many failed batches, the oldest are only counted.
_PATIENCE_MS = 5000  # How long the caller has to look, before the log is told too.


class Failures:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._outcomes: deque[Outcome] = deque()
        self._older_count = 0
        self._older_error: ClientError | None = None
        self._timer: Timer | None = None

    def add(self, outcome: Outcome) -> None:
        if not _unseen(outcome):
            return
        self._outcomes.append(outcome)
        if len(self._outcomes) > _KEPT and (count := _unseen(oldest := self._outcomes.popleft())):
            self._older_count += count
            self._older_error = _graver(self._older_error, oldest.error)
        if self._timer is None:
            self._timer = self._clock.call_later(_PATIENCE_MS, self._warn)

    def take(self) -> ClientError | None:
        """One error for all of them. From then on they count as seen."""
        summary = self._summary()
        self._outcomes.clear()
        self._older_count, self._older_error = 0, None
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        return summary

    def _warn(self) -> None:
        self._timer = None
        if summary := self._summary():
            logger.error("%s", summary)

    def _summary(self) -> ClientError | None:
        count, error = self._older_count, self._older_error
        for outcome in self._outcomes:
            if unseen := _unseen(outcome):
                count, error = count + unseen, _graver(error, outcome.error)
        if error is None:
            return None
        lead = "1 record has failed unnoticed:" if count == 1 else f"{count} records have failed unnoticed. Of these,"
        summary = (OutcomeUnknown if isinstance(error, OutcomeUnknown) else NotDelivered)(f"{lead} {error}")
        summary.__cause__ = error.__cause__
        return summary


def _unseen(outcome: Outcome) -> int:
    return 0 if outcome.seen is None else outcome.end - outcome.first - len(outcome.seen)


def _graver(first: ClientError | None, second: ClientError | None) -> ClientError | None:
    """NotDelivered is a promise, so it may stand only for failures that are all of that kind."""
    if first is None or (isinstance(second, OutcomeUnknown) and not isinstance(first, OutcomeUnknown)):
        return second
    return first

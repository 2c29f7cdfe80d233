"""Holds the copying of replicas that are out of sync to a rate, so that a reassignment does not starve clients."""

from ottla.host import Clock


class Throttle:
    """A bucket that holds one second's bytes. A batch is never split, so the bucket can go into debt."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.bytes_per_second: int | None = None
        self._allowance = 0.0
        self._filled_ms = clock.monotonic_ms()

    def applies(self, throttled: frozenset[str], partition: int, broker_id: int) -> bool:
        return self.bytes_per_second is not None and ("*" in throttled or f"{partition}:{broker_id}" in throttled)

    def allowance(self) -> int:
        """How many bytes may go now. Not positive means none."""
        now_ms, rate = self._clock.monotonic_ms(), self.bytes_per_second or 0
        self._allowance = min(self._allowance + (now_ms - self._filled_ms) / 1000 * rate, rate)
        self._filled_ms = now_ms
        return int(self._allowance)

    def spend(self, size_bytes: int) -> None:
        self._allowance -= size_bytes

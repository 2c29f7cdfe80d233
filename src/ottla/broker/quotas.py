"""Measures each client's bytes against its quota, and works out how long it must hold back, as Kafka does."""

from collections import OrderedDict
from collections.abc import Callable

from ottla.broker.settings import Settings
from ottla.host import Clock
from ottla.metadata.quotas import Quotas, quota_for

MAX_METERS = 20_000  # Past this, the one unused longest starts again from nothing.
_MAX_THROTTLE_MS = 2**31 - 1


class Meter:
    """The bytes of the last few windows. A window begins with its first bytes, and is forgotten whole."""

    __slots__ = ("_count", "_window_ms", "_windows", "total_bytes")

    def __init__(self, count: int, window_ms: int) -> None:
        self._count, self._window_ms = count, window_ms
        self._windows: list[list[float]] = []  # Each is the time of its first bytes, that of its last, and their sum.
        self.total_bytes = 0.0

    @property
    def least_span_ms(self) -> int:
        """A rate is never taken over less, so a client that was quiet may send this much of its quota at once."""
        return (self._count - 1) * self._window_ms

    def forget_old(self, now_ms: float) -> None:
        windows = self._windows
        while windows and now_ms - windows[0][1] >= self._count * self._window_ms:
            self.total_bytes -= windows.pop(0)[2]

    def add(self, size: int, now_ms: float) -> None:
        windows = self._windows
        self.total_bytes += size
        if windows and now_ms - windows[-1][0] < self._window_ms:
            windows[-1][1] = now_ms
            windows[-1][2] += size
        else:
            windows.append([now_ms, now_ms, size])

    def throttle_ms(self, rate: int, now_ms: float, more_bytes: int = 0) -> int:
        """The wait after which the bytes would be within the rate."""
        span_ms = now_ms - self._windows[0][0] if self._windows else 0
        if span_ms < self.least_span_ms:
            span_ms = self.least_span_ms + span_ms % self._window_ms
        wait_ms = (self.total_bytes + more_bytes) * 1000 / rate - span_ms
        return min(round(wait_ms), _MAX_THROTTLE_MS) if wait_ms > 0 else 0


class Charge:
    """One request of a client that has a quota."""

    __slots__ = ("_clock", "_meter", "_rate", "on_throttle", "throttle_ms")

    def __init__(self, meter: Meter, rate: int, clock: Clock) -> None:
        self._meter, self._rate, self._clock = meter, rate, clock
        self.throttle_ms = 0
        self.on_throttle: Callable[[int], None] | None = None  # For a fetch that is answered later.

    @property
    def max_fetch_bytes(self) -> int:
        return self._rate * max(self._meter.least_span_ms, 1000) // 1000

    def take(self, size: int, *, may_refuse: bool = False) -> bool:
        """False if the bytes would pass the quota, and are not counted. The first always go, however many they are."""
        meter, now_ms = self._meter, self._clock.monotonic_ms()
        meter.forget_old(now_ms)
        self.throttle_ms = meter.throttle_ms(self._rate, now_ms, size)
        is_taken = not (may_refuse and self.throttle_ms and meter.total_bytes)
        if is_taken and size:
            meter.add(size, now_ms)
        if self.throttle_ms and self.on_throttle is not None:
            self.on_throttle(self.throttle_ms)
        return is_taken


class Meters:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._clock = clock
        self._windows = settings.quota_window_num, settings.quota_window_size_seconds * 1000
        self._meters: OrderedDict[int, Meter] = OrderedDict()  # By a hash, since a client chooses how long its id is.
        self.quotas: Quotas = {}

    def __len__(self) -> int:
        return len(self._meters)

    def charge(self, key: str, user: str, client_id: str) -> Charge | None:
        """None if no quota applies."""
        if (found := quota_for(self.quotas, key, user, client_id)) is None:
            return None
        sharers, rate = found
        if (meter := self._meters.get(name := hash((key, sharers)))) is not None:
            self._meters.move_to_end(name)
        else:
            if len(self._meters) >= MAX_METERS:
                self._meters.popitem(last=False)
            meter = self._meters[name] = Meter(*self._windows)
        return Charge(meter, rate, self._clock)

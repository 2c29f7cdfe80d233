"""Hands fetched records to the caller, on the caller's own thread, and keeps count of what it has and has finished.

No record crosses from the event loop in a result that Ctrl-C or a cancellation could drop. The position moves in the
last step before `poll` returns or an iterator yields.
"""

from collections.abc import Callable, Mapping

from ottla.client.consumer.cursor import NO_STOP, Cursor
from ottla.client.consumer.holdings import Holdings
from ottla.client.consumer.parcel import Decoders, Parcel, Record
from ottla.client.errors import InvalidUse
from ottla.client.records import TopicPartition
from ottla.host import Clock

Offer = list[tuple[Parcel, int]]  # With the index up to which each may be taken.
Stops = Mapping[TopicPartition, int] | None


class Handout:
    def __init__(self, holdings: Holdings, decoders: Decoders, clock: Clock, on_room: Callable[[], object]) -> None:
        self._holdings = holdings
        self._decoders = decoders
        self._clock = clock
        self._on_room = on_room
        self._offer: Offer = []
        self._stops: Stops = None
        self._first = 0  # The cursors take turns at going first.
        self.is_waiting = False
        self._called_at_ms = clock.monotonic_ms()
        self.turn: object = None  # An iterator goes on with its offer only while this stays the same.
        self.is_closed = False

    @property
    def absence_ms(self) -> float:
        """Since the caller last asked for records."""
        if self.is_waiting:
            self.note_call()
        return self._clock.monotonic_ms() - self._called_at_ms

    def interrupt(self) -> None:
        """Makes an iterator ask for a new offer before its next record."""
        self.turn = None

    def note_call(self) -> None:
        self._called_at_ms = self._clock.monotonic_ms()

    def offer(self, wanted: int, stops: Stops, turn: object) -> Offer:
        """Up to so many records, of which none is taken yet. By asking, the caller has finished with the last."""
        if self.is_waiting:
            raise InvalidUse(
                "this consumer is already being polled, elsewhere or by the call that runs this callback. "
                "Poll it from one place, and give each thread or task a consumer of its own."
            )
        for last, _ in self._offer:
            last.finished = last.taken
        self.note_call()
        self.turn, self._offer = turn, []
        cursors = list(self._holdings.cursors.values())
        if stops is not None or self._stops is not None:
            self._set_stops(cursors, stops)
        if self.is_closed or self._holdings.needs_caller or not cursors:
            return []
        offer: Offer = []
        for _ in cursors:
            self._first = (self._first + 1) % len(cursors)
            cursor = cursors[self._first]
            if parcel := self._next_parcel(cursor, wanted):
                end = min(parcel.taken + wanted, _first_obstacle(parcel, cursor))
                offer.append((parcel, end))
                if not (wanted := wanted - (end - parcel.taken)):
                    break
        self._offer = offer
        return offer

    def take(self, offer: Offer) -> list[Record]:
        records: list[Record] = []
        try:
            for parcel, end in offer:
                records += (parcel.records or [])[parcel.taken : end]
                parcel.taken = end
            return records
        except BaseException:
            self.put_back()
            raise

    def put_back(self) -> None:
        """What the caller has not finished counts as never handed out."""
        self.interrupt()
        for parcel, _ in self._offer:
            parcel.taken = parcel.finished

    def _next_parcel(self, cursor: Cursor, wanted: int) -> Parcel | None:
        if not cursor.has_news:
            return None
        head = cursor.head
        parcel = cursor.next_parcel(self._decoders, wanted)
        if cursor.head is not head:
            self._on_room()
        return parcel

    def _set_stops(self, cursors: list[Cursor], stops: Stops) -> None:
        for cursor in cursors:
            cursor.stop_offset = NO_STOP if stops is None else stops.get(cursor.partition, -1)
        self._stops = stops


def _first_obstacle(parcel: Parcel, cursor: Cursor) -> int:
    """The index of the next record that must not be handed out."""
    end = len(parcel.records or ()) if cursor.stop_offset == NO_STOP else parcel.count_before(cursor.stop_offset)
    return min(end, next(iter(parcel.faults), end))

"""One poll or one iteration: when it has records, when it must wait, and when it is over."""

import math
from collections.abc import Mapping
from typing import Self

from ottla.client.consumer.arguments import as_positions
from ottla.client.consumer.engine import Engine
from ottla.client.consumer.handout import Offer
from ottla.client.consumer.lookups import look_up
from ottla.client.records import TopicPartition
from ottla.protocol.messages.list_offsets import LATEST


class Reading:
    """The caller's thread calls `offer`, and whenever that has no answer, the event loop runs `wait`."""

    def __init__(self, engine: Engine, deadline_ms: float = math.inf) -> None:
        self._engine = engine
        self._deadline_ms = deadline_ms
        self._stops: dict[TopicPartition, int] | None = None
        self._finds_stops = False
        self._is_over = False
        self.turn: object = None

    @classmethod
    def to_end(cls, engine: Engine, ends: Mapping[TopicPartition, int] | None) -> Self:
        reading = cls(engine)
        reading._stops = {place: end.offset for place, end in as_positions(ends or {}).items()}
        reading._finds_stops = ends is None
        return reading

    def offer(self, wanted: int | None = None) -> Offer | None:
        """Empty once it is over."""
        engine = self._engine
        self.turn = object()
        offer = engine.handout.offer(wanted or engine.config.max_poll_records, self._stops, self.turn)
        return offer if offer or self._is_over or engine.handout.is_closed else None

    async def wait(self) -> None:
        engine = self._engine
        try:
            await engine.wait_for_records(self._deadline_ms, lambda: bool(self._unmeasured()) or self._has_ended())
        finally:
            engine.handout.note_call()
        if self._stops is not None and (places := self._unmeasured()):
            self._stops |= await look_up(engine.cluster, places, LATEST, engine.config.isolation_code)
        else:
            self._is_over = self._has_ended() or engine.clock.monotonic_ms() >= self._deadline_ms

    def _unmeasured(self) -> list[TopicPartition]:
        if self._stops is None or not self._finds_stops:
            return []
        return [place for place in self._engine.holdings.cursors if place not in self._stops]

    def _has_ended(self) -> bool:
        holdings = self._engine.holdings
        if self._stops is None or holdings.needs_caller or not self._engine.is_settled:
            return False
        return all(cursor.head.next_offset >= self._stops.get(place, -1) for place, cursor in holdings.cursors.items())

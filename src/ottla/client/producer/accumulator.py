"""The path of one record, in its sender's thread: interceptors, serializers, partitioner, batch. Compiled by Cython.

It needs no future, task or change of thread. A record that must wait, for room or to hear of its topic, is handed back.
"""

import asyncio
import operator
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ottla.client.errors import ClientError, InvalidUse, NotDelivered
from ottla.client.producer import partitioners
from ottla.client.producer.config import Partitioner, ProducerConfig
from ottla.client.producer.delivery import Delivery, Home
from ottla.client.producer.draft import Draft, Headers, encode_headers
from ottla.client.producer.stages import Stages
from ottla.client.records import TopicPartition
from ottla.host import Clock
from ottla.protocol.batch import HEADER_BYTES

_IS_COMPILED = not __file__.endswith(".py")
_time_ns = time.time_ns

_BATCH_OVERHEAD_BYTES = HEADER_BYTES
_RECORD_OVERHEAD_BYTES = 31  # The most that a record's lengths and deltas take.
_BYTES_PER_TURN = 72_000  # Five batches of the default size, which is what may be in flight.
_NO_HEADERS = b"\0"

Callback = Callable[[Delivery], object]


class Waiting(NamedTuple):
    """A record that is ready but for its place."""

    topic: str
    partition: int | None
    key: bytes | None
    value: bytes | None
    headers: bytes
    timestamp: int
    on_delivery: Callback | None


class Filling(NamedTuple):
    """A record that was taken, and whose caller now owes the loop a turn. Others need not ask whether they do."""

    delivery: Delivery


class Route:
    """What is known of one topic, and its open batches."""

    def __init__(self, turn: int) -> None:
        self.partition_count = 0
        self.available: list[int] = []  # Those with a leader, or else all.
        self.drafts: dict[int, Draft] = {}
        self.turn = turn  # Modulo the available ones, where a record without a key goes.
        self.turn_bytes = 0
        self.is_used = True
        self.is_forgotten = False
        self.waiting = 0
        self.line = asyncio.Lock()  # Those who wait keep their order.


class Accumulator:
    def __init__(
        self, config: ProducerConfig, stages: Stages, partitioner: Partitioner | None, clock: Clock, home: Home
    ) -> None:
        self._stages = stages
        self._intercepts = bool(stages.on_send)
        self._observers = list(stages.on_delivery)
        self._encodes_keys = stages.key_encoder is not None
        self._encodes_values = stages.value_encoder is not None
        self._partitioner = partitioner or partitioners.BY_NAME[config.partitioner]
        self._partitions_keyless = partitioner is not None
        self._now_ms = clock.now_ms
        self._has_real_time = type(clock).now_ms is Clock.now_ms
        self._monotonic_ms = clock.monotonic_ms
        self._home = home
        self.lock = home.lock
        self._is_locked = home.lock.locked
        self._may_skip_lock = _IS_COMPILED and not self._observers and getattr(sys, "_is_gil_enabled", lambda: True)()
        self._max_request_bytes = config.max_request_size
        self._buffer_bytes = config.buffer_memory
        self._batch_bytes = min(config.batch_size, config.max_request_size)
        self._turn_limit_bytes = self._batch_bytes - HEADER_BYTES if config.keyless_partitioner == "sticky" else 0
        self._begun: list[Draft] = []  # Those that the sender has yet to hear of.
        self.routes: dict[str, Route] = {}
        self.free_bytes = config.buffer_memory
        self.starved = 0  # Records that wait for room. No other may pass them.
        self._filled_bytes = 0
        self.owes_a_turn = False  # The caller has filled enough batches that it should let the loop send them.
        self.refusal: Callable[[], ClientError] | None = None
        self.wake: Callable[[], object] = lambda: None

    def send(
        self,
        topic: str,
        value: Any,
        key: Any,
        partition: int | None,
        headers: Headers | None,
        timestamp: int | None,
        on_delivery: Callback | None,
    ) -> Delivery | Filling | Waiting:
        if self.refusal is not None:
            raise self.refusal()
        if self._intercepts:
            topic, value, key, partition, headers, timestamp = self._stages.intercept(
                topic, value, key, partition, headers, timestamp
            )
        if key is not None and (self._encodes_keys or type(key) is not bytes):
            key = self._stages.encode_key(key)
        if value is not None and (self._encodes_values or type(value) is not bytes):
            value = self._stages.encode_value(value)
        block = _NO_HEADERS if headers is None else encode_headers(headers)
        if timestamp is not None:
            time_ms = _whole(timestamp, "timestamp", 2**63)
        elif self._has_real_time:
            time_ms = _time_ns()
            time_ms //= 1_000_000
        else:
            time_ms = self._now_ms()
        if partition is not None:
            partition = _whole(partition, "partition", 2**31)
        if on_delivery is not None and not callable(on_delivery):
            raise InvalidUse(f"on_delivery={on_delivery!r} cannot be called. Pass a function that takes a Delivery.")
        if not isinstance(topic, str):
            raise InvalidUse(f"a topic's name is a str, not {type(topic).__name__}. Call send(topic, value).")
        route = self.routes.get(topic)
        if route is not None and route.partition_count and not route.waiting and not self.starved:
            delivery = self.append(route, topic, partition, key, value, block, time_ms, on_delivery)
            if delivery is not None:
                return Filling(delivery) if self.owes_a_turn else delivery
        return Waiting(topic, partition, key, value, block, time_ms, on_delivery)

    def append(
        self,
        route: Route,
        topic: str,
        partition: int | None,
        key: bytes | None,
        value: bytes | None,
        headers: bytes,
        timestamp: int,
        on_delivery: Callback | None,
    ) -> Delivery | None:
        """None if there is no room, or no such partition is known."""
        size = _RECORD_OVERHEAD_BYTES + len(headers)
        size += (0 if key is None else len(key)) + (0 if value is None else len(value))
        needed = size + _BATCH_OVERHEAD_BYTES
        if needed > self._max_request_bytes or needed > self._buffer_bytes:
            limit = "max_request_size" if needed > self._max_request_bytes else "buffer_memory"
            raise NotDelivered(f"a record for topic {topic!r} takes {needed} bytes. Send less, or raise {limit}.")
        if partition is None:
            if key is not None or self._partitions_keyless:
                partition = self._partitioner(topic, key, route.partition_count)
                if partition is not None:
                    partition = _whole(partition, "the partitioner's result", route.partition_count)
        elif partition >= route.partition_count:
            return None
        takes_turns = partition is None
        # Compiled, these lines call no Python code, so no other thread can run: a free lock need not be taken.
        if self._may_skip_lock and on_delivery is None and not self._is_locked():
            draft = route.drafts.get(self._in_turn(route, size) if partition is None else partition)
            fits = draft is not None and draft.is_open and draft.size_bytes + size <= self._batch_bytes
            if fits and draft is not None and needed <= self.free_bytes and self.refusal is None:
                return self._add(route, draft, takes_turns, key, value, headers, timestamp)
        is_news = False
        try:
            with self.lock:
                if self.refusal is not None:
                    raise self.refusal()
                if needed > self.free_bytes or route.is_forgotten:
                    return None
                if partition is None:
                    partition = self._in_turn(route, size)
                draft = route.drafts.get(partition)
                if draft is not None and draft.is_open and draft.size_bytes + size > self._batch_bytes:
                    self._close_full(draft)
                if draft is None or not draft.is_open:
                    draft = Draft(TopicPartition(topic, partition), self._home, timestamp, self._monotonic_ms())
                    is_news = True
                try:
                    delivery = self._add(route, draft, takes_turns, key, value, headers, timestamp)
                finally:  # Even after Ctrl-C, a batch is sent if it has a record, and only then.
                    if is_news and draft.receipt.count:
                        self.free_bytes -= _BATCH_OVERHEAD_BYTES
                        route.drafts[partition], route.is_used = draft, True
                        self._begun.append(draft)
                if draft.size_bytes >= self._batch_bytes:
                    self._close_full(draft)
                for observer in self._observers:
                    draft.receipt.watchers.append((delivery, observer, False))
                if on_delivery is not None:
                    draft.receipt.watchers.append((delivery, on_delivery, True))
                return delivery
        finally:
            if is_news:
                self.wake()

    def _close_full(self, draft: Draft) -> None:
        draft.is_open = False
        self._filled_bytes += draft.size_bytes
        if self._filled_bytes >= _BYTES_PER_TURN:
            self._filled_bytes, self.owes_a_turn = 0, True

    def _in_turn(self, route: Route, size: int) -> int:
        """The partition for a record that has chosen none (KIP-794)."""
        if route.turn_bytes and route.turn_bytes + size > self._turn_limit_bytes:
            route.turn, route.turn_bytes = route.turn + 1, 0
        return route.available[route.turn % len(route.available)]

    def _add(
        self,
        route: Route,
        draft: Draft,
        takes_turns: bool,
        key: bytes | None,
        value: bytes | None,
        headers: bytes,
        timestamp: int,
    ) -> Delivery:
        before = draft.size_bytes
        try:
            return draft.add(key, value, headers, timestamp)
        finally:
            self.free_bytes -= draft.size_bytes - before
            if takes_turns:
                route.turn_bytes += draft.size_bytes - before

    def take_begun(self) -> Sequence[Draft]:
        with self.lock:
            begun, self._begun = self._begun, []
        return begun

    def stop_lingering(self) -> None:
        with self.lock:
            for route in self.routes.values():
                for draft in route.drafts.values():
                    draft.is_open = False

    def release(self, size_bytes: int) -> None:
        with self.lock:
            self.free_bytes += size_bytes


def _whole(number: Any, name: str, end: int) -> int:
    try:
        whole = operator.index(number)
    except TypeError:
        whole = -1
    if not 0 <= whole < end:
        raise InvalidUse(f"{name} is {number!r}, and must be an int from 0 to {end - 1}.")
    return whole

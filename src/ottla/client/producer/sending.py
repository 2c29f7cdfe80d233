"""The `send` method of either producer. Compiled by Cython.

Interpreted, each call looks up every keyword's default, and a record takes a fifth to a half more of its thread's time.
`Accumulator.send` is named through its class, which makes it a call in C.
"""

import asyncio
import functools
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from ottla.client.producer.accumulator import Accumulator, Callback, Waiting
from ottla.client.producer.delivery import Delivery
from ottla.client.producer.draft import Headers
from ottla.client.producer.later import Later
from ottla.client.producer.sender import STEPS_TO_SEND
from ottla.client.records import K, V

if TYPE_CHECKING:
    from ottla.client.producer.asynchronous import AsyncProducer
    from ottla.client.producer.blocking import Producer


def send(
    self: "Producer[K, V]",
    topic: str,
    value: V | None,
    *,
    key: K | None = None,
    partition: int | None = None,
    headers: Headers | None = None,
    timestamp: int | None = None,
    on_delivery: Callback | None = None,
    delay: float | timedelta | None = None,
    deliver_at: int | datetime | None = None,
    delay_id: str | bytes | None = None,
) -> Delivery:
    """Returns once the record is in the buffer. `result()` of that waits for its partition and offset.

    With `delay` (seconds) or `deliver_at`, the scheduler appends it to the topic when it is due.
    """
    if delay is None and deliver_at is None and delay_id is None:
        sent: Any = Accumulator.send(self._accumulator, topic, value, key, partition, headers, timestamp, on_delivery)
        if type(sent) is Delivery:
            return sent
        if isinstance(sent, Waiting):
            return self._bridge.run(functools.partial(self._core._admission.admit, sent))
        delivery: Delivery = sent.delivery
    else:
        later = Later(delay=delay, deliver_at=deliver_at, delay_id=delay_id)
        one = self._delays.prepare(topic, value, key, partition, headers, timestamp, on_delivery, later)
        if (appended := self._delays.append(one)) is None:
            return self._bridge.run(functools.partial(self._delays.admit, one))
        delivery = appended
    if self._accumulator.owes_a_turn:
        self._accumulator.owes_a_turn = False
        self._core._sender.give_way()
    return delivery


async def send_async(
    self: "AsyncProducer[K, V]",
    topic: str,
    value: V | None,
    *,
    key: K | None = None,
    partition: int | None = None,
    headers: Headers | None = None,
    timestamp: int | None = None,
    on_delivery: Callback | None = None,
    delay: float | timedelta | None = None,
    deliver_at: int | datetime | None = None,
    delay_id: str | bytes | None = None,
) -> Delivery:
    """Returns once the record is in the buffer. Await the result for its partition and offset.

    With `delay` (seconds) or `deliver_at`, the scheduler appends it to the topic when it is due.
    """
    if delay is None and deliver_at is None and delay_id is None:
        sent: Any = Accumulator.send(self._accumulator, topic, value, key, partition, headers, timestamp, on_delivery)
        if type(sent) is Delivery:
            return sent
        if isinstance(sent, Waiting):
            return await self._admission.admit(sent)
        delivery: Delivery = sent.delivery
    else:
        later = Later(delay=delay, deliver_at=deliver_at, delay_id=delay_id)
        one = self._delays.prepare(topic, value, key, partition, headers, timestamp, on_delivery, later)
        if (appended := self._delays.append(one)) is None:
            return await self._delays.admit(one)
        delivery = appended
    if self._accumulator.owes_a_turn:  # Or a caller who awaits nothing else would fill the buffer first.
        self._accumulator.owes_a_turn = False
        for _ in range(STEPS_TO_SEND):
            await asyncio.sleep(0)
    return delivery

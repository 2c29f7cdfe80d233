"""What a handler can ask for beside its records: a way to send, and a way to acknowledge later."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from ottla.client.errors import InvalidUse
from ottla.client.producer.admission import check_topic_name
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.producer.delivery import Delivery
from ottla.client.producer.draft import Headers, encode_headers
from ottla.client.producer.later import Later, check_cancellation, check_delay

OUTBOX_BYTES = 64 << 20
_MESSAGE_OVERHEAD_BYTES = 200


class Message(NamedTuple):
    """A record that is yet to be sent."""

    topic: str
    value: bytes | None
    keywords: dict[str, Any]  # Of the producer's `send`.

    async def send(self, producer: AsyncProducer[bytes, bytes]) -> Delivery:
        return await producer.send(self.topic, self.value, **self.keywords)


class Cancellation(NamedTuple):
    """Of delayed records."""

    topic: str
    delay_id: bytes

    async def send(self, producer: AsyncProducer[bytes, bytes]) -> None:
        await producer.cancel_delayed(self.topic, self.delay_id)


Output = Message | Cancellation


class Outbox:
    """Collects what a handler sends. It all leaves when the handler returns, and none of it if the handler raises."""

    def __init__(self) -> None:
        self._messages: list[Output] = []
        self._size_bytes = 0
        self._is_sealed = False

    def send(
        self,
        topic: str,
        value: object,
        *,
        key: object = None,
        partition: int | None = None,
        headers: Headers | None = None,
        timestamp: int | None = None,
        delay: float | timedelta | None = None,
        deliver_at: int | datetime | None = None,
        delay_id: str | bytes | None = None,
    ) -> None:
        """Bytes and None go as they are, a str as UTF-8, and anything else as JSON. It never waits."""
        self._check(topic)
        for name, number in (("partition", partition), ("timestamp", timestamp)):
            if number is not None and (type(number) is not int or number < 0):
                raise InvalidUse(f"{name}={number!r} cannot be sent. Pass a whole number from 0, or leave it out.")
        if headers is not None:
            headers = list(headers.items() if isinstance(headers, Mapping) else headers)
        key_bytes, value_bytes = as_bytes(key), as_bytes(value)
        size_bytes = len(key_bytes or b"") + len(value_bytes or b"") + len(encode_headers(headers) if headers else b"")
        keywords: dict[str, Any] = {
            "key": key_bytes,
            "partition": partition,
            "headers": headers,
            "timestamp": timestamp,
        }
        if delay is not None or deliver_at is not None or delay_id is not None:
            later = Later(delay=delay, deliver_at=deliver_at, delay_id=delay_id)
            check_delay(topic, later, timestamp, time.time_ns() // 1_000_000)
            keywords |= later
        self._add(Message(topic, value_bytes, keywords), size_bytes)

    def cancel_delayed(self, topic: str, delay_id: str | bytes) -> None:
        """Withdraws the delayed records that have this `delay_id`, as the producer's method does."""
        self._check(topic)
        id_bytes = check_cancellation(topic, delay_id)
        self._add(Cancellation(topic, id_bytes), len(id_bytes))

    def _check(self, topic: str) -> None:
        if self._is_sealed:
            raise InvalidUse("this outbox's handler has returned, so nothing more can be sent. Send before returning.")
        check_topic_name(topic)

    def _add(self, output: Output, size_bytes: int) -> None:
        if self._size_bytes + size_bytes > OUTBOX_BYTES:
            raise InvalidUse(f"one call of a handler can send {OUTBOX_BYTES >> 20} MiB. Send less, or lower batch.")
        self._size_bytes += size_bytes + _MESSAGE_OVERHEAD_BYTES
        self._messages.append(output)


def seal(outbox: Outbox) -> tuple[list[Output], int]:
    """Its messages, and their size."""
    outbox._is_sealed = True
    return outbox._messages, outbox._size_bytes


def as_bytes(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, str):
        return value.encode()
    if dump := getattr(value, "model_dump_json", None):  # A pydantic model.
        return str(dump()).encode()
    return msgspec.json.encode(value)


class Acknowledgement:
    """A handler that takes one has not finished with its records until it says so. Any thread may, at any time.

    Only the first answer counts, and none does once the partition has gone to another worker.
    """

    def __init__(self, verdict: "asyncio.Future[Exception | None]") -> None:
        self._verdict = verdict

    def acknowledge(self) -> None:
        self._answer(None)

    def reject(self, error: Exception) -> None:
        """Sends the records to the dead-letter topic, without a retry."""
        if not isinstance(error, Exception):
            raise InvalidUse(f"reject() takes the reason as an exception, like ValueError({error!r:.60}).")
        self._answer(error)

    def _answer(self, error: Exception | None) -> None:
        def tell() -> None:
            if not self._verdict.done():
                self._verdict.set_result(error)

        with contextlib.suppress(RuntimeError):  # The app's loop has ended.
            self._verdict.get_loop().call_soon_threadsafe(tell)

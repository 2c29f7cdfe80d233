"""Dead letters as Spring for Apache Kafka writes them: the topic's name, and the headers that say where and why."""

import traceback
from collections.abc import Iterable, Mapping

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.producer.delivery import Delivery
from ottla.client.records import ConsumerRecord
from ottla.protocol.errors import ErrorCode
from ottla.protocol.records import Header

RawRecord = ConsumerRecord[bytes, bytes]

SUFFIX = "-dlt"
HEADER_ROOM_BYTES = 32 << 10  # More than these headers add to a record.

# Spring's headers in a retry topic.
ATTEMPTS = b"retry_topic-attempts"  # The number of the next one, in four bytes.
DUE = b"retry_topic-backoff-timestamp"
FIRST_TIMESTAMP = b"retry_topic-original-timestamp"
REDRIVEN_FOR = b"ottla-redriven-for"  # The group that failed on a record. Other groups' listeners pass over it.

_PREFIX = b"kafka_dlt-"
_RETRY_PREFIX = b"kafka_"  # Spring's @RetryableTopic writes the same headers under this one.
_FIELDS = ("original-", "exception-", "key-exception-")
_OWN = tuple(prefix + field.encode() for prefix in (_PREFIX, _RETRY_PREFIX) for field in _FIELDS)
_MESSAGE_BYTES = 2 << 10
_TRACE_BYTES = 8 << 10


class Origin(msgspec.Struct, frozen=True):
    """Where a record was first written. What its headers do not say is None."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    timestamp: int | None = None
    timestamp_type: str | None = None


class DeadLetter(msgspec.Struct, frozen=True):
    record: RawRecord  # As it lies in the dead-letter topic.
    origin: Origin
    group_id: str | None
    exception: str | None
    cause: str | None  # Spring wraps what a handler throws, so that this is the telling class there.
    message: str | None
    stack_trace: str | None


def dead_letter_topic(topic: str) -> str:
    return topic + SUFFIX


def failure_headers(
    record: RawRecord,
    error: BaseException,
    group_id: str | None = None,
    *,
    origin: Origin | None = None,
    is_key: bool = False,
) -> list[Header]:
    """The record's own headers, then Spring's. `is_key` says that it is the key that could not be decoded."""
    origin = origin or Origin(record.topic, record.partition, record.offset, record.timestamp, record.timestamp_type)
    part = "key-exception" if is_key else "exception"
    values = {
        f"{part}-fqcn": _text(_class_name(error)),
        "exception-cause-fqcn": error.__cause__ and _text(_class_name(error.__cause__)),
        f"{part}-message": _text(describe(error)),
        f"{part}-stacktrace": _tail("".join(traceback.format_exception(error))),
        "original-topic": _text(origin.topic),
        "original-partition": _number(origin.partition, 4),
        "original-offset": _number(origin.offset, 8),
        "original-timestamp": _number(origin.timestamp, 8),
        "original-timestamp-type": _text(origin.timestamp_type),
        "original-consumer-group": _text(group_id),
    }
    added = [(_PREFIX + name.encode(), value) for name, value in values.items() if isinstance(value, bytes)]
    return [*own_headers(record.headers), *added]


def own_headers(headers: Iterable[Header]) -> list[Header]:
    """Without those that an earlier failure added."""
    return [header for header in headers if not header[0].startswith(_OWN) and header[0] != REDRIVEN_FOR]


def read_dead_letter(record: RawRecord) -> DeadLetter:
    """Any record can be read: a header that is missing or malformed gives None."""
    headers = dict(record.headers)

    def find(name: str) -> bytes | None:
        return headers.get(_PREFIX + name.encode(), headers.get(_RETRY_PREFIX + name.encode()))

    def text(name: str) -> str | None:
        return None if (value := find(name)) is None else value.decode(errors="replace")

    def number(name: str, size_bytes: int) -> int | None:
        value = find(name)
        return int.from_bytes(value, signed=True) if value is not None and len(value) == size_bytes else None

    part = "exception" if find("key-exception-fqcn") is None else "key-exception"
    origin = Origin(
        text("original-topic"),
        number("original-partition", 4),
        number("original-offset", 8),
        number("original-timestamp", 8),
        text("original-timestamp-type"),
    )
    details = ("original-consumer-group", f"{part}-fqcn", "exception-cause-fqcn", f"{part}-message")
    group_id, exception, cause, message = map(text, details)
    return DeadLetter(record, origin, group_id, exception, cause, message, text(f"{part}-stacktrace"))


async def send_dead_letter(producer: AsyncProducer[bytes, bytes], record: RawRecord, error: BaseException) -> Delivery:
    """To the dead-letter topic of the record's own. Await the delivery, or commit its transaction, before going on."""
    return await forward(producer, record, dead_letter_topic(record.topic), failure_headers(record, error))


async def forward(
    producer: AsyncProducer[bytes, bytes],
    record: RawRecord,
    topic: str,
    headers: list[Header],
    partition: int | None = None,
) -> Delivery:
    """Sends a record's key and value to another topic: to the partition of the same number, if there is one."""
    wanted = record.partition if partition is None else partition
    partition = wanted if 0 <= wanted < len(await producer.partitions_for(topic)) else None
    return await producer.send(topic, record.value, key=record.key, partition=partition, headers=headers)


async def create_companion(admin: AsyncAdmin, source: str, name: str, configs: Mapping[str, str] | None = None) -> None:
    """Makes a topic with the partitions and replicas of `source`, which takes its records with these headers added.

    One that exists is left as it is.
    """
    found = await admin.describe_topics([source, name], partial=True)
    if name in found:
        return
    if source not in found:
        raise found.errors[source]
    wanted = {"cleanup.policy": "delete"}
    inherited = ["max.message.bytes", "min.insync.replicas"]
    for key, setting in (await admin.describe_configs([source], inherited, partial=True)).get(source, {}).items():
        if setting.value is not None:
            room_bytes = HEADER_ROOM_BYTES if key == "max.message.bytes" else 0
            wanted[key] = str(min(int(setting.value) + room_bytes, 2**31 - 1))
    shape = found[source]
    try:
        await admin.create_topic(name, len(shape.partitions), shape.replication_factor, {**wanted, **(configs or {})})
    except BrokerError as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
            raise


def describe(error: BaseException) -> str:
    """An exception's message, even if its `__str__` fails."""
    try:
        return str(error)
    except Exception:
        return "(its message cannot be read)"


def _class_name(error: BaseException) -> str:
    kind = type(error)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def _text(text: str | None) -> bytes | None:
    return None if text is None else _whole(text.encode(errors="backslashreplace")[:_MESSAGE_BYTES])


def _tail(trace: str) -> bytes:
    """Python prints the place of a failure last."""
    return _whole(trace.encode(errors="backslashreplace")[-_TRACE_BYTES:])


def _whole(cut: bytes) -> bytes:
    return cut.decode(errors="ignore").encode()


def _number(value: int | None, size_bytes: int) -> bytes | None:
    return None if value is None else value.to_bytes(size_bytes, signed=True)

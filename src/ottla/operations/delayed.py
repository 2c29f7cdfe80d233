"""Lists and cancels delayed records. `options` are a client's keywords, such as bootstrap_servers."""

import contextlib
import heapq
from collections.abc import Mapping
from typing import Any

import msgspec

from ottla.apps.delays import rules
from ottla.apps.delays.reading import Reader, open_reader, read_batches, replay_state
from ottla.apps.delays.timetable import Lane, Scratch, Timetable
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from ottla.protocol import delayed
from ottla.protocol.records import Header

_FETCH_MAX_WAIT_MS = 20  # A fetch that waits at the end of one log holds up the next log's.
_NO_LIMIT = 2**62


class PendingRecord(msgspec.Struct, frozen=True):
    topic: str  # The one that it is for.
    deliver_at_ms: int
    delay_id: bytes | None
    key: bytes | None
    value: bytes | None
    headers: list[Header]  # As they will be delivered.
    sent_ms: int
    partition: int  # With the offset, where it was written in the delayed topic.
    offset: int
    problem: str | None = None  # Why it is about to be dead-lettered. Its time then means nothing.


class Pending(msgspec.Struct, frozen=True):
    topic: str
    count: int  # Of all that match, listed or not.
    records: list[PendingRecord]  # Those that are due first.


async def delayed_topics(admin: AsyncAdmin) -> list[str]:
    """The topics that have a delayed topic, whether or not they exist themselves."""
    names = await admin.describe_topics(partial=True)
    return [name.removeprefix(delayed.DELAYED_PREFIX) for name in names if delayed.is_delayed_topic(name)]


async def list_pending(
    admin: AsyncAdmin, options: Mapping[str, Any], topic: str, *, delay_id: bytes | None = None, limit: int | None = 100
) -> Pending:
    """The records that wait to be delivered to a topic. Raises a BrokerError if it has no delayed topic.

    It needs no scheduler, and is as fresh as one would be. It reads all that is pending, into a temporary file.
    """
    source = rules.Source(delayed.DELAYED_PREFIX + topic.removeprefix(delayed.DELAYED_PREFIX), "", 0, _NO_LIMIT)
    found = await admin.describe_topics([source.name, source.state_topic], partial=True)
    for name, error in found.errors.items():
        if name == source.name or not error.is_retriable:
            raise error
    source = source._replace(topic_id=found[source.name].topic_id, partition_count=len(found[source.name].partitions))
    state_count = len(found[source.state_topic].partitions) if source.state_topic in found else 0
    count, limit = 0, _NO_LIMIT if limit is None else limit
    first: list[PendingRecord] = []
    with contextlib.closing(Scratch()) as scratch:
        async with open_reader(options, fetch_max_wait_ms=_FETCH_MAX_WAIT_MS) as reader:
            for partition in range(source.partition_count):
                with scratch.timetable() as timetable:
                    await _fill(timetable, reader, source, partition, has_state=partition < state_count)
                    more, records = _select(timetable, source, partition, delay_id, limit)
                count += more
                first = list(heapq.merge(first, records, key=lambda record: record.deliver_at_ms))[:limit]
    return Pending(source.target, count, first)


async def cancel(options: Mapping[str, Any], topic: str, *delay_ids: bytes) -> None:
    """Returns once the cancellations are stored. A record that is due by then may be delivered all the same."""
    fixed: dict[str, Any] = {"transactional_id": None, "acks": "all", "allow_auto_create_topics": False}
    async with AsyncProducer(**{**options, **fixed}) as producer:
        for delay_id in delay_ids:
            await producer.cancel_delayed(topic.removeprefix(delayed.DELAYED_PREFIX), delay_id)


async def _fill(timetable: Timetable, reader: Reader, source: rules.Source, partition: int, *, has_state: bool) -> None:
    """The state, and then what a scheduler would make of the records that none has taken in yet."""
    place, start = TopicPartition(source.state_topic, partition), 0
    # The second pass is short, so the delayed topic is not trimmed past the position that it finds.
    for _ in range(2 if has_state else 0):
        end = (await reader.end_offsets([place]))[place]
        await replay_state(reader, place, start, end, timetable)
        start = end
    place = TopicPartition(source.name, partition)
    end = (await reader.end_offsets([place]))[place]
    async for batch in read_batches(reader, place, rules.resume_position(source, timetable.progress).offset, end):
        timetable.replay(rules.take_in(source, timetable.progress, batch, timetable.numbers_of))


def _select(
    timetable: Timetable, source: rules.Source, partition: int, delay_id: bytes | None, limit: int
) -> tuple[int, list[PendingRecord]]:
    if delay_id is None:
        count, filed = len(timetable), timetable.due(dict.fromkeys(Lane, _NO_LIMIT), limit)
    else:
        count, filed = len(timetable.numbers_of(delay_id)), timetable.with_id(delay_id, limit)
    return count, [
        PendingRecord(
            topic=source.target,
            deliver_at_ms=entry.due_ms,
            delay_id=entry.delay_id,
            key=entry.key,
            value=entry.value,
            headers=rules.own_headers(entry),
            sent_ms=entry.timestamp,
            partition=partition,
            offset=entry.offset,
            problem=entry.problem,
        )
        for entry in (one.entry for one in filed)
    ]

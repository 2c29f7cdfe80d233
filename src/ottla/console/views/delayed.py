"""Records that wait for their time, and cancelling them."""

from typing import Annotated

import msgspec

from ottla.client.records import ConsumerRecord
from ottla.console.failures import Refusal
from ottla.console.patience import patience
from ottla.console.payloads import Payload, ShownRecord, payload, shown
from ottla.console.views.records import LISTED_BYTES
from ottla.console.views.shapes import Change, Outcome, Query
from ottla.console.watch import Watch
from ottla.operations import delayed
from ottla.operations.delayed import PendingRecord
from ottla.operations.quantities import counted
from ottla.protocol.delayed import DELAYED_PREFIX, PENDING_PREFIX


class DelayedQuery(Query, frozen=True):
    topic: str | None = None  # By default, the first that has delayed records.
    id: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=500)] = 100


class Waiting(msgspec.Struct, frozen=True):
    deliver_at_ms: int
    delay_id: Payload | None
    record: ShownRecord  # Its partition, offset and timestamp are those in the delayed topic.
    problem: str | None


class Delayed(msgspec.Struct, frozen=True):
    topics: list[str]
    topic: str | None
    count: int
    records: list[Waiting]  # Those that are due first.
    as_of_ms: int | None = None


async def pending(watch: Watch, query: DelayedQuery) -> Delayed:
    topics = await delayed.delayed_topics(watch.admin)
    if (topic := query.topic or next(iter(topics), None)) is None:
        return Delayed([], None, 0, [])
    target = topic.removeprefix(DELAYED_PREFIX)
    sources = [DELAYED_PREFIX + target, PENDING_PREFIX + target]
    (count, records), as_of_ms = await watch.readings.get(
        watch.admin, query, sources, lambda: _first(watch, target, query)
    )
    return Delayed(topics, target, count, records, as_of_ms)


async def _first(watch: Watch, topic: str, query: DelayedQuery) -> tuple[int, list[Waiting]]:
    delay_id = None if query.id is None else query.id.encode()
    found = await delayed.list_pending(watch.admin, watch.options, topic, delay_id=delay_id, limit=query.limit)
    return found.count, [_waiting(one) for one in found.records]


def _waiting(one: PendingRecord) -> Waiting:
    record = ConsumerRecord(one.topic, one.partition, one.offset, -1, one.sent_ms, one.key, one.value, one.headers)
    return Waiting(one.deliver_at_ms, payload(one.delay_id), shown(record, LISTED_BYTES), one.problem)


class Cancellation(Change, frozen=True):
    topic: str
    id: str | None = None
    id_base64: bytes | None = None  # In its place, for an id that is no text.


async def cancel(watch: Watch, change: Cancellation) -> Outcome:
    if not (delay_id := change.id.encode() if change.id else change.id_base64):
        raise Refusal("The id is missing. Only a record that was sent with a delay id can be cancelled.")
    async with patience(advice="Nothing was cancelled."):
        found = await delayed.list_pending(watch.admin, watch.options, change.topic, delay_id=delay_id, limit=1)
    if not found.count:
        raise Refusal(f"No record with that id waits for {change.topic}. It may have been delivered.", "not-found")
    await delayed.cancel(watch.options, change.topic, delay_id)
    return Outcome(f"Cancelled {counted(found.count, 'delayed record')}.")

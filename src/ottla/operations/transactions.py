"""Finds the transactions that hold readers back, and tells those that will end from those that hang."""

from collections.abc import Iterable

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import ProducerState
from ottla.client.admin.results import Results
from ottla.client.records import TopicPartition
from ottla.operations.internal_records import TRANSACTIONS_TOPIC

_ENDING = ("PrepareCommit", "PrepareAbort", "PrepareEpochFence")


class OpenTransaction(msgspec.Struct, frozen=True):
    """As one partition sees it. A `read_committed` consumer gets nothing from `start_offset` on."""

    topic: str
    partition: int
    start_offset: int
    producer_id: int
    transactional_id: str | None
    since_ms: int  # When it began or, if no coordinator says, when its producer last wrote here.
    is_hanging: bool  # No coordinator knows of it, so nothing but an operator will end it.


async def find_open_transactions(
    admin: AsyncAdmin, partitions: Iterable[TopicPartition]
) -> Results[TopicPartition, list[OpenTransaction]]:
    """Of the partitions that have any. None is called hanging unless every coordinator has answered."""
    found = Results[TopicPartition, list[OpenTransaction]]()
    first_look = await admin.describe_producers(partitions, partial=True)
    found.errors = first_look.errors
    if not (before := _open(first_look)):
        return found
    listed = await admin.list_transactions(partial=True)
    producer_ids = {producer.producer_id for producer in before.values()}
    described = await admin.describe_transactions(
        [name for name, one in listed.items() if one.producer_id in producer_ids], partial=True
    )
    owners = {one.producer_id: one for one in described.values()}
    is_complete = not listed.errors and not described.errors and await _all_coordinators_serve(admin)
    # What has ended meanwhile is rightly unknown to its coordinator.
    after = _open(await admin.describe_producers({place for place, _ in before}, partial=True))
    for place, start_offset in sorted(before.keys() & after.keys()):
        producer = after[place, start_offset]
        owner = owners.get(producer.producer_id)
        is_known = owner is not None and (owner.state in _ENDING or place in owner.partitions)
        found.setdefault(place, []).append(
            OpenTransaction(
                *place,
                start_offset,
                producer.producer_id,
                owner.transactional_id if owner else None,
                (owner.started_ms if owner and is_known else None) or producer.last_timestamp_ms,
                is_complete and not is_known,
            )
        )
    return found


def _open(producers: Results[TopicPartition, list[ProducerState]]) -> dict[tuple[TopicPartition, int], ProducerState]:
    return {
        (place, one.transaction_start_offset): one
        for place, states in producers.items()
        for one in states
        if one.transaction_start_offset is not None
    }


async def _all_coordinators_serve(admin: AsyncAdmin) -> bool:
    """A broker that is down is asked for no list, and so gives no error."""
    topics = await admin.describe_topics()
    return TRANSACTIONS_TOPIC in topics and all(one.leader is not None for one in topics[TRANSACTIONS_TOPIC].partitions)

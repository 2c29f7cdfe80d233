"""The transactions that are open, and aborting one."""

import msgspec

from ottla.client.admin.descriptions import TransactionDescription
from ottla.client.records import TopicPartition
from ottla.console.failures import Refusal
from ottla.console.views.shapes import Change, Index, Listing, Offset, Outcome, Paged, listing
from ottla.console.watch import Watch
from ottla.operations.transactions import OpenTransaction, find_open_transactions

_OPEN = ("Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence")


class Transactions(msgspec.Struct, frozen=True):
    open: Listing[TransactionDescription]  # The oldest first.
    hanging: list[OpenTransaction]
    errors: list[str]  # Why the lists may be incomplete.


async def transactions(watch: Watch, query: Paged) -> Transactions:
    admin, topics = watch.admin, (await watch.look()).topics.values()
    listed = await admin.list_transactions(_OPEN, partial=True)
    described = await admin.describe_transactions(listed, partial=True)
    still_open = sorted((one for one in described.values() if one.state in _OPEN), key=lambda one: one.started_ms or 0)
    # Only a partition that has been written to can have one.
    used = [TopicPartition(topic.name, one.partition) for topic in topics for one in topic.partitions if one.end_offset]
    found = await find_open_transactions(admin, used)
    errors = [str(error) for each in (listed, described, found) for error in list(each.errors.values())[:1]]
    hanging = [one for each in found.values() for one in each if one.is_hanging]
    return Transactions(listing(still_open, query), hanging, errors)


class Abortion(Change, frozen=True):
    id: str


async def abort(watch: Watch, change: Abortion) -> Outcome:
    state = (await watch.admin.describe_transactions([change.id]))[change.id].state
    if state != "Ongoing":
        raise Refusal(f"There is nothing to abort: the last transaction of {change.id} is in state {state}.")
    await watch.admin.fence_producer(change.id)
    return Outcome(f"Aborted the transaction of {change.id}, and fenced its producer.")


class HangingAbortion(Change, frozen=True):
    topic: str
    partition: Index
    start_offset: Offset


async def abort_hanging(watch: Watch, change: HangingAbortion) -> Outcome:
    """It looks again first: this would break a transaction that can still commit in two."""
    place = TopicPartition(change.topic, change.partition)
    found = await find_open_transactions(watch.admin, [place])
    found.check()
    if not any(one.is_hanging and one.start_offset == change.start_offset for one in found.get(place, ())):
        raise Refusal(f"No transaction hangs at offset {change.start_offset} of {place}. Nothing was aborted.")
    await watch.admin.abort_transaction(place, change.start_offset)
    return Outcome(f"Aborted the transaction at offset {change.start_offset} of {place}.")

"""How far groups are behind, in records and in seconds."""

import asyncio
import time
from collections.abc import Iterable, Mapping

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import CommittedOffset, GroupDescription
from ottla.client.admin.results import Results
from ottla.client.records import TopicPartition
from ottla.operations.topics import Extent, read_extents


class PartitionLag(msgspec.Struct, frozen=True):
    """What is not known is None: nothing is committed, or the leader could not be asked."""

    topic: str
    partition: int
    committed_offset: int | None
    start_offset: int | None
    end_offset: int | None
    lag: int | None  # From the committed offset to the end, as Kafka's tools count it.
    lag_seconds: float | None  # The age, by its timestamp, of the oldest record that the group has yet to read.
    member_id: str | None


class GroupLag(msgspec.Struct, frozen=True):
    group: GroupDescription
    lag: int | None  # The sum of those that are known.
    lag_seconds: float | None  # The greatest of those that are known.
    partitions: tuple[PartitionLag, ...]  # Those with a committed offset or an owner.
    errors: tuple[str, ...]  # Why some partitions' ends are not known.


async def measure_lag(
    admin: AsyncAdmin, group_ids: Iterable[str] | None = None, *, seconds: bool = True
) -> Results[str, GroupLag]:
    """By default, of every group. `errors` has the groups that could not be read, and brokers that did not list theirs.

    The seconds cost a small fetch from each partition that is behind.
    """
    results = Results[str, GroupLag]()
    if group_ids is None:
        listed = await admin.list_groups(partial=True)
        results.errors |= listed.errors
        # Kafka's share and streams groups answer to other requests.
        group_ids = [name for name, group in listed.items() if group.type in ("classic", "consumer")]
    names = list(group_ids)
    groups, commits = await asyncio.gather(
        admin.describe_groups(names, partial=True), admin.list_group_offsets(names, partial=True)
    )
    results.errors |= commits.errors | groups.errors
    places = {name: _places(group, commits[name]) for name, group in groups.items() if name in commits}
    extents = await read_extents(admin, {place for each in places.values() for place in each}, partial=True)
    unread = {
        (place, first)
        for name in places
        for place, committed in commits[name].items()
        if place in extents and (first := _first_unread(committed, extents[place])) < extents[place].end_offset
    }
    timestamps = await admin.list_timestamps(unread if seconds else (), partial=True)
    now_ms = time.time_ns() // 1_000_000
    ages = {spot: 0.0 if at_ms is None else max(now_ms - at_ms, 0) / 1000 for spot, at_ms in timestamps.items()}
    for name, owners in places.items():
        partitions = tuple(
            _partition_lag(place, commits[name].get(place), extents.get(place), ages, owner)
            for place, owner in owners.items()
        )
        errors = tuple(dict.fromkeys(str(extents.errors[place]) for place in owners if place in extents.errors))
        results[name] = _group_lag(groups[name], partitions, errors, seconds)
    return results


def _places(group: GroupDescription, committed: Iterable[TopicPartition]) -> dict[TopicPartition, str | None]:
    """With each one's owner."""
    owners = {place: member.member_id for member in group.members for place in member.assignment}
    return {place: owners.get(place) for place in sorted({*owners, *committed})}


def _first_unread(committed: CommittedOffset, extent: Extent) -> int:
    return max(committed.offset, extent.start_offset)


def _group_lag(
    group: GroupDescription, partitions: tuple[PartitionLag, ...], errors: tuple[str, ...], seconds: bool
) -> GroupLag:
    lags = [one.lag for one in partitions if one.lag is not None]
    oldest = max((one.lag_seconds for one in partitions if one.lag_seconds is not None), default=None)
    return GroupLag(group, sum(lags) if lags else None, oldest if seconds else None, partitions, errors)


def _partition_lag(
    place: TopicPartition,
    committed: CommittedOffset | None,
    extent: Extent | None,
    ages: Mapping[tuple[TopicPartition, int], float],
    owner: str | None,
) -> PartitionLag:
    lag = age = None
    if committed and extent:
        first = _first_unread(committed, extent)
        lag = max(extent.end_offset - committed.offset, 0)
        age = 0.0 if first >= extent.end_offset else ages.get((place, first))
    start, end = (extent.start_offset, extent.end_offset) if extent else (None, None)
    return PartitionLag(*place, committed.offset if committed else None, start, end, lag, age, owner)

"""Which groups and partitions the flags of `kafka-consumer-groups.sh` name."""

import contextlib

import click

from ottla.cli.scripts.flags import BadFlags, Given
from ottla.cli.values import SELECTION
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.descriptions import GroupDescription, GroupListing
from ottla.client.admin.results import Results
from ottla.client.errors import BrokerError, ClientError
from ottla.operations.topics import Selection, merged_selection
from ottla.protocol.errors import ErrorCode


async def consumer_groups(admin: AsyncAdmin) -> list[GroupListing]:
    """Without the groups of Connect's workers, and Kafka's share and streams groups."""
    return [
        group
        for group in (await admin.list_groups()).values()
        if group.type in ("classic", "consumer") and group.protocol_type in ("", "consumer")
    ]


async def chosen_groups(admin: AsyncAdmin, given: Given) -> list[str]:
    if given.has("all-groups"):
        return [group.group_id for group in await consumer_groups(admin)]
    return sorted(set(given.values("group")))


async def find_groups(admin: AsyncAdmin, names: list[str]) -> Results[str, GroupDescription]:
    """Waits for coordinators that are new or have moved, which a partial call alone would not."""
    groups = await admin.describe_groups(names, partial=True)
    if not (awaited := [name for name, error in groups.errors.items() if error.is_retriable]):
        return groups
    with contextlib.suppress(ClientError):
        await admin.describe_groups(awaited)
    return await admin.describe_groups(names, partial=True)


def chosen_topics(given: Given) -> Selection:
    try:
        return merged_selection(map(SELECTION, given.values("topic")))
    except click.BadParameter as error:
        raise BadFlags(f"In --topic, {error.message}") from None


def is_missing(error: Exception) -> bool:
    """Whether it says that there is no such group. That is no failure to Kafka's tool, and runbooks count on it."""
    return isinstance(error, BrokerError) and error.code == ErrorCode.GROUP_ID_NOT_FOUND

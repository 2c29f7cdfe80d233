"""Hands partitions to their preferred leaders, or to any replica: a plan to look at, and then the elections."""

from collections.abc import Iterable

import msgspec

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.results import Results
from ottla.client.records import TopicPartition
from ottla.operations.topics import Selection, select_partitions


class Election(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    leader: int | None
    candidates: tuple[int, ...]  # One of them will lead. Empty if none can.
    obstacle: str | None


async def plan_elections(
    admin: AsyncAdmin, topics: Selection | None = None, *, unclean: bool = False
) -> list[Election]:
    """For the partitions that their first replica does not lead; or with `unclean`, for those that nobody leads."""
    live = {broker.broker_id for broker in (await admin.describe_cluster()).brokers}
    elections = []
    for place, state in (await select_partitions(admin, topics)).items():
        preferred = state.replicas[0]
        if unclean and state.leader is None:
            candidates = tuple(one for one in state.replicas if one in live)
            elections.append(Election(*place, None, candidates, None if candidates else "no replica is running"))
        elif not unclean and state.leader != preferred:
            is_ready = preferred in live and preferred in state.isr
            obstacle = None if is_ready else f"broker {preferred} is {'not in sync' if preferred in live else 'down'}"
            elections.append(Election(*place, state.leader, (preferred,) if is_ready else (), obstacle))
    return elections


async def hold_elections(
    admin: AsyncAdmin, elections: Iterable[Election], *, unclean: bool = False
) -> Results[TopicPartition, bool]:
    """Those that have a candidate. An unclean one loses the records that its winner lacks."""
    places = [TopicPartition(one.topic, one.partition) for one in elections if one.candidates]
    return await admin.elect_leaders(places, unclean=unclean, partial=True)

"""What an assignor is given and what it returns. It knows a member only by its place in a fixed order."""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

from ottla.groups.consumer.partitions import Partition

T = TypeVar("T")

# Yields wherever it may be paused, so that a large group is assigned in slices.
Pausing: TypeAlias = Generator[None, None, T]
Shares: TypeAlias = list[list[Partition]]  # By member.


class Cohort(NamedTuple):
    """The members that have one subscription. Most groups have one cohort, and then cost no more than their size."""

    members: list[int]
    topic_ids: list[bytes]


class Problem(NamedTuple):
    cohorts: list[Cohort]
    partition_counts: dict[bytes, int]
    previous: list[frozenset[Partition]]  # By member. They may overlap, or name what no longer exists.


class Pool(NamedTuple):
    """Topics that have the same subscribers, so that any of their partitions may go to any of those."""

    members: list[int]  # In order.
    topic_ids: list[bytes]


def pools_of(problem: Problem) -> Pausing[list[Pool]]:
    subscribers: dict[bytes, list[int]] = {topic_id: [] for topic_id in problem.partition_counts}
    for number, cohort in enumerate(problem.cohorts):
        for topic_id in cohort.topic_ids:
            subscribers[topic_id].append(number)
        yield
    pools: dict[tuple[int, ...], Pool] = {}
    for topic_id in sorted(subscribers):
        key = tuple(subscribers[topic_id])
        if key not in pools:
            pools[key] = Pool(sorted(member for number in key for member in problem.cohorts[number].members), [])
        pools[key].topic_ids.append(topic_id)
        yield
    return [pool for pool in pools.values() if pool.members]

"""How the leader of a classic group deals the partitions. Names and rules are those of Kafka's other clients."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ottla.client.consumer.sticky import deal_stickily
from ottla.client.errors import InvalidUse
from ottla.client.records import TopicPartition

Shares = dict[str, list[TopicPartition]]  # By member id.


class Applicant(NamedTuple):
    member_id: str
    topics: frozenset[str]
    previous: Sequence[TopicPartition] = ()  # What it holds, or held before it gave up everything.
    generation: int = -1  # In which it was given those.
    instance_id: str | None = None


class Assignor(NamedTuple):
    name: str
    assign: Callable[[Sequence[Applicant], Mapping[str, int]], Shares]  # Given each topic's number of partitions.
    is_cooperative: bool = False


def _in_order(members: Sequence[Applicant]) -> list[Applicant]:
    """Static members first and by instance id, so that they get the same again under new member ids."""
    return sorted(members, key=lambda member: (member.instance_id is None, member.instance_id or member.member_id))


def _by_range(members: Sequence[Applicant], counts: Mapping[str, int]) -> Shares:
    members = _in_order(members)
    shares: Shares = {member.member_id: [] for member in members}
    for topic, count in sorted(counts.items()):
        takers, numbers = [member for member in members if topic in member.topics], iter(range(count))
        for rank, member in enumerate(takers):
            size = count // len(takers) + (rank < count % len(takers))
            shares[member.member_id] += [TopicPartition(topic, number) for number in itertools.islice(numbers, size)]
    return shares


def _round_robin(members: Sequence[Applicant], counts: Mapping[str, int]) -> Shares:
    shares: Shares = {member.member_id: [] for member in members}
    turns = itertools.cycle(_in_order(members))
    for topic, count in sorted(counts.items()):
        if any(topic in member.topics for member in members):
            for number in range(count):
                taker = next(member for member in turns if topic in member.topics)
                shares[taker.member_id].append(TopicPartition(topic, number))
    return shares


def _owners(members: Sequence[Applicant]) -> dict[TopicPartition, Applicant]:
    """Of two claims to a partition, the one from the later generation counts."""
    by_age = sorted(_in_order(members), key=lambda member: member.generation)
    return {partition: member for member in by_age for partition in member.previous}


def _sticky(members: Sequence[Applicant], counts: Mapping[str, int]) -> Shares:
    topics = {member.member_id: member.topics for member in _in_order(members)}
    return deal_stickily(topics, counts, {place: owner.member_id for place, owner in _owners(members).items()})


def _cooperative_sticky(members: Sequence[Applicant], counts: Mapping[str, int]) -> Shares:
    """A partition that moves goes to nobody for one generation, in which its owner lets go of it (KIP-429)."""
    owners = _owners(members)
    return {
        member_id: [place for place in share if place not in owners or owners[place].member_id == member_id]
        for member_id, share in _sticky(members, counts).items()
    }


RANGE = Assignor("range", _by_range)
ROUND_ROBIN = Assignor("roundrobin", _round_robin)
STICKY = Assignor("sticky", _sticky)
COOPERATIVE_STICKY = Assignor("cooperative-sticky", _cooperative_sticky, is_cooperative=True)
ASSIGNORS = (RANGE, ROUND_ROBIN, STICKY, COOPERATIVE_STICKY)


def find_assignors(strategy: str | Sequence[str]) -> list[Assignor]:
    """By their names in the protocol, or by those of Java's classes."""
    known = {_plain(assignor.name): assignor for assignor in ASSIGNORS}
    names = strategy.split(",") if isinstance(strategy, str) else strategy
    for name in names or [""]:
        if _plain(name) not in known:
            choices = ", ".join(assignor.name for assignor in ASSIGNORS)
            raise InvalidUse(f"partition_assignment_strategy has {name.strip()!r}. Choose from {choices}.")
    return list(dict.fromkeys(known[_plain(name)] for name in names))


def _plain(name: str) -> str:
    return name.strip().rpartition(".")[2].lower().removesuffix("assignor").replace("-", "").replace("_", "")

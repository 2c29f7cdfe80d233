"""The rules that keep a group's targets up to date with its members, their patterns and the cluster's topics.

They may be paused at any `yield`, and the group changes meanwhile. So they work from a copy, and label the result
with the epoch of that copy: if the group has moved on, it is simply planned again.
"""

import hashlib
import struct

from ottla.groups.consumer import records
from ottla.groups.consumer.assignors import ASSIGNORS
from ottla.groups.consumer.assignors.problem import Cohort, Problem, Shares
from ottla.groups.consumer.group import ConsumerGroup, Member, Sight
from ottla.groups.effects import Effects, Moment, Steps
from ottla.groups.state import ShardState
from ottla.protocol.errors import Refusal
from ottla.protocol.patterns import compile_pattern

# A group of up to this many members, topics and partitions in all is assigned within the request that changes it.
MAX_SIZE_AT_ONCE = 1000
# Targets are written this many members and partitions at a time.
_MAX_SIZE_PER_WRITE = 300


def needs_matching(state: ShardState, group: ConsumerGroup) -> bool:
    if group.pattern_users.keys() != group.matches.keys():
        return True
    return bool(group.matches) and (group.matched_for != state.topics_version or group.have_sights_changed)


def needs_assigning(state: ShardState, group: ConsumerGroup) -> bool:
    return bool(group.members) and (group.epoch > group.assignment_epoch or group.assigned_for != state.topics_version)


def match_patterns(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    """Never done within a request: one pattern can take milliseconds over one name."""
    if unused := group.matches.keys() - group.pattern_users.keys():
        yield Effects(records.without_patterns(group.group_id, unused), is_divisible=True)
    image, version = state.image, state.topics_version
    if group.have_sights_changed:
        group.have_sights_changed, group.matched_for = False, -1
    for text in sorted(group.pattern_users):
        if text in group.matches and group.matched_for == version:
            continue
        try:
            pattern, candidates = compile_pattern(text), list(image.topics)
        except Refusal:
            candidates = []  # It was stored by a release with other limits.
        names, sights = [], _sights(group, text) if state.config.hides_topics else ()
        for name in candidates:
            if pattern.fullmatch(name) and all(sees(name) for sees in sights):
                names.append(name)
            yield None
        names.sort()
        if text in group.pattern_users and names != group.matches.get(text):
            found = records.matches(group.group_id, text, names, image.revision, now)
            yield Effects([found, records.group_epoch(group.group_id, _open_epoch(group), group.topics_hash)])
        yield None
    group.matched_for = version


def _sights(group: ConsumerGroup, pattern: str) -> set[Sight]:
    """A pattern has one list of topics, so it matches only those that all of its users may know of.

    One that has not been heard from since the group was loaded is trusted with the list as it stands.
    """
    as_it_stands = frozenset(group.matches.get(pattern, ())).__contains__
    users = (member for member in group.members.values() if member.metadata.subscribed_topic_regex == pattern)
    return {member.sight or as_it_stands for member in users}


def _open_epoch(group: ConsumerGroup) -> int:
    """The epoch for a change found in planning. One that has no targets yet can stand for that change too."""
    return max(group.epoch, group.assignment_epoch + 1)


def assign_if_quick(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    """Any other group is left to the shard's planner, and its members keep to their old targets meanwhile."""
    if needs_assigning(state, group) and group.knows_its_topics and _is_small(state, group):
        yield from assign(state, now, group)


def _is_small(state: ShardState, group: ConsumerGroup) -> bool:
    size = len(group.members)
    for subscription in group.subscribers:
        for name in group.topic_names(subscription):
            size += 1 + (len(topic.partitions) if (topic := state.image.topics.get(name)) else 0)
            if size > MAX_SIZE_AT_ONCE:
                return False
    return size <= MAX_SIZE_AT_ONCE


def assign(state: ShardState, now: Moment, group: ConsumerGroup) -> Steps[None]:
    if not needs_assigning(state, group):
        return
    version, epoch, assignor = state.topics_version, group.epoch, group.assignor(state.config.consumer_assignors)
    members = sorted(group.members.values(), key=_order)
    problem = yield from _problem(state, group, members)
    if (topics_hash := _hash(problem.partition_counts)) != group.topics_hash:
        has_moved_on, new_epoch = group.epoch != epoch, _open_epoch(group)
        yield Effects([records.group_epoch(group.group_id, new_epoch, topics_hash)])
        epoch = epoch if has_moved_on else new_epoch
    if epoch > group.assignment_epoch:
        shares = yield from ASSIGNORS[assignor](problem)
        yield from _store(now, group, epoch, members, shares)
    group.assigned_for = version


def _order(member: Member) -> tuple[bool, str]:
    """Static members come first, by instance id, so that a restart does not move their ranges."""
    instance_id = member.metadata.instance_id
    return instance_id is None, instance_id or member.member_id


def _problem(state: ShardState, group: ConsumerGroup, members: list[Member]) -> Steps[Problem]:
    topics, matches = state.image.topics, dict(group.matches)
    places = {member.member_id: place for place, member in enumerate(members)}
    cohorts = sorted((sorted(map(places.__getitem__, ids)), wish) for wish, ids in group.subscribers.items())
    problem = Problem([], {}, [group.targets.get(member.member_id, frozenset()) for member in members])
    for cohort, subscription in cohorts:
        found = filter(None, map(topics.get, [*subscription.names, *matches.get(subscription.pattern, ())]))
        counts = {topic.topic_id: len(topic.partitions) for topic in found}
        problem.cohorts.append(Cohort(cohort, list(counts)))
        problem.partition_counts.update(counts)
        yield None
    return problem


def _hash(partition_counts: dict[bytes, int]) -> int:
    layout = b"".join(struct.pack(">16si", *topic) for topic in sorted(partition_counts.items()))
    return int.from_bytes(hashlib.sha256(layout).digest()[:8], signed=True) if layout else 0


def _store(now: Moment, group: ConsumerGroup, epoch: int, members: list[Member], shares: Shares) -> Steps[None]:
    """The epoch goes last. Targets that overlap until then do no harm: `reconciling` goes by who holds what."""
    effects, size = Effects(is_divisible=True), 0
    for planned, share in zip(members, shares, strict=True):
        if epoch <= group.assignment_epoch:
            return
        # A static member that has restarted meanwhile has another id.
        member = group.members.get(planned.member_id) or group.instances.get(planned.metadata.instance_id or "")
        if member is not None and frozenset(share) != group.targets.get(member.member_id):
            effects.records.append(records.target(group.group_id, member.member_id, share))
        size += 1 + len(share)
        if size >= _MAX_SIZE_PER_WRITE:
            yield effects
            effects, size = Effects(is_divisible=True), 0
    if epoch > group.assignment_epoch:
        effects.records.append(records.assignment_epoch(group.group_id, epoch, now))
        yield effects

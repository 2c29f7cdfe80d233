"""Why a group reads nothing, or not all."""

import shlex
from collections.abc import Container, Iterable, Iterator

from ottla.client.admin.descriptions import GroupDescription
from ottla.client.records import TopicPartition
from ottla.operations.doctor.finding import Finding, Severity, some, suggestion
from ottla.operations.lag import GroupLag, PartitionLag
from ottla.operations.quantities import counted, format_duration

REBALANCING = ("PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling")

_Verdict = tuple[Severity, str, str, str]  # With the code, the problem and the remedy.


def missing_group(group_id: str, known: Iterable[str]) -> Finding:
    return Finding(
        "error",
        "missing-group",
        f"There is no group {group_id!r}: no consumer has joined it or committed for it, or its offsets have expired.",
        f"{suggestion(group_id, known)}Check the consumer's group.id and cluster, and that it subscribes and polls.",
        group=group_id,
    )


def rebalancing_finding(group: GroupDescription, watched_ms: int) -> Finding:
    """A rebalance that was seen only once may be about to end."""
    late = [one for one in group.members if one.target_assignment not in (None, one.assignment)]
    culprits = f" It waits for {some(f'{one.client_id} at {one.host}' for one in late)}." if late else ""
    since = f" after {format_duration(watched_ms)}" if watched_ms else ""
    return Finding(
        "warning" if watched_ms else "info",
        "stuck-rebalancing" if watched_ms else "rebalancing",
        f"Group {group.group_id!r} is still rebalancing{since} ({group.state}), which holds up its members.{culprits}",
        "A rebalance waits for every member to poll. Look for one that is stuck in its handler or keeps restarting; "
        "lower max.poll.records, or raise max.poll.interval.ms.",
        group=group.group_id,
    )


def group_findings(lag: GroupLag, topic: str | None, existing: Container[str], *, every: bool) -> Iterator[Finding]:
    """Of its reading of one topic, or of all. What is quite normal for a group counts only with `every`."""
    group = lag.group
    partitions = [one for one in lag.partitions if topic in (None, one.topic)]
    found = [*_membership(group, partitions, topic, existing), *_offsets(group, partitions, topic)]
    for severity, code, problem, remedy in found:
        if every or severity != "info":
            yield Finding(severity, code, f"Group {group.group_id!r} {problem}", remedy, topic, group.group_id)


def _membership(
    group: GroupDescription, partitions: list[PartitionLag], topic: str | None, existing: Container[str]
) -> Iterator[_Verdict]:
    if not group.members:
        behind = sum(one.lag or 0 for one in partitions)
        backlog = f", and {counted(behind, 'record')} to read" if behind else ""
        yield (
            "info",
            "no-members",
            f"has no members{backlog}.",
            "Start a consumer with that group.id. One that assigns itself partitions does not show as a member.",
        )
    if group.state != "Stable" or group.protocol_type != "consumer":
        return
    subscribed = {name for one in group.members for name in (*one.topics, *(place.topic for place in one.assignment))}
    if topic is not None and topic not in subscribed:
        yield (
            "error",
            "not-subscribed",
            f"does not subscribe to topic {topic!r}, but to {some(sorted(subscribed)) or 'nothing'}.",
            "Correct the consumer's subscription, or its group.id.",
        )
    if absent := sorted(name for name in subscribed if name not in existing):
        problem = f"subscribes to {some(absent)}, which does not exist."
        yield "warning", "subscribed-to-missing-topic", problem, "Correct the subscription, or create the topic."
    owned = sum(len(member.assignment) for member in group.members)
    if owned and (idle := [member for member in group.members if not member.assignment]):
        is_crowded = len(group.members) > owned
        yield (
            "warning",
            "idle-members",
            f"has {len(group.members)} members for {counted(owned, 'partition')}, and nothing is assigned to "
            f"{some(f'{one.client_id} at {one.host}' for one in idle)}.",
            "A partition has one reader in a group. Add partitions with `ottla topics alter`, or run fewer members. "
            "Consumers that are each to see every record need a group.id each."
            if is_crowded
            else "The range assignor gives the same members the first partitions of every topic. Choose another.",
        )


def _offsets(group: GroupDescription, partitions: list[PartitionLag], topic: str | None) -> Iterator[_Verdict]:
    reset = f"ottla groups reset {shlex.quote(group.group_id)}{f' --topic {topic}' if topic else ''}"
    rewind = f"stop the consumers and run `{reset} --to-earliest`"
    past, gone, fresh, waiting = [], [], [], []
    for one in partitions:
        place, committed = TopicPartition(one.topic, one.partition), one.committed_offset
        if one.start_offset is None or one.end_offset is None:
            waiting.append(place)
        elif committed is None:
            fresh += [place] if one.end_offset > one.start_offset else []
        elif committed > one.end_offset:
            past.append(place)
        elif committed < one.start_offset:
            gone.append(place)
        elif committed < one.end_offset:
            waiting.append(place)
    if past:
        yield (
            "warning",
            "offsets-past-end",
            f"has committed offsets past the end of {some(past)}, as after an unclean election or a mistaken commit.",
            f"A consumer will start where its auto.offset.reset says. To choose, stop it and run `{reset}`.",
        )
    if gone:
        yield (
            "warning",
            "offsets-before-start",
            f"has missed records of {some(gone)}, which were deleted before it read them.",
            f"With auto.offset.reset=latest it skips what is left, too. To read that, {rewind}.",
        )
    if fresh or (topic and not partitions):
        yield (
            "info",
            "no-offsets",
            f"has committed nothing for {some(fresh) or topic}. By default a consumer then starts at the end, and "
            "sees only new records.",
            f"Set auto.offset.reset=earliest, or {rewind}.",
        )
    elif not (past or gone or waiting) and any(one.committed_offset is not None for one in partitions):
        yield (
            "info",
            "offsets-at-end",
            "has read everything: its offsets are at the end, where auto.offset.reset has no effect.",
            f"To read the records again, use a new group.id, or {rewind}.",
        )

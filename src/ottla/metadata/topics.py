"""The rules for creating, growing and deleting topics. Each adds its changes to a draft, or refuses and adds none."""

from random import Random

import msgspec

from ottla.metadata.changes import Draft, PartitionsChanged, TopicCreated, TopicDeleted, TopicOverridesChanged
from ottla.metadata.elections import change_partitions, unchanged
from ottla.metadata.image import Brokers, ClusterImage, PartitionState, TopicImage, spelling_of
from ottla.metadata.names import INTERNAL_TOPICS, check_topic_name
from ottla.metadata.placement import check_placement, place
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.ids import new_id

# Kafka's bound on the partitions that one request creates.
MAX_NEW_PARTITIONS = 10_000
# With the longest topic name, a partition folder's name is then the longest that file systems allow.
MAX_PARTITIONS = 100_000


class TopicPlan(msgspec.Struct, frozen=True):
    name: str
    partition_count: int
    replication_factor: int
    overrides: dict[str, str] = {}
    placements: list[Brokers] | None = None  # The client's choice, instead of the two counts.


def existing_topic(image: ClusterImage, name: str) -> TopicImage:
    if (topic := image.topics.get(name)) is None:
        raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name!r}.")
    return topic


def check_name_is_free(image: ClusterImage, name: str) -> None:
    check_topic_name(name)
    if name == "__cluster_metadata":  # Kafka's tools would take its folder for KRaft's log.
        raise Refusal(ErrorCode.INVALID_REQUEST, f"The name '{name}' is reserved.")
    if name in image.topics:
        raise Refusal(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")


def create_topic(draft: Draft, plan: TopicPlan, random: Random) -> TopicImage:
    image = draft.image
    check_name_is_free(image, plan.name)
    _check_room(draft, plan.name, plan.partition_count)
    if twin := image.names_by_spelling.get(spelling_of(plan.name)):
        message = f"Topic '{plan.name}' collides with '{twin}': names cannot differ only in '.' and '_'."
        raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
    if plan.replication_factor < 1:
        raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "A topic needs at least one replica; -1 is the default.")
    if plan.partition_count < 1:
        raise Refusal(ErrorCode.INVALID_PARTITIONS, "A topic needs at least one partition; -1 is the default.")
    states = _new_partitions(draft, plan.partition_count, plan.replication_factor, plan.placements, random)
    topic = TopicImage(plan.name, new_id(random), tuple(states), plan.overrides)
    draft.add(TopicCreated(topic))
    draft.new_partitions += len(states)
    return topic


def grow_topic(draft: Draft, name: str, count: int, placements: list[Brokers] | None, random: Random) -> None:
    topic = existing_topic(draft.image, name)
    before = len(topic.partitions)
    if not before < count <= MAX_PARTITIONS:
        message = f"Topic '{name}' has {before} partitions; the new count must be higher, and at most {MAX_PARTITIONS}."
        raise Refusal(ErrorCode.INVALID_PARTITIONS, message)
    if placements is not None and len(placements) != count - before:
        message = f"{count - before} partitions are to be added, but replicas are given for {len(placements)}."
        raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    _check_room(draft, name, count - before)
    first = topic.partitions[0]
    replication_factor = len(first.reassignment.target if first.reassignment else first.replicas)
    states = _new_partitions(draft, count - before, replication_factor, placements, random)
    draft.add(PartitionsChanged(topic.topic_id, dict(enumerate(states, before))))
    draft.new_partitions += len(states)


def delete_topic(draft: Draft, topic: TopicImage) -> None:
    draft.add(TopicDeleted(topic.topic_id))


def set_topic_overrides(draft: Draft, topic: TopicImage, overrides: dict[str, str]) -> None:
    if overrides != topic.overrides:
        draft.add(TopicOverridesChanged(topic.topic_id, overrides))
        change_partitions(draft, draft.image.topics_by_id[topic.topic_id], unchanged)  # The policy may be another.


def _check_room(draft: Draft, name: str, count: int) -> None:
    if draft.new_partitions + count > MAX_NEW_PARTITIONS:
        raise Refusal(ErrorCode.POLICY_VIOLATION, f"One request can create at most {MAX_NEW_PARTITIONS} partitions.")
    if name not in INTERNAL_TOPICS and draft.image.partition_count + count > draft.max_partitions:
        message = (
            f"The cluster may have {draft.max_partitions} partitions. Delete some topics, or raise max.partitions."
        )
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)


def _new_partitions(
    draft: Draft, count: int, replication_factor: int, placements: list[Brokers] | None, random: Random
) -> list[PartitionState]:
    if placements is None:
        placements = place(draft.image, count, replication_factor, random)
    else:
        for replicas in placements:
            check_placement(draft.image, replicas, replication_factor)
    states = []
    for replicas in placements:
        if not (isr := tuple(filter(draft.image.is_active, replicas))):
            raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"None of the brokers {list(replicas)} is running.")
        states.append(PartitionState(replicas, isr, isr[0]))
    return states

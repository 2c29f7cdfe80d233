"""The rules for committed offsets: storing them, reading them, and dropping those of deleted topics."""

from collections.abc import Iterator

from ottla.groups.classic.membership import admit_commit
from ottla.groups.consumer import fencing
from ottla.groups.consumer.partitions import Partition
from ottla.groups.effects import Effects, Moment
from ottla.groups.state import ShardState
from ottla.metadata.image import ClusterImage, TopicImage
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitResponse,
    PartitionCommitResult,
    TopicCommitResult,
)
from ottla.protocol.messages.offset_fetch import GroupOffsets, PartitionOffset, TopicOffsets, WantedGroup, WantedOffsets
from ottla.protocol.offsets_topic import OffsetCommitKey, OffsetCommitValue, is_storable
from ottla.protocol.schema import NO_UUID


def commit(
    state: ShardState,
    now: Moment,
    image: ClusterImage,
    request: OffsetCommitRequest,
    by_id: bool,
    producer: Identity = NOBODY,
    has_member_epochs: bool = True,
) -> tuple[OffsetCommitResponse, Effects]:
    """`by_id` says whether the request names topics by their ids. With a producer, it is part of a transaction.

    A request from before member epochs (version 9) is also from before GROUP_ID_NOT_FOUND.
    """
    group_id, is_transactional = request.group_id, producer != NOBODY
    if group := state.groups.get(group_id):
        admit_commit(group, now, request, is_transactional)
    elif consumer_group := state.consumer_groups.get(group_id):
        fencing.admit_commit(
            consumer_group, request, _named(image, request, by_id), is_transactional, has_member_epochs
        )
    elif request.generation_id_or_member_epoch >= 0:
        error = ErrorCode.GROUP_ID_NOT_FOUND if has_member_epochs else ErrorCode.ILLEGAL_GENERATION
        raise Refusal(error, "there is no such group")

    results, effects = [], Effects([], [], producer)
    for given in request.topics:
        topic = image.topics_by_id.get(given.topic_id) if by_id else image.topics.get(given.name)
        partitions = []
        for partition in given.partitions:
            index, metadata = partition.partition_index, partition.committed_metadata or ""
            partitions.append(result := PartitionCommitResult(index))
            if topic is None or not 0 <= index < len(topic.partitions):
                result.error_code = _not_found(topic, by_id)
            elif metadata and (len(metadata) > state.config.offset_metadata_max_bytes or not is_storable(metadata)):
                result.error_code = ErrorCode.OFFSET_METADATA_TOO_LARGE
            else:
                offset, epoch = partition.committed_offset, partition.committed_leader_epoch
                value = OffsetCommitValue(offset, epoch, metadata, now.timestamp_ms, -1, topic.topic_id)
                if request.retention_time_ms != -1:  # Up to version 4. Its record has no room for the topic's id.
                    value.expire_timestamp = min(max(now.timestamp_ms + request.retention_time_ms, 0), 2**63 - 1)
                    value.topic_id = NO_UUID
                effects.records.append((OffsetCommitKey(group_id, topic.name, index), value))
        results.append(TopicCommitResult(given.name, given.topic_id, partitions))
    return OffsetCommitResponse(0, results), effects


def _named(image: ClusterImage, request: OffsetCommitRequest, by_id: bool) -> Iterator[Partition]:
    """The partitions of a commit that exist."""
    for given in request.topics:
        if topic := image.topics_by_id.get(given.topic_id) if by_id else image.topics.get(given.name):
            indexes = (partition.partition_index for partition in given.partitions)
            yield from ((topic.topic_id, index) for index in indexes if 0 <= index < len(topic.partitions))


def failed_commit(
    image: ClusterImage, request: OffsetCommitRequest, by_id: bool, error: ErrorCode
) -> OffsetCommitResponse:
    """The group's error for each partition that exists."""
    if error is ErrorCode.MESSAGE_TOO_LARGE:
        error = ErrorCode.INVALID_COMMIT_OFFSET_SIZE
    results = []
    for given in request.topics:
        topic = image.topics_by_id.get(given.topic_id) if by_id else image.topics.get(given.name)
        existing = range(0 if topic is None else len(topic.partitions))
        partitions = [
            PartitionCommitResult(index, error if index in existing else _not_found(topic, by_id))
            for index in (partition.partition_index for partition in given.partitions)
        ]
        results.append(TopicCommitResult(given.name, given.topic_id, partitions))
    return OffsetCommitResponse(topics=results)


def _not_found(topic: TopicImage | None, by_id: bool) -> ErrorCode:
    return ErrorCode.UNKNOWN_TOPIC_ID if topic is None and by_id else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def fetch(
    state: ShardState, image: ClusterImage, wanted: WantedGroup, by_id: bool, require_stable: bool = False
) -> GroupOffsets:
    """With `require_stable`, an offset that an open transaction may yet change is withheld (KIP-447)."""
    if group := state.consumer_groups.get(wanted.group_id):
        fencing.admit_fetch(group, wanted)
    found = _committed(state, image, wanted, by_id)
    if require_stable and state.pending.places(wanted.group_id):
        for topic in found.topics:
            name = named.name if by_id and (named := image.topics_by_id.get(topic.topic_id)) else topic.name
            topic.partitions = [
                PartitionOffset(one.partition_index, error_code=ErrorCode.UNSTABLE_OFFSET_COMMIT)
                if state.pending.has(wanted.group_id, (name, one.partition_index))
                else one
                for one in topic.partitions
            ]
    return found


def _committed(state: ShardState, image: ClusterImage, wanted: WantedGroup, by_id: bool) -> GroupOffsets:
    stored = state.offsets.get(wanted.group_id, {})
    if wanted.topics is None:
        every = (_all_of(image.topics[name], offsets) for name, offsets in stored.items() if name in image.topics)
        return GroupOffsets(wanted.group_id, [topic for topic in every if topic.partitions])

    results = []
    for asked in _without_repeats(wanted.topics):
        topic = image.topics_by_id.get(asked.topic_id) if by_id else image.topics.get(asked.name)
        if topic is None:
            error = ErrorCode.UNKNOWN_TOPIC_ID if by_id else ErrorCode.NONE
            partitions = [PartitionOffset(index, error_code=error) for index in asked.partition_indexes]
        else:
            offsets, own_ids = stored.get(topic.name, {}), _ids_of(topic)
            partitions = [_offset(own_ids, index, offsets.get(index)) for index in asked.partition_indexes]
        results.append(TopicOffsets(asked.name, asked.topic_id, partitions))
    return GroupOffsets(wanted.group_id, results)


def _without_repeats(topics: list[WantedOffsets]) -> list[WantedOffsets]:
    """Four bytes of a request can ask for kilobytes of metadata, so each partition is answered once."""
    indexes: dict[tuple[str, bytes], dict[int, None]] = {}
    for topic in topics:
        indexes.setdefault((topic.name, topic.topic_id), {}).update(dict.fromkeys(topic.partition_indexes))
    return [WantedOffsets(name, topic_id, list(distinct)) for (name, topic_id), distinct in indexes.items()]


def _all_of(topic: TopicImage, offsets: dict[int, OffsetCommitValue]) -> TopicOffsets:
    own_ids = _ids_of(topic)
    partitions = [
        PartitionOffset(index, value.offset, value.leader_epoch, value.metadata)
        for index, value in offsets.items()
        if value.topic_id in own_ids
    ]
    return TopicOffsets(topic.name, topic.topic_id, partitions)


def _offset(own_ids: tuple[bytes, ...], index: int, value: OffsetCommitValue | None) -> PartitionOffset:
    if value is None or value.topic_id not in own_ids:
        return PartitionOffset(index)
    return PartitionOffset(index, value.offset, value.leader_epoch, value.metadata)


def _ids_of(topic: TopicImage | None) -> tuple[bytes, ...]:
    """An offset with any other is into a deleted topic, even if the name is in use again. Old records have no id."""
    return () if topic is None else (topic.topic_id, NO_UUID)


def drop_deleted_topics(state: ShardState, image: ClusterImage, group_id: str) -> Effects:
    """Reads already pass over these offsets, so nothing waits for the tombstones."""
    effects = Effects(is_divisible=True)
    for name, offsets in state.offsets.get(group_id, {}).items():
        own_ids = _ids_of(image.topics.get(name))
        for index, value in offsets.items():
            if value.topic_id not in own_ids:
                effects.records.append((OffsetCommitKey(group_id, name, index), None))
    return effects

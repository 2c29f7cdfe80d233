"""The records in which __consumer_offsets holds a group under the consumer protocol (KIP-848), in Kafka's formats."""

from __future__ import annotations

from typing import Annotated

import msgspec

from ottla.protocol.messages.consumer_group_heartbeat import TopicPartitions
from ottla.protocol.messages.join_group import OfferedProtocol
from ottla.protocol.schema import NO_UUID, Int8, Int32, Int64, Message, Uuid, tag


class ConsumerGroupKey(Message):
    """What every key here starts with."""

    group_id: str = ""


class ConsumerGroupMetadataKey(ConsumerGroupKey):
    pass


class ConsumerGroupMetadataValue(Message):
    epoch: Int32 = 0
    metadata_hash: Annotated[Int64, tag(0)] = 0


class ConsumerGroupMemberMetadataKey(ConsumerGroupKey):
    member_id: str = ""


class ClassicMemberMetadata(Message):
    session_timeout_ms: Int32 = 0
    supported_protocols: list[OfferedProtocol] = []


class ConsumerGroupMemberMetadataValue(Message):
    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = ""
    rebalance_timeout_ms: Int32 = -1
    server_assignor: str | None = None
    # Kafka's default is not null, so a member of the consumer protocol is stored with a null that is spelled out.
    classic_member_metadata: Annotated[ClassicMemberMetadata | None, tag(0)] = msgspec.field(
        default_factory=ClassicMemberMetadata
    )


class ConsumerGroupTargetAssignmentMetadataKey(ConsumerGroupKey):
    pass


class ConsumerGroupTargetAssignmentMetadataValue(Message):
    assignment_epoch: Int32 = 0
    assignment_timestamp: Annotated[Int64, tag(0)] = 0


class ConsumerGroupTargetAssignmentMemberKey(ConsumerGroupKey):
    member_id: str = ""


class ConsumerGroupTargetAssignmentMemberValue(Message):
    topic_partitions: list[TopicPartitions] = []


class ConsumerGroupCurrentMemberAssignmentKey(ConsumerGroupKey):
    member_id: str = ""


class HeldPartitions(Message):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []
    # For each partition, the member's epoch when it was given it (KIP-1251).
    assignment_epochs: Annotated[list[Int32] | None, tag(0)] = []


class ConsumerGroupCurrentMemberAssignmentValue(Message):
    member_epoch: Int32 = 0
    previous_member_epoch: Int32 = 0
    state: Int8 = 0
    assigned_partitions: list[HeldPartitions] = []
    partitions_pending_revocation: list[HeldPartitions] = []


class ConsumerGroupRegularExpressionKey(ConsumerGroupKey):
    regular_expression: str = ""


class ConsumerGroupRegularExpressionValue(Message):
    topics: list[str] = []
    version: Int64 = 0
    timestamp: Int64 = 0


ConsumerGroupValue = (
    ConsumerGroupMetadataValue
    | ConsumerGroupMemberMetadataValue
    | ConsumerGroupTargetAssignmentMetadataValue
    | ConsumerGroupTargetAssignmentMemberValue
    | ConsumerGroupCurrentMemberAssignmentValue
    | ConsumerGroupRegularExpressionValue
)

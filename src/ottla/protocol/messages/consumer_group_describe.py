"""ConsumerGroupDescribe: the state, members and assignments of groups under the consumer protocol."""

from __future__ import annotations

from typing import Annotated

import msgspec

from ottla.protocol.schema import NO_UUID, NOT_ASKED, Int8, Int16, Int32, Message, Uuid, since

# The types of member.
CLASSIC_MEMBER = 0
CONSUMER_MEMBER = 1


class ConsumerGroupDescribeRequest(Message):
    group_ids: list[str] = []
    include_authorized_operations: bool = False


class NamedPartitions(Message):
    topic_id: Uuid = NO_UUID
    topic_name: str = ""
    partitions: list[Int32] = []


class DescribedAssignment(Message):
    topic_partitions: list[NamedPartitions] = []


class DescribedConsumer(Message):
    member_id: str = ""
    instance_id: str | None = None
    rack_id: str | None = None
    member_epoch: Int32 = 0
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    subscribed_topic_regex: str | None = None
    assignment: DescribedAssignment = msgspec.field(default_factory=DescribedAssignment)
    target_assignment: DescribedAssignment = msgspec.field(default_factory=DescribedAssignment)
    member_type: Annotated[Int8, since(1)] = -1


class DescribedConsumerGroup(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: list[DescribedConsumer] = []
    authorized_operations: Int32 = NOT_ASKED


class ConsumerGroupDescribeResponse(Message):
    throttle_time_ms: Int32 = 0
    groups: list[DescribedConsumerGroup] = []

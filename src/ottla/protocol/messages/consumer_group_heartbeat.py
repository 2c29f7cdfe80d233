"""ConsumerGroupHeartbeat: joins, stays in and leaves a group under the consumer protocol (KIP-848).

A null field, or a timeout of -1, means "as before", in the request and in the response.
"""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import NO_UUID, Int16, Int32, Message, Uuid, since

# Member epochs with a meaning of their own.
JOINING = 0
LEAVING = -1
STEPPING_OUT = -2  # A static member that will be back.


class TopicPartitions(Message):
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = []


class ConsumerGroupHeartbeatRequest(Message):
    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    instance_id: str | None = None
    rack_id: str | None = None
    rebalance_timeout_ms: Int32 = -1
    subscribed_topic_names: list[str] | None = None
    subscribed_topic_regex: Annotated[str | None, since(1)] = None
    server_assignor: str | None = None
    topic_partitions: list[TopicPartitions] | None = None


class Assignment(Message):
    topic_partitions: list[TopicPartitions] = []


class ConsumerGroupHeartbeatResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None

"""Metadata: the brokers, and who leads each partition."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NO_UUID,
    NOT_ASKED,
    Int16,
    Int32,
    Message,
    Uuid,
    null_since,
    since,
    until,
)


class WantedTopic(Message):
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    name: Annotated[str | None, null_since(10)] = ""


class MetadataRequest(Message):
    topics: Annotated[list[WantedTopic] | None, null_since(1)] = []
    allow_auto_topic_creation: Annotated[bool, since(4)] = True
    include_cluster_authorized_operations: Annotated[bool, since(8), until(10)] = False
    include_topic_authorized_operations: Annotated[bool, since(8)] = False


class BrokerMetadata(Message):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: Annotated[str | None, since(1)] = None


class PartitionMetadata(Message):
    error_code: Int16 = 0
    partition_index: Int32 = 0
    leader_id: Int32 = 0
    leader_epoch: Annotated[Int32, since(7)] = -1
    replica_nodes: list[Int32] = []
    isr_nodes: list[Int32] = []
    offline_replicas: Annotated[list[Int32], since(5)] = []


class TopicMetadata(Message):
    error_code: Int16 = 0
    name: Annotated[str | None, null_since(12)] = ""
    topic_id: Annotated[Uuid, since(10)] = NO_UUID
    is_internal: Annotated[bool, since(1)] = False
    partitions: list[PartitionMetadata] = []
    topic_authorized_operations: Annotated[Int32, since(8)] = NOT_ASKED


class MetadataResponse(Message):
    throttle_time_ms: Annotated[Int32, since(3)] = 0
    brokers: list[BrokerMetadata] = []
    cluster_id: Annotated[str | None, since(2)] = None
    controller_id: Annotated[Int32, since(1)] = -1
    topics: list[TopicMetadata] = []
    cluster_authorized_operations: Annotated[Int32, since(8), until(10)] = NOT_ASKED
    error_code: Annotated[Int16, since(13)] = 0

"""DescribeProducers: what partitions remember of their producers, open transactions included (KIP-664)."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Int64, Message


class ProducersWanted(Message):
    name: str = ""
    partition_indexes: list[Int32] = []


class DescribeProducersRequest(Message):
    topics: list[ProducersWanted] = []


class ActiveProducer(Message):
    producer_id: Int64 = 0
    producer_epoch: Int32 = 0
    last_sequence: Int32 = -1
    last_timestamp: Int64 = -1
    coordinator_epoch: Int32 = 0
    current_txn_start_offset: Int64 = -1


class PartitionProducers(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    active_producers: list[ActiveProducer] = []


class TopicProducers(Message):
    name: str = ""
    partitions: list[PartitionProducers] = []


class DescribeProducersResponse(Message):
    throttle_time_ms: Int32 = 0
    topics: list[TopicProducers] = []

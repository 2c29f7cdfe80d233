"""AddPartitionsToTxn: up to version 3 from a producer; later from a leader, on behalf of producers (KIP-890)."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int16, Int32, Int64, Message, since, until


class AddedTopic(Message):
    name: str = ""
    partitions: list[Int32] = []


class Addition(Message):
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    verify_only: bool = False
    topics: list[AddedTopic] = []


class AddPartitionsToTxnRequest(Message):
    transactions: Annotated[list[Addition], since(4)] = []
    v3_and_below_transactional_id: Annotated[str, until(3)] = ""
    v3_and_below_producer_id: Annotated[Int64, until(3)] = 0
    v3_and_below_producer_epoch: Annotated[Int16, until(3)] = 0
    v3_and_below_topics: Annotated[list[AddedTopic], until(3)] = []


class AddedPartitionResult(Message):
    partition_index: Int32 = 0
    partition_error_code: Int16 = 0


class AddedTopicResult(Message):
    name: str = ""
    results_by_partition: list[AddedPartitionResult] = []


class AdditionResult(Message):
    transactional_id: str = ""
    topic_results: list[AddedTopicResult] = []


class AddPartitionsToTxnResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[Int16, since(4)] = 0
    results_by_transaction: Annotated[list[AdditionResult], since(4)] = []
    results_by_topic_v3_and_below: Annotated[list[AddedTopicResult], until(3)] = []

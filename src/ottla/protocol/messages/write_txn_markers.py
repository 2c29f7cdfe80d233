"""WriteTxnMarkers: a coordinator has leaders end a transaction in their partitions."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int8, Int16, Int32, Int64, Message, since


class MarkedTopic(Message):
    name: str = ""
    partition_indexes: list[Int32] = []


class WantedMarker(Message):
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    transaction_result: bool = False
    topics: list[MarkedTopic] = []
    coordinator_epoch: Int32 = 0
    transaction_version: Annotated[Int8, since(2)] = 0


class WriteTxnMarkersRequest(Message):
    markers: list[WantedMarker] = []


class MarkedPartitionResult(Message):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class MarkedTopicResult(Message):
    name: str = ""
    partitions: list[MarkedPartitionResult] = []


class MarkerResult(Message):
    producer_id: Int64 = 0
    topics: list[MarkedTopicResult] = []


class WriteTxnMarkersResponse(Message):
    markers: list[MarkerResult] = []

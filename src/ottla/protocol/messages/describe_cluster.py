"""DescribeCluster: the cluster's id, controller and brokers."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    NOT_ASKED,
    Int8,
    Int16,
    Int32,
    Message,
    since,
)


class DescribeClusterRequest(Message):
    include_cluster_authorized_operations: bool = False
    endpoint_type: Annotated[Int8, since(1)] = 1
    include_fenced_brokers: Annotated[bool, since(2)] = False


class DescribedBroker(Message):
    broker_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None
    is_fenced: Annotated[bool, since(2)] = False


class DescribeClusterResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    endpoint_type: Annotated[Int8, since(1)] = 1
    cluster_id: str = ""
    controller_id: Int32 = -1
    brokers: list[DescribedBroker] = []
    cluster_authorized_operations: Int32 = NOT_ASKED

"""InitProducerId: the identity under which a producer numbers its batches."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import (
    Int16,
    Int32,
    Int64,
    Message,
    since,
)


class InitProducerIdRequest(Message):
    transactional_id: str | None = None
    transaction_timeout_ms: Int32 = 0
    producer_id: Annotated[Int64, since(3)] = -1
    producer_epoch: Annotated[Int16, since(3)] = -1


class InitProducerIdResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Int64 = -1
    producer_epoch: Int16 = -1

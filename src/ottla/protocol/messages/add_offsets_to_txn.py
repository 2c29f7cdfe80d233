"""AddOffsetsToTxn: adds the partition that holds a group's offsets to a transaction."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Int64, Message


class AddOffsetsToTxnRequest(Message):
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    group_id: str = ""


class AddOffsetsToTxnResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0

"""EndTxn: commits or aborts. From version 5 the producer gets a new epoch for its next transaction (KIP-890)."""

from __future__ import annotations

from typing import Annotated

from ottla.protocol.schema import Int16, Int32, Int64, Message, since


class EndTxnRequest(Message):
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    committed: bool = False


class EndTxnResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Annotated[Int64, since(5)] = -1
    producer_epoch: Annotated[Int16, since(5)] = -1

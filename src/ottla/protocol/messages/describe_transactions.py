"""DescribeTransactions: where some transactional ids stand (KIP-664)."""

from __future__ import annotations

from ottla.protocol.schema import Int16, Int32, Int64, Message


class DescribeTransactionsRequest(Message):
    transactional_ids: list[str] = []


class TransactionTopic(Message):
    topic: str = ""
    partitions: list[Int32] = []


class DescribedTransaction(Message):
    error_code: Int16 = 0
    transactional_id: str = ""
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[TransactionTopic] = []


class DescribeTransactionsResponse(Message):
    throttle_time_ms: Int32 = 0
    transaction_states: list[DescribedTransaction] = []

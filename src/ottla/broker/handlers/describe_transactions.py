"""DescribeTransactions."""

from ottla.broker.in_turn import in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_transactions import (
    DescribedTransaction,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
    TransactionTopic,
)
from ottla.transactions.state import by_topic


async def handle(broker: Services, call: Call, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse:
    described = await in_turn(broker, lambda one: _describe(broker, one), dict.fromkeys(request.transactional_ids))
    return DescribeTransactionsResponse(transaction_states=described)


async def _describe(broker: Services, transactional_id: str) -> DescribedTransaction:
    try:
        found = await broker.transactions.describe(transactional_id)
    except Refusal as refusal:
        return DescribedTransaction(refusal.code, transactional_id)
    topics = [TransactionTopic(*topic) for topic in by_topic(found.partitions)]
    times = (found.timeout_ms, found.started_ms)
    return DescribedTransaction(ErrorCode.NONE, transactional_id, found.status.title, *times, *found.producer, topics)

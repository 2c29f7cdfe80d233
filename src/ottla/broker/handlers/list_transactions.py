"""ListTransactions."""

from ottla.broker.services import Call, Services
from ottla.host.clock import Pacer
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.list_transactions import (
    ListedTransaction,
    ListTransactionsRequest,
    ListTransactionsResponse,
)
from ottla.protocol.patterns import compile_pattern
from ottla.transactions.state import Status


async def handle(broker: Services, call: Call, request: ListTransactionsRequest) -> ListTransactionsResponse:
    try:
        pattern = compile_pattern(request.transactional_id_pattern) if request.transactional_id_pattern else None
        transactions = await broker.transactions.describe_all()
    except Refusal as refusal:
        return ListTransactionsResponse(error_code=refusal.code)
    states, producer_ids = dict.fromkeys(request.state_filters), set(request.producer_id_filters)
    titles = {status.title for status in Status}
    response = ListTransactionsResponse(unknown_state_filters=[state for state in states if state not in titles])
    now_ms, pacer = broker.host.clock.now_ms(), Pacer(broker.host.clock)
    for transactional_id, one in transactions.items():
        listed = ListedTransaction(transactional_id, one.producer.producer_id, one.status.title)
        if (
            (not states or listed.transaction_state in states)
            and (not producer_ids or listed.producer_id in producer_ids)
            and (request.duration_filter < 0 or now_ms - one.started_ms > request.duration_filter)
            and (pattern is None or pattern.fullmatch(transactional_id))
        ):
            response.transaction_states.append(listed)
        await pacer.breathe()
    return response

"""AddPartitionsToTxn."""

import functools

from ottla.broker.in_turn import in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.markers import fenced_before
from ottla.protocol.messages.add_partitions_to_txn import (
    Addition,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
)


async def handle(broker: Services, call: Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse:
    if call.version >= 4:
        serve = functools.partial(broker.transactions.serve_addition, is_from_leader=True)
        return AddPartitionsToTxnResponse(results_by_transaction=await in_turn(broker, serve, request.transactions))
    producer = (request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
    addition = Addition(request.v3_and_below_transactional_id, *producer, topics=request.v3_and_below_topics)
    topics = (await broker.transactions.serve_addition(addition, is_from_leader=False)).topic_results
    for topic in topics:
        for result in topic.results_by_partition:
            result.partition_error_code = fenced_before(2, call.version, result.partition_error_code)
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=topics)

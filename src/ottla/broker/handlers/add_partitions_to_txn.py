"""AddPartitionsToTxn: in the older flow from a producer before it writes, and from version 4 from a leader."""

import functools
from collections.abc import Awaitable, Iterable

from ottla.broker.in_turn import in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.markers import Identity, fenced_before, identify
from ottla.protocol.messages.add_partitions_to_txn import (
    AddedPartitionResult,
    AddedTopic,
    AddedTopicResult,
    Addition,
    AdditionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
)
from ottla.transactions.admission import Errors
from ottla.transactions.state import EPOCH_PER_TRANSACTION, TopicPartition, by_topic

_OLDER_FLOW = 0  # Its `transaction.version`.
_MAX_REMEMBERED_PARTITIONS = 64


def handle(
    broker: Services, call: Call, request: AddPartitionsToTxnRequest
) -> AddPartitionsToTxnResponse | Awaitable[AddPartitionsToTxnResponse]:
    if call.version >= 4:
        return _serve_leader(broker, request.transactions)
    transactional_id, wanted = request.v3_and_below_transactional_id, _wanted(request.v3_and_below_topics)
    producer = identify(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
    coordinator = broker.transactions
    if not coordinator.unknown(wanted) and coordinator.add_at_once(transactional_id, producer, wanted, _OLDER_FLOW):
        return (_remembered_success if len(wanted) <= _MAX_REMEMBERED_PARTITIONS else _success)(tuple(wanted))
    return _serve_producer(broker, call, transactional_id, producer, wanted)


def _success(wanted: tuple[TopicPartition, ...]) -> AddPartitionsToTxnResponse:
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=_results(wanted, {}))


_remembered_success = functools.lru_cache(256)(_success)  # A producer's transactions are much alike.


async def _serve_producer(
    broker: Services, call: Call, transactional_id: str, producer: Identity, wanted: list[TopicPartition]
) -> AddPartitionsToTxnResponse:
    errors = await broker.transactions.add(transactional_id, producer, wanted, _OLDER_FLOW)
    errors = {name: fenced_before(2, call.version, code) for name, code in errors.items()}
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=_results(wanted, errors))


async def _serve_leader(broker: Services, additions: list[Addition]) -> AddPartitionsToTxnResponse:
    results = await in_turn(broker, functools.partial(_serve_addition, broker), additions)
    return AddPartitionsToTxnResponse(results_by_transaction=results)


async def _serve_addition(broker: Services, addition: Addition) -> AdditionResult:
    producer, wanted = Identity(addition.producer_id, addition.producer_epoch), _wanted(addition.topics)
    version = None if addition.verify_only else EPOCH_PER_TRANSACTION
    errors = await broker.transactions.add(addition.transactional_id, producer, wanted, version)
    return AdditionResult(addition.transactional_id, _results(wanted, errors))


def _wanted(topics: list[AddedTopic]) -> list[TopicPartition]:
    wanted: dict[TopicPartition, None] = {}
    for topic in topics:
        for index in topic.partitions:
            wanted[topic.name, index] = None
    return list(wanted)


def _results(wanted: Iterable[TopicPartition], errors: Errors) -> list[AddedTopicResult]:
    return [
        AddedTopicResult(name, [AddedPartitionResult(index, errors.get((name, index), 0)) for index in indexes])
        for name, indexes in by_topic(wanted)
    ]

"""Guards for the APIs of producers' identities and transactions."""

from ottla.broker.guards.permission import Verdict, and_then, needs, partly
from ottla.broker.services import Call, Services
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import add_partitions_to_txn as additions
from ottla.protocol.messages import write_txn_markers as markers
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from ottla.protocol.messages.describe_transactions import (
    DescribedTransaction,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from ottla.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from ottla.protocol.messages.list_transactions import ListTransactionsRequest, ListTransactionsResponse
from ottla.protocol.operations import Operation, ResourceType

_ID, _CLUSTER = ResourceType.TRANSACTIONAL_ID, ResourceType.CLUSTER


@needs("Write on the transactional id. Without one, Write on any topic or IdempotentWrite on the cluster")
def init_producer_id(broker: Services, call: Call, request: InitProducerIdRequest) -> Verdict[InitProducerIdResponse]:
    access = call.access
    if request.transactional_id is not None:
        code = access.check(Operation.WRITE, _ID, request.transactional_id)
    else:
        code = ErrorCode.NONE if access.may_write_some_topic() else access.check(Operation.IDEMPOTENT_WRITE, _CLUSTER)
    return InitProducerIdResponse(error_code=code) if code else None


@needs("Write on the transactional id and on the topic. A broker needs ClusterAction on the cluster instead")
def add_partitions_to_txn(
    broker: Services, call: Call, request: additions.AddPartitionsToTxnRequest
) -> Verdict[additions.AddPartitionsToTxnResponse]:
    access, topics = call.access, request.v3_and_below_topics
    if call.version >= 4:
        code = access.check(Operation.CLUSTER_ACTION, _CLUSTER)
        return additions.AddPartitionsToTxnResponse(error_code=code) if code else None

    def judge(name: str) -> ErrorCode:
        is_internal = name in INTERNAL_TOPICS
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED if is_internal else access.check_topic(Operation.WRITE, name)

    whole = access.check(Operation.WRITE, _ID, request.v3_and_below_transactional_id)
    codes = [whole or judge(topic.name) for topic in topics]
    if not (whole or any(codes)):
        return None
    results = [
        additions.AddedTopicResult(
            topic.name,
            [additions.AddedPartitionResult(i, code or ErrorCode.OPERATION_NOT_ATTEMPTED) for i in topic.partitions],
        )
        for topic, code in zip(topics, codes, strict=True)
    ]
    return additions.AddPartitionsToTxnResponse(results_by_topic_v3_and_below=results)


@needs("Write on the transactional id, and Read on the group")
def add_offsets_to_txn(
    broker: Services, call: Call, request: AddOffsetsToTxnRequest
) -> Verdict[AddOffsetsToTxnResponse]:
    code = call.access.check(Operation.WRITE, _ID, request.transactional_id)
    code = code or call.access.check(Operation.READ, ResourceType.GROUP, request.group_id)
    return AddOffsetsToTxnResponse(error_code=code) if code else None


@needs("Write on the transactional id")
def end_txn(broker: Services, call: Call, request: EndTxnRequest) -> Verdict[EndTxnResponse]:
    code = call.access.check(Operation.WRITE, _ID, request.transactional_id)
    return EndTxnResponse(error_code=code) if code else None


@needs("ClusterAction or Alter on the cluster")
def write_txn_markers(
    broker: Services, call: Call, request: markers.WriteTxnMarkersRequest
) -> Verdict[markers.WriteTxnMarkersResponse]:
    access = call.access
    if access.may(Operation.ALTER, _CLUSTER) or not (code := access.check(Operation.CLUSTER_ACTION, _CLUSTER)):
        return None

    def refuse(topic: markers.MarkedTopic) -> markers.MarkedTopicResult:
        partitions = [markers.MarkedPartitionResult(index, code) for index in topic.partition_indexes]
        return markers.MarkedTopicResult(topic.name, partitions)

    results = [markers.MarkerResult(one.producer_id, list(map(refuse, one.topics))) for one in request.markers]
    return markers.WriteTxnMarkersResponse(results)


@needs("Describe on the transactional id; topics without Describe are left out")
def describe_transactions(
    broker: Services, call: Call, request: DescribeTransactionsRequest
) -> Verdict[DescribeTransactionsResponse]:
    def finish(response: DescribeTransactionsResponse) -> None:
        sees = call.access.sight
        for transaction in response.transaction_states:
            transaction.topics = [one for one in transaction.topics if sees(one.topic)]

    verdict = partly(
        request.transactional_ids,
        lambda name: call.access.check(Operation.DESCRIBE, _ID, name),
        lambda name, code: DescribedTransaction(code, name),
        DescribeTransactionsResponse,
        lambda response: response.transaction_states,
    )
    return and_then(verdict, finish)


@needs("Only the transactional ids with Describe are listed")
def list_transactions(
    broker: Services, call: Call, request: ListTransactionsRequest
) -> Verdict[ListTransactionsResponse]:
    def amend(response: ListTransactionsResponse) -> None:
        response.transaction_states = [
            one for one in response.transaction_states if call.access.may(Operation.DESCRIBE, _ID, one.transactional_id)
        ]

    return amend

"""AddOffsetsToTxn."""

from ottla.broker.services import Call, Services
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import fenced_before
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, Addition
from ottla.protocol.offsets_topic import partition_for


async def handle(broker: Services, call: Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse:
    try:
        topic = await broker.ensure_internal_topic(OFFSETS_TOPIC)
    except Refusal:
        return AddOffsetsToTxnResponse(error_code=ErrorCode.COORDINATOR_NOT_AVAILABLE)
    topics = [AddedTopic(OFFSETS_TOPIC, [partition_for(request.group_id, len(topic.partitions))])]
    addition = Addition(request.transactional_id, request.producer_id, request.producer_epoch, topics=topics)
    (result,) = (await broker.transactions.add_for_producer(addition)).topic_results[0].results_by_partition
    return AddOffsetsToTxnResponse(error_code=fenced_before(2, call.version, result.partition_error_code))

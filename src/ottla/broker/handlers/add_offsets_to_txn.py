"""AddOffsetsToTxn."""

from ottla.broker.services import Call, Services
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity, fenced_before
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from ottla.protocol.offsets_topic import partition_for


async def handle(broker: Services, call: Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse:
    try:
        topic = await broker.ensure_internal_topic(OFFSETS_TOPIC)
    except Refusal:
        return AddOffsetsToTxnResponse(error_code=ErrorCode.COORDINATOR_NOT_AVAILABLE)
    partition = (OFFSETS_TOPIC, partition_for(request.group_id, len(topic.partitions)))
    producer = Identity(request.producer_id, request.producer_epoch)
    errors = await broker.transactions.add(request.transactional_id, producer, [partition], version=0)
    return AddOffsetsToTxnResponse(error_code=fenced_before(2, call.version, errors.get(partition, ErrorCode.NONE)))

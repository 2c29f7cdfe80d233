"""DeleteRecords: answers once every replica in sync has moved its start."""

from ottla.broker.services import Call, Services
from ottla.metadata.names import INTERNAL_TOPICS
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.delete_records import (
    HIGH_WATERMARK,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    PartitionCutResult,
    TopicCutResult,
)
from ottla.replication.partition import Partition


async def handle(broker: Services, call: Call, request: DeleteRecordsRequest) -> DeleteRecordsResponse:
    response, waits = DeleteRecordsResponse(), []
    for topic in request.topics:
        response.topics.append(cut := TopicCutResult(topic.name))
        for index, offset in {one.partition_index: one.offset for one in topic.partitions}.items():
            cut.partitions.append(result := PartitionCutResult(index, low_watermark=-1))
            try:
                partition = broker.replicas.get(topic.name, index)
                offset = _checked(partition, offset)
                await partition.delete_before(offset)
                waits.append((partition, result, partition.when_deleted(offset, request.timeout_ms)))
            except Refusal as refusal:
                result.error_code = refusal.code
    for partition, result, deleted in waits:
        result.error_code = await deleted
        if partition.leadership is not None:
            result.low_watermark = partition.leadership.low_watermark(partition.log.start_offset)
    return response


def _checked(partition: Partition, offset: int) -> int:
    if partition.topic in INTERNAL_TOPICS:
        raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, f"Only brokers change {partition.topic}.")
    partition.check_leader()
    if not partition.config.allows_deletion:
        raise Refusal(ErrorCode.POLICY_VIOLATION, "The topic's cleanup.policy does not include delete.")
    if not HIGH_WATERMARK <= offset <= partition.high_watermark:
        raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, f"{partition} ends at offset {partition.high_watermark}.")
    return partition.high_watermark if offset == HIGH_WATERMARK else offset

"""ListOffsets."""

from collections import Counter

from ottla.broker.services import Call, Services
from ottla.host.clock import Pacer
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages import list_offsets as places
from ottla.protocol.messages.list_offsets import (
    ListedPartition,
    ListedTopic,
    ListOffsetsRequest,
    ListOffsetsResponse,
    PartitionQuery,
)
from ottla.replication.fetching import READ_COMMITTED
from ottla.replication.partition import Partition
from ottla.storage.log import TimedOffset

_FIRST_VERSION_WITH = {
    places.LATEST: 0,
    places.EARLIEST: 0,
    places.MAX_TIMESTAMP: 7,
    places.EARLIEST_LOCAL: 8,
    places.LATEST_TIERED: 9,
    places.EARLIEST_PENDING_UPLOAD: 11,
}


async def handle(broker: Services, call: Call, request: ListOffsetsRequest) -> ListOffsetsResponse:
    mentions = Counter((topic.name, query.partition_index) for topic in request.topics for query in topic.partitions)
    response, pacer = ListOffsetsResponse(), Pacer(broker.host.clock)
    for topic in request.topics:
        response.topics.append(listed := ListedTopic(topic.name))
        for query in {query.partition_index: query for query in topic.partitions}.values():
            listed.partitions.append(answer := ListedPartition(query.partition_index))
            try:
                if mentions[topic.name, query.partition_index] > 1:
                    raise Refusal(ErrorCode.INVALID_REQUEST, "The request names this partition more than once.")
                if query.timestamp < 0 and call.version < _FIRST_VERSION_WITH.get(query.timestamp, 2**15):
                    raise Refusal(ErrorCode.UNSUPPORTED_VERSION, f"This version has no timestamp {query.timestamp}.")
                partition = broker.replicas.get(topic.name, query.partition_index)
                if found := await _look_up(partition, query, request.isolation_level == READ_COMMITTED):
                    answer.offset, answer.timestamp, answer.leader_epoch = found
            except Refusal as refusal:
                is_unknown_to_client = refusal.code == ErrorCode.OFFSET_NOT_AVAILABLE and call.version < 5
                answer.error_code = ErrorCode.LEADER_NOT_AVAILABLE if is_unknown_to_client else refusal.code
            await pacer.breathe()
    return response


async def _look_up(partition: Partition, query: PartitionQuery, committed_only: bool) -> TimedOffset | None:
    leadership, log = partition.check_leader(query.current_leader_epoch), partition.log

    def end_offset() -> int:
        return log.last_stable_offset if committed_only else log.high_watermark

    def check_high_watermark() -> None:
        """A new leader's may be behind its forerunner's, and the end of a log must not seem to move back (KIP-207)."""
        if log.high_watermark < leadership.epoch_start_offset:
            raise Refusal(ErrorCode.OFFSET_NOT_AVAILABLE, f"{partition} has a new leader, which has yet to catch up.")

    match query.timestamp:
        case places.LATEST:
            check_high_watermark()
            return TimedOffset(end_offset(), -1, partition.leader_epoch)
        case places.EARLIEST | places.EARLIEST_LOCAL:
            epoch = (
                log.epochs.epoch_at(log.start_offset) if log.start_offset < log.end_offset else partition.leader_epoch
            )
            return TimedOffset(log.start_offset, -1, epoch)
        case places.LATEST_TIERED | places.EARLIEST_PENDING_UPLOAD:
            return None  # There is no remote storage.
        case places.MAX_TIMESTAMP:
            found = await partition.read_when_ready(log.find_max_timestamp)
        case timestamp:
            found = await partition.read_when_ready(lambda: log.find_timestamp(timestamp))
    if found is None or found.offset < end_offset():
        return found
    check_high_watermark()
    return None

"""OffsetForLeaderEpoch."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.offset_for_leader_epoch import (
    EpochEnd,
    EpochQuery,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    TopicEpochEnds,
)


def handle(broker: Services, call: Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse:
    return OffsetForLeaderEpochResponse(
        topics=[
            TopicEpochEnds(topic.topic, [_answer(broker, topic.topic, query) for query in topic.partitions])
            for topic in request.topics
        ]
    )


def _answer(broker: Services, topic: str, query: EpochQuery) -> EpochEnd:
    try:
        partition = broker.replicas.get(topic, query.partition)
        partition.check_leader(query.current_leader_epoch)
    except Refusal as refusal:
        return EpochEnd(refusal.code, query.partition)
    return EpochEnd(ErrorCode.NONE, query.partition, *partition.end_of_epoch(query.leader_epoch))

"""DescribeProducers. Any replica answers, as in Kafka."""

from ottla.broker.services import Call, Services
from ottla.metadata.names import check_topic_name
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.describe_producers import (
    ActiveProducer,
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionProducers,
    TopicProducers,
)


def handle(broker: Services, call: Call, request: DescribeProducersRequest) -> DescribeProducersResponse:
    wanted: dict[str, dict[int, None]] = {}  # Each once, or four bytes could ask for megabytes again and again.
    for topic in request.topics:
        wanted.setdefault(topic.name, {}).update(dict.fromkeys(topic.partition_indexes))
    topics = [TopicProducers(name, [_describe(broker, name, i) for i in indexes]) for name, indexes in wanted.items()]
    return DescribeProducersResponse(topics=topics)


def _describe(broker: Services, topic: str, index: int) -> PartitionProducers:
    try:
        check_topic_name(topic)
        producers = broker.replicas.get(topic, index).log.producers
    except Refusal as refusal:
        return PartitionProducers(index, refusal.code, str(refusal))
    active = [
        ActiveProducer(id_, p.epoch, p.last_sequence, p.last_timestamp, p.coordinator_epoch, p.transaction_start_offset)
        for id_, p in producers.items()
    ]
    return PartitionProducers(index, active_producers=active)

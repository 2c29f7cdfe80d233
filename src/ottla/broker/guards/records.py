"""Guards for the APIs that write, read and delete records."""

from collections.abc import Iterable

from ottla.broker.guards.permission import DENIED, Verdict, and_then, needs, partly
from ottla.broker.services import Call, HangUp, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import delete_records as cuts
from ottla.protocol.messages import describe_producers as producers
from ottla.protocol.messages import list_offsets as places
from ottla.protocol.messages import offset_for_leader_epoch as epochs
from ottla.protocol.messages.fetch import FetchedPartition, FetchedTopic, FetchRequest, FetchResponse
from ottla.protocol.messages.produce import ProducedPartition, ProducedTopic, ProduceRequest, ProduceResponse
from ottla.protocol.operations import Operation, ResourceType
from ottla.replication.sessions import CLOSING_EPOCH, NO_SESSION, OPENING_EPOCH


@needs("Write on the topic, and on the transactional id if there is one")
def produce(broker: Services, call: Call, request: ProduceRequest) -> Verdict[ProduceResponse]:
    """The connection's shortcut learns only from what is left of the request, and forgets when the ACLs change."""
    access, name = call.access, request.transactional_id
    verdict = partly(
        request.topic_data,
        lambda topic: access.check_topic(Operation.WRITE, topic.name, topic.topic_id),
        lambda topic, code: ProducedTopic(
            topic.name, topic.topic_id, [ProducedPartition(one.index, code) for one in topic.partition_data]
        ),
        ProduceResponse,
        lambda response: response.responses,
        ErrorCode.NONE if name is None else access.check(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name),
    )
    return _hang_up if verdict is not None and request.acks == 0 else verdict


def _hang_up(response: ProduceResponse) -> None:
    """It is all that a producer with acks=0 can be told. The denial has been logged."""
    raise HangUp


@needs("Read on the topic. A follower needs ClusterAction on the cluster instead")
def fetch(broker: Services, call: Call, request: FetchRequest) -> Verdict[FetchResponse]:
    """A session holds only what its connection was allowed under the present ACLs. Else the client must start over."""
    access, rules = call.access, call.access.authorizer.rules
    is_follower = (request.replica_state or request).replica_id >= 0
    continues_session = request.session_epoch not in (OPENING_EPOCH, CLOSING_EPOCH)
    start_over = FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
    if continues_session and access.fetch_session != (request.session_id, rules):
        return start_over

    def judge(name: str, topic_id: bytes) -> ErrorCode:
        if not is_follower:
            return access.check_topic(Operation.READ, name, topic_id)
        is_denied = access.check(Operation.CLUSTER_ACTION, ResourceType.CLUSTER)
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED if is_denied else ErrorCode.NONE

    def finish(response: FetchResponse) -> None:
        if response.session_id != NO_SESSION:
            access.fetch_session = (response.session_id, rules)
        if access.authorizer.rules is not rules:  # They changed while the fetch was parked.
            for topic in response.responses:
                if code := judge(topic.topic, topic.topic_id):
                    topic.partitions = _unfetched((one.partition_index for one in topic.partitions), code)

    verdict = partly(
        request.topics,
        lambda topic: judge(topic.topic, topic.topic_id),
        lambda topic, code: FetchedTopic(
            topic.topic, topic.topic_id, _unfetched((one.partition for one in topic.partitions), code)
        ),
        FetchResponse,
        lambda response: response.responses,
    )
    # A follower's session may displace others, even if it names no topic that could be refused.
    if verdict is not None or (is_follower and not access.may(Operation.CLUSTER_ACTION, ResourceType.CLUSTER)):
        if continues_session:
            return start_over
        request.session_epoch, request.max_wait_ms = CLOSING_EPOCH, 0
    return and_then(verdict, finish)


def _unfetched(indexes: Iterable[int], code: ErrorCode) -> list[FetchedPartition]:
    return [FetchedPartition(index, code) for index in indexes]


@needs("Describe on the topic")
def list_offsets(
    broker: Services, call: Call, request: places.ListOffsetsRequest
) -> Verdict[places.ListOffsetsResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.DESCRIBE, topic.name),
        lambda topic, code: places.ListedTopic(
            topic.name, [places.ListedPartition(one.partition_index, code) for one in topic.partitions]
        ),
        places.ListOffsetsResponse,
        lambda response: response.topics,
    )


@needs("Describe on the topic, or ClusterAction on the cluster")
def offset_for_leader_epoch(
    broker: Services, call: Call, request: epochs.OffsetForLeaderEpochRequest
) -> Verdict[epochs.OffsetForLeaderEpochResponse]:
    if call.access.may(Operation.CLUSTER_ACTION, ResourceType.CLUSTER):
        return None
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.DESCRIBE, topic.topic),
        lambda topic, code: epochs.TopicEpochEnds(
            topic.topic, [epochs.EpochEnd(code, one.partition) for one in topic.partitions]
        ),
        epochs.OffsetForLeaderEpochResponse,
        lambda response: response.topics,
    )


@needs("Delete on the topic")
def delete_records(
    broker: Services, call: Call, request: cuts.DeleteRecordsRequest
) -> Verdict[cuts.DeleteRecordsResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.DELETE, topic.name),
        lambda topic, code: cuts.TopicCutResult(
            topic.name, [cuts.PartitionCutResult(one.partition_index, -1, code) for one in topic.partitions]
        ),
        cuts.DeleteRecordsResponse,
        lambda response: response.topics,
    )


@needs("Read on the topic")
def describe_producers(
    broker: Services, call: Call, request: producers.DescribeProducersRequest
) -> Verdict[producers.DescribeProducersResponse]:
    return partly(
        request.topics,
        lambda topic: call.access.check_topic(Operation.READ, topic.name),
        lambda topic, code: producers.TopicProducers(
            topic.name, [producers.PartitionProducers(i, code, DENIED) for i in dict.fromkeys(topic.partition_indexes)]
        ),
        producers.DescribeProducersResponse,
        lambda response: response.topics,
    )

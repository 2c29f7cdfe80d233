"""Tells a client that came to the wrong broker where the leader is, which saves it a Metadata request (KIP-951)."""

from typing import Protocol

from ottla.metadata.image import NO_BROKER, ClusterImage, Endpoint
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchResponse
from ottla.protocol.messages.leaders import LeaderAndEpoch, NodeEndpoint
from ottla.protocol.messages.produce import ProduceResponse


class Caller(Protocol):
    version: int
    listener: str
    dialled_host: str


def endpoint_for(image: ClusterImage, caller: Caller, broker_id: int) -> Endpoint | None:
    """Where this client can reach a broker."""
    broker = image.brokers.get(broker_id)
    endpoint = broker.endpoints.get(caller.listener) if broker else None
    return Endpoint(caller.dialled_host, endpoint.port) if endpoint and not endpoint.host else endpoint


def redirect_producer(image: ClusterImage, caller: Caller, response: ProduceResponse) -> None:
    nodes: dict[int, NodeEndpoint] = {}
    for topic in response.responses:
        for result in topic.partition_responses:
            if result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
                result.current_leader = _locate(image, caller, topic.name or topic.topic_id, result.index, nodes)
    response.node_endpoints = list(nodes.values())


def redirect_consumer(image: ClusterImage, caller: Caller, response: FetchResponse) -> None:
    if caller.version < 16:  # Earlier versions have room for the leader's id, but only KRaft fills it in.
        return
    nodes: dict[int, NodeEndpoint] = {}
    for topic in response.responses:
        for result in topic.partitions:
            if result.error_code in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH):
                result.current_leader = _locate(image, caller, topic.topic_id, result.partition_index, nodes)
    response.node_endpoints = list(nodes.values())


def _locate(
    image: ClusterImage, caller: Caller, topic: str | bytes, index: int, nodes: dict[int, NodeEndpoint]
) -> LeaderAndEpoch | None:
    found = image.topics.get(topic) if isinstance(topic, str) else image.topics_by_id.get(topic)
    if found is None or not 0 <= index < len(found.partitions):
        return None
    state = found.partitions[index]
    if state.leader != NO_BROKER and (endpoint := endpoint_for(image, caller, state.leader)):
        nodes[state.leader] = NodeEndpoint(state.leader, endpoint.host, endpoint.port, image.brokers[state.leader].rack)
    return LeaderAndEpoch(state.leader, state.leader_epoch)

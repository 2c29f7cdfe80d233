"""The rules for a broker that starts, and for the producer ids that it hands out."""

from random import Random

from msgspec.structs import replace

from ottla.metadata.changes import (
    BrokerChanged,
    ClusterCreated,
    ControllerElected,
    Draft,
    PartitionsChanged,
    ProducerIdsTaken,
)
from ottla.metadata.image import BrokerImage, Endpoint
from ottla.protocol.ids import format_id, new_id

PRODUCER_ID_BLOCK = 1000


def create_cluster(draft: Draft, random: Random) -> None:
    if not draft.image.cluster_id:
        draft.add(ClusterCreated(format_id(new_id(random))))


def register_broker(draft: Draft, broker_id: int, endpoints: dict[str, Endpoint], rack: str | None) -> None:
    """The broker leads its partitions under a new epoch, so that readers notice if a crash shortened the log."""
    draft.add(BrokerChanged(BrokerImage(broker_id, draft.image.revision, endpoints, rack)))
    draft.add(ControllerElected(broker_id, draft.image.controller_epoch + 1))
    for topic in list(draft.image.topics.values()):
        states = {
            number: replace(state, leader_epoch=state.leader_epoch + 1, partition_epoch=state.partition_epoch + 1)
            for number, state in enumerate(topic.partitions)
            if state.leader == broker_id
        }
        if states:
            draft.add(PartitionsChanged(topic.topic_id, states))


def take_producer_ids(draft: Draft) -> range:
    """What a broker has not used of its block when it stops is never used."""
    block = range(draft.image.next_producer_id, draft.image.next_producer_id + PRODUCER_ID_BLOCK)
    draft.add(ProducerIdsTaken(block.stop))
    return block

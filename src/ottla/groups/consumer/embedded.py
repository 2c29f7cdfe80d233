"""Reads and writes what a classic consumer and its leader say to each other, where the broker plays the leader."""

from ottla.groups.classic import group as classic
from ottla.groups.consumer.group import Member, Metadata
from ottla.groups.consumer.partitions import by_topic
from ottla.metadata.image import ClusterImage
from ottla.protocol.consumer_group_records import ClassicMemberMetadata
from ottla.protocol.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    PartitionsOfTopic,
    decode_embedded,
    encode_embedded,
    version_of,
)
from ottla.protocol.messages.join_group import OfferedProtocol


def read_subscription(protocols: dict[str, bytes]) -> ConsumerProtocolSubscription:
    """A consumer repeats it for every assignor that it offers. Raises MalformedMessage."""
    return decode_embedded(ConsumerProtocolSubscription, next(iter(protocols.values())))


def read_assignment(data: bytes) -> ConsumerProtocolAssignment:
    """A member that has been assigned nothing yet has no bytes. Raises MalformedMessage."""
    return decode_embedded(ConsumerProtocolAssignment, data) if data else ConsumerProtocolAssignment()


def classic_metadata(member: classic.Member, subscription: ConsumerProtocolSubscription) -> Metadata:
    protocols = [OfferedProtocol(name, metadata) for name, metadata in member.protocols.items()]
    return Metadata(
        instance_id=member.instance_id,
        rack_id=subscription.rack_id or None,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=sorted(set(subscription.topics)),
        rebalance_timeout_ms=member.rebalance_timeout_ms,
        classic_member_metadata=ClassicMemberMetadata(member.session_timeout_ms, protocols),
    )


def assignment_for(image: ClusterImage, member: Member) -> bytes:
    """In the version that the member subscribed in."""
    topics = [PartitionsOfTopic(topic.name, indexes) for topic, indexes in by_topic(image, member.standing.assigned)]
    version = version_of(member.classic.supported_protocols[0].metadata)
    return encode_embedded(ConsumerProtocolAssignment(topics), version)

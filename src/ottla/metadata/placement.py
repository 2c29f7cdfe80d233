"""Chooses the brokers for new partitions."""

from collections.abc import Sequence
from random import Random

from ottla.metadata.image import BrokerImage, ClusterImage
from ottla.protocol.errors import ErrorCode, Refusal

Replicas = tuple[int, ...]


def place(brokers: Sequence[BrokerImage], count: int, replication_factor: int, random: Random) -> list[Replicas]:
    """Leaders go round the brokers from a random start, and followers stand at a shift that changes every round."""
    if replication_factor > len(brokers):
        message = f"{replication_factor} replicas need as many brokers, and there are {len(brokers)}."
        raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    ring = sorted(broker.broker_id for broker in brokers)
    start, shift = random.randrange(len(ring)), random.randrange(len(ring))
    placements = []
    for number in range(count):
        first = (start + number) % len(ring)
        others = ring[first + 1 :] + ring[:first]
        turn = (shift + number // len(ring)) % max(len(others), 1)
        placements.append((ring[first], *others[turn:], *others[:turn])[:replication_factor])
    return placements


def check_placement(image: ClusterImage, replicas: Replicas, replication_factor: int) -> None:
    """For replicas that a client chose."""
    if not replicas or len(set(replicas)) != len(replicas):
        problem = "must name at least one broker, and none twice"
    elif unknown := [broker_id for broker_id in replicas if broker_id not in image.brokers]:
        problem = f"name broker {unknown[0]}, which is not registered"
    elif len(replicas) != replication_factor:
        problem = f"are not as many as the other partitions' {replication_factor}"
    else:
        return
    raise Refusal(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"The replicas {list(replicas)} {problem}.")

"""Chooses the brokers for new partitions."""

import itertools
from collections.abc import Sequence
from random import Random

from ottla.metadata.image import BrokerImage, Brokers, ClusterImage
from ottla.protocol.errors import ErrorCode, Refusal


def place(image: ClusterImage, count: int, replication_factor: int, random: Random) -> list[Brokers]:
    """Leaders go round the brokers from a random start, and followers stand at a shift that changes every round.

    Brokers that are down get replicas only when the others are too few, so a topic can be created during a restart.
    """
    ring = _alternate_racks(image.active_brokers)
    fenced = [broker for _, broker in sorted(image.brokers.items()) if broker.is_fenced]
    if not ring:
        raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, "No broker is ready to lead a partition. Try again.")
    if replication_factor > len(image.brokers):
        message = f"{replication_factor} replicas need as many brokers, and there are {len(image.brokers)}."
        raise Refusal(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    start, shift = random.randrange(len(ring)), random.randrange(max(len(ring) - 1, 1))
    placements = []
    for number in range(count):
        first = (start + number) % len(ring)
        others = ring[first + 1 :] + ring[:first]
        turn = (shift + number // len(ring)) % max(len(others), 1)
        chosen = extend([ring[first]], others[turn:] + others[:turn], replication_factor)
        placements.append(tuple(broker.broker_id for broker in extend(chosen, fenced, replication_factor)))
    return placements


def extend(chosen: list[BrokerImage], candidates: Sequence[BrokerImage], count: int) -> list[BrokerImage]:
    """Adds candidates until there are `count`, each time the first from the rack that is least used so far."""
    chosen, left = list(chosen), list(candidates)
    while left and len(chosen) < count:
        racks = [broker.rack for broker in chosen]
        uses = [racks.count(broker.rack) for broker in left]
        chosen.append(left.pop(uses.index(min(uses))))
    return chosen


def _alternate_racks(brokers: list[BrokerImage]) -> list[BrokerImage]:
    by_rack: dict[str | None, list[BrokerImage]] = {}
    for broker in brokers:
        by_rack.setdefault(broker.rack, []).append(broker)
    return [broker for row in itertools.zip_longest(*by_rack.values()) for broker in row if broker is not None]


def check_placement(image: ClusterImage, replicas: Brokers, replication_factor: int) -> None:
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

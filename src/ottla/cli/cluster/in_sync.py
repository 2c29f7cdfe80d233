"""The condition for the next step of a rolling restart: the brokers are back, and every replica is in sync."""

from collections.abc import Sequence

from ottla.cli.cluster.folder import ClusterError
from ottla.cli.store_reading import StoreOpener, read_image
from ottla.metadata.image import ClusterImage

_MAX_LISTED = 3


def wait_until_in_sync(store: StoreOpener, broker_ids: Sequence[int], timeout_s: float) -> None:
    image = read_image(store, lambda image: not shortcomings(image, broker_ids), timeout_s)
    if found := shortcomings(image, broker_ids):
        more = f"; and {len(found) - _MAX_LISTED} more" if len(found) > _MAX_LISTED else ""
        raise ClusterError(
            f"the cluster is not in sync after {timeout_s:g} s, so no further broker is restarted: "
            f"{'; '.join(found[:_MAX_LISTED])}{more}. Start the brokers that are down, or raise --timeout."
        )


def shortcomings(image: ClusterImage, broker_ids: Sequence[int]) -> list[str]:
    found = [f"broker {broker_id} is not serving" for broker_id in broker_ids if not image.is_active(broker_id)]
    for name, topic in image.topics.items():
        for number, state in enumerate(topic.partitions):
            if behind := [str(broker_id) for broker_id in state.replicas if broker_id not in state.isr]:
                found.append(f"{name}-{number} waits for broker {' and '.join(behind)}")
    return found

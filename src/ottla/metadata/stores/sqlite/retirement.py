"""What is left of a store whose metadata has moved to ZooKeeper: its file under another name, which bars the old."""

import os

from ottla.errors import OttlaError

RETIRED_SUFFIX = ".migrated"


class StoreRetired(OttlaError):
    """The cluster's metadata is in ZooKeeper now."""


def refuse_if_retired(path: str) -> None:
    """A new, empty store there would let a broker with a blank folder found a second cluster."""
    if os.path.exists(path + RETIRED_SUFFIX):
        raise StoreRetired(
            f"this cluster's metadata has moved to ZooKeeper ({path}{RETIRED_SUFFIX} is the old store). Start each "
            "broker with `ottla serve FILE`, with zookeeper.connect and no metadata.store.path in FILE."
        )

"""What `ottla serve` knows of `ottla cluster`: to end with its supervisor, and to keep out of a cluster's folder."""

import asyncio
import os
from collections.abc import Callable

from ottla.broker.settings import Settings
from ottla.cli.cluster import SHAPE_FILE
from ottla.errors import OttlaError

_STANDARD_INPUT = 0


def when_parent_ends(callback: Callable[[], None]) -> None:
    """The supervisor writes nothing to our standard input, so that is readable only once it has closed."""
    loop = asyncio.get_running_loop()

    def ended() -> None:
        loop.remove_reader(_STANDARD_INPUT)
        callback()

    loop.add_reader(_STANDARD_INPUT, ended)


def refuse_cluster_folder(settings: Settings) -> None:
    """A lone broker there would find the cluster's store, and register with a blank folder in a member's place."""
    if settings.metadata_store_path or settings.zookeeper_connect:
        return
    for folder in map(os.path.abspath, settings.log_dirs):
        if os.path.exists(f"{folder}/{SHAPE_FILE}"):
            raise OttlaError(
                f"{folder} holds a cluster. Start it with `ottla cluster up`, or give this broker another --data-dir."
            )

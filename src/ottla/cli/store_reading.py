"""Reads a cluster's metadata straight from its store, which takes no running broker and no client's credentials."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from ottla.host import Host, system_host
from ottla.metadata.image import ClusterImage
from ottla.metadata.log import MetadataLog
from ottla.metadata.store import Store
from ottla.metadata.stores.sqlite import SqliteStore

StoreOpener = Callable[[Host], Store]

_POLL_MS = 100


def sqlite_at(path: Path) -> StoreOpener:
    return lambda host: SqliteStore(str(path), host.workers, session_timeout_ms=0)  # A reader has no session.


def read_image(
    opener: StoreOpener, until: Callable[[ClusterImage], bool] = lambda _: True, timeout_s: float = 0
) -> ClusterImage:
    """The first image that meets the condition, or else the one at the timeout."""

    async def read(host: Host) -> ClusterImage:
        store, deadline_ms = opener(host), host.clock.monotonic_ms() + timeout_s * 1000
        try:
            await store.open(lambda: None)
            log = MetadataLog(host, store)
            while True:
                await log.catch_up()
                if until(log.image) or host.clock.monotonic_ms() >= deadline_ms:
                    return log.image
                await host.clock.sleep(_POLL_MS)
        finally:
            await store.close()

    async def read_here() -> ClusterImage:
        host = system_host()
        with contextlib.closing(host.workers):
            return await read(host)

    return asyncio.run(read_here())

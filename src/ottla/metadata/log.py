"""Follows the store, and commits to it: the shell around the pure rules."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from ottla.metadata.changes import Draft, changes_to_build, decode_changes, encode_changes
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import Entry, Store, StoreUnavailable

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A start replays at most this much after the snapshot.
SNAPSHOT_EVERY_COMMITS = 500
SNAPSHOT_EVERY_BYTES = 4 << 20


class MetadataLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = asyncio.Lock()
        self._commits_since_snapshot = 0
        self._bytes_since_snapshot = 0
        self.image = ClusterImage()
        self.changed = asyncio.Event()  # Set with each new image; its one reader clears it.

    async def catch_up(self) -> None:
        async with self._lock:
            await self._catch_up()

    async def commit(self, decide: Callable[[Draft], T]) -> T:
        """Runs `decide` on the newest image and stores its changes. After a conflict it is run again."""
        async with self._lock:
            await self._catch_up()
            while True:
                draft = Draft(self.image)
                result = decide(draft)
                if not draft.changes:
                    return result
                commit = Entry(draft.image.revision, encode_changes(draft.changes))
                if await self._store.append(commit):
                    self._count(commit)
                    self._publish(draft.image)
                    await self._snapshot_if_due()
                    return result
                await self._catch_up()

    async def _catch_up(self) -> None:
        snapshot, commits = await self._store.read_after(self.image.revision)
        image = self.image
        if snapshot is not None:
            image = _apply(ClusterImage(snapshot.revision - 1), snapshot)
            self._commits_since_snapshot = self._bytes_since_snapshot = 0
        for commit in commits:
            image = _apply(image, commit)
            self._count(commit)
        if image is not self.image:
            self._publish(image)

    def _publish(self, image: ClusterImage) -> None:
        self.image = image
        self.changed.set()

    def _count(self, commit: Entry) -> None:
        self._commits_since_snapshot += 1
        self._bytes_since_snapshot += len(commit.payload)

    async def _snapshot_if_due(self) -> None:
        if self._commits_since_snapshot >= SNAPSHOT_EVERY_COMMITS or self._bytes_since_snapshot >= SNAPSHOT_EVERY_BYTES:
            self._commits_since_snapshot = self._bytes_since_snapshot = 0
            try:
                await self._store.save_snapshot(
                    Entry(self.image.revision, encode_changes(changes_to_build(self.image)))
                )
            except StoreUnavailable as error:
                logger.warning("the metadata snapshot is put off: %s", error)


def _apply(image: ClusterImage, entry: Entry) -> ClusterImage:
    assert entry.revision == image.revision + 1, "the store skipped a revision"
    draft = Draft(image)
    for change in decode_changes(entry.payload):
        draft.add(change)
    return draft.image

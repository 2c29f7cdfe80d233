"""Follows the store, and commits to it: the shell around the pure rules."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from ottla.host import Host
from ottla.metadata.changes import COMMIT_ID_BYTES, Draft, changes_to_build, decode_changes, encode_changes
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import Entry, Store, StoreUnavailable, Tail

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A start replays at most this much after the snapshot.
SNAPSHOT_EVERY_COMMITS = 500
SNAPSHOT_EVERY_BYTES = 4 << 20
_APPEND_TRIES = 3
_RETRY_MS = 100


class CommitInDoubt(StoreUnavailable):
    """The commit was sent and may have been stored. Any other StoreUnavailable from `commit` changed nothing."""


class MetadataLog:
    def __init__(self, host: Host, store: Store, on_image: Callable[[], None] = lambda: None) -> None:
        self._host = host
        self._store = store
        self._on_image = on_image
        self._lock = asyncio.Lock()
        self._failure = (0, "")  # How many calls have found the store away, and the last one's message.
        self._commits_since_snapshot = 0
        self._bytes_since_snapshot = 0
        self.image = ClusterImage()

    async def catch_up(self) -> None:
        """It passes commits that wait, so that a broker hears news even while it cannot write."""
        self._take(await self._store.read_after(self.image.revision))

    async def commit(self, decide: Callable[[Draft], T]) -> T:
        """Runs `decide` on the newest image and stores its changes. After a conflict it is run again."""
        failures_before = self._failure[0]
        async with self._lock:
            if self._failure[0] != failures_before:  # Those in line do not each wait out the same outage.
                raise StoreUnavailable(self._failure[1])
            try:
                return await self._commit(decide)
            except StoreUnavailable as error:
                self._failure = (failures_before + 1, str(error))
                raise

    async def _commit(self, decide: Callable[[Draft], T]) -> T:
        await self.catch_up()
        while True:
            draft = Draft(self.image)
            result = decide(draft)
            if not draft.changes:
                return result
            commit_id = self._host.random.randbytes(COMMIT_ID_BYTES)
            if await self._append(Entry(draft.image.revision, encode_changes(draft.changes, commit_id)), draft.image):
                await self._snapshot_if_due()
                return result

    async def _append(self, commit: Entry, image: ClusterImage) -> bool:
        """False if another commit took the revision. Sending the same commit again is safe: one at most can land."""
        doubt: StoreUnavailable | None = None
        for _ in range(_APPEND_TRIES):
            try:
                if await self._store.append(commit):
                    if image.revision > self.image.revision:
                        self._count(commit)
                        self._publish(image)
                    return True
            except StoreUnavailable as error:
                doubt = error
                await self._host.clock.sleep(_RETRY_MS)
                continue
            try:
                tail = await self._store.read_after(commit.revision - 1)
            except StoreUnavailable:
                if doubt is None:
                    raise
                continue
            if tail.snapshot is None and not tail.commits:  # Deciding again would meet the same refusal, for ever.
                message = f"the metadata store ends before revision {commit.revision - 1}, which this broker has seen."
                raise StoreUnavailable(f"{message} It was emptied or restored from a backup: put its data back.")
            self._take(tail)
            if doubt is None or tail.snapshot is None:  # Otherwise the commit is trimmed, whoever's it was.
                return tail.commits[:1] == [commit]
        raise CommitInDoubt(str(doubt))

    def _take(self, tail: Tail) -> None:
        image = self.image
        if tail.snapshot is not None and tail.snapshot.revision > image.revision:
            image = _apply(ClusterImage(tail.snapshot.revision - 1), tail.snapshot)
            self._commits_since_snapshot = self._bytes_since_snapshot = 0
        for commit in tail.commits:
            if commit.revision > image.revision:
                image = _apply(image, commit)
                self._count(commit)
        if image is not self.image:
            self._publish(image)

    def _publish(self, image: ClusterImage) -> None:
        self.image = image
        self._on_image()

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

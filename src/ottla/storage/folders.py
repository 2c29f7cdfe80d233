"""All of a broker's data folders: that they belong together and to this cluster, and where each partition lives."""

import contextlib
import logging
import os.path
from collections import Counter
from collections.abc import Container, Mapping, Sequence

from ottla.host import Disk, Host
from ottla.host.tasks import Tasks
from ottla.protocol.ids import format_id, new_id
from ottla.storage.config import LogConfig
from ottla.storage.errors import DamagedLog, UnusableFolder
from ottla.storage.files import LogFiles, sync_folder
from ottla.storage.folder import DELETED_SUFFIX, META_FILE, STRAY_SUFFIX, DataFolder, Meta, rename_aside
from ottla.storage.log import Log
from ottla.storage.recovery import create_log, open_log, open_logs

logger = logging.getLogger(__name__)

PartitionKey = tuple[bytes, int]  # Topic id and partition number.


class DataFolders:
    def __init__(self, host: Host, tasks: Tasks, paths: Sequence[str]) -> None:
        self._host = host
        self._tasks = tasks
        self._files = LogFiles(host)
        self.folders = [DataFolder(host.disk, path) for path in paths]
        self._new_ids = {folder: format_id(new_id(host.random)) for folder in self.folders}  # For those that are blank.
        self._paths: dict[PartitionKey, str] = {}
        self._unidentified: dict[str, str] = {}  # Paths of partition folders without a topic id, by name.
        self._namesakes: dict[PartitionKey, str] = {}  # The name of such a folder that is in a partition's way.
        self._counts: Counter[str] = Counter()
        self._leftovers: list[str] = []  # Of deletions that an earlier run did not finish.
        self._trash: list[str] = []

    @property
    def are_blank(self) -> bool:
        return all(folder.meta is None for folder in self.folders)

    @property
    def identity(self) -> str:
        """Tells this broker's restart from another broker that has the same id."""
        known = [folder.meta.folder_id for folder in self.folders if folder.meta]
        return min(known or self._new_ids.values())

    @property
    def clean_epoch(self) -> int | None:
        """The broker epoch of the last run that stopped cleanly. A later run has a higher one, so it is never reset."""
        epochs = [folder.meta.clean_epoch for folder in self.folders if folder.meta]
        return min(epochs) if epochs else None

    def lock(self) -> None:
        for folder in self.folders:
            folder.lock()

    def unlock(self) -> None:
        for folder in self.folders:
            folder.unlock()

    def check(self, cluster_id: str, broker_id: int, store_revision: int) -> None:
        """Refuses folders that do not go with the metadata store, this broker id or each other."""
        present = {folder.meta.folder_id for folder in self.folders if folder.meta}
        for folder in self.folders:
            if folder.meta is not None:
                _check(folder.path, folder.meta, cluster_id, broker_id, store_revision, present)

    def claim(self, cluster_id: str, broker_id: int, store_revision: int) -> None:
        """Checks the folders, marks blank ones as ours, and lists the partitions. Blocks."""
        self.check(cluster_id, broker_id, store_revision)
        # A folder is named as a sibling only once it has its id, so a crash in between leaves none "missing".
        for folder in self.folders:
            if folder.meta is None:
                folder.write_meta(Meta(cluster_id, broker_id, self._new_ids[folder], (), store_revision))
        self.record_revision(0)
        for folder in self.folders:
            self._leftovers += folder.deleted_folders()
            for stored in folder.partitions():
                if stored.topic_id is None:
                    self._unidentified[os.path.basename(stored.path)] = stored.path
                elif other := self._paths.get((stored.topic_id, stored.number)):
                    raise UnusableFolder(f"{other} and {stored.path} hold the same partition. Move one of them away.")
                else:
                    self._add((stored.topic_id, stored.number), stored.path)

    def record_revision(self, revision: int, clean_epoch: int | None = None) -> None:
        """Notes that the folders reflect this revision, so that they refuse a store that lacks it. Blocks."""
        metas = {folder: folder.meta for folder in self.folders if folder.meta}
        for folder, meta in metas.items():
            siblings = tuple(other.folder_id for other in metas.values() if other is not meta)
            updated = meta._replace(sibling_ids=siblings, applied_revision=max(revision, meta.applied_revision))
            if clean_epoch is not None:
                updated = updated._replace(clean_epoch=clean_epoch)
            if updated != meta:
                folder.write_meta(updated)

    def holds(self, key: PartitionKey) -> bool:
        return key in self._paths

    async def recover(self, configs: Mapping[PartitionKey, LogConfig]) -> list[Log | DamagedLog | OSError]:
        """The logs of partitions that are held, or why each cannot be opened."""
        return await open_logs(self._files, [(self._paths[key], config) for key, config in configs.items()])

    async def open(self, topic: str, key: PartitionKey, config: LogConfig) -> Log:
        """The partition's log, which is made in the folder with the fewest if there is none."""
        if key in self._paths:
            return await open_log(self._files, self._paths[key], config)
        disk, name = self._host.disk, f"{topic}-{key[1]}"
        if (unidentified := self._unidentified.get(name)) is not None:
            self._namesakes[key] = name
            if {"checkpoint", "flushed-offset"} & set(disk.list_folder(unidentified)):
                raise DamagedLog(f"{unidentified}/partition.metadata is missing or damaged")
            logger.warning("%s was never flushed and has no topic id", unidentified)
            self.set_aside(key)
        path = f"{min(self.folders, key=lambda folder: self._counts[folder.path]).path}/{name}"
        if disk.is_folder(path):
            raise DamagedLog(f"{path} belongs to another topic (does this file system ignore case?)")
        try:
            log = create_log(self._files, path, key[0], config)
        except OSError:
            with contextlib.suppress(OSError):  # It holds no record, and removing it needs no space.
                disk.remove_tree(path)
            raise
        self._add(key, path)
        return log

    def set_aside(self, key: PartitionKey) -> None:
        """Keeps a damaged replica's folder under another name, in place of any older one, so that `open` starts empty.

        Its log must be closed, with no worker at its files. It waits for one flush of the data folder.
        """
        disk, name = self._host.disk, self._namesakes.get(key, "")
        if (path := self._paths.get(key) or self._unidentified.get(name)) is None:
            return
        older = [stray for folder in self.folders for stray in folder.stray_folders(*key)]
        if disk.is_folder(path):
            logger.warning("%s is kept as %s", path, rename_aside(disk, path, *key, self._unique(), STRAY_SUFFIX))
            # Or a power cut could bring it back beside its successor in another data folder.
            sync_folder(disk, os.path.dirname(path))
            self._throw_away([rename_aside(disk, stray, *key, self._unique(), DELETED_SUFFIX) for stray in older])
        self._unidentified.pop(self._namesakes.pop(key, ""), None)
        self._remove(key)

    def delete(self, key: PartitionKey) -> None:
        """Its log must be closed, with no worker at its files."""
        if (path := self._remove(key)) is not None and self._host.disk.is_folder(path):
            self._throw_away([rename_aside(self._host.disk, path, *key, self._unique(), DELETED_SUFFIX)])

    def keep_only(self, wanted: Container[PartitionKey]) -> None:
        """Deletes what was deleted from the cluster while the broker was down. `wanted` must be complete."""
        leftovers, self._leftovers = self._leftovers, []
        self._throw_away(leftovers)
        for key in [key for key in self._paths if key not in wanted]:
            logger.info("deleting %s, which is no longer this broker's", self._paths[key])
            self.delete(key)

    def _add(self, key: PartitionKey, path: str) -> None:
        self._paths[key] = path
        self._counts[path.rpartition("/")[0]] += 1

    def _remove(self, key: PartitionKey) -> str | None:
        if (path := self._paths.pop(key, None)) is not None:
            self._counts[path.rpartition("/")[0]] -= 1
            self._files.forget_folder(path)
        return path

    def _unique(self) -> str:
        return self._host.random.randbytes(4).hex()

    def _throw_away(self, paths: list[str]) -> None:
        if paths and not self._trash:
            self._tasks.spawn(self._empty_trash())
        self._trash += paths

    async def _empty_trash(self) -> None:
        """One folder at a time, which leaves the other workers free for flushes."""
        while self._trash:
            path = self._trash[0]
            try:
                await self._host.workers.run(_remove_renamed, self._host.disk, path)
            except OSError as error:
                logger.warning("cannot delete %s: %s. The next start tries again.", path, error.strerror)
            del self._trash[0]


def _remove_renamed(disk: Disk, path: str) -> None:
    sync_folder(disk, os.path.dirname(path))  # Or a power cut could bring back half of it, under its old name.
    disk.remove_tree(path)


def _check(path: str, meta: Meta, cluster_id: str, broker_id: int, store_revision: int, present: set[str]) -> None:
    if not cluster_id:
        raise UnusableFolder(
            f"{path} belongs to cluster {meta.cluster_id}, but the metadata store is empty. Check zookeeper.connect "
            "and its chroot. Metadata moves from SQLite to ZooKeeper by `ottla metadata migrate`."
        )
    if meta.cluster_id != cluster_id:
        raise UnusableFolder(
            f"{path} belongs to cluster {meta.cluster_id}, but the metadata store is that of {cluster_id}. "
            "Use the store and the folders that go together."
        )
    if meta.broker_id != broker_id:
        raise UnusableFolder(
            f"{path} belongs to broker {meta.broker_id}, not {broker_id}. Set broker.id={meta.broker_id}."
        )
    if meta.applied_revision > store_revision:
        raise UnusableFolder(
            f"{path} has seen metadata revision {meta.applied_revision}, but the store ends at {store_revision}: an "
            "old backup, perhaps. Starting would delete the topics that it lacks. Put the current store back."
        )
    if not present.issuperset(meta.sibling_ids):
        raise UnusableFolder(
            f"{path} was used together with another folder, which is now blank or left out of log.dirs. Mount it or "
            f"add it again. If it is lost for good, delete the line ottla.sibling.ids from each {META_FILE}."
        )

"""Finds the id of a broker that was given none: the one in its folders, or else a new one from its cluster."""

import contextlib
import itertools

import msgspec

from ottla.broker.choose_store import choose_store
from ottla.broker.settings import Settings
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.brokers import create_cluster, register_broker
from ottla.metadata.changes import Draft
from ottla.metadata.log import MetadataLog
from ottla.metadata.store import Member
from ottla.storage.folders import DataFolders

FIRST_GENERATED_ID = 1001  # As in Kafka, which leaves the lower ones to people.


async def with_broker_id(settings: Settings, host: Host) -> Settings:
    """A broker with a store of its own keeps the default."""
    if "broker.id" in settings.given_keys:
        return settings
    folders = DataFolders(host, Tasks(), settings.log_dirs)
    if folders.are_blank and (settings.zookeeper_connect or settings.metadata_store_path):
        with contextlib.ExitStack() as locked:
            locked.callback(folders.unlock)
            folders.lock()
            if folders.are_blank:  # Locking has read them again.
                await _generate(settings, host, folders)
    remembered = (folder.meta.broker_id for folder in folders.folders if folder.meta)
    return msgspec.structs.replace(settings, broker_id=next(remembered, settings.broker_id))


async def _generate(settings: Settings, host: Host, folders: DataFolders) -> None:
    """The id is taken by registering it. Of brokers that pick the same one, only one commits; the rest pick again."""

    def take_id(draft: Draft) -> int:
        create_cluster(draft, host.random)
        broker_id = next(one for one in itertools.count(FIRST_GENERATED_ID) if one not in draft.image.brokers)
        register_broker(draft, Member(broker_id, folders.identity, {}, settings.broker_rack), None)
        return broker_id

    store = choose_store(settings, host, folders)
    try:
        await store.open(lambda: None)
        log = MetadataLog(host, store)
        broker_id = await log.commit(take_id)
        await host.workers.run(folders.claim, log.image.cluster_id, broker_id, log.image.revision)
    finally:
        await store.close()

"""Wires a broker together, starts it and stops it."""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Iterator

from ottla.broker.listeners import Listeners, format_address
from ottla.broker.services import Services
from ottla.broker.settings import Settings
from ottla.broker.topic_config import partition_config
from ottla.groups.coordinator import GroupConfig, GroupCoordinator
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.brokers import create_cluster, register_broker
from ottla.metadata.log import MetadataLog
from ottla.metadata.stores import sqlite
from ottla.replication import upkeep
from ottla.replication.replicas import Replicas
from ottla.storage.errors import DiskFailure, UnusableFolder
from ottla.storage.folders import DataFolders

logger = logging.getLogger(__name__)

_FLUSHES_AT_ONCE = 8


class Broker:
    """A running broker, as `run_broker` gives it."""

    def __init__(self, services: Services, listeners: Listeners) -> None:
        self.services = services
        self.listeners = listeners

    @property
    def addresses(self) -> list[str]:
        return [format_address(listener.host, listener.port) for listener in self.listeners.bound]

    async def wait_for_failure(self) -> None:
        """Returns if the broker can no longer be trusted. Leaving `run_broker` then raises the cause."""
        await self.services.tasks.failed.wait()


@contextlib.asynccontextmanager
async def run_broker(settings: Settings, host: Host) -> AsyncIterator[Broker]:
    """Serves until the block is left, then flushes. Whatever was taken is given back, also if the start fails."""
    tasks = Tasks()
    async with contextlib.AsyncExitStack() as stack:
        with _folder_errors():
            folders = DataFolders(host, tasks, settings.log_dirs)
            store = sqlite.SqliteStore(_store_path(host, folders), host.workers)
        metadata = MetadataLog(store)
        replicas = Replicas(host, tasks, settings.broker_id, folders, functools.partial(partition_config, settings))
        groups = GroupCoordinator(host, tasks, _group_config(settings))
        services = Services(host, tasks, settings, metadata, replicas, groups)
        listeners = Listeners(services)
        stack.callback(folders.unlock)
        stack.push_async_callback(store.close)
        stack.push_async_callback(tasks.close)
        stack.callback(replicas.close)
        stack.callback(groups.close)
        stack.callback(listeners.close)

        await listeners.bind()  # First, so that a taken port leaves no folder behind.
        with _folder_errors():
            folders.lock()
            await store.open()
            await metadata.catch_up()
            if folders.are_blank:
                await metadata.commit(lambda draft: create_cluster(draft, host.random))
            await host.workers.run(
                folders.claim, metadata.image.cluster_id, settings.broker_id, metadata.image.revision
            )
        endpoints = listeners.advertised()
        await metadata.commit(lambda draft: register_broker(draft, settings.broker_id, endpoints, settings.broker_rack))
        await services.apply_metadata()
        _start_rounds(services)
        await listeners.start()

        yield Broker(services, listeners)

        listeners.close()
        groups.close()
        await tasks.close()
        if tasks.failure is not None:  # Nothing more is written: a checkpoint would vouch for what is in doubt.
            raise tasks.failure
        if not await upkeep.checkpoint_all(host.clock, replicas, _FLUSHES_AT_ONCE):
            raise DiskFailure("some logs could not be checkpointed. The next start recovers them.")
        with contextlib.suppress(OSError):
            await host.workers.run(folders.record_revision, services.image.revision)


@contextlib.contextmanager
def _folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UnusableFolder(
            f"cannot use {error.filename or 'the data folder'}: {cause}. Mend that, or pass --data-dir."
        ) from error


def _store_path(host: Host, folders: DataFolders) -> str:
    """The store stays in the folder where it was made, whatever the order of log.dirs."""
    for folder in folders.folders:
        if host.disk.is_folder(folder.path) and sqlite.FILE_NAME in host.disk.list_folder(folder.path):
            return f"{folder.path}/{sqlite.FILE_NAME}"
    if not folders.are_blank:
        raise UnusableFolder(
            f"{', '.join(folder.path for folder in folders.folders)}: there is data but no {sqlite.FILE_NAME}, which "
            "lists the topics. Restore it, or add the folder that holds it to log.dirs."
        )
    return f"{folders.folders[0].path}/{sqlite.FILE_NAME}"


def _group_config(settings: Settings) -> GroupConfig:
    return GroupConfig(
        initial_rebalance_delay_ms=settings.group_initial_rebalance_delay_ms,
        min_session_timeout_ms=settings.group_min_session_timeout_ms,
        max_session_timeout_ms=settings.group_max_session_timeout_ms,
        max_size=settings.group_max_size,
        offset_metadata_max_bytes=settings.offset_metadata_max_bytes,
        commit_timeout_ms=settings.offsets_commit_timeout_ms,
    )


def _start_rounds(services: Services) -> None:
    settings, clock, replicas = services.settings, services.host.clock, services.replicas
    services.tasks.spawn(services.keep_applying_metadata())
    services.tasks.spawn(upkeep.keep_checkpointing(clock, replicas, settings.log_flush_offset_checkpoint_interval_ms))
    services.tasks.spawn(
        upkeep.keep_expiring(
            clock, replicas, settings.log_retention_check_interval_ms, settings.producer_id_expiration_ms
        )
    )

"""Wires a broker together, starts it and stops it."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ottla.broker.choose_store import choose_store
from ottla.broker.cluster_view import ClusterView
from ottla.broker.configs import cleaner_config, default_policy, group_config, partition_config, replication_config
from ottla.broker.controller import Controller
from ottla.broker.listeners import Listeners, listening_address
from ottla.broker.membership import Membership
from ottla.broker.security.reopening import check_still_protected
from ottla.broker.services import Services
from ottla.broker.settings import Settings
from ottla.groups.coordinator import GroupCoordinator
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.brokers import create_cluster, take_producer_ids
from ottla.metadata.changes import Draft
from ottla.metadata.store import Member, Store
from ottla.replication import upkeep
from ottla.replication.cleaning import keep_compacting
from ottla.replication.context import Context
from ottla.replication.replicas import Replicas
from ottla.storage.errors import DiskFailure, UnusableFolder
from ottla.storage.folders import DataFolders

if TYPE_CHECKING:
    from ottla.broker.metrics.monitor import Monitor

T = TypeVar("T")

_FLUSHES_AT_ONCE = 8


class Broker:
    """A running broker, as `run_broker` gives it."""

    def __init__(self, settings: Settings, host: Host, store: Store | None) -> None:
        self._settings, self._host, self._tasks = settings, host, Tasks()
        self._folders = DataFolders(host, self._tasks, settings.log_dirs)
        self._store = store or choose_store(settings, host, self._folders)
        self._context = Context(host, self._tasks, settings.broker_id, replication_config(settings))
        self._replicas = Replicas(self._context, self._folders, functools.partial(partition_config, settings))
        self._groups = GroupCoordinator(host, self._tasks, group_config(settings))
        self._view = ClusterView(self._store, self._replicas)
        self._membership = Membership(self._context, self._store, self._view, default_policy(settings))
        self._controller = Controller(self._context, settings, self._store, self._view, self._membership)
        self.services = Services(settings, self._view, self._replicas, self._groups)
        self.listeners = Listeners(self.services)
        self.monitor: Monitor | None = None

    @property
    def addresses(self) -> list[str]:
        return [listening_address(listener.host, listener.port) for listener in self.listeners.bound]

    async def wait_for_failure(self) -> None:
        """Returns if the broker can no longer be trusted. Leaving `run_broker` then raises the cause."""
        await self._tasks.failed.wait()

    async def _start(self) -> None:
        await self.listeners.bind()  # First, so that a taken port leaves no folder behind.
        if self._settings.metrics_port >= 0:
            from ottla.broker.metrics import monitor

            self.monitor = monitor.Monitor(self.services, self.listeners)
            await self.monitor.start()
        with _folder_errors():
            await self._register()
        await self._view.apply()  # Recovers the logs.
        self._tasks.spawn(self._view.keep_applying())
        self._tasks.spawn(upkeep.keep_reporting(self._replicas, self._view.commit))
        await self._create_initial_user()
        await self.listeners.start()

        def enter(draft: Draft) -> range:
            self._membership.enter(draft)
            return take_producer_ids(draft)  # Now, so that new producers can start while the store is away.

        self.services.transactions.producer_ids.give(await self._view.commit(enter))
        self._start_rounds()
        self._enter_phase(None)

    def _enter_phase(self, phase: str | None) -> None:
        if self.monitor is not None:
            self.monitor.phase = phase

    async def _register(self) -> None:
        settings, folders, log = self._settings, self._folders, self._view.log
        folders.lock()
        await self._store.open(self._on_store_change)
        await log.catch_up()
        if folders.are_blank:
            await log.commit(lambda draft: create_cluster(draft, self._host.random))
        folders.check(log.image.cluster_id, settings.broker_id, log.image.revision)
        check_still_protected(settings, log.image, self.listeners.ask_for_login)
        protocols = tuple((listener.name, listener.protocol) for listener in settings.listeners)
        member = Member(
            settings.broker_id, folders.identity, self.listeners.advertised(), settings.broker_rack, protocols
        )
        await self._membership.join(member)
        await self._host.workers.run(folders.claim, log.image.cluster_id, settings.broker_id, log.image.revision)
        await self._membership.register(member, folders.clean_epoch if self._has_every_trusted_log() else None)

    async def _create_initial_user(self) -> None:
        """Any broker commits to the store itself, so this needs no other broker, and no login."""
        name, password = self._settings.initial_user_name, self._settings.initial_user_password
        passwords = self.services.passwords
        if name and password and not passwords.knows(name):
            await self._view.commit(await passwords.rule_to_create(name, password))

    def _has_every_trusted_log(self) -> bool:
        """A clean stop vouches for nothing if someone has removed a partition's folder since."""
        return all(
            self._folders.holds((topic.topic_id, index))
            for topic in self._view.log.image.topics.values()
            for index, state in enumerate(topic.partitions)
            if self._settings.broker_id in state.isr + state.eligible
        )

    def _on_store_change(self) -> None:
        self._membership.store_changed.set()
        self._controller.has_news.set()

    def _start_rounds(self) -> None:
        settings, clock, replicas = self._settings, self._host.clock, self._replicas
        rounds = [
            self._membership.keep_following(),
            self._controller.keep_watch(),
            self._controller.keep_showing(),
            self.services.transactions.keep_expiring_ids(),
            upkeep.keep_reviewing_isrs(replicas),
            keep_compacting(replicas, cleaner_config(settings)),
            upkeep.keep_checkpointing(clock, replicas, settings.log_flush_offset_checkpoint_interval_ms),
            upkeep.keep_expiring(
                clock.calendar, replicas, settings.log_retention_check_interval_ms, settings.producer_id_expiration_ms
            ),
        ]
        if settings.auto_leader_rebalance_enable:
            rounds.append(self._controller.keep_leaders_preferred())
        for work in rounds:
            self._tasks.spawn(work)

    async def _stop(self) -> None:
        self._enter_phase("stopping")
        if self._settings.controlled_shutdown_enable and self._tasks.failure is None:
            await self._unless_failing(self._membership.leave())
        self._stop_serving()
        await self._tasks.close()
        if self._tasks.failure is not None:  # Nothing more is written: a checkpoint would vouch for what is in doubt.
            raise self._tasks.failure
        if not await upkeep.checkpoint_all(self._host.clock, self._replicas, _FLUSHES_AT_ONCE):
            raise DiskFailure("some logs could not be checkpointed. The next start recovers them.")
        await upkeep.clear_away_compaction(self._host.clock, self._replicas)
        is_whole = not any(map(self._replicas.is_offline, self._replicas.partitions))
        with contextlib.suppress(OSError):  # The next start is then taken for one after a crash, which is safe.
            clean_epoch = self._context.broker_epoch if is_whole else None
            await self._host.workers.run(self._folders.record_revision, self._view.image.revision, clean_epoch)

    def _stop_serving(self) -> None:
        self.listeners.close()
        for coordinator in self._view.coordinators.values():
            coordinator.close()

    async def _unless_failing(self, work: Awaitable[T]) -> None:
        """Awaits what depends on the broker's tasks, and so would wait for ever if one of them failed."""
        working, failing = asyncio.ensure_future(work), asyncio.ensure_future(self.wait_for_failure())
        try:
            await asyncio.wait([working, failing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            failing.cancel()
            await asyncio.wait([working, failing])
        if not working.cancelled():
            working.result()
        if self._tasks.failure is not None:
            raise self._tasks.failure

    async def _release(self) -> None:
        self._stop_serving()
        if self.monitor is not None:
            self.monitor.close()
        self._replicas.close()
        try:
            await self._tasks.close()
            await self._store.close()
        finally:
            self._folders.unlock()


@contextlib.asynccontextmanager
async def run_broker(settings: Settings, host: Host, store: Store | None = None) -> AsyncIterator[Broker]:
    """Serves until the block is left, then hands over and flushes. Whatever was taken is given back in any case."""
    with _folder_errors():
        broker = Broker(settings, host, store)
    try:
        await broker._unless_failing(broker._start())
        yield broker
        await broker._stop()
    finally:
        await broker._release()


@contextlib.contextmanager
def _folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise UnusableFolder(
            f"cannot use {error.filename or 'the data folder'}: {cause}. Mend that, or pass --data-dir."
        ) from error

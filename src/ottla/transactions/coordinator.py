# cython: boundscheck=True, wraparound=True
"""The broker's way in to transactions: keeps a shard for each partition that it leads, and routes requests to them."""

import functools
from collections.abc import Awaitable, Callable, Mapping

from ottla.metadata.image import ClusterImage
from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.offsets_topic import is_storable, partition_for
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.transactions import rules
from ottla.transactions.admission import Admission, Errors
from ottla.transactions.config import TransactionConfig
from ottla.transactions.courier import Courier
from ottla.transactions.marking import AppendMarker, Marking
from ottla.transactions.producer_ids import OutOfProducerIds, ProducerIds
from ottla.transactions.shard import Rule, Shard
from ottla.transactions.state import ONGOING, PREPARED, TopicPartition, Transaction


class TransactionCoordinator:
    def __init__(
        self,
        replicas: Replicas,
        config: TransactionConfig,
        producer_ids: ProducerIds,
        append_marker: AppendMarker,
        refresh_metadata: Callable[[], Awaitable[None]],
    ) -> None:
        self._context, self._config = replicas.context, config
        self._clock, self._now_ms = replicas.context.clock, replicas.context.clock.now_ms
        self.producer_ids = producer_ids
        self.admission = Admission(self._context, self.add, self.add_at_once)
        self.marking = Marking(replicas, self.admission.tickets, append_marker)
        self._courier = Courier(self._context, self.marking, refresh_metadata)
        self._shards: dict[int, Shard] = {}
        self._shard_count = 0
        self._shard = functools.lru_cache(1024)(self._find_shard)

    @property
    def shards(self) -> list[Shard]:
        return list(self._shards.values())

    def follow(self, image: ClusterImage, led: Mapping[int, Partition]) -> None:
        """Takes a new image, and the partitions of __transaction_state that this broker leads in it."""
        self._shard.cache_clear()
        self._shard_count = len(image.topics[TRANSACTIONS_TOPIC].partitions) if led else 0
        for index, shard in list(self._shards.items()):
            if shard.partition is not led.get(index) or not shard.journal.is_current:
                self._shards.pop(index).close()
        for index, partition in led.items():
            if index not in self._shards:
                self._shards[index] = Shard(self._context, partition, self._courier)

    def close(self) -> None:
        self._shard.cache_clear()
        while self._shards:
            self._shards.popitem()[1].close()
        self.admission.peers.close()
        self._courier.peers.close()

    async def keep_expiring_ids(self) -> None:
        while True:
            await self._clock.calendar.sleep(self._config.expiry_interval_ms)
            for shard in list(self._shards.values()):
                await shard.expire_ids(self._config.id_expiration_ms)

    async def init_producer(self, transactional_id: str, claimed: Identity, timeout_ms: int) -> Identity:
        if not 0 < timeout_ms <= self._config.max_timeout_ms:
            message = f"transaction.timeout.ms must be from 1 to {self._config.max_timeout_ms}."
            raise Refusal(ErrorCode.INVALID_TRANSACTION_TIMEOUT, message)

        def initialise(stored: Transaction | None) -> Transaction:
            if stored is None and sum(len(one.transactions) for one in self._shards.values()) >= self._config.max_ids:
                raise Refusal(ErrorCode.POLICY_VIOLATION, "max.transactional.ids is reached. Reuse an id, or raise it.")
            return rules.init_producer(stored, claimed, timeout_ms, self._clock.now_ms(), self.producer_ids.take)

        transaction = await self._apply(transactional_id, initialise)
        if transaction.status in PREPARED:
            raise rules.StillFinishing
        return transaction.producer

    async def end(self, transactional_id: str, producer: Identity, commits: bool, renews_epoch: bool) -> Identity:
        """Returns once the decision is committed, with who the producer is from now on. The markers follow."""
        return (await self._apply(transactional_id, self._ending(producer, commits, renews_epoch))).successor

    def end_at_once(
        self, transactional_id: str, producer: Identity, commits: bool, renews_epoch: bool
    ) -> Identity | None:
        """`end`, if that succeeds without a wait. Otherwise None."""
        transaction = self._apply_at_once(transactional_id, self._ending(producer, commits, renews_epoch))
        return None if transaction is None else transaction.successor

    def _ending(self, producer: Identity, commits: bool, renews_epoch: bool) -> Rule:
        if renews_epoch:
            new_id = self.producer_ids.take
            return lambda stored: rules.end_with_new_epoch(stored, producer, commits, self._now_ms(), new_id)
        return lambda stored: rules.end(stored, producer, commits, self._now_ms())

    async def add(
        self, transactional_id: str, producer: Identity, wanted: list[TopicPartition], version: int | None
    ) -> Errors:
        """Returns the partitions that are not in the transaction. With no `transaction.version`, it only checks."""
        if unknown := self.unknown(wanted):
            errors = dict.fromkeys(wanted, ErrorCode.OPERATION_NOT_ATTEMPTED)
            return errors | dict.fromkeys(unknown, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        try:
            transaction = await self._apply(transactional_id, self._adding(producer, wanted, version))
        except Refusal as refusal:
            return dict.fromkeys(wanted, refusal.code)
        return dict.fromkeys(_left_out(transaction, wanted), ErrorCode.TRANSACTION_ABORTABLE)

    def add_at_once(
        self, transactional_id: str, producer: Identity, wanted: list[TopicPartition], version: int | None
    ) -> bool:
        """`add` for partitions that are known to exist, and True, if that succeeds for them all without a wait."""
        transaction = self._apply_at_once(transactional_id, self._adding(producer, wanted, version))
        return transaction is not None and (version is not None or _has_all(transaction, wanted))

    def _adding(self, producer: Identity, wanted: list[TopicPartition], version: int | None) -> Rule:
        if version is None:
            return lambda stored: rules.ready_for(stored, producer)
        return lambda stored: rules.add_partitions(stored, producer, wanted, version, self._now_ms())

    def unknown(self, wanted: list[TopicPartition]) -> list[TopicPartition]:
        topics = self._context.image.topics
        return [(t, i) for t, i in wanted if t not in topics or not 0 <= i < len(topics[t].partitions)]

    async def describe(self, transactional_id: str) -> Transaction:
        found = await self._shard(transactional_id).read(lambda transactions: transactions.get(transactional_id))
        if found is None:
            raise Refusal(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND, "There is no such transactional id.")
        return found

    async def describe_all(self) -> dict[str, Transaction]:
        """Every shard's, or a refusal: a part would pass for the whole."""
        found: dict[str, Transaction] = {}
        for shard in list(self._shards.values()):
            try:
                found |= await shard.read(dict)
            except Refusal as refusal:
                if refusal.code != ErrorCode.NOT_COORDINATOR:  # Those that have moved are another's to list.
                    raise
        return found

    async def _apply(self, transactional_id: str, rule: Rule) -> Transaction:
        while True:
            try:
                return await self._shard(transactional_id).apply(transactional_id, rule)
            except OutOfProducerIds:
                await self.producer_ids.refill()

    def _apply_at_once(self, transactional_id: str, rule: Rule) -> Transaction | None:
        try:
            shard = self._shard(transactional_id)
        except Refusal:
            return None
        return shard.apply_at_once(transactional_id, rule)

    def _find_shard(self, transactional_id: str) -> Shard:
        if not transactional_id or not is_storable(transactional_id):
            raise Refusal(ErrorCode.INVALID_REQUEST, "The transactional id is empty or too long.")
        shard = self._shards.get(partition_for(transactional_id, self._shard_count)) if self._shards else None
        if shard is None:
            raise Refusal(ErrorCode.NOT_COORDINATOR, "This broker does not coordinate the transactional id.")
        return shard


def _has_all(transaction: Transaction, wanted: list[TopicPartition]) -> bool:
    is_same = transaction.status is ONGOING and transaction.partitions == tuple(wanted)
    return is_same or not _left_out(transaction, wanted)


def _left_out(transaction: Transaction, wanted: list[TopicPartition]) -> set[TopicPartition]:
    return set(wanted).difference(transaction.partitions if transaction.status is ONGOING else ())

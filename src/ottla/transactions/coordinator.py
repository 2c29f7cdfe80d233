"""The broker's way in to transactions: keeps a shard for each partition that it leads, and routes requests to them."""

from collections.abc import Awaitable, Callable, Iterator, Mapping

from ottla.metadata.image import ClusterImage
from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_partitions_to_txn import (
    AddedPartitionResult,
    AddedTopicResult,
    Addition,
    AdditionResult,
)
from ottla.protocol.messages.write_txn_markers import MarkerResult, WantedMarker
from ottla.protocol.offsets_topic import is_storable, partition_for
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.transactions import rules
from ottla.transactions.admission import Admission
from ottla.transactions.config import TransactionConfig
from ottla.transactions.courier import Courier
from ottla.transactions.marking import AppendMarker, write_marker
from ottla.transactions.producer_ids import OutOfProducerIds, ProducerIds
from ottla.transactions.shard import Rule, Shard
from ottla.transactions.state import EPOCH_PER_TRANSACTION, PREPARED, Status, TopicPartition, Transaction, by_topic


class TransactionCoordinator:
    def __init__(
        self,
        replicas: Replicas,
        config: TransactionConfig,
        producer_ids: ProducerIds,
        append_marker: AppendMarker,
        refresh_metadata: Callable[[], Awaitable[None]],
    ) -> None:
        self._replicas, self._context, self._config = replicas, replicas.context, config
        self._clock = replicas.context.clock
        self._append_marker = append_marker
        self.producer_ids = producer_ids
        self.admission = Admission(self._context, self.add_for_leader)
        self._courier = Courier(self._context, self.write_marker, refresh_metadata)
        self._shards: dict[int, Shard] = {}
        self._shard_count = 0

    def follow(self, image: ClusterImage, led: Mapping[int, Partition]) -> None:
        """Takes a new image, and the partitions of __transaction_state that this broker leads in it."""
        self._shard_count = len(image.topics[TRANSACTIONS_TOPIC].partitions) if led else 0
        for index, shard in list(self._shards.items()):
            if shard.partition is not led.get(index) or not shard.journal.is_current:
                self._shards.pop(index).close()
        for index, partition in led.items():
            if index not in self._shards:
                self._shards[index] = Shard(self._context, partition, self._courier)

    def close(self) -> None:
        while self._shards:
            self._shards.popitem()[1].close()
        self.admission.peers.close()
        self._courier.peers.close()

    async def keep_expiring_ids(self) -> None:
        while True:
            await self._clock.sleep(self._config.expiry_interval_ms)
            for shard in list(self._shards.values()):
                await shard.expire_ids(self._config.id_expiration_ms)

    async def init_producer(self, transactional_id: str, claimed: Identity, timeout_ms: int) -> Identity:
        if not 0 < timeout_ms <= self._config.max_timeout_ms:
            message = f"transaction.timeout.ms must be from 1 to {self._config.max_timeout_ms}."
            raise Refusal(ErrorCode.INVALID_TRANSACTION_TIMEOUT, message)
        transaction = await self._apply(
            transactional_id,
            lambda stored: rules.init_producer(
                stored, claimed, timeout_ms, self._clock.now_ms(), self.producer_ids.take
            ),
        )
        if transaction.status in PREPARED:
            raise rules.StillFinishing
        return transaction.producer

    async def end(self, transactional_id: str, producer: Identity, commits: bool, *, renews_epoch: bool) -> Identity:
        """Returns once the decision is committed, with who the producer is from now on. The markers follow."""

        def rule(stored: Transaction | None) -> Transaction:
            if renews_epoch:
                return rules.end_with_new_epoch(stored, producer, commits, self._clock.now_ms(), self.producer_ids.take)
            return rules.end(stored, producer, commits, self._clock.now_ms())

        return (await self._apply(transactional_id, rule)).successor

    async def add_for_producer(self, addition: Addition) -> AdditionResult:
        """The older flow, in which the producer adds a partition before it writes there."""
        return await self._add(addition, version=0)

    async def add_for_leader(self, addition: Addition) -> AdditionResult:
        """A leader holds a write until this answers. Were it to trust a deposed coordinator, the write would hang."""
        return await self._add(addition, version=EPOCH_PER_TRANSACTION)

    async def _add(self, addition: Addition, version: int) -> AdditionResult:
        producer = Identity(addition.producer_id, addition.producer_epoch)
        wanted = list(dict.fromkeys((topic.name, index) for topic in addition.topics for index in topic.partitions))
        unknown = dict.fromkeys(self._unknown(wanted), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        if unknown:
            return _result(addition, dict.fromkeys(wanted, ErrorCode.OPERATION_NOT_ATTEMPTED) | unknown)

        def rule(stored: Transaction | None) -> Transaction:
            if addition.verify_only:
                return rules.ready_for(stored, producer)
            return rules.add_partitions(stored, producer, wanted, version, self._clock.now_ms())

        try:
            transaction = await self._apply(addition.transactional_id, rule, proves_leadership=version > 0)
        except Refusal as refusal:
            return _result(addition, dict.fromkeys(wanted, refusal.code))
        added = set(transaction.partitions) if transaction.status is Status.ONGOING else set()
        return _result(
            addition, {one: ErrorCode.NONE if one in added else ErrorCode.TRANSACTION_ABORTABLE for one in wanted}
        )

    def _unknown(self, partitions: list[TopicPartition]) -> Iterator[TopicPartition]:
        topics = self._context.image.topics
        return ((name, i) for name, i in partitions if name not in topics or not 0 <= i < len(topics[name].partitions))

    async def write_marker(self, wanted: WantedMarker) -> MarkerResult:
        return await write_marker(self._replicas, self.admission.tickets, self._append_marker, wanted)

    async def describe(self, transactional_id: str) -> Transaction:
        def rule(stored: Transaction | None) -> Transaction:
            if stored is None:
                raise Refusal(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND, "There is no such transactional id.")
            return stored

        return await self._apply(transactional_id, rule)

    async def describe_all(self) -> dict[str, Transaction]:
        """Every shard's, or a refusal: a part would pass for the whole."""
        found: dict[str, Transaction] = {}
        for shard in list(self._shards.values()):
            try:
                shard.journal.check_ready()
                transactions = dict(shard.transactions)
                await shard.journal.commit()
                found |= transactions
            except Refusal as refusal:
                if refusal.code != ErrorCode.NOT_COORDINATOR:  # Those that have moved are another's to list.
                    raise
        return found

    async def _apply(self, transactional_id: str, rule: Rule, *, proves_leadership: bool = False) -> Transaction:
        if not transactional_id or not is_storable(transactional_id):
            raise Refusal(ErrorCode.INVALID_REQUEST, "The transactional id is empty or too long.")
        while True:
            shard = self._shards.get(partition_for(transactional_id, self._shard_count)) if self._shards else None
            if shard is None:
                raise Refusal(ErrorCode.NOT_COORDINATOR, "This broker does not coordinate the transactional id.")
            try:
                return await shard.apply(transactional_id, rule, proves_leadership=proves_leadership)
            except OutOfProducerIds:
                await self.producer_ids.refill()


def _result(addition: Addition, codes: dict[TopicPartition, ErrorCode]) -> AdditionResult:
    topics = [
        AddedTopicResult(name, [AddedPartitionResult(index, codes[name, index]) for index in indexes])
        for name, indexes in by_topic(codes)
    ]
    return AdditionResult(addition.transactional_id, topics)

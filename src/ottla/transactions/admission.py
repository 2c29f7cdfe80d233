"""A leader's part in beginning a transaction: the first write waits for the coordinator's word (KIP-890).

A write that the coordinator does not know of would never get a marker, and would hold back every reader for good.
"""

from collections.abc import Awaitable, Callable, Sequence

from ottla.metadata.image import NO_BROKER
from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.net.channel import ChannelClosed
from ottla.protocol.apis import ADD_PARTITIONS_TO_TXN
from ottla.protocol.batch import BatchHeader
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_partitions_to_txn import (
    AddedTopic,
    Addition,
    AdditionResult,
    AddPartitionsToTxnRequest,
)
from ottla.protocol.offsets_topic import partition_for
from ottla.replication.context import Context
from ottla.replication.partition import Partition
from ottla.replication.peers import Peers
from ottla.storage.folders import PartitionKey
from ottla.transactions.shard import COMMIT_TIMEOUT_MS, PATIENCE_MS
from ottla.transactions.state import TopicPartition, by_topic
from ottla.transactions.tickets import Ticket, Tickets

_MAX_QUESTIONS = 3
_MAX_FIRST_BATCHES = 10_000
_MESSAGES = {
    ErrorCode.TRANSACTION_ABORTABLE: "The partition is not in an open transaction of this producer.",
    ErrorCode.INVALID_PRODUCER_EPOCH: "The producer has been replaced, or its transaction has timed out.",
    ErrorCode.INVALID_PRODUCER_ID_MAPPING: "The producer does not have this transactional id, which may have expired.",
}


def is_open(partition: Partition, producer: Identity) -> bool:
    """Whether a write continues a transaction here, and so needs no question."""
    known = partition.log.producers.get(producer.producer_id)
    return known is not None and known.transaction_start_offset >= 0 and known.epoch == producer.epoch


class Admission:
    def __init__(self, context: Context, add_here: Callable[[Addition], Awaitable[AdditionResult]]) -> None:
        self._context, self._add_here = context, add_here
        self.peers = Peers(context)
        self.tickets = Tickets()
        self._first_batches: dict[tuple[PartitionKey, Identity], int] = {}  # Their sequences, oldest first.

    async def admit(
        self, transactional_id: str, producer: Identity, partitions: Sequence[Partition], *, adds: bool
    ) -> dict[Partition, Refusal]:
        """Returns the partitions that must not take the write. The others must get it before the next `await`.

        With `adds`, the partitions join the transaction. Otherwise the producer must have added them.
        COORDINATOR_NOT_AVAILABLE stands for whatever may pass.
        """
        refusals: dict[Partition, Refusal] = {}
        tickets: dict[Partition, Ticket] = {}
        try:
            for questions_left in range(_MAX_QUESTIONS, -1, -1):
                asking = []
                for partition in dict.fromkeys(partitions):
                    if partition in refusals or is_open(partition, producer):
                        continue
                    try:
                        _check_locally(partition, producer)
                        if (ticket := tickets.get(partition)) is None or not ticket.is_good:
                            if not questions_left:
                                raise _refusal(ErrorCode.CONCURRENT_TRANSACTIONS)
                            if ticket is not None:
                                self.tickets.give_back(ticket)
                            tickets[partition] = self.tickets.take(partition, producer.producer_id)
                            asking.append(partition)
                    except Refusal as refusal:
                        refusals[partition] = refusal
                if not asking:
                    break
                refusals |= await self._ask(transactional_id, producer, asking, adds)
        finally:
            for ticket in tickets.values():
                self.tickets.give_back(ticket)
        return refusals

    async def _ask(
        self, transactional_id: str, producer: Identity, partitions: list[Partition], adds: bool
    ) -> dict[Partition, Refusal]:
        named = {(partition.topic, partition.index): partition for partition in partitions}
        topics = [AddedTopic(*topic) for topic in by_topic(sorted(named))]
        codes: dict[TopicPartition, int] = {
            (topic.name, one.partition_index): one.partition_error_code
            for result in await self._call(Addition(transactional_id, *producer, not adds, topics))
            for topic in result.topic_results
            for one in topic.results_by_partition
        }
        verdicts = ((partition, codes.get(name, ErrorCode.NETWORK_EXCEPTION)) for name, partition in named.items())
        return {partition: _refusal(code) for partition, code in verdicts if code}

    async def _call(self, addition: Addition) -> list[AdditionResult]:
        """Empty if no coordinator answers."""
        if (topic := self._context.image.topics.get(TRANSACTIONS_TOPIC)) is None:
            return []
        leader = topic.partitions[partition_for(addition.transactional_id, len(topic.partitions))].leader
        if leader == self._context.broker_id:
            return [await self._add_here(addition)]
        if leader == NO_BROKER:
            return []
        try:
            request, timeout_ms = AddPartitionsToTxnRequest([addition]), COMMIT_TIMEOUT_MS + 2 * PATIENCE_MS
            return (await self.peers.call(leader, ADD_PARTITIONS_TO_TXN, request, timeout_ms)).results_by_transaction
        except ChannelClosed:
            return []

    def check_order(self, partition: Partition, header: BatchHeader, refusal: Refusal | None) -> None:
        """Raises the refusal, if there is one, and then lets no later batch in before the refused one.

        The log cannot see to that: it takes any sequence from a producer that it does not know.
        """
        key = (partition.key, Identity(header.producer_id, header.producer_epoch))
        first = min(self._first_batches.pop(key, header.base_sequence), header.base_sequence)
        if partition.log.producers.get(header.producer_id) is None:
            if refusal is None and first < header.base_sequence:
                message = f"Producer {header.producer_id} sent sequence {header.base_sequence} where {first} was due."
                refusal = Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
            if refusal is not None:
                self._first_batches[key] = first
                if len(self._first_batches) > _MAX_FIRST_BATCHES:
                    del self._first_batches[next(iter(self._first_batches))]
        if refusal is not None:
            raise refusal


def _check_locally(partition: Partition, producer: Identity) -> None:
    partition.check_role()
    known = partition.log.producers.get(producer.producer_id)
    if known is not None and known.epoch > producer.epoch:
        raise _refusal(ErrorCode.INVALID_PRODUCER_EPOCH)


def _refusal(code: int) -> Refusal:
    verdict = ErrorCode.INVALID_PRODUCER_EPOCH if code == ErrorCode.PRODUCER_FENCED else ErrorCode(code)
    if verdict in _MESSAGES:
        return Refusal(verdict, _MESSAGES[verdict])
    message = f"The transaction's coordinator has not confirmed the write: {verdict.name}."
    return Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)

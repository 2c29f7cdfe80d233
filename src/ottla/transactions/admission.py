"""A leader's part in beginning a transaction: the first write waits for the coordinator's word (KIP-890).

A write that the coordinator does not know of would never get a marker, and would hold back every reader for good.
"""

import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence

from ottla.metadata.image import NO_BROKER
from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.net.channel import ChannelClosed
from ottla.protocol.apis import ADD_PARTITIONS_TO_TXN
from ottla.protocol.batch import BatchHeader
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, Addition, AddPartitionsToTxnRequest
from ottla.protocol.offsets_topic import partition_for
from ottla.replication.context import Context
from ottla.replication.partition import Partition
from ottla.replication.peers import Peers
from ottla.storage.folders import PartitionKey
from ottla.transactions.shard import COMMIT_TIMEOUT_MS, PATIENCE_MS
from ottla.transactions.state import EPOCH_PER_TRANSACTION, TopicPartition, by_topic
from ottla.transactions.tickets import Ticket, Tickets

_MAX_QUESTIONS = 3
_QUESTION_TIMEOUT_MS = COMMIT_TIMEOUT_MS + 2 * PATIENCE_MS
_MAX_FIRST_BATCHES = 10_000
_FENCED = (ErrorCode.INVALID_PRODUCER_EPOCH, "The producer has been replaced, or its transaction has timed out.")
# What the producer is told for each of the coordinator's answers that asking again will not change.
_VERDICTS: dict[int, tuple[ErrorCode, str]] = {
    ErrorCode.INVALID_PRODUCER_EPOCH: _FENCED,
    ErrorCode.PRODUCER_FENCED: _FENCED,
    ErrorCode.INVALID_REQUEST: (ErrorCode.INVALID_REQUEST, "The transactional id is empty or too long."),
    ErrorCode.INVALID_PRODUCER_ID_MAPPING: (
        ErrorCode.INVALID_PRODUCER_ID_MAPPING,
        "The producer does not have this transactional id, which may have expired.",
    ),
    ErrorCode.TRANSACTION_ABORTABLE: (
        ErrorCode.TRANSACTION_ABORTABLE,
        "The partition is not in an open transaction of this producer.",
    ),
    ErrorCode.MESSAGE_TOO_LARGE: (
        ErrorCode.TRANSACTION_ABORTABLE,
        f"The transaction's list of partitions would exceed max.message.bytes of {TRANSACTIONS_TOPIC}.",
    ),
}

Errors = Mapping[TopicPartition, int]  # Only of the partitions that have one.
AddHere = Callable[[str, Identity, list[TopicPartition], int | None], Awaitable[Errors]]
AddAtOnce = Callable[[str, Identity, list[TopicPartition], int | None], bool]


class Admission:
    def __init__(self, context: Context, add_here: AddHere, add_at_once: AddAtOnce) -> None:
        self._context, self._add_here, self._add_at_once = context, add_here, add_at_once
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
                asking: dict[TopicPartition, Partition] = {}
                for partition in dict.fromkeys(partitions):
                    if partition in refusals or partition.log.producers.is_in_transaction(*producer):
                        continue
                    try:
                        _check_locally(partition, producer)
                        if (ticket := tickets.get(partition)) is None or not ticket.is_good:
                            if not questions_left:
                                raise _refusal(ErrorCode.CONCURRENT_TRANSACTIONS)
                            if ticket is not None:
                                self.tickets.give_back(ticket)
                            tickets[partition] = self.tickets.take(partition, producer.producer_id)
                            asking[partition.topic, partition.index] = partition
                    except Refusal as refusal:
                        refusals[partition] = refusal
                if not asking:
                    break
                for name, code in (await self._ask(transactional_id, producer, list(asking), adds)).items():
                    refusals[asking[name]] = _refusal(code)
        finally:
            for ticket in tickets.values():
                self.tickets.give_back(ticket)
        return refusals

    def admit_at_once(
        self, transactional_id: str, producer: Identity, partitions: Sequence[Partition], adds: bool
    ) -> bool:
        """`admit`, and True, if all are admitted without a wait. No marker can overtake then, so it takes no ticket.

        The partitions are led here. One that has seen a later epoch of the producer refuses the append itself.
        """
        wanted = []
        for partition in partitions:
            wanted.append((partition.topic, partition.index))
        return self._add_at_once(transactional_id, producer, wanted, EPOCH_PER_TRANSACTION if adds else None)

    async def _ask(self, transactional_id: str, producer: Identity, wanted: list[TopicPartition], adds: bool) -> Errors:
        topic = self._context.image.topics.get(TRANSACTIONS_TOPIC)
        leader = topic.partitions[partition_for(transactional_id, len(topic.partitions))].leader if topic else NO_BROKER
        if leader == self._context.broker_id:
            return await self._add_here(transactional_id, producer, wanted, EPOCH_PER_TRANSACTION if adds else None)
        codes: dict[TopicPartition, int] = dict.fromkeys(wanted, ErrorCode.NETWORK_EXCEPTION)
        if leader != NO_BROKER:
            topics = [AddedTopic(*topic) for topic in by_topic(sorted(wanted))]
            request = AddPartitionsToTxnRequest([Addition(transactional_id, *producer, not adds, topics)])
            with contextlib.suppress(ChannelClosed):
                response = await self.peers.call(leader, ADD_PARTITIONS_TO_TXN, request, _QUESTION_TIMEOUT_MS)
                codes |= {
                    (added.name, one.partition_index): one.partition_error_code
                    for result in response.results_by_transaction
                    for added in result.topic_results
                    for one in added.results_by_partition
                }
        return {name: codes[name] for name in wanted if codes[name]}

    def check_order(self, partition: Partition, header: BatchHeader, refusal: Refusal | None) -> None:
        """Raises the refusal, if there is one, and then lets no later batch in before the refused one.

        The log cannot see to that: it takes any sequence from a producer that it does not know.
        """
        if refusal is None and not self._first_batches:
            return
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
    if code in _VERDICTS:
        return Refusal(*_VERDICTS[code])
    message = f"The transaction's coordinator has not confirmed the write: {ErrorCode(code).name}."
    return Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)

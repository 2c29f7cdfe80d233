"""What a coordinator knows of one transactional id, and the record that holds it."""

import enum
import functools
from collections.abc import Iterable

import msgspec

from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.transactions_topic import PartitionsSchema, TransactionLogValue

TopicPartition = tuple[str, int]

# The `transaction.version` from which each transaction has an epoch of its own (KIP-890).
EPOCH_PER_TRANSACTION = 2
_MAX_REMEMBERED_PARTITIONS = 64


class Status(enum.IntEnum):
    """Numbered as in the log. Ottla never writes the last two, but clients may name them."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5
    DEAD = 6
    PREPARE_EPOCH_FENCE = 7

    @property
    def title(self) -> str:
        return self.name.title().replace("_", "")


EMPTY, ONGOING = Status.EMPTY, Status.ONGOING  # An enum's attribute takes far longer to look up.
PREPARED = (Status.PREPARE_COMMIT, Status.PREPARE_ABORT)
COMMITTED = (Status.PREPARE_COMMIT, Status.COMPLETE_COMMIT)
AT_REST = (Status.EMPTY, Status.COMPLETE_COMMIT, Status.COMPLETE_ABORT)


class Transaction(msgspec.Struct, frozen=True, gc=False):
    producer: Identity
    timeout_ms: int
    updated_ms: int
    status: Status = Status.EMPTY
    partitions: tuple[TopicPartition, ...] = ()  # In order.
    started_ms: int = -1
    version: int = 0  # The `transaction.version` that the producer follows.
    # Who the producer was before it last asked for a new epoch. It may not have got the answer, and ask again.
    previous: Identity = NOBODY
    next_producer_id: int = -1  # Takes over once this transaction is complete, when the epochs have run out.

    @property
    def successor(self) -> Identity:
        """Who the producer is in its next transaction."""
        return self.producer if self.next_producer_id < 0 else Identity(self.next_producer_id, 0)


def by_topic(partitions: Iterable[TopicPartition]) -> list[tuple[str, list[int]]]:
    """One entry for each run of a topic's partitions."""
    runs: list[tuple[str, list[int]]] = []
    last_topic = None
    for topic, index in partitions:
        if topic != last_topic:
            last_topic, indexes = topic, [index]
            runs.append((topic, indexes))
        else:
            indexes.append(index)
    return runs


def to_value(transaction: Transaction) -> TransactionLogValue:
    """The value may share its list of topics with others."""
    producer, previous, partitions = transaction.producer, transaction.previous, transaction.partitions
    if not partitions:
        topics: list[PartitionsSchema] | None = None if transaction.status is EMPTY else []
    else:
        topics = (_remembered_topics if len(partitions) <= _MAX_REMEMBERED_PARTITIONS else _topics)(partitions)
    return TransactionLogValue(
        producer.producer_id,
        previous.producer_id,
        transaction.next_producer_id,
        producer.epoch,
        transaction.timeout_ms,
        transaction.status,
        topics,
        transaction.updated_ms,
        transaction.started_ms,
        transaction.version,
        previous.epoch,
    )


def _topics(partitions: tuple[TopicPartition, ...]) -> list[PartitionsSchema]:
    return [PartitionsSchema(*topic) for topic in by_topic(partitions)]


_remembered_topics = functools.lru_cache(256)(_topics)  # A producer's transactions are much alike.


def from_value(value: TransactionLogValue) -> Transaction:
    if not Status.EMPTY <= value.transaction_status <= Status.COMPLETE_ABORT:
        raise MalformedMessage(f"a transaction has the unknown status {value.transaction_status}")
    topics = value.transaction_partitions or []
    return Transaction(
        producer=Identity(value.producer_id, value.producer_epoch),
        timeout_ms=value.transaction_timeout_ms,
        updated_ms=value.transaction_last_update_timestamp_ms,
        status=Status(value.transaction_status),
        partitions=tuple(sorted((topic.topic, index) for topic in topics for index in topic.partition_ids)),
        started_ms=value.transaction_start_timestamp_ms,
        version=value.client_transaction_version,
        previous=Identity(value.previous_producer_id, value.previous_producer_epoch),
        next_producer_id=value.next_producer_id,
    )

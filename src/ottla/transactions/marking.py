# cython: boundscheck=True, wraparound=True
"""A leader's part in ending a transaction: it writes the marker, unless that is stale."""

from collections.abc import Callable

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker
from ottla.protocol.messages.write_txn_markers import (
    MarkedPartitionResult,
    MarkedTopicResult,
    MarkerResult,
    WantedMarker,
)
from ottla.replication.partition import ACKS_ALL, Partition
from ottla.replication.replicas import Replicas
from ottla.storage.producers import Producer
from ottla.transactions.state import EPOCH_PER_TRANSACTION, TopicPartition
from ottla.transactions.tickets import Tickets

MARKER_TIMEOUT_MS = 5000

# Appends a marker and returns the offset after it. The group coordinator appends to its own partitions.
AppendMarker = Callable[[Partition, Marker], int]


class Marking:
    def __init__(self, replicas: Replicas, tickets: Tickets, append: AppendMarker) -> None:
        self._replicas, self._tickets, self._append = replicas, tickets, append

    async def write(self, wanted: WantedMarker) -> MarkerResult:
        """Answers for each partition once its marker is committed."""
        marker = Marker(wanted.producer_id, wanted.producer_epoch, wanted.coordinator_epoch, wanted.transaction_result)
        answer, waits = MarkerResult(wanted.producer_id), []
        for topic in wanted.topics:
            answer.topics.append(marked := MarkedTopicResult(topic.name))
            for index in dict.fromkeys(topic.partition_indexes):
                marked.partitions.append(result := MarkedPartitionResult(index))
                try:
                    partition = self._replicas.get(topic.name, index)
                    end_offset = self._mark(partition, marker, wanted.transaction_version)
                except Refusal as refusal:
                    result.error_code = refusal.code
                    continue
                if not partition.is_acknowledged(end_offset, ACKS_ALL):
                    waits.append((result, partition.when_committed(end_offset, MARKER_TIMEOUT_MS)))
        for result, committed in waits:
            result.error_code = await committed
        return answer

    def write_at_once(
        self, marker: Marker, version: int, partitions: tuple[TopicPartition, ...]
    ) -> tuple[TopicPartition, ...]:
        """To those that this broker leads and that need no wait. Returns the others, which may still lack it."""
        left = []
        for name in partitions:
            try:
                partition = self._replicas.get(name[0], name[1])
                if partition.commits_at_once and partition.is_acknowledged(
                    self._mark(partition, marker, version), ACKS_ALL
                ):
                    continue
            except Refusal:
                pass
            left.append(name)
        return tuple(left)

    def _mark(self, partition: Partition, marker: Marker, version: int) -> int:
        """Returns the offset after the marker."""
        has_own_epoch = version >= EPOCH_PER_TRANSACTION
        partition.check_role()
        check_marker(partition.log.producers.get(marker.producer_id), marker, has_own_epoch)
        end_offset = self._append(partition, marker)
        if not has_own_epoch and self._tickets.held:  # An epoch of its own keeps late writes out by itself.
            self._tickets.void(partition, marker.producer_id)
        return end_offset


def check_marker(producer: Producer | None, marker: Marker, has_own_epoch: bool) -> None:
    """A marker that was sent twice, or by a deposed coordinator, must not end the transaction after its own."""
    epoch = marker.producer_epoch
    if marker.producer_id < 0 or epoch < 0:
        raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, "A marker needs a producer id and an epoch.")
    if producer is None:
        return
    is_next_open = has_own_epoch and epoch == producer.epoch and producer.transaction_start_offset >= 0
    if epoch < producer.epoch or is_next_open:  # KIP-1228
        raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, f"The producer has gone on to epoch {producer.epoch}.")
    if marker.coordinator_epoch < producer.coordinator_epoch:
        message = f"The producer's coordinator is at epoch {producer.coordinator_epoch}."
        raise Refusal(ErrorCode.TRANSACTION_COORDINATOR_FENCED, message)

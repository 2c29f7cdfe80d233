"""Gets a prepared transaction's marker into each of its partitions, wherever they are led by then."""

import asyncio
from collections.abc import Awaitable, Callable

from ottla.metadata.image import NO_BROKER
from ottla.net.channel import ChannelClosed
from ottla.protocol.apis import WRITE_TXN_MARKERS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Marker
from ottla.protocol.messages.write_txn_markers import MarkedTopic, WantedMarker, WriteTxnMarkersRequest
from ottla.replication.context import Context
from ottla.replication.peers import Peers
from ottla.transactions.marking import MARKER_TIMEOUT_MS, Marking
from ottla.transactions.state import COMMITTED, TopicPartition, Transaction, by_topic

_MIN_BACKOFF_MS, _MAX_BACKOFF_MS = 5, 500
# A partition that has seen a later epoch of the producer holds nothing open of this one.
_SETTLED = (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH)


class Courier:
    def __init__(self, context: Context, marking: Marking, refresh_metadata: Callable[[], Awaitable[None]]) -> None:
        self._context, self._marking, self._refresh_metadata = context, marking, refresh_metadata
        self.peers = Peers(context)

    def deliver_at_once(self, prepared: Transaction, coordinator_epoch: int) -> tuple[TopicPartition, ...]:
        """Returns the partitions that are left for `deliver`."""
        producer = prepared.producer
        marker = Marker(producer.producer_id, producer.epoch, coordinator_epoch, prepared.status in COMMITTED)
        return self._marking.write_at_once(marker, prepared.version, prepared.partitions)

    async def deliver(self, prepared: Transaction, coordinator_epoch: int) -> None:
        """Returns once every marker is committed."""
        left, backoff_ms = list(prepared.partitions), _MIN_BACKOFF_MS
        while True:
            if any(self._leader_of(partition) is None for partition in left):
                await self._refresh_metadata()  # A deleted topic needs no marker, but a new one of its name may.
            by_leader: dict[int, list[TopicPartition]] = {}
            for partition in left:
                if (leader := self._leader_of(partition)) is not None:
                    by_leader.setdefault(leader, []).append(partition)
            sends = [self._send(leader, prepared, coordinator_epoch, some) for leader, some in by_leader.items()]
            failed = [await sends[0]] if len(sends) == 1 else await asyncio.gather(*sends)
            if not (left := sorted(partition for some in failed for partition in some)):
                return
            await self._context.clock.sleep(backoff_ms)
            backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)

    def _leader_of(self, partition: TopicPartition) -> int | None:
        """None if there is no such partition."""
        topic, index = self._context.image.topics.get(partition[0]), partition[1]
        return topic.partitions[index].leader if topic is not None and index < len(topic.partitions) else None

    async def _send(
        self, leader: int, prepared: Transaction, coordinator_epoch: int, partitions: list[TopicPartition]
    ) -> list[TopicPartition]:
        """Returns the partitions that may still lack the marker."""
        if leader == NO_BROKER:
            return partitions
        topics = [MarkedTopic(*topic) for topic in by_topic(partitions)]
        commits = prepared.status in COMMITTED
        wanted = WantedMarker(*prepared.producer, commits, topics, coordinator_epoch, prepared.version)
        if leader == self._context.broker_id:
            results = [await self._marking.write(wanted)]
        else:
            try:
                request = WriteTxnMarkersRequest([wanted])
                results = (await self.peers.call(leader, WRITE_TXN_MARKERS, request, 2 * MARKER_TIMEOUT_MS)).markers
            except ChannelClosed:
                return partitions
        settled = {
            (topic.name, partition.partition_index)
            for result in results
            for topic in result.topics
            for partition in topic.partitions
            if partition.error_code in _SETTLED
        }
        return [partition for partition in partitions if partition not in settled]

"""Fetching from a follower in the consumer's rack (KIP-392). Only a broker that has this turned on comes here."""

from ottla.host import FileRegion
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.fetch import FetchedPartition
from ottla.replication.fetching import Fetch
from ottla.replication.partition import Partition
from ottla.replication.sessions import Entry

FIRST_VERSION_WITH_RACKS = 11


class RackAwareFetch(Fetch):
    def _find(
        self, partition: Partition, entry: Entry, result: FetchedPartition, taken_bytes: int
    ) -> FileRegion | None:
        wanted, log = entry.wanted, partition.log
        if self._session.is_follower:
            region = super()._find(partition, entry, result, taken_bytes)
            # Its consumers wait to see records that it holds already (KIP-1166).
            self._is_due |= wanted.high_watermark < min(log.high_watermark, wanted.fetch_offset)
            return region
        if (nearest := self._nearest_follower(partition, wanted.fetch_offset)) is None:
            return super()._find(partition, entry, result, taken_bytes)
        partition.check_leader(wanted.current_leader_epoch)
        result.high_watermark, result.last_stable_offset = log.high_watermark, log.last_stable_offset
        result.log_start_offset, result.preferred_read_replica = log.start_offset, nearest
        self._is_due, entry.sent = True, None
        return None

    def _serves_as_follower(self, partition: Partition, refusal: Refusal) -> bool:
        """One that has left the ISR sends its consumers back to the leader, rather than let them fall behind too."""
        me, state = self._context.broker_id, partition.state
        is_in_sync = me in state.isr and me != state.leader and not partition.is_truncating
        # Cut off from the store, it would not hear that it has been dropped.
        is_informed = self._context.clock.monotonic_ms() <= self._context.session_deadline_ms
        return refusal.code == ErrorCode.NOT_LEADER_OR_FOLLOWER and is_in_sync and is_informed

    def _nearest_follower(self, partition: Partition, offset: int) -> int | None:
        """The furthest in the consumer's rack that holds the offset, unless the leader is in that rack itself."""
        rack, brokers, leadership = self._request.rack_id, self._context.image.brokers, partition.leadership
        if not rack or leadership is None or brokers[self._context.broker_id].rack == rack:
            return None
        return next((one for one in leadership.followers_holding(offset) if brokers[one].rack == rack), None)

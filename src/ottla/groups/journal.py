"""One partition of __consumer_offsets as a shard uses it: records in and out, and the log's errors in groups' terms."""

import asyncio

from ottla.protocol.batch import Record, read_records
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.offsets_topic import GroupRecord, encode_record
from ottla.replication.partition import Partition


class Journal:
    """Good for one leader epoch."""

    def __init__(self, partition: Partition, commit_timeout_ms: int) -> None:
        self._partition, self._leader_epoch = partition, partition.leader_epoch
        self._commit_timeout_ms = commit_timeout_ms
        self.end_offset = partition.log.end_offset

    @property
    def is_current(self) -> bool:
        """A partition takes a new role, or goes offline, before the coordinator hears of it."""
        return self._partition.is_leader and self._partition.leader_epoch == self._leader_epoch

    @property
    def is_empty(self) -> bool:
        return self._partition.log.start_offset == self.end_offset

    @property
    def is_committed(self) -> bool:
        return self._partition.high_watermark >= self.end_offset

    def append(self, records: list[GroupRecord], timestamp_ms: int) -> None:
        """Writes all of the records as one batch, or raises Refusal having written none."""
        if not self.is_current:
            raise Refusal(ErrorCode.NOT_COORDINATOR, "its leader epoch is over")
        batch, size_bytes, max_bytes = [], 0, self._partition.config.batches.max_batch_bytes
        for record in records:
            key, value = encode_record(record)
            size_bytes += len(key) + len(value or b"")
            # Checked as it grows: the group id is repeated in every key, so a small request can make gigabytes.
            if size_bytes > max_bytes:
                raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"the records exceed max.message.bytes ({max_bytes})")
            batch.append(Record(key, value, timestamp_ms))
        try:
            self.end_offset = self._partition.append_records(batch)
        except Refusal as refusal:
            raise Refusal(_for_groups(refusal.code), str(refusal)) from refusal

    def when_committed(self) -> asyncio.Future[ErrorCode]:
        """Ends when the high watermark has passed all that is written so far. Read it with `outcome`."""
        return self._partition.when_committed(self.end_offset, self._commit_timeout_ms)

    async def read_latest(self) -> dict[bytes, bytes]:
        """What compaction would leave. Most records are overwritten commits, and those are never decoded."""
        latest: dict[bytes, bytes] = {}
        async for header, batch in self._partition.scan(self._partition.log.start_offset, self.end_offset):
            for record in read_records(batch, header):
                if record.value is None:
                    latest.pop(record.key or b"", None)
                else:
                    latest[record.key or b""] = record.value
        return latest


def outcome(committed: asyncio.Future[ErrorCode]) -> ErrorCode:
    return ErrorCode.NOT_COORDINATOR if committed.cancelled() else _for_groups(committed.result())


def _for_groups(error: ErrorCode) -> ErrorCode:
    """Clients answer NOT_COORDINATOR and COORDINATOR_NOT_AVAILABLE alike: they find the coordinator and ask again."""
    match error:
        case ErrorCode.NONE:
            return error
        case ErrorCode.MESSAGE_TOO_LARGE | ErrorCode.RECORD_LIST_TOO_LARGE:
            return ErrorCode.MESSAGE_TOO_LARGE
        case ErrorCode.NOT_LEADER_OR_FOLLOWER | ErrorCode.KAFKA_STORAGE_ERROR:
            return ErrorCode.NOT_COORDINATOR
        case _:
            return ErrorCode.COORDINATOR_NOT_AVAILABLE

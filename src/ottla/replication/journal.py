# cython: boundscheck=True, wraparound=True
"""A partition of an internal topic as its coordinator uses it: records in and out, and errors in clients' terms."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

from ottla.errors import OttlaError
from ottla.host import Clock
from ottla.protocol.batch import HEADER_BYTES, Record, body_of
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity, Marker
from ottla.protocol.records import parse_records
from ottla.replication.partition import Batches, Partition

logger = logging.getLogger(__name__)

T = TypeVar("T")

LOAD_RETRY_MS = 5000
# The followers may catch up at any moment, and a load that had backed off would miss it.
_WORTH_WAITING = (ErrorCode.NONE, ErrorCode.REQUEST_TIMED_OUT, ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
_MAX_SINGLE_OVERHEAD_BYTES = HEADER_BYTES + 19  # A record has three lengths of up to five bytes, and four zeros.
_new_tuple = tuple.__new__  # It takes half the time of calling the class.


class Journal:
    """Good for one leader epoch."""

    def __init__(self, partition: Partition, commit_timeout_ms: int) -> None:
        self._partition, self._commit_timeout_ms = partition, commit_timeout_ms
        self.leader_epoch = partition.leader_epoch
        self.end_offset = partition.log.end_offset
        is_empty = partition.log.start_offset == self.end_offset
        self.status = ErrorCode.NONE if is_empty else ErrorCode.COORDINATOR_LOAD_IN_PROGRESS  # To refuse requests with.

    @property
    def is_current(self) -> bool:
        """A partition takes a new role, or goes offline, before the coordinator hears of it."""
        return self._partition.is_leader and self._partition.leader_epoch == self.leader_epoch

    @property
    def is_committed(self) -> bool:
        return self._partition.high_watermark >= self.end_offset

    def check_ready(self) -> None:
        """A broker that may have been replaced as leader must not confirm anything."""
        self._check_current()
        if self.status:
            raise Refusal(self.status, f"{self._partition} is not loaded.")
        try:
            self._partition.check_leader()
        except Refusal as refusal:
            raise _for_clients(refusal) from refusal

    def _check_current(self) -> None:
        if not self.is_current:
            raise Refusal(ErrorCode.NOT_COORDINATOR, f"This broker no longer leads {self._partition}.")

    def append(
        self, pairs: Iterable[tuple[bytes, bytes | None]], timestamp_ms: int, producer: Identity = NOBODY
    ) -> None:
        """Writes keys and values as one batch, in the producer's transaction if there is one, or writes nothing."""
        batch, size_bytes, max_bytes = [], 0, self._partition.config.batches.max_batch_bytes
        for key, value in pairs:
            size_bytes += len(key) + len(value or b"")
            # Checked as it grows: a group id is repeated in every key, so a small request can make gigabytes.
            if size_bytes > max_bytes:
                self.check_size(size_bytes)
            batch.append(_new_tuple(Record, (key, value, timestamp_ms, (), -1)))
        if len(batch) == 1 and producer is NOBODY and size_bytes + _MAX_SINGLE_OVERHEAD_BYTES <= max_bytes:
            self.append_one(key, value, timestamp_ms)
            return
        self._check_current()
        try:
            self.end_offset = self._partition.append_records(batch, producer)
        except Refusal as refusal:
            raise _for_clients(refusal) from refusal

    def append_one(self, key: bytes, value: bytes | None, timestamp_ms: int) -> None:
        """Whatever max.message.bytes says, so that a coordinator can finish what it has begun."""
        try:
            self.end_offset = self._partition.append_single(key, value, timestamp_ms, self.leader_epoch)
        except Refusal as refusal:
            raise _for_clients(refusal) from refusal

    def check_size(self, size_bytes: int) -> None:
        if size_bytes > (max_bytes := self._partition.config.batches.max_batch_bytes):
            raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"the records exceed max.message.bytes ({max_bytes})")

    def append_marker(self, marker: Marker) -> int:
        """For another coordinator, which takes the partition's own errors. Returns the offset after the marker."""
        self._check_current()
        self.end_offset = self._partition.append_marker(marker)
        return self.end_offset

    def when_committed(self) -> asyncio.Future[ErrorCode]:
        """Ends when the high watermark has passed all that is written so far. Read it with `outcome`."""
        return self._partition.when_committed(self.end_offset, self._commit_timeout_ms)

    async def commit(self) -> None:
        """Awaits `when_committed`, and refuses unless it succeeds."""
        self._check_current()
        if not self.is_committed and (error := await self.when_committed()):
            raise _for_clients(Refusal(error, f"the wait for the replicas of {self._partition} gave {error.name}"))

    async def load(self, clock: Clock, replay: Callable[[AsyncIterator[Batches]], Awaitable[T]]) -> T | None:
        """What `replay` makes of the log, once all of it is committed. None if that cannot be had in this epoch."""
        while True:
            try:
                while not self.is_committed:
                    if (error := await self.when_committed()) not in _WORTH_WAITING:
                        raise Refusal(error, f"the wait for its replicas ended with {error.name}")
                state = await replay(self._partition.scan(self._partition.log.start_offset, self.end_offset))
            except OttlaError as error:
                if not self.is_current:
                    return None
                logger.error("%s has no coordinator, as it cannot be loaded: %s", self._partition, error)
                self.status = ErrorCode.COORDINATOR_NOT_AVAILABLE
                if not isinstance(error, Refusal):
                    return None  # Damage does not pass.
                await clock.sleep(LOAD_RETRY_MS)
            else:
                self.status = ErrorCode.NONE
                return state


async def latest_values(log: AsyncIterator[Batches]) -> dict[bytes, bytes]:
    """What compaction would leave of a log without transactions, in order. The rest need never be decoded."""
    latest: dict[bytes, bytes] = {}
    async for batches in log:
        for header, batch in batches:
            for _, _, key, value, _ in parse_records(body_of(batch, header), header.record_count):
                latest.pop(key or b"", None)
                if value is not None:
                    latest[key or b""] = value
    return latest


def outcome(committed: asyncio.Future[ErrorCode]) -> ErrorCode:
    return ErrorCode.NOT_COORDINATOR if committed.cancelled() else _code_for_clients(committed.result())


def _for_clients(refusal: Refusal) -> Refusal:
    return Refusal(_code_for_clients(refusal.code), str(refusal))


def _code_for_clients(error: ErrorCode) -> ErrorCode:
    """Clients answer NOT_COORDINATOR and COORDINATOR_NOT_AVAILABLE alike: they find the coordinator and ask again."""
    match error:
        case ErrorCode.NONE | ErrorCode.INVALID_PRODUCER_EPOCH:
            return error
        case ErrorCode.MESSAGE_TOO_LARGE | ErrorCode.RECORD_LIST_TOO_LARGE:
            return ErrorCode.MESSAGE_TOO_LARGE
        case ErrorCode.NOT_LEADER_OR_FOLLOWER | ErrorCode.FENCED_LEADER_EPOCH | ErrorCode.KAFKA_STORAGE_ERROR:
            return ErrorCode.NOT_COORDINATOR
        case _:
            return ErrorCode.COORDINATOR_NOT_AVAILABLE

"""One replica on this broker: whether it leads, what it has committed, and who waits for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

from ottla.host import Host
from ottla.host.clock import Pacer
from ottla.host.tasks import Tasks
from ottla.metadata.image import PartitionState, TopicImage
from ottla.protocol.batch import BatchHeader, Record, build_batch, has_valid_crc, place, read_header, split_batches
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.replication.config import PartitionConfig
from ottla.replication.flusher import Flusher
from ottla.replication.waiters import OffsetWaiters, Outcome
from ottla.storage.errors import DamagedLog
from ottla.storage.log import Log

logger = logging.getLogger(__name__)

T = TypeVar("T")

_SCAN_BYTES = 256 * 1024
# A request's timeout is for waiting on other brokers. The local flush gets at least this long.
_MIN_FLUSH_WAIT_MS = 30_000
_COMPLAINT_INTERVAL_MS = 10_000


class Partition:
    def __init__(
        self, host: Host, tasks: Tasks, broker_id: int, topic: TopicImage, index: int, log: Log, config: PartitionConfig
    ) -> None:
        self._host = host
        self._broker_id = broker_id
        self.topic = topic.name
        self.topic_id = topic.topic_id
        self.index = index
        self.log = log
        self.config = config
        self.state = topic.partitions[index]
        self.is_leader = False
        self.leader_epoch = -1
        self.is_offline = False
        # Parked fetches. Each is called when there may be news for it, and must only schedule its work.
        self.watchers: dict[Callable[[], None], None] = {}
        self._awaiting_commit = OffsetWaiters(host.clock)
        self._awaiting_flush = OffsetWaiters(host.clock)
        self._flusher = Flusher(log, host.clock, tasks, self._advance)
        self._next_complaint_ms = 0.0
        if log.flushed_offset < log.end_offset:  # Recovery found a tail, which may be only in the page cache.
            self._flusher.appended(rolled=False)

    def __str__(self) -> str:
        return f"{self.topic}-{self.index}"

    @property
    def high_watermark(self) -> int:
        return self.log.high_watermark

    def update(self, state: PartitionState, config: PartitionConfig) -> None:
        """Takes the role that the metadata gives this replica."""
        if state.leader_epoch != self.leader_epoch:
            self._stand_down(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self.state, self.leader_epoch = state, state.leader_epoch
        self.config, self.log.config = config, config.log
        self.is_leader = state.leader == self._broker_id and not self.is_offline
        self._advance()

    def close(self) -> None:
        self._stand_down(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self._flusher.close()
        self.log.close()

    def _stand_down(self, code: ErrorCode) -> None:
        self.is_leader = False
        self._awaiting_commit.fail_all(code)
        self._awaiting_flush.fail_all(code)
        for wake in self.watchers:
            wake()

    def check_leader(self, client_epoch: int = -1) -> None:
        """Refuses unless this replica leads, and under the epoch that the client knows, if it gave one (KIP-320)."""
        if self.is_offline:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"{self} is offline: see the broker's log.")
        if client_epoch >= 0 and client_epoch != self.leader_epoch:
            is_stale = client_epoch < self.leader_epoch
            code = ErrorCode.FENCED_LEADER_EPOCH if is_stale else ErrorCode.UNKNOWN_LEADER_EPOCH
            raise Refusal(code, f"{self} is at leader epoch {self.leader_epoch}, not {client_epoch}.")
        if not self.is_leader:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker does not lead {self}.")

    def append(self, batch: memoryview, header: BatchHeader, now_ms: int) -> int:
        """Appends a valid batch as leader, or refuses having written nothing. Returns the offset after it.

        The header is left with the batch's offset and time; for a retry, those that it got the first time.
        """
        log = self.log
        if not self.is_leader:
            self.check_leader()
        if len(batch) > log.config.segment_bytes:
            message = f"The batch has {len(batch)} bytes, and segment.bytes is {log.config.segment_bytes}."
            raise Refusal(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        if header.producer_id >= 0 and (original := log.producers.find_duplicate(header, log.end_offset)):
            _, _, header.base_offset, header.max_timestamp = original
            return header.last_offset + 1
        place(batch, header, log.end_offset, self.leader_epoch)
        try:
            rolled = log.append(batch, header, now_ms)
        except OSError as error:
            raise self.storage_refusal(error) from error
        self._flusher.appended(rolled=rolled)
        self._advance()
        return log.end_offset

    def append_records(self, records: Sequence[Record]) -> int:
        """`append` for a coordinator's own records."""
        batch = build_batch(records)
        if len(batch) > self.config.batches.max_batch_bytes:
            raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"{len(batch)} bytes are more than {self} takes in one batch.")
        return self.append(batch, read_header(batch), self._host.clock.now_ms())

    def _advance(self) -> None:
        """Moves the high watermark as far as the ISR allows, and tells those who waited for that."""
        if not self.is_leader:
            return
        log = self.log
        settled_offset = log.settled_offset
        if self._awaiting_flush.waiting:
            self._awaiting_flush.reach(settled_offset)
        if settled_offset > log.high_watermark:
            log.high_watermark = settled_offset
            if self._awaiting_commit.waiting:
                self._awaiting_commit.reach(settled_offset)
            for wake in self.watchers:
                wake()

    def is_acknowledged(self, end_offset: int, acks: int) -> bool:
        return end_offset <= (self.log.high_watermark if acks == -1 else self.log.settled_offset)

    def wait(self, end_offset: int, acks: int, timeout_ms: int, outcome: Outcome) -> None:
        """Calls `outcome` once `is_acknowledged` holds, or with an error that leaves the records' fate unknown."""
        if not self.is_leader:
            outcome(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        elif self.is_acknowledged(end_offset, acks):
            outcome(ErrorCode.NONE)
        else:
            waiters = self._awaiting_commit if acks == -1 else self._awaiting_flush
            is_local = acks != -1 or len(self.state.replicas) == 1
            waiters.add(end_offset, max(timeout_ms, _MIN_FLUSH_WAIT_MS) if is_local else timeout_ms, outcome)

    def when_committed(self, end_offset: int, timeout_ms: int) -> asyncio.Future[ErrorCode]:
        committed: asyncio.Future[ErrorCode] = asyncio.get_running_loop().create_future()
        self.wait(end_offset, -1, timeout_ms, lambda code: None if committed.done() else committed.set_result(code))
        return committed

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        """The latest epoch that is not after `epoch`, and the offset at which it ended (KIP-279)."""
        if epoch < 0 or epoch > self.leader_epoch:
            return -1, -1
        if epoch == self.leader_epoch:
            return epoch, self.log.end_offset
        return self.log.epochs.end_of(epoch, self.log.end_offset)

    async def read_when_ready(self, attempt: Callable[[], T]) -> T:
        """Runs a read of the log, bringing in cold data off the loop."""

        def as_leader() -> T:
            self.check_leader()
            return attempt()

        try:
            return await self.log.files.when_ready(as_leader)
        except (DamagedLog, OSError) as error:
            raise self.storage_refusal(error) from error

    async def scan(self, start_offset: int, end_offset: int) -> AsyncIterator[tuple[BatchHeader, memoryview]]:
        """Every batch between two offsets, for a coordinator that replays its partition."""
        log, pacer, offset = self.log, Pacer(self._host.clock), start_offset

        def read() -> bytes | bytearray:
            region = log.read(max(offset, log.start_offset), end_offset, _SCAN_BYTES, at_least_one=True)
            return b"" if region is None else log.load(region)

        while data := await self.read_when_ready(read):
            before = offset
            for header, batch in split_batches(data):
                if not has_valid_crc(batch, header) or header.last_offset < offset:
                    break
                yield header, batch
                offset = header.last_offset + 1
                await pacer.breathe()
            if offset == before:
                raise self.storage_refusal(DamagedLog(f"{log.folder} is damaged at offset {offset}"))

    def storage_refusal(self, error: DamagedLog | OSError) -> Refusal:
        """Damage takes the replica offline. Any other failure may pass, like a full disk."""
        if self.log.is_closed:
            return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self} has left this broker.")
        if isinstance(error, DamagedLog):
            if not self.is_offline:
                report_offline(str(self), error)
                self.is_offline = True
                self._stand_down(ErrorCode.KAFKA_STORAGE_ERROR)
        elif (now_ms := self._host.clock.monotonic_ms()) >= self._next_complaint_ms:
            self._next_complaint_ms = now_ms + _COMPLAINT_INTERVAL_MS
            logger.error("cannot use %s: %s. Its requests fail until that is mended.", self.log.folder, error.strerror)
        cause = error.strerror if isinstance(error, OSError) else "its log is damaged"
        return Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"The broker cannot use {self}: {cause}.")


def report_offline(name: str, error: Exception) -> None:
    logger.error(
        "%s is offline: %s. Nothing was deleted. Restore the folder, or move it away to start the partition empty, "
        "and restart the broker.",
        name,
        error,
    )

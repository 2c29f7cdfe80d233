# cython: boundscheck=True, wraparound=True
"""One replica on this broker: whether it leads, what it has committed, and who waits for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from ottla.host.clock import Pacer
from ottla.metadata.image import PartitionState, TopicImage
from ottla.metadata.reports import IsrProposal, Resignation
from ottla.protocol.batch import (
    TRANSACTIONAL,
    BatchHeader,
    Record,
    build_batch,
    build_single,
    has_valid_crc,
    place,
    read_header,
    split_batches,
)
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import NOBODY, Identity, Marker, build_marker
from ottla.replication.config import PartitionConfig
from ottla.replication.context import Context
from ottla.replication.flusher import Flusher
from ottla.replication.leadership import Contact, Leadership
from ottla.replication.tally import Traffic
from ottla.replication.waiters import OffsetWaiters, Outcome
from ottla.storage.errors import DamagedLog
from ottla.storage.log import Log
from ottla.storage.retention import delete_before

logger = logging.getLogger(__name__)

T = TypeVar("T")
# Parked fetches. Each is called once, when there may be news for it, and must only schedule its work.
Watchers = dict[Callable[[], None], None]
Batches = list[tuple[BatchHeader, memoryview]]

ACKS_ALL = -1

_HANDED_OVER_BYTES = 8 * 1024
_SCAN_BYTES = 24 * 1024  # Of batches that hold one offset each, a slice replays about so much.
# A request's timeout is for waiting on other brokers. The local flush gets at least this long.
_MIN_FLUSH_WAIT_MS = 30_000
_COMPLAINT_INTERVAL_MS = 10_000
# A follower that is fetching is heard from within its longest wait and this.
_FETCH_SLACK_MS = 1000


class Partition:
    def __init__(self, context: Context, topic: TopicImage, index: int, log: Log, config: PartitionConfig) -> None:
        self._context = context
        self.topic = topic.name
        self.key = (topic.topic_id, index)
        self.index = index
        self.log = log
        self.traffic = context.tally.traffic.setdefault(topic.topic_id, Traffic())
        self.config = config
        self.state = topic.partitions[index]
        self.leader_epoch = -1
        self.leadership: Leadership | None = None
        self.is_offline = False
        self._truncation: asyncio.Event | None = None  # Set when the one under way is over.
        self.commit_watchers: Watchers = {}
        self.append_watchers: Watchers = {}
        self._awaiting_commit = OffsetWaiters(context.clock)
        self._awaiting_flush = OffsetWaiters(context.clock)
        self._awaiting_deletion = OffsetWaiters(context.clock)
        self._flusher = Flusher(log, context.clock, context.tasks, context.tally, self._advance)
        self._next_complaint_ms = 0.0
        if log.flushed_offset < log.end_offset:  # Recovery found a tail, which may be only in the page cache.
            self._flusher.appended(rolled=False)

    def __str__(self) -> str:
        return f"{self.topic}-{self.index}"

    @property
    def high_watermark(self) -> int:
        return self.log.high_watermark

    @property
    def is_leader(self) -> bool:
        return self.leadership is not None

    @property
    def is_truncating(self) -> bool:
        return self._truncation is not None

    @property
    def commits_at_once(self) -> bool:
        """Whether it leads, and an append would wait for neither a follower nor a flush."""
        log = self.log
        is_alone = self.leadership is not None and self.leadership.is_alone
        return is_alone and not log.flushes_by_count and log.high_watermark == log.end_offset

    # Its role.

    def update(self, state: PartitionState, config: PartitionConfig) -> None:
        """Takes the role that the metadata gives this replica."""
        if state.leader_epoch != self.leader_epoch:
            self._stand_down(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self.state, self.leader_epoch = state, state.leader_epoch
        self.config, self.log.config = config, config.log
        if state.leader != self._context.broker_id or self.is_offline or self.is_truncating or self.log.is_closed:
            _wake(self.commit_watchers)  # Consumers of a follower, which may have left the ISR.
            return
        facts = (state, config.policy.min_isr(state), self.log.end_offset, self._context.clock.monotonic_ms())
        if self.leadership is None:
            self.leadership = Leadership(*facts)
        else:
            self.leadership.update(*facts)
        if self.leadership.is_under_min_isr:
            self._awaiting_commit.fail_all(ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        self._advance()

    def close(self) -> None:
        self._stand_down(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self._flusher.close()
        self.log.close()

    def _stand_down(self, code: ErrorCode) -> None:
        self.leadership = None
        self._awaiting_commit.fail_all(code)
        self._awaiting_flush.fail_all(code)
        self._awaiting_deletion.fail_all(code)
        _wake(self.commit_watchers)
        _wake(self.append_watchers)

    def check_role(self, client_epoch: int = -1) -> Leadership:
        """Refuses unless this replica leads, and under the epoch that the client knows, if it gave one (KIP-320)."""
        if self.is_offline:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"{self} is offline: see the broker's log.")
        if client_epoch >= 0 and client_epoch != self.leader_epoch:
            is_stale = client_epoch < self.leader_epoch
            code = ErrorCode.FENCED_LEADER_EPOCH if is_stale else ErrorCode.UNKNOWN_LEADER_EPOCH
            raise Refusal(code, f"{self} is at leader epoch {self.leader_epoch}, not {client_epoch}.")
        if self.leadership is None:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker does not lead {self}.")
        return self.leadership

    def check_leader(self, client_epoch: int = -1) -> Leadership:
        """`check_role` for clients. Cut off from the store, a leader serves only while its ISR vouches for it."""
        if (leadership := self.leadership) is None or (client_epoch >= 0 and client_epoch != self.leader_epoch):
            leadership = self.check_role(client_epoch)
        is_in_doubt = leadership.has_peers and self._context.clock.monotonic_ms() > self._context.session_deadline_ms
        if is_in_doubt and not leadership.is_followed_since(self._heard_since_ms()):
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"This broker cannot tell whether it still leads {self}.")
        return leadership

    def _heard_since_ms(self) -> float:
        return self._context.clock.monotonic_ms() - self._context.config.fetch_wait_ms - _FETCH_SLACK_MS

    # As leader.

    def append(self, batch: memoryview, header: BatchHeader, now_ms: int, acks: int = ACKS_ALL) -> int:
        """Appends a valid batch, or refuses having written nothing. Returns the offset after it.

        The header is left with the batch's offset and time; for a retry, those that it got the first time.
        """
        log, leadership = self.log, self.check_leader()
        if leadership.is_under_min_isr and acks == ACKS_ALL:
            message = f"{self} has {len(self.state.isr)} replicas in sync, fewer than min.insync.replicas."
            raise Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, message)
        if len(batch) > log.segment_bytes:
            message = f"The batch has {len(batch)} bytes, and segment.bytes is {log.segment_bytes}."
            raise Refusal(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        # A marker has a producer, and no sequence.
        if (
            header.producer_id >= 0
            and header.base_sequence >= 0
            and (original := log.producers.find_duplicate(header, log.end_offset))
        ):
            _, _, header.base_offset, header.max_timestamp = original
            return header.last_offset + 1
        if header.base_offset != log.end_offset or header.leader_epoch != self.leader_epoch:
            place(batch, header, log.end_offset, self.leader_epoch)
        try:
            rolled = log.append(batch, header, now_ms)
        except OSError as error:
            raise self.storage_refusal(error) from error
        self.traffic.batches_in += 1
        self.traffic.records_in += header.last_offset_delta + 1
        self.traffic.bytes_in += len(batch)
        if rolled or log.flushes_by_count or log.flushes_by_time:
            self._flusher.appended(rolled=rolled)
        if self.append_watchers or self.commit_watchers:
            if len(batch) <= _HANDED_OVER_BYTES and not header.attributes & TRANSACTIONAL:
                self._context.latest_write = (leadership, header.base_offset, log.end_offset, bytes(batch))
            _wake(self.append_watchers)
        self._advance()
        return log.end_offset

    def append_records(self, records: Sequence[Record], producer: Identity = NOBODY) -> int:
        """`append` for a coordinator's own records. With a producer, they are part of its transaction."""
        if producer == NOBODY:
            batch = build_batch(records)
        else:
            known = self.log.producers.get(producer.producer_id)
            sequence = (known.last_sequence + 1) % 2**31 if known is not None and known.epoch == producer.epoch else 0
            batch = build_batch(
                records,
                producer_id=producer.producer_id,
                producer_epoch=producer.epoch,
                base_sequence=sequence,
                attributes=TRANSACTIONAL,
            )
        if len(batch) > self.config.batches.max_batch_bytes:
            raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"{len(batch)} bytes are more than {self} takes in one batch.")
        return self.append(batch, read_header(batch), self._context.clock.now_ms())

    def append_single(self, key: bytes, value: bytes | None, now_ms: int, leader_epoch: int) -> int:
        """A coordinator's record, whatever max.message.bytes says, if this broker still leads in its epoch."""
        self.check_role(leader_epoch)
        header = BatchHeader(self.log.end_offset, 0, self.leader_epoch)
        return self.append(build_single(header, key, value, now_ms), header, now_ms)

    def append_marker(self, marker: Marker) -> int:
        if (built := self._context.latest_marker) is None or built[0] is not marker:
            header = BatchHeader(self.log.end_offset, 0, self.leader_epoch)
            batch = build_marker(marker, self._context.clock.now_ms(), header)
            self._context.latest_marker = marker, batch, header
        else:
            _, batch, header = built
        return self.append(batch, header, header.max_timestamp)

    async def delete_before(self, offset: int) -> None:
        """Moves the log's start, and has the followers hear of it."""
        try:
            await delete_before(self.log, offset)
        except (DamagedLog, OSError) as error:
            raise self.storage_refusal(error) from error
        _wake(self.commit_watchers)
        _wake(self.append_watchers)

    def when_deleted(self, offset: int, timeout_ms: int) -> asyncio.Future[ErrorCode]:
        """Ends when every replica in sync starts at `offset` or later."""
        self.check_role()
        deleted, outcome = _future_outcome()
        self._awaiting_deletion.add(offset, timeout_ms, outcome)
        self._advance()
        return deleted

    def note_follower(
        self, broker_id: int, broker_epoch: int, offset: int, contact: Contact, start_offset: int = -1
    ) -> None:
        self.check_role().note_fetch(broker_id, broker_epoch, offset, contact, start_offset)
        if broker_id not in self.state.isr:
            self.review_joiners()
        self._advance()

    def review_joiners(self) -> None:
        if self.leadership is not None:
            image = self._context.image
            self._report(self.leadership.propose_joiners(image, self.log.high_watermark, self._heard_since_ms()))

    def review_laggards(self) -> None:
        if self.leadership is not None:
            now_ms, max_lag_ms = self._context.clock.monotonic_ms(), self._context.config.max_lag_ms
            self._report(self.leadership.propose_without_laggards(self.log.end_offset, now_ms, max_lag_ms))

    def _report(self, proposal: IsrProposal | None) -> None:
        if proposal is not None:
            self._context.report(self.key, proposal)

    def withdraw(self, proposal: IsrProposal) -> None:
        """The store has had its say, and this broker has applied the outcome."""
        if self.leadership is not None:
            self.leadership.withdraw(proposal)
            self._advance()

    def _advance(self) -> None:
        """Moves the high watermark as far as the ISR allows, and tells those who waited for that."""
        log = self.log
        offset = log.settled_offset
        if self._awaiting_flush.waiting:
            self._awaiting_flush.reach(offset)
        if (leadership := self.leadership) is None:
            return
        if self._awaiting_deletion.waiting:
            self._awaiting_deletion.reach(leadership.low_watermark(log.start_offset))
        if not leadership.is_alone:
            offset = leadership.committable(offset)
        if offset > log.high_watermark:
            log.high_watermark = offset
            if self.commit_watchers:
                _wake(self.commit_watchers)
            if self._awaiting_commit.waiting:
                self._awaiting_commit.reach(offset)
            if self.append_watchers and self._context.config.reads_from_followers:
                _wake(self.append_watchers)

    def is_acknowledged(self, end_offset: int, acks: int) -> bool:
        return end_offset <= (self.log.high_watermark if acks == ACKS_ALL else self.log.settled_offset)

    def wait(self, end_offset: int, acks: int, timeout_ms: int, outcome: Outcome) -> None:
        """Calls `outcome` once `is_acknowledged` holds, or with an error that leaves the records' fate unknown."""
        if self.leadership is None:
            outcome(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        elif self.is_acknowledged(end_offset, acks):
            outcome(ErrorCode.NONE)
        else:
            waiters = self._awaiting_commit if acks == ACKS_ALL else self._awaiting_flush
            is_local = acks != ACKS_ALL or len(self.state.replicas) == 1
            waiters.add(end_offset, max(timeout_ms, _MIN_FLUSH_WAIT_MS) if is_local else timeout_ms, outcome)

    def when_committed(self, end_offset: int, timeout_ms: int) -> asyncio.Future[ErrorCode]:
        committed, outcome = _future_outcome()
        self.wait(end_offset, ACKS_ALL, timeout_ms, outcome)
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
            self.check_role()
            return attempt()

        try:
            return await self.log.files.when_ready(as_leader)
        except (DamagedLog, OSError) as error:
            raise self.storage_refusal(error) from error

    async def scan(self, start_offset: int, end_offset: int) -> AsyncIterator[Batches]:
        """Every batch between two offsets, about a slice's worth at a time, for a coordinator that replays them."""
        log, pacer, offset = self.log, Pacer(self._context.clock), start_offset

        def read() -> bytes | bytearray:
            region = log.read(max(offset, log.start_offset), end_offset, _SCAN_BYTES, at_least_one=True)
            return b"" if region is None else log.load(region)

        while data := await self.read_when_ready(read):
            if not (batches := _sound_batches(data, offset)):
                raise self.storage_refusal(DamagedLog(f"{log.folder} is damaged at offset {offset}"))
            offset = batches[-1][0].last_offset + 1
            yield batches
            await pacer.breathe()

    # As follower.

    def copy(self, records: memoryview, high_watermark: int, start_offset: int) -> None:
        """Appends the leader's batches as they are, and takes its marks as far as this log has the records."""
        log, now_ms, rolled = self.log, self._context.clock.now_ms(), False
        try:
            for header, batch in split_batches(records):
                if not log.may_take(header, log.end_offset) or not has_valid_crc(batch, header):
                    raise Refusal(
                        ErrorCode.CORRUPT_MESSAGE, f"the leader's batch at offset {log.end_offset} is damaged"
                    )
                rolled |= log.append(batch, header, now_ms)
                self.traffic.replication_bytes_in += len(batch)
        except OSError as error:
            raise self.storage_refusal(error) from error
        finally:
            if records:
                self._flusher.appended(rolled=rolled)
        log.high_watermark = max(log.high_watermark, min(high_watermark, log.end_offset))
        log.start_offset = max(log.start_offset, min(start_offset, log.high_watermark))
        if self.commit_watchers:
            _wake(self.commit_watchers)

    def when_settled(self) -> asyncio.Future[ErrorCode]:
        settled, outcome = _future_outcome()
        self._awaiting_flush.add(self.log.end_offset, _MIN_FLUSH_WAIT_MS, outcome)
        return settled

    async def rewind(self, truncation: Coroutine[Any, Any, None]) -> None:
        """Runs a truncation of the log. Should this replica be elected meanwhile, it leads once that is over."""
        over = self._truncation = asyncio.Event()
        try:
            await truncation
        except (DamagedLog, OSError) as error:
            raise self.storage_refusal(error) from error
        finally:
            self._truncation = None
            self.update(self.state, self.config)
            over.set()

    async def until_rewound(self) -> None:
        if self._truncation is not None:
            await self._truncation.wait()

    def storage_refusal(self, error: DamagedLog | OSError) -> Refusal:
        """Damage takes the replica offline. Any other failure may pass, like a full disk."""
        if self.log.is_closed:
            return Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self} has left this broker.")
        if isinstance(error, DamagedLog):
            if not self.is_offline:
                report_damage(str(self), self.state, error)
                self.is_offline = True
                self._stand_down(ErrorCode.KAFKA_STORAGE_ERROR)
                self._context.report(self.key, Resignation())
        elif (now_ms := self._context.clock.monotonic_ms()) >= self._next_complaint_ms:
            self._next_complaint_ms = now_ms + _COMPLAINT_INTERVAL_MS
            logger.error("cannot use %s: %s. Its requests fail until that is mended.", self.log.folder, error.strerror)
        cause = error.strerror if isinstance(error, OSError) else "its log is damaged"
        return Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"The broker cannot use {self}: {cause}.")


def _sound_batches(data: bytes | bytearray, offset: int) -> Batches:
    """As far as the first that is damaged, or that does not reach the offset which is due."""
    batches = []
    for header, batch in split_batches(data):
        if not has_valid_crc(batch, header) or header.base_offset + header.last_offset_delta < offset:
            break
        batches.append((header, batch))
        offset = header.base_offset + header.last_offset_delta + 1
    return batches


def _wake(watchers: Watchers) -> None:
    for wake in watchers:
        wake()
    watchers.clear()


def _future_outcome() -> tuple[asyncio.Future[ErrorCode], Outcome]:
    future: asyncio.Future[ErrorCode] = asyncio.get_running_loop().create_future()
    return future, lambda code: None if future.done() else future.set_result(code)


def report_damage(name: str, state: PartitionState, error: Exception) -> None:
    if len(state.replicas) > 1:
        remedy = "Once another replica leads, the folder is moved aside and the partition is fetched again."
    else:
        remedy = "Stop the broker. Then restore the folder, run `ottla log repair` on it, or move it away."
    logger.error("%s is offline: %s. Nothing was deleted. %s", name, error, remedy)

# cython: boundscheck=True, wraparound=True, nonecheck=True
"""Serves one fetch: at once if there is enough to send, and otherwise when a write or the deadline ends its wait."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ottla.host import FileRegion, Timer
from ottla.host.agenda import Promise
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.fetch import (
    AbortedTransaction,
    DivergingEpoch,
    FetchedPartition,
    FetchedTopic,
    FetchRequest,
    FetchResponse,
)
from ottla.replication.leaders import Caller, redirect_consumer
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.replication.sessions import NO_SESSION, Entry, Session
from ottla.storage.errors import DamagedLog
from ottla.storage.files import NotReady

T = TypeVar("T")

READ_COMMITTED = 1

# Below this, copying costs less than the extra system calls of sendfile.
_SENDFILE_BYTES = 32 * 1024
_MAX_FILES_PER_REPLY = 64  # Each stays open until the client has read it.
_MAX_COLD_ROUNDS = 8
_READ_FAILURES = (NotReady, DamagedLog, OSError)


class Fetch:
    def __init__(
        self, replicas: Replicas, session: Session, request: FetchRequest, caller: Caller, max_bytes: int
    ) -> None:
        self._context = replicas.context
        self._agenda = self._context.tasks.agenda
        self._replicas = replicas
        self._session = session
        self._request = request
        self._caller = caller
        self._min_bytes, self._max_bytes = min(request.min_bytes, max_bytes), max_bytes
        self._is_due = request.max_wait_ms <= 0 or not session.entries
        self._is_first_look = True
        self._is_scheduled = self._has_refused = False
        self._cold_rounds = 0
        self._cold: list[tuple[Partition, Callable[[], Awaitable[object]]]] = []
        self._throttled_bytes = 0
        self._answer: Promise[FetchResponse] | None = None  # While it waits.
        self._timer: Timer | None = None

    def start(self) -> FetchResponse | Promise[FetchResponse]:
        self._session.wake = None
        if (response := self._look()) is not None:
            self._leave()
            return response
        self._answer = Promise(self._agenda, self._stop_waiting)
        self._session.wake = self._wake
        self._keep_waiting()
        self._agenda.add(self._set_timer)  # After the replies that a follower's fetch has released.
        return self._answer

    def _set_timer(self) -> None:
        if self._answer is not None:
            self._timer = self._context.clock.call_later(max(self._request.max_wait_ms, 0), self._expire)

    def _wake(self) -> None:
        """Writes that arrive together share one look."""
        if not self._is_scheduled:
            self._is_scheduled = True
            self._agenda.add(self._look_again)

    def _expire(self) -> None:
        self._is_due = True
        self._wake()

    def _stop_waiting(self) -> None:
        """Also undoes the reference cycles, which would hold the reply's files open until a collection."""
        if self._answer is not None:
            if self._timer is not None:
                self._timer.cancel()
            self._answer = self._timer = None
            if self._session.wake == self._wake:
                self._session.wake = None
            self._leave()

    def _leave(self) -> None:
        if self._session.id == NO_SESSION:
            self._session.close()
            self._session.unsettled.clear()

    def _look_again(self) -> None:
        self._is_scheduled = False
        if self._answer is None:
            return
        response: FetchResponse | Exception | None
        try:
            response = self._hand_over() or self._look()
        except Exception as error:
            response = error
        if response is None:
            self._keep_waiting()
        else:
            self._is_scheduled = True  # Nothing that the reply sets off may wake this fetch again.
            self._answer.deliver(response)
            self._stop_waiting()

    def _keep_waiting(self) -> None:
        for entry in self._session.unsettled:
            entry.watch()
        if self._cold:
            self._is_scheduled = True
            self._cold_rounds += 1
            self._context.tasks.spawn(self._warm())

    async def _warm(self) -> None:
        for partition, prepare in self._cold:
            try:
                await prepare()
            except (DamagedLog, OSError) as error:
                partition.storage_refusal(error)  # The next look meets the failure again, and answers with it.
        self._look_again()

    def _hand_over(self) -> FetchResponse | None:
        """For a reader that has caught up and waits for just the batch last written, which need not be read back."""
        session, latest = self._session, self._context.latest_write
        if latest is None or len(session.unsettled) != 1:
            return None
        (entry,) = session.unsettled
        leadership, base_offset, end_offset, batch = latest
        wanted, partition = entry.wanted, entry.partition
        if partition is None or not (leadership is entry.leadership is partition.leadership):
            return None
        log = partition.log
        stable_offset = log.last_stable_offset
        if (
            log.start_offset <= base_offset == wanted.fetch_offset
            and end_offset == log.end_offset
            and (session.replica_id in partition.state.isr if session.is_follower else stable_offset == end_offset)
            and self._min_bytes <= len(batch)
        ):
            result = FetchedPartition(wanted.partition, 0, log.high_watermark, stable_offset, log.start_offset)
            result.records = batch
            if self._request.isolation_level == READ_COMMITTED:
                result.aborted_transactions = []
            return self._respond([(entry, result)])
        return None

    def _look(self) -> FetchResponse | None:
        """The response, unless it has to wait for more records or for cold ones."""
        self._cold, self._throttled_bytes = [], 0
        results: list[tuple[Entry, FetchedPartition]] = []
        found: list[tuple[Partition, FileRegion, FetchedPartition]] = []
        found_bytes, has_news = 0, False
        session = self._session
        for entry in list(session.unsettled):
            results.append((entry, result := FetchedPartition(entry.wanted.partition)))
            try:
                if (partition := entry.partition) is None or partition.leadership is None:
                    entry.partition = partition = self._replicas.get(entry.topic, entry.wanted.partition)
                try:
                    region = self._find(partition, entry, result, found_bytes)
                except _READ_FAILURES as failure:
                    region = self._recover(partition, failure, self._find, partition, entry, result, found_bytes)
            except Refusal as refusal:
                self._refuse(result, refusal)
                has_news = True
                continue
            if region is not None:
                if len(found) < _MAX_FILES_PER_REPLY:
                    found.append((partition, region, result))
                else:  # A region holds its file open, so the rest are read at once.
                    self._fill(partition, region, result, False)
                found_bytes += region.size
                # A reply holds one segment of a partition, so waiting cannot add to an older one.
                has_news = has_news or entry.wanted.fetch_offset < partition.log.segments[-1].base_offset
            elif result.diverging_epoch is not None:
                has_news = True
            elif session.is_follower and entry.sent is not None and entry.sent[0] != result.log_start_offset:
                has_news = True  # DeleteRecords waits for the follower to hear of it.
        self._is_first_look = False
        if not (has_news or self._is_due or found_bytes >= self._min_bytes):
            return None
        for partition, region, result in found:
            # A truncation could change bytes that sendfile has yet to send, and a follower reads what is not committed.
            self._fill(partition, region, result, region.size >= _SENDFILE_BYTES and not session.is_follower)
        return None if self._cold else self._respond(results)

    def _fill(self, partition: Partition, region: FileRegion, result: FetchedPartition, sends_file: bool) -> None:
        prepare = partition.log.check_cached if sends_file else partition.log.load_for_reply
        try:
            try:
                result.records = prepare(region)
            except _READ_FAILURES as failure:
                result.records = self._recover(partition, failure, prepare, region)
        except Refusal as refusal:
            self._refuse(result, refusal)

    def _recover(
        self, partition: Partition, failure: Exception, read: Callable[..., T], *arguments: object
    ) -> T | None:
        """Cold data is brought in for the next look. If it will not stay in memory, the loop has to wait for it."""
        try:
            if not isinstance(failure, NotReady):
                raise failure
            if self._cold_rounds < _MAX_COLD_ROUNDS:
                self._cold.append((partition, failure.prepare))
                return None
            with partition.log.files.blocking():
                return read(*arguments)
        except (DamagedLog, OSError) as error:
            raise partition.storage_refusal(error) from error

    def _find(
        self, partition: Partition, entry: Entry, result: FetchedPartition, taken_bytes: int
    ) -> FileRegion | None:
        session, wanted, log = self._session, entry.wanted, partition.log
        offset = wanted.fetch_offset
        if not session.is_follower:
            try:
                partition.check_leader(wanted.current_leader_epoch)
            except Refusal as refusal:
                if not self._serves_as_follower(partition, refusal):
                    raise
        elif partition.check_role(wanted.current_leader_epoch).has_follower(session.replica_id):
            result.log_start_offset = log.start_offset  # Told even when out of range: it is where to start again.
        else:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {session.replica_id} does not follow {partition}.")
        if wanted.last_fetched_epoch >= 0 and offset >= log.start_offset:
            result.diverging_epoch = find_divergence(partition, wanted.last_fetched_epoch, offset)
        if result.diverging_epoch is None:
            if not log.start_offset <= offset <= log.end_offset:
                raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, f"{partition} has no offset {offset}.")
            # The first look may have come before this broker led, while cold data held back its refusal.
            if session.is_follower and (self._is_first_look or entry.leadership is not partition.leadership):
                partition.note_follower(
                    session.replica_id, session.replica_epoch, offset, session.contact, wanted.log_start_offset
                )
        result.high_watermark, result.last_stable_offset = log.high_watermark, log.last_stable_offset
        result.log_start_offset = log.start_offset
        if self._request.isolation_level == READ_COMMITTED:
            result.aborted_transactions = []
        if result.diverging_epoch is not None:
            return None
        entry.leadership = partition.leadership
        # The first partition with records gets a whole batch whatever the limits, or a large one would block it.
        max_bytes = max(min(wanted.partition_max_bytes, self._max_bytes - taken_bytes), 0)
        if not session.is_follower:
            if result.aborted_transactions is None:
                return log.read(offset, log.high_watermark, max_bytes, at_least_one=not taken_bytes)
            if region := log.read(offset, result.last_stable_offset, max_bytes, at_least_one=not taken_bytes):
                result.aborted_transactions = [AbortedTransaction(*one) for one in log.aborted_in(offset, region)]
            return region
        throttle, throttled = self._context.leader_throttle, partition.config.throttled_as_leader
        if session.replica_id in partition.state.isr or not throttle.applies(
            throttled, partition.index, self._context.broker_id
        ):
            return log.read(offset, log.end_offset, max_bytes, at_least_one=not taken_bytes)
        if (allowance := throttle.allowance() - self._throttled_bytes) <= 0:
            return None
        region = log.read(offset, log.end_offset, min(max_bytes, allowance), at_least_one=not self._throttled_bytes)
        self._throttled_bytes += region.size if region else 0
        return region

    def _serves_as_follower(self, partition: Partition, refusal: Refusal) -> bool:
        return False

    def _refuse(self, result: FetchedPartition, refusal: Refusal) -> None:
        self._has_refused = True
        self._context.tally.failed_fetches[refusal.code] += 1
        is_unknown_to_client = refusal.code == ErrorCode.KAFKA_STORAGE_ERROR and self._caller.version < 6
        result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER if is_unknown_to_client else refusal.code
        result.high_watermark = result.last_stable_offset = -1
        if not self._session.is_follower:
            result.log_start_offset = -1

    def _respond(self, results: list[tuple[Entry, FetchedPartition]]) -> FetchResponse:
        """After a session's first response, a partition appears only if there is news of it."""
        session = self._session
        topics: list[FetchedTopic] = []
        if self._throttled_bytes:
            self._context.leader_throttle.spend(self._throttled_bytes)
        last_topic = None
        for entry, result in results:
            marks = (result.log_start_offset, result.last_stable_offset, result.high_watermark)
            if (records := result.records) and entry.partition is not None:
                if session.is_follower:
                    entry.partition.traffic.replication_bytes_out += len(records)
                else:
                    entry.partition.traffic.bytes_out += len(records)
            is_pending = records or result.error_code or result.diverging_epoch is not None
            if is_pending or marks != entry.sent:
                if entry.topic != last_topic:
                    last_topic = name = entry.topic
                    topics.append(
                        FetchedTopic(name, partitions=[]) if isinstance(name, str) else FetchedTopic("", name, [])
                    )
                topics[-1].partitions.append(result)
            entry.sent = marks
            if session.id == NO_SESSION:
                continue
            if is_pending:  # To the back of the line, so that every partition gets its turn within max_bytes.
                session.unsettled[entry] = session.unsettled.pop(entry, None)
            elif entry.partition is not None and _is_settled(entry.partition, entry, session):
                session.unsettled.pop(entry, None)
                entry.watch()
        response = FetchResponse(0, ErrorCode.NONE, session.id, topics)
        if self._has_refused:
            redirect_consumer(self._context.image, self._caller, response)
        return response


def find_divergence(partition: Partition, last_fetched_epoch: int, offset: int) -> DivergingEpoch | None:
    """Where the reader's log leaves the leader's, if it does: its last epoch must reach as far here (KIP-595)."""
    epoch, end_offset = partition.end_of_epoch(last_fetched_epoch)
    if end_offset < 0:
        raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, "The last fetched epoch is not known here.")
    return DivergingEpoch(epoch, end_offset) if epoch < last_fetched_epoch or end_offset < offset else None


def _is_settled(partition: Partition, entry: Entry, session: Session) -> bool:
    """Whether only what its watchers are woken for can bring news. A follower is not woken for a commit."""
    log = partition.log
    if session.is_follower:
        return entry.wanted.fetch_offset == log.high_watermark == log.end_offset
    return entry.wanted.fetch_offset >= log.high_watermark

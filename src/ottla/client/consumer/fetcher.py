"""Fills a consumer's cursors: one visit at a time to each leader, to find a place, check it, or fetch from it.

A broker parks a fetch that finds nothing, and answers nothing else on that connection meanwhile. So a partition that
the fetch left out, as after a seek, takes a detour: a second connection serves it until the fetch is back.
"""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ottla.client.cluster import Cluster, Lane
from ottla.client.connection import Address, Connection
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.cursor import Cursor, NearReplica
from ottla.client.consumer.fetch_session import FetchSession
from ottla.client.consumer.parcel import NOWHERE
from ottla.client.errands import Errands
from ottla.client.errors import BrokerError, ClientError, check
from ottla.client.group_offsets import GroupOffsets
from ottla.client.metadata import Leader
from ottla.client.offsets import find_epoch_ends, list_offsets
from ottla.client.records import Position, TopicPartition
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchedPartition, FetchPartition, FetchRequest
from ottla.protocol.messages.list_offsets import EARLIEST, LATEST, PartitionQuery
from ottla.protocol.messages.offset_for_leader_epoch import EpochQuery

logger = logging.getLogger("ottla.client")

_DETOUR_WAIT_MS = 20  # The longest that a detour is parked, and so the longest that the next seek waits.
_NO_SESSION_EPOCH = -1
_SESSION_LOST = (
    ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode.INVALID_FETCH_SESSION_EPOCH,
    ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
)


class _Question(NamedTuple):
    cursor: Cursor
    position: Position
    leader: Leader

    @property
    def needs_check(self) -> bool:
        return self.position.leader_epoch >= 0 and self.cursor.checked_epoch != self.leader.epoch

    @property
    def is_fetch(self) -> bool:
        return self.position is not NOWHERE and not self.needs_check


_Questions = dict[TopicPartition, _Question]


class Fetcher:
    def __init__(
        self, cluster: Cluster, config: ConsumerConfig, group: GroupOffsets | None, on_news: Callable[[], object]
    ) -> None:
        self._cluster = cluster
        self._config = config
        self._group = group
        self._on_news = on_news
        self.errands = Errands(cluster, on_news)
        self._sessions: dict[Address, FetchSession] = {}
        self._fetching: dict[Address, _Questions] = {}  # The fetches that are under way, other than detours.
        self.is_held_back = False  # It would fetch more if the caller took some.
        self.throttle_time_ms = 0

    def start_visits(self, cursors: Mapping[TopicPartition, Cursor]) -> float:
        """Returns how long it is until there may be more to do."""
        config, now_ms = self._config, self._cluster.host.clock.monotonic_ms()
        wait_ms = float(max(config.metadata_max_age_ms, config.retry_backoff_ms, 1))
        visits: dict[Address, _Questions] = {}
        for partition, cursor in cursors.items():
            if cursor.retry_ms > now_ms:
                wait_ms = min(wait_ms, cursor.retry_ms - now_ms)
            elif _wants_records(cursor) and (leader := self._leader(cursor)):
                question = _Question(cursor, cursor.fetch_position, leader)
                visits.setdefault(self._source(question, now_ms), {})[partition] = question
        self._hold_back(visits)
        for address, questions in visits.items():
            self._start_visit(address, questions)
        if new := [cursor for cursor in cursors.values() if not cursor.has_begun]:
            self.errands.start("committed", functools.partial(self._begin, new))
        self.errands.refresh_metadata()
        return wait_ms

    def obstacle(self, cursors: Mapping[TopicPartition, Cursor]) -> ClientError | None:
        """Why some partition cannot be read."""
        errors = self.errands.errors
        for partition, cursor in cursors.items():
            if not cursor.has_begun:
                obstacle = errors.get("committed")
            elif not _wants_records(cursor):
                continue
            else:
                try:
                    obstacle = errors.get(self._cluster.metadata.leader(partition).address, cursor.obstacle)
                except ClientError:
                    obstacle = errors.get("metadata", cursor.obstacle)
            if obstacle:
                return obstacle
        return None

    def _start_visit(self, address: Address, questions: _Questions) -> None:
        if not self.errands.is_running(address):
            if all(asked.is_fetch for asked in questions.values()):
                self._fetching[address] = questions
            self.errands.start(address, functools.partial(self._visit, address, Lane.RECORDS, questions))
        elif fetching := self._fetching.get(address):
            covered = {asked.cursor for asked in fetching.values()}
            if rest := {place: asked for place, asked in questions.items() if asked.cursor not in covered}:
                self.errands.start((address, Lane.DETOUR), functools.partial(self._visit, address, Lane.DETOUR, rest))

    def _hold_back(self, visits: dict[Address, _Questions]) -> None:
        """One full partition holds back its broker's others. A fetch of only those could be parked while it ran dry."""
        config = self._config
        self.is_held_back = True  # Meanwhile, as the caller's thread may be making room.
        waiting = {
            address: [asked.cursor.waiting_bytes for asked in questions.values()]
            for address, questions in visits.items()
        }
        is_full = sum(map(sum, waiting.values())) > config.fetch_max_bytes
        held = [address for address in visits if is_full or max(waiting[address]) > config.max_partition_fetch_bytes]
        for address in held:
            if small := {place: asked for place, asked in visits.pop(address).items() if not asked.is_fetch}:
                visits[address] = small
        self.is_held_back = bool(held)

    def _source(self, question: _Question, now_ms: float) -> Address:
        if near := question.cursor.near_replica:
            address = self._cluster.metadata.brokers.get(near.broker_id)
            is_current = now_ms < near.until_ms and near.leader_epoch == question.leader.epoch
            if address and is_current and question.is_fetch:
                return address
            question.cursor.near_replica = None
        return question.leader.address

    async def _begin(self, cursors: list[Cursor]) -> None:
        committed = await self._group.fetch_once([cursor.partition for cursor in cursors]) if self._group else {}
        for cursor in cursors:
            cursor.begin_at(committed.get(cursor.partition))

    def _leader(self, cursor: Cursor) -> Leader | None:
        try:
            leader = self._cluster.metadata.leader(cursor.partition)
            if cursor.topic_id not in (None, leader.topic_id):  # The topic was deleted and made again.
                cursor.lose_place()
            cursor.topic_id = leader.topic_id
            if leader.epoch < cursor.fetch_position.leader_epoch:  # It may lack what has been read.
                raise BrokerError(ErrorCode.FENCED_LEADER_EPOCH, cursor.partition)
        except BrokerError as error:
            if self._cluster.metadata.has_heard_of(cursor.partition.topic):
                cursor.take_error(error.code)
            if not self.errands.is_running("metadata"):
                self._cluster.doubt_metadata()
            return None
        return None if cursor.error else leader

    async def _visit(self, address: Address, lane: Lane, questions: _Questions) -> None:
        try:
            connection = await self._cluster.connect(address, lane)
            if lost := {place: asked for place, asked in questions.items() if asked.position is NOWHERE}:
                await self._reset(connection, lost)
            elif unchecked := {place: asked for place, asked in questions.items() if asked.needs_check}:
                await self._check_for_truncation(connection, unchecked)
            else:
                await self._fetch(connection, address, lane, questions)
        except ClientError:
            for asked in questions.values():
                asked.cursor.near_replica = None
            raise
        finally:
            if lane is Lane.RECORDS:
                self._fetching.pop(address, None)

    async def _reset(self, connection: Connection, questions: _Questions) -> None:
        timestamp = EARLIEST if self._config.auto_offset_reset == "earliest" else LATEST
        queries = {
            place: PartitionQuery(place.partition, asked.leader.epoch, timestamp) for place, asked in questions.items()
        }
        for place, listed in (await list_offsets(connection, queries, self._config.isolation_code)).items():
            if asked := self._accept(questions.get(place), listed.error_code):
                asked.cursor.take_place(Position(listed.offset))

    async def _check_for_truncation(self, connection: Connection, questions: _Questions) -> None:
        queries = {
            place: EpochQuery(place.partition, asked.leader.epoch, asked.position.leader_epoch)
            for place, asked in questions.items()
        }
        for place, end in (await find_epoch_ends(connection, queries)).items():
            if asked := self._accept(questions.get(place), end.error_code):
                asked.cursor.take_epoch_end(asked.position, end, asked.leader.epoch)

    async def _fetch(self, connection: Connection, address: Address, lane: Lane, questions: _Questions) -> None:
        config, is_detour = self._config, lane is Lane.DETOUR
        session = FetchSession() if is_detour else self._session(address)
        troubled = {place: asked for place, asked in questions.items() if asked.cursor.obstacle}
        wait_ms = min(config.fetch_max_wait_ms, _DETOUR_WAIT_MS) if is_detour else config.fetch_max_wait_ms
        if troubled or address in self.errands.errors:  # Only an answer shows that the trouble is over.
            wait_ms = 0
        wanted = {
            place: FetchPartition(
                place.partition, leader.epoch, position.offset, partition_max_bytes=config.max_partition_fetch_bytes
            )
            for place, (_, position, leader) in questions.items()
        }
        topic_ids = {place.topic: asked.leader.topic_id for place, asked in questions.items()}
        request = FetchRequest(
            max_wait_ms=wait_ms,
            min_bytes=config.fetch_min_bytes,
            max_bytes=config.fetch_max_bytes,
            isolation_level=config.isolation_code,
            rack_id=config.client_rack,
        )
        session.fill(request, wanted, topic_ids)
        if is_detour:
            request.session_epoch = _NO_SESSION_EPOCH
        response = await connection.call(apis.FETCH, request, wait_ms)
        session.note(request, response)
        if response.error_code not in _SESSION_LOST:
            check(response.error_code, f"fetching from {address}")
        names = {topic_id: name for name, topic_id in topic_ids.items()}
        for topic in response.responses:
            for fetched in topic.partitions:
                place = TopicPartition(topic.topic or names.get(topic.topic_id, ""), fetched.partition_index)
                troubled.pop(place, None)
                if asked := self._accept(questions.get(place), fetched.error_code):
                    self._take(asked, fetched)
        for asked in () if response.error_code else troubled.values():  # A session leaves out those without news.
            self._accept(asked, ErrorCode.NONE)
        if response.throttle_time_ms > 0:  # The broker would not read the next request any sooner (KIP-219).
            logger.info("%s holds this consumer back for %d ms, by a quota", address, response.throttle_time_ms)
            self.throttle_time_ms += response.throttle_time_ms
            self._fetching.pop(address, None)
            self._on_news()
            await self._cluster.host.clock.sleep(response.throttle_time_ms)

    def _take(self, asked: _Question, fetched: FetchedPartition) -> None:
        cursor, config = asked.cursor, self._config
        cursor.checked_epoch = asked.leader.epoch
        if fetched.preferred_read_replica >= 0:
            now_ms = self._cluster.host.clock.monotonic_ms()
            until_ms = now_ms + max(config.metadata_max_age_ms, config.request_timeout_ms)
            cursor.near_replica = NearReplica(fetched.preferred_read_replica, asked.leader.epoch, until_ms)
            if fetched.preferred_read_replica not in self._cluster.metadata.brokers:
                cursor.retry_ms = now_ms + config.retry_backoff_ms
                self._cluster.doubt_metadata()
        if isinstance(fetched.records, bytes | memoryview) and fetched.records:
            aborted = fetched.aborted_transactions if config.isolation_code else None
            # A copy, or one paused partition would keep the whole response in memory.
            cursor.take_batches(bytes(fetched.records), aborted or ())

    def _session(self, address: Address) -> FetchSession:
        if address not in self._sessions:
            listed = self._cluster.metadata.brokers.values()
            self._sessions = {known: session for known, session in self._sessions.items() if known in listed}
            self._sessions[address] = FetchSession()
        return self._sessions[address]

    def _accept(self, asked: _Question | None, code: int) -> _Question | None:
        """The question, if its answer is no error and the cursor has not moved meanwhile."""
        if asked is None:
            return None
        cursor = asked.cursor
        if cursor.fetch_position is not asked.position or cursor.error:
            return None
        if not code:
            cursor.failures, cursor.obstacle = 0, None
            return asked
        cursor.take_error(code)
        cursor.failures += 1
        cursor.retry_ms = self._cluster.host.clock.monotonic_ms() + self._config.backoff_ms(cursor.failures)
        self._cluster.doubt_metadata()
        return None


def _wants_records(cursor: Cursor) -> bool:
    """A place is found even for a partition that is not to be read now."""
    if not cursor.has_begun or cursor.error:
        return False
    at = cursor.fetch_position
    return at is NOWHERE or (not cursor.is_paused and at.offset < cursor.stop_offset)

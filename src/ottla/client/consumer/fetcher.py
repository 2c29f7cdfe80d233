"""Fills a consumer's cursors: one visit at a time to each leader, to find a place, check it, or fetch from it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ottla.client.cluster import Cluster, Lane
from ottla.client.connection import Address, Connection
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.cursor import Cursor
from ottla.client.consumer.fetch_session import FetchSession
from ottla.client.errands import Errands
from ottla.client.errors import BrokerError, check
from ottla.client.metadata import Leader
from ottla.client.offsets import find_epoch_ends, list_offsets
from ottla.client.records import Position, TopicPartition
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest
from ottla.protocol.messages.list_offsets import EARLIEST, LATEST, PartitionQuery
from ottla.protocol.messages.offset_for_leader_epoch import EpochQuery

_SESSION_LOST = (
    ErrorCode.FETCH_SESSION_ID_NOT_FOUND,
    ErrorCode.INVALID_FETCH_SESSION_EPOCH,
    ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR,
)
_NOWHERE = Position(-1)


class _Question(NamedTuple):
    cursor: Cursor
    position: Position
    leader: Leader


_Questions = dict[TopicPartition, _Question]


class Fetcher:
    def __init__(self, cluster: Cluster, config: ConsumerConfig, on_news: Callable[[], object]) -> None:
        self._cluster = cluster
        self._config = config
        self.cursors: dict[TopicPartition, Cursor] = {}
        self.errands = Errands(cluster, on_news)
        self._sessions: dict[Address, FetchSession] = {}

    def start_visits(self) -> float:
        """Returns how long it is until a partition that failed may be tried again."""
        now_ms, wait_ms = self._cluster.host.clock.monotonic_ms(), float(self._config.metadata_max_age_ms)
        visits: dict[Address, _Questions] = {}
        for partition, cursor in self.cursors.items():
            if cursor.retry_ms > now_ms:
                wait_ms = min(wait_ms, cursor.retry_ms - now_ms)
            elif cursor.wants_records and (leader := self._leader(cursor)):
                question = _Question(cursor, cursor.fetch_position or _NOWHERE, leader)
                visits.setdefault(leader.address, {})[partition] = question
        for address, questions in visits.items():
            self.errands.start(address, functools.partial(self._visit, address, questions))
        self.errands.refresh_metadata()
        return wait_ms

    def _leader(self, cursor: Cursor) -> Leader | None:
        try:
            leader = self._cluster.metadata.leader(cursor.partition)
            if cursor.topic_id not in (None, leader.topic_id):  # The topic was deleted and made again.
                cursor.lose_place()
            cursor.topic_id = leader.topic_id
            if leader.epoch < (cursor.fetch_position or _NOWHERE).leader_epoch:  # It may lack what has been read.
                raise BrokerError(ErrorCode.FENCED_LEADER_EPOCH, cursor.partition)
        except BrokerError as error:
            cursor.take_error(error.code)
            if not self.errands.is_running("metadata"):
                self._cluster.doubt_metadata()
            return None
        return None if cursor.error else leader

    async def _visit(self, address: Address, questions: _Questions) -> None:
        connection = await self._cluster.connect(address, Lane.RECORDS)
        if lost := {place: asked for place, asked in questions.items() if asked.position is _NOWHERE}:
            await self._reset(connection, lost)
        elif unchecked := {
            place: asked
            for place, asked in questions.items()
            if asked.position.leader_epoch >= 0 and asked.cursor.checked_epoch != asked.leader.epoch
        }:
            await self._check_for_truncation(connection, unchecked)
        else:
            await self._fetch(connection, address, questions)

    async def _reset(self, connection: Connection, questions: _Questions) -> None:
        timestamp = EARLIEST if self._config.auto_offset_reset == "earliest" else LATEST
        queries = {
            place: PartitionQuery(place.partition, asked.leader.epoch, timestamp) for place, asked in questions.items()
        }
        for place, listed in (await list_offsets(connection, queries)).items():
            if asked := self._accept(questions.get(place), listed.error_code):
                asked.cursor.fetch_position = Position(listed.offset)

    async def _check_for_truncation(self, connection: Connection, questions: _Questions) -> None:
        queries = {
            place: EpochQuery(place.partition, asked.leader.epoch, asked.position.leader_epoch)
            for place, asked in questions.items()
        }
        for place, end in (await find_epoch_ends(connection, queries)).items():
            if asked := self._accept(questions.get(place), end.error_code):
                asked.cursor.take_epoch_end(asked.position, end, asked.leader.epoch)

    async def _fetch(self, connection: Connection, address: Address, questions: _Questions) -> None:
        config, session = self._config, self._session(address)
        wanted = {
            place: FetchPartition(
                place.partition, leader.epoch, position.offset, partition_max_bytes=config.max_partition_fetch_bytes
            )
            for place, (_, position, leader) in questions.items()
        }
        topic_ids = {place.topic: asked.leader.topic_id for place, asked in questions.items()}
        request = FetchRequest(
            max_wait_ms=config.fetch_max_wait_ms, min_bytes=config.fetch_min_bytes, max_bytes=config.fetch_max_bytes
        )
        session.fill(request, wanted, topic_ids)
        response = await connection.call(apis.FETCH, request, config.fetch_max_wait_ms)
        session.note(request, response)
        if response.error_code not in _SESSION_LOST:
            check(response.error_code, f"fetching from {address}")
        names = {topic_id: name for name, topic_id in topic_ids.items()}
        for topic in response.responses:
            for fetched in topic.partitions:
                place = TopicPartition(topic.topic or names.get(topic.topic_id, ""), fetched.partition_index)
                if asked := self._accept(questions.get(place), fetched.error_code):
                    asked.cursor.checked_epoch = asked.leader.epoch
                    if isinstance(fetched.records, bytes | memoryview):
                        asked.cursor.take_batches(asked.position, fetched.records)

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
        if (cursor.fetch_position or _NOWHERE) is not asked.position or not cursor.wants_records:
            return None
        if not code:
            cursor.failures, cursor.obstacle = 0, None
            return asked
        cursor.take_error(code)
        cursor.failures += 1
        cursor.retry_ms = self._cluster.host.clock.monotonic_ms() + self._config.backoff_ms(cursor.failures)
        self._cluster.doubt_metadata()
        return None

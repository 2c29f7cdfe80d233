"""Serves one fetch: at once if there is enough to send, and otherwise when a write or the deadline ends its wait."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

from ottla.host import Clock, FileRegion, Timer
from ottla.host.tasks import Tasks
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.fetch import (
    DivergingEpoch,
    FetchedPartition,
    FetchedTopic,
    FetchPartition,
    FetchRequest,
    FetchResponse,
)
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.storage.errors import DamagedLog
from ottla.storage.files import NotReady

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

READ_COMMITTED = 1

# Below this, copying costs less than the extra system calls of sendfile.
_SENDFILE_BYTES = 32 * 1024
_MAX_FILES_PER_REPLY = 64  # Each stays open until the client has read it.
_MAX_COLD_ROUNDS = 8


class Fetch:
    def __init__(
        self, clock: Clock, tasks: Tasks, replicas: Replicas, request: FetchRequest, version: int, max_bytes: int
    ) -> None:
        self._clock = clock
        self._tasks = tasks
        self._replicas = replicas
        self._request = request
        self._version = version
        self._max_bytes = max_bytes
        self._is_due = request.max_wait_ms <= 0 or not request.topics
        self._is_scheduled = False
        self._cold_rounds = 0
        # What the latest look found.
        self._partitions: list[Partition] = []
        self._cold: list[tuple[Partition, Callable[[], Awaitable[None]]]] = []

    def start(self) -> FetchResponse | asyncio.Future[FetchResponse]:
        if (response := self._look()) is not None:
            return response
        self._loop = asyncio.get_running_loop()
        self._answered: asyncio.Future[FetchResponse] = self._loop.create_future()
        self._watched = self._partitions
        for partition in self._watched:
            partition.watchers[self._wake] = None
        timer = self._clock.call_later(max(self._request.max_wait_ms, 0), self._expire)
        # The timer is not kept here: a reference cycle would hold the reply's files open until a collection.
        self._answered.add_done_callback(functools.partial(self._stop_waiting, timer))
        self._warm_if_cold()
        return self._answered

    def _wake(self) -> None:
        """Writes that arrive together share one look."""
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon(self._look_again)

    def _expire(self) -> None:
        self._is_due = True
        self._wake()

    def _stop_waiting(self, timer: Timer, _: object) -> None:
        timer.cancel()
        for partition in self._watched:
            partition.watchers.pop(self._wake, None)

    def _look_again(self) -> None:
        self._is_scheduled = False
        if self._answered.done():
            return
        try:
            response = self._look()
        except Exception as error:
            self._answered.set_exception(error)
            return
        if response is None:
            self._warm_if_cold()
        else:
            self._answered.set_result(response)

    def _warm_if_cold(self) -> None:
        if self._cold:
            self._is_scheduled = True
            self._cold_rounds += 1
            self._tasks.spawn(self._warm())

    async def _warm(self) -> None:
        for partition, prepare in self._cold:
            try:
                await prepare()
            except (DamagedLog, OSError) as error:
                partition.storage_refusal(error)  # The next look meets the failure again, and answers with it.
        self._look_again()

    def _look(self) -> FetchResponse | None:
        """The response, unless it has to wait for more records or for cold ones."""
        request, response = self._request, FetchResponse(responses=[])
        self._partitions, self._cold = [], []
        found: list[tuple[Partition, FileRegion, FetchedPartition]] = []
        found_bytes, has_news = 0, self._is_due
        for topic in request.topics:
            results: list[FetchedPartition] = []
            response.responses.append(FetchedTopic(topic.topic, topic.topic_id, results))
            for wanted in topic.partitions:
                results.append(result := FetchedPartition(wanted.partition))
                try:
                    partition = self._replicas.get(
                        topic.topic if self._version < 13 else topic.topic_id, wanted.partition
                    )
                    self._partitions.append(partition)
                    region = self._reading(partition, self._find, partition, wanted, result, found_bytes)
                except Refusal as refusal:
                    self._refuse(result, refusal)
                    has_news = True
                    continue
                has_news |= result.diverging_epoch is not None
                if region is not None:
                    found.append((partition, region, result))
                    found_bytes += region.size
                    # A reply holds one segment of a partition, so waiting cannot add to an older one.
                    has_news |= wanted.fetch_offset < partition.log.segments[-1].base_offset
        if self._cold or not (has_news or found_bytes >= min(request.min_bytes, self._max_bytes)):
            return None
        for number, (partition, region, result) in enumerate(found):
            try:
                result.records = self._reading(partition, _prepare, partition, region, number < _MAX_FILES_PER_REPLY)
            except Refusal as refusal:
                self._refuse(result, refusal)
        return None if self._cold else response

    def _reading(self, partition: Partition, read: Callable[[*Arguments], T], *arguments: *Arguments) -> T | None:
        try:
            if self._cold_rounds < _MAX_COLD_ROUNDS:
                return read(*arguments)
            with partition.log.files.blocking():
                return read(*arguments)
        except NotReady as cold:
            self._cold.append((partition, cold.prepare))
            return None
        except (DamagedLog, OSError) as error:
            raise partition.storage_refusal(error) from error

    def _find(
        self, partition: Partition, wanted: FetchPartition, result: FetchedPartition, taken_bytes: int
    ) -> FileRegion | None:
        partition.check_leader(wanted.current_leader_epoch)
        log, offset = partition.log, wanted.fetch_offset
        if wanted.last_fetched_epoch >= 0 and offset >= log.start_offset:
            epoch, end_offset = partition.end_of_epoch(wanted.last_fetched_epoch)
            if end_offset < 0:
                raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, "The last fetched epoch is not known here.")
            if epoch < wanted.last_fetched_epoch or end_offset < offset:
                result.diverging_epoch = DivergingEpoch(epoch, end_offset)
        if result.diverging_epoch is None and not log.start_offset <= offset <= log.end_offset:
            raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, f"{partition} has no offset {offset}.")
        result.high_watermark = result.last_stable_offset = log.high_watermark
        result.log_start_offset = log.start_offset
        if self._request.isolation_level == READ_COMMITTED:
            result.aborted_transactions = []
        if result.diverging_epoch is not None:
            return None
        # The first partition with records gets a whole batch whatever the limits, or a large one would block it.
        max_bytes = max(min(wanted.partition_max_bytes, self._max_bytes - taken_bytes), 0)
        return log.read(offset, log.high_watermark, max_bytes, at_least_one=not taken_bytes)

    def _refuse(self, result: FetchedPartition, refusal: Refusal) -> None:
        is_unknown_to_client = refusal.code == ErrorCode.KAFKA_STORAGE_ERROR and self._version < 6
        result.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER if is_unknown_to_client else refusal.code
        result.high_watermark = result.last_stable_offset = result.log_start_offset = -1


def _prepare(partition: Partition, region: FileRegion, may_send_file: bool) -> bytes | bytearray | FileRegion:
    if region.size < _SENDFILE_BYTES or not may_send_file:
        return partition.log.load(region)
    partition.log.check_cached(region)
    return region

"""A coordinator over partitions in memory, with a clock and a high watermark that the test moves."""

import asyncio
import functools
import inspect
from random import Random
from types import SimpleNamespace

from ottla.groups.coordinator import GroupCoordinator, Joiner, Sender
from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.metadata.image import ClusterImage, PartitionState, TopicImage
from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol.batch import Record, build_batch, place, read_header
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import WantedGroup
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from ottla.protocol.offsets_topic import decode_record
from tests.groups.transcript import CONFIG, REBALANCE_MS, SESSION_MS


def image_of(*topics):
    return ClusterImage(
        topics={topic.name: topic for topic in topics}, topics_by_id={topic.topic_id: topic for topic in topics}
    )


def topic_of(name, partition_count, id_byte=b"1"):
    return TopicImage(
        name, (id_byte + name.encode()).ljust(16)[:16], (PartitionState((1,), (1,), 1),) * partition_count
    )


class ManualClock(Clock):
    def __init__(self):
        self.elapsed_ms = 0
        self.timers = {}

    def monotonic_ms(self):
        return self.elapsed_ms

    def now_ms(self):
        return 1_700_000_000_000 + self.elapsed_ms

    def call_later(self, delay_ms, callback):
        key = object()
        self.timers[key] = self.elapsed_ms + delay_ms, callback
        return SimpleNamespace(cancel=lambda: self.timers.pop(key, None))

    def advance(self, duration_ms):
        end_ms = self.elapsed_ms + duration_ms
        while due := [key for key, (at_ms, _) in self.timers.items() if at_ms <= end_ms]:
            self.elapsed_ms, callback = self.timers.pop(min(due, key=lambda key: self.timers[key][0]))
            callback()
        self.elapsed_ms = end_ms


class MemoryPartition:
    def __init__(self):
        self.leader_epoch, self.is_leader, self.high_watermark = 0, True, 0
        self.log = SimpleNamespace(start_offset=0, end_offset=0)
        self.config = SimpleNamespace(batches=SimpleNamespace(max_batch_bytes=10_000))
        self.batches, self.waiting = [], []
        self.is_lagging = False
        self.error = ErrorCode.NONE

    @property
    def records(self):
        return [decode_record(record.key, record.value) for batch in self.batches for record in batch]

    def check_leader(self):
        assert self.is_leader

    def append_records(self, records, producer=None):
        if self.error:
            raise Refusal(self.error, "the test says so")
        self.batches.append(records)
        self.log.end_offset += len(records)
        if not self.is_lagging:
            self.high_watermark = self.log.end_offset
        return self.log.end_offset

    def append_single(self, key, value, now_ms, leader_epoch):
        if not self.is_leader or leader_epoch != self.leader_epoch:
            raise Refusal(ErrorCode.FENCED_LEADER_EPOCH, "the epoch is over")
        return self.append_records([Record(key, value, now_ms)])

    def when_committed(self, end_offset, timeout_ms):
        self.waiting.append(asyncio.get_running_loop().create_future())
        return self.waiting[-1]

    def end_waits(self, outcome=ErrorCode.NONE):
        if not outcome:
            self.high_watermark = self.log.end_offset
        while self.waiting:
            if not (committed := self.waiting.pop(0)).done():
                committed.set_result(outcome)

    async def scan(self, start_offset, end_offset):
        if self.error:
            raise Refusal(self.error, "the test says so")
        offset = 0
        for batch in map(build_batch, self.batches):
            place(batch, header := read_header(batch), offset, self.leader_epoch)
            offset = header.last_offset + 1
            yield [(header, batch)]


class Rig:
    """There is one partition of __consumer_offsets, and topic "t" has 1000."""

    def __init__(self):
        self.clock, self.tasks, self.partition = ManualClock(), Tasks(), MemoryPartition()
        self.groups = GroupCoordinator(SimpleNamespace(clock=self.clock, random=Random(1)), self.tasks, CONFIG)
        self.follow(topic_of("t", 1000))

    def follow(self, *topics, leads=True):
        self.image = image_of(topic_of(OFFSETS_TOPIC, 1), *topics)
        self.groups.follow(self.image, {0: self.partition} if leads else {})

    def new_epoch(self):
        self.partition.leader_epoch += 1
        self.groups.follow(self.image, {0: self.partition})

    async def settle(self):
        """Runs what is ready. The clock stands still, so no work is cut into slices."""
        for _ in range(5):
            await asyncio.sleep(0)

    def commit(self, offsets, group="g", topic="t"):
        partitions = [PartitionCommit(index, offset) for index, offset in offsets.items()]
        request = OffsetCommitRequest(group, topics=[TopicCommit(topic, partitions=partitions)])
        return self.groups.commit_offsets(self.image, request, by_id=False)

    def fetch(self, group="g"):
        return self.groups.fetch_offsets(self.image, WantedGroup(group, topics=None), by_id=False)

    def join(self, member_id="", group="g"):
        request = JoinGroupRequest(group, SESSION_MS, REBALANCE_MS, member_id, None, "consumer", [OfferedProtocol("p")])
        return self.groups.join(request, Joiner("client", "/127.0.0.1", False, False))

    def sync(self, joined, assignment=b"work"):
        given = [MemberAssignment(joined.member_id, assignment)]
        return self.groups.sync(SyncGroupRequest("g", joined.generation_id, joined.member_id, assignments=given))

    def heartbeat(self, joined):
        return self.groups.heartbeat(HeartbeatRequest("g", joined.generation_id, joined.member_id))

    def consumer_join(self, member_id, topics=("t",), **fields):
        fields = {"rebalance_timeout_ms": REBALANCE_MS, "subscribed_topic_names": list(topics), **fields}
        return self.consumer_beat(member_id, 0, topic_partitions=[], **fields)

    def consumer_beat(self, member_id, epoch, **fields):
        request = ConsumerGroupHeartbeatRequest("g", member_id, epoch, **fields)
        return self.groups.consumer_heartbeat(request, Sender("client", "/127.0.0.1", True))


def errors_of(commit_response):
    return {partition.error_code for topic in commit_response.topics for partition in topic.partitions}


def offsets_of(fetched):
    assert fetched.error_code == ErrorCode.NONE
    return {
        (topic.name, one.partition_index): one.committed_offset for topic in fetched.topics for one in topic.partitions
    }


def with_rig(test):
    """Runs an async test, whose first argument is a new Rig. A failure in a task or a timer fails it."""

    @functools.wraps(test)
    def run(**arguments):
        async def main():
            rig = Rig()
            await test(rig, **arguments)
            rig.groups.close()
            await rig.tasks.close()
            assert rig.tasks.failure is None
            assert rig.clock.timers == {}

        asyncio.run(main())

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run

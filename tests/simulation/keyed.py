"""A topic of keyed records and tombstones, which may be compacted, with a reader and an operator who deletes records.

Each record has its name in a header, as a tombstone has no value to tell it by.
"""

import asyncio
import contextlib

from ottla.client.errors import BrokerError, TimedOut
from ottla.client.records import TopicPartition
from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, TRANSACTIONAL, Record, read_records, split_batches
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import read_marker
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.simulation.caller import Caller, create_topic, partition_code
from tests.simulation.ledger import dispensable, verdicts
from tests.simulation.recovery import until

_READ_COMMITTED = 1


def name_of(record):
    return record.headers[0][1].decode()


class KeyedTopic:
    def __init__(self, world, random, name, policy):
        self.world, self.random, self.name, self.policy = world, random, name, policy
        self.places = [TopicPartition(name, number) for number in range(random.choice((1, 2, 2, 3)))]
        self._keys = [b"k%d" % number for number in range(random.choice((2, 5, 12)))]
        self._operator = Caller(world, f"{name}-op", 1500)
        self._readers = [Reader(world, random, place) for place in self.places]

    async def create(self):
        await create_topic(self.world, self.name, len(self.places), {"cleanup.policy": self.policy})

    def record(self, name):
        value = None if self.random.random() < 0.25 else name.encode()
        return Record(self.random.choice(self._keys), value, self.world.clock.now_ms(), [(b"name", name.encode())])

    async def run(self):
        world, random = self.world, self.random
        deletes = "delete" in self.policy and random.random() < 0.6
        while world.is_stormy:
            await world.sleep(random.uniform(0, 600))
            with contextlib.suppress(TimedOut):
                await random.choice(self._readers).fetch()
                if deletes and random.random() < 0.25:
                    await self._delete_records(random.choice(self.places))

    async def _delete_records(self, place):
        committed = self.world.ledger.of(*place)
        offset = self.random.randint(committed.start_offset, committed.end_offset)
        committed.deletable_offset = max(committed.deletable_offset, offset)
        self.world.note(f"delete {place} before {offset}", by="operator")
        request = DeleteRecordsRequest([TopicCut(self.name, [PartitionCut(place.partition, offset)])], 500)
        try:
            await self._operator.ask_leader(place, apis.DELETE_RECORDS, 2, request, partition_code)
        except BrokerError as error:
            if error.code != ErrorCode.OFFSET_OUT_OF_RANGE:  # A new leader's high watermark may be behind.
                raise
        else:
            if committed.start_offset < offset:
                self.world.fail("false answer", f"{place} starts before {offset}, and DeleteRecords said otherwise")

    async def verify(self):
        newcomers = [Reader(self.world, self.random, place) for place in self.places]
        await asyncio.gather(*(reader.verify() for reader in self._readers + newcomers))

    def copies(self):
        """By name, the place, offset and verdict of each record that was ever committed to the topic."""
        found = {}
        for place in self.places:
            committed = self.world.ledger.of(*place)
            for offset, verdict in verdicts(committed.records).items():
                copies = found.setdefault(name := name_of(committed.records[offset]), [])
                # A replica that copies a log after its start has moved cannot know the batches that were cut.
                if verdict and any(kept and at >= committed.starts[offset] for _, at, kept in copies):
                    self.world.fail("duplicated", f"{name} is at offsets {copies[-1][1]} and {offset} of {place}")
                copies.append((place, offset, verdict))
        return found


class Reader:
    """Reads one partition as a consumer with `read_committed` does."""

    def __init__(self, world, random, place):
        self._world, self._place = world, place
        self._caller = Caller(world, f"{place.topic}-in", 1500)
        self._max_bytes = random.choice((250, 1 << 20, 1 << 20))
        self._offset = 0
        self._read = {}  # Names by offset.

    async def fetch(self):
        topic, number = self._place
        wanted = FetchTopic(topic, partitions=[FetchPartition(number, -1, self._offset, -1, -1, self._max_bytes)])
        request = FetchRequest(max_wait_ms=200, min_bytes=1, isolation_level=_READ_COMMITTED, topics=[wanted])
        try:
            response = await self._caller.ask_leader(
                self._place, apis.FETCH, 12, request, lambda answer: answer.responses[0].partitions[0].error_code
            )
        except BrokerError as error:
            if error.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                raise
            self._offset = max(self._offset, self._world.ledger.of(*self._place).start_offset)
        else:
            self._take(response.responses[0].partitions[0])

    def _take(self, fetched):
        aborts, aborting = sorted((a.first_offset, a.producer_id) for a in fetched.aborted_transactions or ()), set()
        for header, batch in split_batches(fetched.records):
            while aborts and aborts[0][0] <= header.last_offset:
                aborting.add(aborts.pop(0)[1])
            if header.attributes & CONTROL:
                if (marker := read_marker(batch, header)) and not marker.commits:
                    aborting.discard(header.producer_id)
            elif not (header.attributes & TRANSACTIONAL and header.producer_id in aborting):
                self._read |= {r.offset: name_of(r) for r in read_records(batch, header) if r.offset >= self._offset}
            self._offset = max(self._offset, header.last_offset + 1)

    async def verify(self):
        world, committed = self._world, self._world.ledger.of(*self._place)

        async def lack():
            with contextlib.suppress(TimedOut):
                for _ in range(20):
                    if self._offset >= committed.end_offset:
                        return None
                    await self.fetch()
            return f"a reader of {self._place} is at {self._offset} of {committed.end_offset}"

        await until(world, "stuck", lack)
        fates, may_go = verdicts(committed.records), dispensable(committed.records) if committed.is_compacted else ()
        for offset, name in self._read.items():
            if offset not in fates or name_of(committed.records[offset]) != name:
                world.fail("withdrawn", f"{name} was read at {offset} of {self._place}, which does not hold it")
            elif not fates[offset]:
                world.fail("aborted read", f"{name} was read at {offset} of {self._place}, and never committed")
        for offset, is_kept in fates.items():
            if is_kept and committed.start_offset <= offset and offset not in self._read and offset not in may_go:
                world.fail("skipped", f"a reader of {self._place} was not given offset {offset}")

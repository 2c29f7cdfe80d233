"""One partition in a broker's process. Batch n is dated n ms after the first, so every lookup can be checked."""

import os
import struct
import time
from pathlib import Path

from fastcrc import crc32

import ottla
from bench.frames import PRODUCE_VERSION, VALUE_BYTES
from bench.link import CLIENT_ID, Link, check
from ottla.host.disk import SystemDisk
from ottla.protocol.apis import FETCH, LIST_OFFSETS, PRODUCE
from ottla.protocol.batch import Record, build_batch, read_header
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.list_offsets import ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.storage.checkpoint import read_checkpoint
from tests.support.processes import BrokerProcess

TOPIC = "big"
BATCH_RECORDS = 148  # 16 KB.

_IN_FLIGHT = 256
_CACHED_BATCHES = 1 << 12  # So that writing the log does not push everything else out of the machine's cache.
_TIMES, _TIMES_POSITION = struct.Struct(">qq"), 27  # In a batch: its first and its largest.
_CRC, _CRC_POSITION, _CRC_START = struct.Struct(">I"), 17, 21


class DatedLog:
    def __init__(self, broker: BrokerProcess) -> None:
        self.broker = broker
        self.folder = broker.data_dir / f"{TOPIC}-0"
        self.first_ms = int(time.time() * 1000) - 86_400_000  # What is written later is newer.
        self.batches = 0

    def fill(self, size_bytes: int) -> None:
        with ottla.Admin(self.broker.address) as admin:
            admin.create_topic(TOPIC)
        batch = build_batch([Record(None, os.urandom(VALUE_BYTES), 0) for _ in range(BATCH_RECORDS)])
        data = ProduceTopic(name=TOPIC, partition_data=[ProducePartition(0, batch)])
        frame = PRODUCE.frame_request(ProduceRequest(topic_data=[data]), PRODUCE_VERSION, 0, CLIENT_ID)
        frames = memoryview(bytearray(frame * _IN_FLIGHT))
        batches = [frames[end - len(batch) : end] for end in range(len(frame), len(frames) + 1, len(frame))]
        with Link(self.broker.port) as link:
            while self.batches * len(batch) < size_bytes:
                for timestamp, each in enumerate(batches, self.first_ms + self.batches):
                    _TIMES.pack_into(each, _TIMES_POSITION, timestamp, timestamp)
                    _CRC.pack_into(each, _CRC_POSITION, crc32.iscsi(each[_CRC_START:]))
                link.send(frames)
                for _ in batches:
                    reply = PRODUCE.parse_response(link.receive(), PRODUCE_VERSION)[1]
                    check(reply.responses[0].partition_responses[0].error_code)
                self.batches += _IN_FLIGHT
                if self.batches % _CACHED_BATCHES == 0:
                    self.chill(flush=False)

    def chill(self, *, flush: bool = True) -> None:
        """Takes the log's files out of the page cache. What is not flushed stays."""
        for path in self.folder.iterdir():
            _evict(path, flush)

    def bytes_past_checkpoint(self) -> int:
        checkpointed = sum(segment.size_bytes for segment in read_checkpoint(SystemDisk(), str(self.folder)).segments)
        return sum(path.stat().st_size for path in self.folder.glob("*.log")) - checkpointed

    def find_offset(self, link: Link, batch: int) -> None:
        """Fetches the one batch that holds an offset."""
        wanted = FetchPartition(fetch_offset=batch * BATCH_RECORDS + batch % BATCH_RECORDS, partition_max_bytes=1)
        reply = link.call(FETCH, 12, FetchRequest(topics=[FetchTopic(TOPIC, partitions=[wanted])]))
        found = reply.responses[0].partitions[0]
        check(found.error_code)
        assert isinstance(found.records, bytes | memoryview)
        assert read_header(found.records).base_offset == batch * BATCH_RECORDS, "a fetch returned another batch"

    def find_time(self, link: Link, batch: int) -> None:
        query = TopicQuery(TOPIC, [PartitionQuery(timestamp=self.first_ms + batch)])
        found = link.call(LIST_OFFSETS, 7, ListOffsetsRequest(topics=[query])).topics[0].partitions[0]
        check(found.error_code)
        assert found.offset == batch * BATCH_RECORDS, "a time was found at another offset"


def _evict(path: Path, flush: bool) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:  # The broker has replaced it.
        return
    try:
        if flush:
            os.fdatasync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)

"""What a log should answer, worked out from a plain list of its batches."""

from typing import NamedTuple

import msgspec
import pytest

from ottla.protocol.batch import BatchHeader, Record, build_batch
from ottla.protocol.errors import Refusal
from tests.storage.rig import START_MS, placed


class Batch(NamedTuple):
    header: BatchHeader
    data: bytes
    timestamps: list[int]


class Model(NamedTuple):
    start: int = 0
    end: int = 0
    history: tuple[Batch, ...] = ()  # With those that retention has deleted, as producers outlive them.

    @property
    def batches(self):
        return [batch for batch in self.history if batch.header.base_offset >= self.start]

    @property
    def data(self):
        return b"".join(batch.data for batch in self.batches)

    def plus(self, batch):
        return Model(self.start, batch.header.last_offset + 1, (*self.history, batch))

    def before(self, offset):
        """Without the batch that holds `offset`, and those after it."""
        kept = tuple(batch for batch in self.history if batch.header.last_offset < offset)
        end = self.end if kept == self.history else self.history[len(kept)].header.base_offset
        return Model(self.start, end, kept)

    def written_by(self, producer_id):
        """The headers of the producer's latest epoch."""
        headers = [batch.header for batch in self.history if batch.header.producer_id == producer_id]
        return [header for header in headers if header.producer_epoch == headers[-1].producer_epoch]

    def next_batch(self, random):
        """One that may follow: timestamps wander both ways, and epochs of both kinds sometimes rise."""
        timestamps = [START_MS + 3 * self.end + random.randint(-20, 20) for _ in range(random.randint(1, 3))]
        producer = {}
        if (producer_id := random.randint(-1, 2)) >= 0:
            last = (self.written_by(producer_id) or [None])[-1]
            epoch, sequence = (last.producer_epoch, last.base_sequence + last.record_count) if last else (0, 0)
            if random.random() < 0.05:
                epoch, sequence = epoch + 1, 0
            producer = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
        batch = build_batch([Record(None, random.randbytes(random.randint(4, 40)), t) for t in timestamps], **producer)
        leader_epoch = self.history[-1].header.leader_epoch if self.history else 0
        batch, header = placed(batch, self.end, leader_epoch + random.choice((0, 0, 0, 0, 0, 1, 2)))
        return Batch(header, bytes(batch), timestamps)

    def check(self, rig, random):
        assert (rig.log.start_offset, rig.log.end_offset) == (self.start, self.end)
        assert self.start <= rig.log.high_watermark <= self.end
        assert rig.log.flushed_offset <= self.end
        assert rig.read_all() == self.data
        for _ in range(3):
            self._check_read(rig, random)
        self._check_times(rig, random)
        self._check_epochs(rig.log)
        for producer_id in range(3):
            self._check_producer(rig.log, producer_id)

    def _check_read(self, rig, random):
        offset, limit = sorted(random.randint(self.start, self.end) for _ in range(2))
        max_bytes, at_least_one = random.choice((0, 90, 200, 10_000)), random.random() < 0.5
        segment_end = min([self.end, *(base for base in rig.base_offsets() if base > offset)])
        wanted = [batch.data for batch in self.batches if offset <= batch.header.last_offset < min(limit, segment_end)]
        expected = b"".join(wanted)[:max_bytes]
        if wanted and len(wanted[0]) > max_bytes:
            expected = wanted[0] if at_least_one else b""
        assert rig.read(offset, limit, max_bytes, at_least_one) == expected

    def _check_times(self, rig, random):
        records = [
            (batch.header.base_offset + delta, timestamp, batch.header.leader_epoch)
            for batch in self.batches
            for delta, timestamp in enumerate(batch.timestamps)
        ]
        for timestamp in (START_MS + 3 * random.randint(self.start, self.end) + shift for shift in (-10, 0, 15)):
            expected = next((record for record in records if record[1] >= timestamp), None)
            assert rig.ask(lambda: rig.log.find_timestamp(timestamp)) == expected  # noqa: B023
        assert rig.ask(rig.log.find_max_timestamp) == max(records, key=lambda record: record[1], default=None)

    def _check_epochs(self, log):
        ends = {batch.header.leader_epoch: batch.header.last_offset + 1 for batch in self.batches}
        for batch in self.batches:
            assert log.epochs.epoch_at(batch.header.base_offset) == batch.header.leader_epoch
        if ends:
            assert log.epochs.latest == max(ends)
            for epoch in range(min(ends), max(ends) + 2):
                known = max(other for other in ends if other <= epoch)
                assert log.epochs.end_of(epoch, self.end) == (known, ends[known])

    def _check_producer(self, log, producer_id):
        headers = self.written_by(producer_id)
        for header in headers[-5:]:
            if header.base_offset >= self.start:
                assert log.producers.find_duplicate(header, self.end)[2] == header.base_offset
        if headers:
            last = headers[-1]
            following = msgspec.structs.replace(last, base_sequence=last.base_sequence + last.record_count)
            assert log.producers.find_duplicate(following, self.end) is None
        if len(headers) > 5 and headers[-1].base_offset >= self.start:
            with pytest.raises(Refusal):
                log.producers.find_duplicate(headers[-6], self.end)
        assert not log.producers.wrote_since(self.end)

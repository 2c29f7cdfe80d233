"""What a log should answer, worked out from a plain list of its batches."""

from typing import NamedTuple

import pytest

from ottla.protocol.batch import (
    HEADER_BYTES,
    TRANSACTIONAL,
    BatchHeader,
    Record,
    build_batch,
    read_header,
    split_batches,
)
from ottla.protocol.errors import Refusal
from ottla.protocol.markers import Marker, build_marker
from tests.storage.rig import START_MS, placed
from tests.support.batches import altered

IDEMPOTENT, TRANSACTING = (0, 1), (2, 3)  # Producer ids.


class Batch(NamedTuple):
    header: BatchHeader
    data: bytes
    timestamps: list[int]
    marker: Marker | None = None


class Transaction(NamedTuple):
    producer_id: int
    offsets: list[int]  # Of each batch's last record.
    first_offset: int
    marker_offset: int | None = None
    is_aborted: bool = False


class Model(NamedTuple):
    start: int = 0
    end: int = 0
    history: tuple[Batch, ...] = ()  # With those that retention has deleted, as producers outlive them.
    origin: int = 0  # Where the history begins.

    @property
    def batches(self):
        return [batch for batch in self.history if batch.header.last_offset >= self.start]

    @property
    def data(self):
        return b"".join(batch.data for batch in self.batches)

    def plus(self, batch):
        return self._replace(end=batch.header.last_offset + 1, history=(*self.history, batch))

    def before(self, offset):
        """Without the batch that holds `offset`, and those after it."""
        kept = tuple(batch for batch in self.history if batch.header.last_offset < offset)
        if kept == self.history:
            return self
        end = kept[-1].header.last_offset + 1 if kept else self.origin
        return self._replace(start=min(self.start, end), end=end, history=kept)

    def written_by(self, producer_id):
        """The batches of the producer's latest epoch, markers too."""
        batches = [batch for batch in self.history if batch.header.producer_id == producer_id]
        return [batch for batch in batches if batch.header.producer_epoch == batches[-1].header.producer_epoch]

    def transactions(self):
        ended, still_open = [], {}
        for header, _, _, marker in self.history:
            if marker and (transaction := still_open.pop(header.producer_id, None)):
                ended.append(transaction._replace(marker_offset=header.base_offset, is_aborted=not marker.commits))
            elif not marker and header.attributes & TRANSACTIONAL and header.record_count:
                transaction = Transaction(header.producer_id, [], header.base_offset)
                still_open.setdefault(header.producer_id, transaction).offsets.append(header.last_offset)
        return [*ended, *still_open.values()]

    def next_batch(self, random, gaps=False):
        """One that may follow: timestamps wander both ways, and epochs of every kind sometimes rise."""
        timestamps = [START_MS + 3 * self.end + random.randint(-20, 20) for _ in range(random.randint(1, 3))]
        producer, marker = {}, None
        if (producer_id := random.choice((-1, *IDEMPOTENT, *TRANSACTING * 2))) >= 0:
            written = self.written_by(producer_id)
            epoch = written[-1].header.producer_epoch if written else 0
            sequence = sum(batch.header.last_offset_delta + 1 for batch in written if not batch.marker)
            if random.random() < 0.05:
                epoch, sequence = epoch + 1, 0
            producer = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
            if producer_id in TRANSACTING:
                producer["attributes"] = TRANSACTIONAL
                if random.random() < 0.4:
                    marker = Marker(producer_id, epoch, self.end // 10, commits=random.random() < 0.4)
        batch = build_batch([Record(None, random.randbytes(random.randint(4, 40)), t) for t in timestamps], **producer)
        if marker:
            batch, timestamps = build_marker(marker, timestamps[0]), timestamps[:1]
        elif gaps and random.random() < 0.15:
            batch, timestamps = altered(batch[:HEADER_BYTES], record_count=0), []
        leader_epoch = self.history[-1].header.leader_epoch if self.history else 0
        offset = self.end + (random.choice((0, 0, 1, 7)) if gaps else 0)
        batch, header = placed(batch, offset, leader_epoch + random.choice((0, 0, 0, 0, 0, 1, 2)))
        return Batch(header, bytes(batch), timestamps, marker)

    def check(self, rig, random):
        assert (rig.log.start_offset, rig.log.end_offset) == (self.start, self.end)
        assert self.start <= rig.log.high_watermark <= self.end
        assert rig.log.flushed_offset <= self.end
        assert rig.read_all() == self.data
        for _ in range(3):
            self._check_read(rig, random)
        self._check_times(rig, random)
        self._check_epochs(rig.log)
        for producer_id in (*IDEMPOTENT, *TRANSACTING):
            self._check_producer(rig.log, producer_id)
        self._check_stable_offset(rig.log)
        if self.batches:
            self._check_aborted(rig, random)

    def _check_stable_offset(self, log):
        """Of a transaction that began before the start, a log that has lost its snapshots knows only the rest."""
        committed = log.high_watermark
        unstable = [t for t in self.transactions() if t.marker_offset is None or t.marker_offset >= committed]
        earliest = max(self.start, min([committed, *(t.first_offset for t in unstable)]))
        if all(t.first_offset >= log.segments[0].base_offset for t in unstable):
            assert log.last_stable_offset == earliest
        else:
            latest = min([committed, *(offset for t in unstable for offset in t.offsets if offset >= self.start)])
            assert earliest <= log.last_stable_offset <= latest

    def _check_aborted(self, rig, random):
        """A consumer drops a producer's batches from a listed offset up to its next abort marker."""
        offset = random.randrange(self.start, self.end)
        data, listed = rig.aborted(offset, random.choice((1, 300, 10_000)))
        aborted = [t for t in self.transactions() if t.is_aborted and t.marker_offset >= offset]
        for producer_id, first in listed:
            assert any(t.producer_id == producer_id and t.first_offset <= first < t.marker_offset for t in aborted)
        for header, _ in split_batches(data):
            for t in aborted:
                if header.last_offset in t.offsets:
                    assert any(
                        id_ == t.producer_id and t.first_offset <= at <= header.base_offset for id_, at in listed
                    )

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
            if batch.header.base_offset + delta >= self.start
        ]
        for timestamp in (START_MS + 3 * random.randint(self.start, self.end) + shift for shift in (-10, 0, 15)):
            expected = next((record for record in records if record[1] >= timestamp), None)
            assert rig.ask(lambda: rig.log.find_timestamp(timestamp)) == expected  # noqa: B023
        assert rig.ask(rig.log.find_max_timestamp) == max(records, key=lambda record: record[1], default=None)

    def _check_epochs(self, log):
        batches = self.batches
        following = [*(batch.header.base_offset for batch in batches[1:]), self.end]
        ends = {batch.header.leader_epoch: end for batch, end in zip(batches, following, strict=False)}
        for batch in self.batches:
            assert log.epochs.epoch_at(max(batch.header.base_offset, self.start)) == batch.header.leader_epoch
        if ends:
            assert log.epochs.latest == max(ends)
            for epoch in range(min(ends), max(ends) + 2):
                known = max(other for other in ends if other <= epoch)
                assert log.epochs.end_of(epoch, self.end) == (known, ends[known])

    def _check_producer(self, log, producer_id):
        written = self.written_by(producer_id)
        headers = [batch.header for batch in written if not batch.marker]
        if written and written[-1].header.base_offset >= self.start:
            producer, last = log.producers.get(producer_id), written[-1]
            assert (producer.epoch, producer.last_timestamp) == (last.header.producer_epoch, last.header.max_timestamp)
            if last.marker:
                assert producer.coordinator_epoch == last.marker.coordinator_epoch
                assert producer.transaction_start_offset == -1
        for header in headers[-5:]:
            if header.base_offset >= self.start:
                assert log.producers.find_duplicate(header, self.end)[2] == header.base_offset
        if headers and (headers[-1].base_offset >= self.start or not written[-1].marker):
            last = headers[-1]
            following = read_header(last.pack())
            following.base_sequence += last.last_offset_delta + 1
            assert log.producers.find_duplicate(following, self.end) is None
        if len(headers) > 5 and headers[-1].base_offset >= self.start:
            with pytest.raises(Refusal):
                log.producers.find_duplicate(headers[-6], self.end)
        assert log.producers.last_offset < self.end

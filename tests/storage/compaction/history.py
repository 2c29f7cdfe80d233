"""Everything that was ever written to a compacted log, and what the log must therefore still show."""

import itertools
from typing import NamedTuple

from ottla.protocol.batch import (
    COMPRESSION_BITS,
    CONTROL,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    BatchHeader,
    Record,
    build_batch,
    has_valid_crc,
    read_records,
    split_batches,
)
from ottla.protocol.compression import Compression
from ottla.protocol.markers import Marker, build_marker, read_marker
from tests.storage.rig import placed

IDEMPOTENT, TRANSACTING = (0,), (1, 2)  # Producer ids.


class Written(NamedTuple):
    header: BatchHeader
    records: list[Record]
    marker: Marker | None


def fetches(log, offset, limit, max_bytes=400):
    """The whole batches of each fetch, and its aborted transactions, as a client moves through the log."""
    with log.files.blocking():
        while offset < limit:
            region = log.read(offset, limit, max_bytes, at_least_one=True)
            batches = list(split_batches(log.load(region)))
            assert all(has_valid_crc(batch, header) for header, batch in batches)
            yield batches, log.aborted_in(offset, region)
            assert batches[-1][0].last_offset >= offset
            offset = batches[-1][0].last_offset + 1


def stored_batches(log):
    return [found for batches, _ in fetches(log, log.start_offset, log.end_offset, 1 << 20) for found in batches]


def read_committed(log):
    """As a consumer does: a producer's batches are dropped from a listed offset until its abort marker."""
    records = []
    for batches, aborted in fetches(log, log.start_offset, log.last_stable_offset):
        aborting = set()
        for header, batch in batches:
            aborting |= {producer_id for producer_id, first in aborted if first <= header.last_offset}
            aborted = [(producer_id, first) for producer_id, first in aborted if first > header.last_offset]
            if header.attributes & CONTROL:
                if not read_marker(batch, header).commits:
                    aborting.discard(header.producer_id)
            elif not (header.attributes & TRANSACTIONAL and header.producer_id in aborting):
                records += [record for record in read_records(batch, header) if record.offset >= log.start_offset]
    return records


def table_of(records):
    latest = {record.key: record for record in records if record.key is not None}
    return {key: record for key, record in latest.items() if record.value is not None}


class History:
    def __init__(self, random):
        self.random = random
        self.written = []
        self._keys = [
            b"",
            b"a long key, of more than sixteen bytes",
            *(b"%d" % n for n in range(random.choice((2, 25)))),
        ]

    def write(self, log, now_ms):
        random, producer, marker = self.random, {}, None
        if (producer_id := random.choice((-1, *IDEMPOTENT, *TRANSACTING))) >= 0:
            known = log.producers.get(producer_id)
            epoch, sequence = (known.epoch, known.last_sequence + 1) if known else (0, 0)
            producer = {"producer_id": producer_id, "producer_epoch": epoch, "base_sequence": sequence}
            if producer_id in TRANSACTING and random.random() < 0.45:
                marker = Marker(producer_id, epoch + random.randint(0, 1), 0, commits=random.random() < 0.6)
        attributes = (TRANSACTIONAL if producer_id in TRANSACTING else 0) | random.choice((0, 0, 0, LOG_APPEND_TIME))
        if marker:
            batch = build_marker(marker, now_ms)
        else:
            records = [self._record(now_ms) for _ in range(random.randint(1, 5))]
            batch = build_batch(records, random.choice(list(Compression)), attributes=attributes, **producer)
        batch, header = placed(batch, log.end_offset, max(log.epochs.latest, 0) + (random.random() < 0.05))
        log.append(batch, header, now_ms)
        self.written.append(Written(header, read_records(batch, header), marker))

    def _record(self, now_ms):
        random = self.random
        key = None if random.random() < 0.02 else random.choice(self._keys)
        value = random.choice((None, b"", random.randbytes(9), random.randbytes(9)))
        return Record(key, value, now_ms - random.randint(0, 9), random.choice(([], [(b"name", b"value")])))

    def cut_at(self, end_offset):
        self.written = [written for written in self.written if written.header.last_offset < end_offset]

    def with_markers(self):
        """Each batch of records, with the marker that ended its transaction, if one has."""
        markers, found = {}, []
        for written in reversed(self.written):
            if written.marker:
                markers[written.header.producer_id] = written
            else:
                found.append((written, markers.get(written.header.producer_id)))
        return found[::-1]

    def committed(self, start_offset, end_offset):
        batches = [written for written, ending in self.with_markers() if ending is None or ending.marker.commits]
        return [record for batch in batches for record in batch.records if start_offset <= record.offset < end_offset]

    def check(self, log, forgettable_below):
        """At any moment. Only tombstones below that offset have had their time."""
        originals, offsets = {written.header.base_offset: written for written in self.written}, set()
        for header, batch in stored_batches(log):
            original, records = originals[header.base_offset], read_records(batch, header)
            assert _identity(header) == _identity(original.header)
            assert records == [record for record in original.records if record in records]
            if records:
                assert header.attributes & COMPRESSION_BITS == original.header.attributes & COMPRESSION_BITS
                assert header.max_timestamp == max(record.timestamp for record in records)
            offsets.update(record.offset for record in records)
        stable_offset = log.last_stable_offset
        seen, committed = read_committed(log), self.committed(log.start_offset, stable_offset)
        assert {record.offset for record in seen} <= {record.offset for record in committed}
        assert table_of(seen) == table_of(committed)
        latest = {record.key: record.offset for record in committed if record.key is not None}
        assert {offset for offset in latest.values() if offset >= forgettable_below} <= offsets
        untouchable = max(min(stable_offset, log.segments[-1].base_offset), log.cleaning.goal_offset, log.start_offset)
        assert set(range(untouchable, log.end_offset)) <= offsets

    def check_clean(self, log):
        """Once every horizon has passed, each key has one record at most below the clean offset."""
        clean_offset, stored = log.cleaning.clean_offset, stored_batches(log)
        records = [r for h, batch in stored if not h.attributes & CONTROL for r in read_records(batch, h)]
        records = [record for record in records if log.start_offset <= record.offset < clean_offset]
        table = table_of(self.committed(log.start_offset, clean_offset))
        assert records == sorted(table.values(), key=lambda record: record.offset)

    def check_bare(self, log):
        """And right after a pass, each marker and empty batch there has a reason to stay."""
        clean_offset, stored = log.cleaning.clean_offset, stored_batches(log)
        full = {header.base_offset for header, _ in stored if header.record_count}
        needed = {e.header.base_offset for w, e in self.with_markers() if e and w.header.base_offset in full}
        needed |= {next(run).header.base_offset for _, run in itertools.groupby(self.written, _leader_epoch)}
        for producer_id, producer in log.producers.items():
            own = [written for written in self.written if written.header.producer_id == producer_id]
            latest = [written for written in own if written.header.max_timestamp == producer.last_timestamp]
            needed |= {written.header.base_offset for written in [w for w in own if not w.marker][-5:] + latest}
        ends = {segment.end_offset for segment in log.segments}
        for header, _ in stored:
            if header.last_offset < clean_offset and (header.attributes & CONTROL or not header.record_count):
                # What lies before the start may hold a marker that we cannot see the need for.
                assert header.base_offset in needed or header.last_offset + 1 in ends or log.start_offset

    def check_copy(self, log, copy):
        """A follower that began empty has learnt all that a leader needs."""
        copy.high_watermark = log.high_watermark
        assert copy.epochs.starts == log.epochs.starts
        assert read_committed(copy) == read_committed(log)
        for producer_id, producer in log.producers.items():
            other = copy.producers.get(producer_id)
            for fact in ("epoch", "last_sequence", "transaction_start_offset"):
                assert getattr(other, fact) == getattr(producer, fact)


def _leader_epoch(written):
    return written.header.leader_epoch


def _identity(header):
    kind = header.attributes & (TRANSACTIONAL | CONTROL | LOG_APPEND_TIME)
    producer = (header.producer_id, header.producer_epoch, header.base_sequence)
    return (header.base_offset, header.last_offset, header.leader_epoch, kind, *producer)

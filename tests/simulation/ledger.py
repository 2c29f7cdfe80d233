"""Every record that any replica has ever had below its high watermark, as first seen, retention notwithstanding."""

from collections import defaultdict
from typing import NamedTuple

from ottla.protocol.batch import CONTROL, DELETE_HORIZON, TRANSACTIONAL, read_records, split_batches

_COMMIT_KEY = b"\0\0\0\1"


class Stored(NamedTuple):
    leader_epoch: int
    producer_id: int
    attributes: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes, bytes | None]]


class Committed:
    """Of one partition."""

    def __init__(self):
        self.records = {}  # By offset.
        self.end_offset = 0
        self.start_offset = 0  # The furthest that any replica's log was seen to start.
        self.starts = {}  # That, as it was when each offset was committed.
        self.deletable_offset = 0  # The furthest that DeleteRecords has been asked to move the start.
        self.is_compacted = False


class Ledger:
    def __init__(self, world):
        self._world = world
        self.partitions = defaultdict(Committed)  # By topic id and number.
        self._seen = {}  # The start and the high watermark of each open replica.

    def of(self, topic_name, number):
        return self.partitions[self._world.image.topics[topic_name].topic_id, number]

    def observe(self, machine):
        """Runs after each step of a broker, and changes nothing in it."""
        for partition in machine.partitions.values():
            if (partition.log.start_offset, partition.log.high_watermark) != self._seen.get(partition):
                self._take(machine, partition)

    def _take(self, machine, partition):
        log, committed = partition.log, self.partitions[partition.key]
        _, before = self._seen.get(partition, (0, 0))
        self._seen[partition] = (log.start_offset, log.high_watermark)
        records = read_log(log, before, log.high_watermark)
        committed.start_offset = max(committed.start_offset, log.start_offset)
        committed.is_compacted = log.config.compacts
        for offset, record in records.items():
            if offset not in committed.records:
                committed.records[offset], committed.starts[offset] = record, committed.start_offset
        committed.end_offset = max(committed.end_offset, log.high_watermark)
        for check in self._world.checks:
            check.on_high_watermark(machine, partition, before, records)


def read_log(log, start_offset, end_offset):
    """From the files, past the log's own reading code and its indexes."""
    records = {}
    for segment in log.segments_from(start_offset):
        if segment.size_bytes and segment.base_offset < end_offset:
            for header, batch in split_batches(segment.file().read(0, segment.size_bytes)):
                if header.last_offset >= start_offset and header.base_offset < end_offset:
                    facts = (header.leader_epoch, header.producer_id, header.attributes & ~DELETE_HORIZON)
                    for record in read_records(batch, header):
                        if start_offset <= record.offset < end_offset:
                            records[record.offset] = Stored(*facts, record.key, record.value, record.headers)
    return records


def verdicts(records):
    """By offset and in order, whether each record but the markers counts. None while its transaction is open."""
    found, undecided = {}, defaultdict(list)
    for offset, record in sorted(records.items()):
        if record.attributes & CONTROL:
            found |= dict.fromkeys(undecided.pop(record.producer_id, ()), record.key == _COMMIT_KEY)
        elif record.attributes & TRANSACTIONAL:
            found[offset] = None
            undecided[record.producer_id].append(offset)
        else:
            found[offset] = True
    return found


def latest_values(records, start_offset=0):
    """By key, the offset of the last record that counts, unless that is a tombstone."""
    latest = {records[offset].key: offset for offset, counts in verdicts(records).items() if counts}
    return {key: at for key, at in latest.items() if at >= start_offset and records[at].value is not None}


def dispensable(records):
    """The offsets of the records that compaction may drop: aborted ones, overwritten ones and tombstones."""
    decided = {offset for offset, verdict in verdicts(records).items() if verdict is not None}
    return decided.difference(latest_values(records).values())

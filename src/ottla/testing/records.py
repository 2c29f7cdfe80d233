"""Reads a partition's records out of its leader's log, where no fault and no cut link is in the way."""

from collections.abc import Sequence
from typing import NamedTuple

from ottla.protocol.batch import CONTROL, TRANSACTIONAL, read_records
from ottla.protocol.markers import read_marker
from ottla.replication.partition import Partition


class StoredRecord(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[bytes, bytes | None]]


async def read_partition(partition: Partition, committed_only: bool) -> list[StoredRecord]:
    log = partition.log
    start_offset, limit_offset = log.start_offset, log.last_stable_offset if committed_only else log.end_offset
    found: list[StoredRecord] = []
    undecided: dict[int, list[StoredRecord]] = {}  # By producer id.
    # A transaction below the last stable offset may have its marker above it.
    scan = partition.scan(start_offset, log.end_offset)
    async for header, batch in (one async for batches in scan for one in batches):
        if header.attributes & CONTROL:
            if marker := read_marker(batch, header):
                decided = undecided.pop(header.producer_id, [])
                found += decided if marker.commits else []
            continue
        waits = committed_only and header.attributes & TRANSACTIONAL
        (undecided.setdefault(header.producer_id, []) if waits else found).extend(
            StoredRecord(partition.topic, partition.index, offset, timestamp, key, value, list(headers))
            for key, value, timestamp, headers, offset in read_records(batch, header)
            if start_offset <= offset < limit_offset
        )
    return sorted(found, key=lambda record: record.offset)

"""A cleaner that drops what it must keep, or keeps what it must drop."""

import functools

from ottla.protocol.batch import read_records
from ottla.storage.compaction.sieve import Sieve
from ottla.storage.compaction.source import Source
from tests.simulation.breaks import replacing

_break = functools.partial(
    replacing,
    faults=("restart",),
    workloads=("Table",),
    checks=("Compacted",),
    log_segment_bytes=600,
    log_cleaner_backoff_ms=300,
    log_cleaner_max_compaction_lag_ms=500,
    log_cleaner_delete_retention_ms=0,
)


async def _drop_some(sieve, header, batch, sift=Sieve._sift_records):
    return await sift(sieve, header, batch) if header.base_offset % 2 else None


live_record_dropped = _break(Sieve, "_sift_records", _drop_some, ("compacted away",))
live_record_not_read = _break(Sieve, "_sift_records", _drop_some, ("skipped",), checks=())


async def _keep_values(sieve, header, batch, sift=Sieve._sift_records):
    """A tombstone goes, and the value that it has deleted stays."""
    has_tombstone = any(record.value is None for record in read_records(batch, header))
    return await sift(sieve, header, batch) if has_tombstone else batch


deleted_key_returns = _break(Sieve, "_sift_records", _keep_values, ("wrong value",))


async def _never(*_):
    return False


aborted_record_overwrites = _break(Source, "is_aborted", _never, ("compacted away",), workloads=("Transactions",))

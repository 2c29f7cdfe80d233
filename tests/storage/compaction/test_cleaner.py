"""When a log is compacted, what a pass leaves on disk, and how it gets on with the log's other users."""

import asyncio
import itertools

import msgspec
import pytest

from ottla.protocol.batch import DELETE_HORIZON, TRANSACTIONAL, Record, build_batch, read_records
from ottla.protocol.compression import Compression
from ottla.protocol.markers import Marker, build_marker
from ottla.storage.compaction.cleaner import compact
from ottla.storage.errors import DamagedLog
from ottla.storage.flushing import checkpoint
from ottla.storage.retention import apply_retention
from ottla.storage.truncation import truncate
from tests.storage.compaction.history import stored_batches
from tests.storage.rig import START_MS, Rig

SETTINGS = {"compacts": True, "retention_ms": -1, "min_cleanable_dirty_ratio": 0, "delete_retention_ms": 1000}


def put(rig, keys, *, rolls=True, **batch):
    """A batch for each letter. A capital is a tombstone."""
    for key in keys:
        record = Record(key.lower().encode(), None if key.isupper() else bytes(31), rig.clock.time_ms)
        rig.write(build_batch([record], **batch))
    rig.log.high_watermark = rig.log.end_offset
    if rolls:
        rig.log.roll()


def log_of(run, *segments, **config):
    rig = Rig(run, **SETTINGS | config)
    for keys in segments:
        put(rig, keys)
    return rig


def offsets(rig):
    return [record.offset for header, batch in stored_batches(rig.log) for record in read_records(batch, header)]


def clean(rig, elapsed_ms=None, map_bytes=1 << 20, **options):
    if elapsed_ms is not None:
        rig.clock.time_ms = START_MS + elapsed_ms
    return rig.run(compact(rig.log, map_bytes, **options))


def test_active_segment_neither_loses_records_nor_supersedes_any(run):
    rig = log_of(run, "aba")
    put(rig, "bb", rolls=False)
    assert clean(rig)
    assert offsets(rig) == [1, 2, 3, 4]


def test_pass_waits_for_the_dirty_ratio_also_after_a_restart(run):
    rig = log_of(run, "abcd", min_cleanable_dirty_ratio=0.5)
    assert clean(rig)
    rig.reopen()
    put(rig, "aaaa")
    assert not clean(rig)
    put(rig, "a")
    assert clean(rig)
    assert offsets(rig) == [1, 2, 3, 8]


def test_records_younger_than_the_minimum_lag_are_left_alone(run):
    rig = log_of(run, "aa", min_compaction_lag_ms=100)
    assert not clean(rig, 50)
    put(rig, "a")
    assert clean(rig, 149)
    assert offsets(rig) == [1, 2]


def test_maximum_lag_rolls_the_active_segment_and_overrides_the_ratio(run):
    rig = log_of(run, max_compaction_lag_ms=100, min_cleanable_dirty_ratio=1)
    put(rig, "aa", rolls=False)
    assert not clean(rig, 100)
    assert clean(rig, 101)
    assert (offsets(rig), rig.base_offsets()) == ([1], [0, 2])


@pytest.mark.parametrize(("lag_ms", "wait_ms"), [(100, 100), (86_400_000, 60_000)])
def test_records_that_arrive_overdue_do_not_each_cost_a_pass(run, lag_ms, wait_ms):
    rig = log_of(run, max_compaction_lag_ms=lag_ms, min_cleanable_dirty_ratio=1)
    for elapsed_ms in (0, 10, wait_ms - 1):
        rig.write(build_batch([Record(b"a", b"backfilled", START_MS - 2 * lag_ms)]))
        rig.log.high_watermark = rig.log.end_offset
        assert not clean(rig, elapsed_ms)
    assert clean(rig, wait_ms)
    assert offsets(rig) == [2]


def test_tombstone_stays_for_its_time_from_its_first_pass_and_goes_without_new_writes(run):
    rig = log_of(run, "aAb")
    assert clean(rig, 5000)
    header, batch = stored_batches(rig.log)[1]
    assert (header.attributes & DELETE_HORIZON, header.base_timestamp) == (DELETE_HORIZON, START_MS + 6000)
    assert read_records(batch, header) == [Record(b"a", None, START_MS, [], 1)]
    rig.reopen()
    assert not clean(rig, 5999)
    assert not clean(rig, 6000, may_forget=False)
    assert clean(rig)
    assert offsets(rig) == [2]
    assert not clean(rig)


def test_tombstone_kept_for_ever_has_a_horizon_that_fits(run):
    rig = log_of(run, "A", delete_retention_ms=2**63 - 1)
    assert clean(rig)
    assert not clean(rig, 2**50)
    assert offsets(rig) == [0]


def test_nothing_is_compacted_from_an_open_transaction_on_and_its_marker_outlives_its_records(run):
    rig = log_of(run, "aa")
    put(rig, "a", attributes=TRANSACTIONAL, producer_id=1, producer_epoch=0, base_sequence=0)
    assert clean(rig)
    assert offsets(rig) == [1, 2]
    rig.write(build_marker(Marker(1, 0, 0, commits=False), START_MS))
    put(rig, "b")
    rig.log.producers.forget_silent_since(START_MS)
    assert clean(rig)
    assert (offsets(rig), rig.paths(".txnindex")) == ([1, 3, 4], [])
    assert clean(rig, 1000)
    assert [header.base_offset for header, _ in stored_batches(rig.log)] == [0, 1, 4]


def test_old_snapshot_cannot_open_a_transaction_whose_marker_has_gone(run):
    rig = log_of(run, "u", segment_bytes=120)
    put(rig, "a", attributes=TRANSACTIONAL, producer_id=1, producer_epoch=0, base_sequence=0)
    rig.log.config = msgspec.structs.replace(rig.config, segment_bytes=180)
    rig.write(build_marker(Marker(1, 0, 0, commits=False), START_MS))
    put(rig, "b")
    rig.log.producers.forget_silent_since(START_MS)
    assert clean(rig)
    assert clean(rig, 1000)
    assert (offsets(rig), rig.base_offsets()[-2:]) == ([0, 3], [2, 4])
    rig.disk.remove(rig.log.snapshot_path(4))
    assert rig.reopen().last_stable_offset == 4


def test_passes_follow_one_another_when_the_keys_do_not_fit(run):
    rig = log_of(run, "abcdefgh" * 2, min_cleanable_dirty_ratio=0.9)
    assert clean(rig, map_bytes=26 * 4)
    rig.reopen()
    assert sum(iter(lambda: clean(rig, map_bytes=26 * 4), False)) == 5
    assert offsets(rig) == list(range(8, 16))


@pytest.mark.parametrize("codec", Compression)
def test_batch_too_large_for_one_step_keeps_its_codec_and_its_times(run, codec):
    rig = log_of(run)
    records = [Record(b"%d" % (n % 1500), bytes(150) if n % 7 else None, START_MS - n, [], n) for n in range(2500)]
    rig.write(build_batch(records, codec))
    put(rig, "")
    assert clean(rig)
    [(header, batch)] = stored_batches(rig.log)
    assert (header.attributes, header.max_timestamp) == (codec | DELETE_HORIZON, START_MS - 1000)
    assert read_records(batch, header) == records[1000:]


def test_small_segments_are_merged_and_one_that_loses_nothing_is_not_rewritten(run):
    rig = log_of(run, "uvwx", "a", "b", "a", segment_bytes=400)
    untouched = rig.log.segments[0]
    assert clean(rig)
    assert rig.base_offsets() == rig.base_offsets(".index") == [0, 4, 7]
    assert rig.log.segments[0] is untouched
    assert rig.paths(".cleaned") == []


def test_merging_does_not_keep_old_records_from_retention(run):
    rig = log_of(run, "a", "b", retention_ms=1000, segment_ms=100)
    rig.clock.time_ms += 500
    put(rig, "c")
    assert clean(rig, 1001)
    run(apply_retention(rig.log))
    assert offsets(rig) == [2]


def test_reply_under_way_outlives_the_swap(on_disk):
    rig = on_disk(**SETTINGS)
    put(rig, "aaa")
    before, reply = rig.read_all(), rig.log.read(0, 3, 1000, at_least_one=True)
    assert clean(rig)
    assert reply.file.read(reply.position, reply.size) == before != rig.read_all()


def test_damaged_batch_stops_the_pass_and_is_not_given_a_new_crc(run):
    rig = log_of(run, "aab")
    run(checkpoint(rig.log))
    rig.damage(rig.log.segments[0].path, 290, "flip")
    files = rig.segment_files()
    with pytest.raises(DamagedLog, match="near byte 200"):
        clean(rig)
    assert rig.segment_files() == files


async def _close(log):
    log.close()
    async with log.lock:  # As a topic's deletion does.
        log.files.host.disk.rename(log.folder, log.folder + ".deleted")
        log.files.host.disk.make_folder(log.folder)


async def _change_policy(log):
    log.config = msgspec.structs.replace(log.config, compacts=False)


async def _expire(log):
    log.files.host.clock.time_ms += 10**9
    await apply_retention(log)


@pytest.mark.parametrize(
    ("event", "outcomes"),
    [
        (_close, {()}),
        (_change_policy, {(0, 1, 2, 3, 4, 5), (1, 3, 4, 5), (1, 5)}),
        (_expire, {()}),
        (lambda log: truncate(log, 3), {(0, 1, 2), (1,)}),
    ],
    ids=["deletion", "policy", "retention", "truncation"],
)
def test_pass_gives_way_at_any_step(run, event, outcomes):
    async def meanwhile(log, turns):
        work = asyncio.ensure_future(compact(log, 1 << 20))
        for _ in range(turns):
            await asyncio.sleep(0)
        was_over = work.done()
        await event(log)
        await work
        return was_over

    seen = set()
    for turns in itertools.count():
        rig = log_of(run, "aba", "aaa", segment_bytes=300, retention_ms=10**8)
        was_over = run(meanwhile(rig.log, turns))
        assert rig.paths(".cleaned") == []
        if event is _close:
            seen.add(tuple(rig.disk.list_folder(rig.folder)))
        else:
            rig.reopen()
            seen.add(tuple(offsets(rig)))
        if was_over:
            break
    assert seen == outcomes

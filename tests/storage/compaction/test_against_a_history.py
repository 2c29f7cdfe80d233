"""Compaction, with anything else going on meanwhile and cut short by any fault, held to all that was written."""

import asyncio
import errno
import itertools
from random import Random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.storage.compaction.cleaner import compact
from ottla.storage.flushing import checkpoint, flush
from ottla.storage.retention import delete_before
from ottla.storage.truncation import truncate
from tests.simulation.disk import Crashed, MemoryDisk
from tests.storage.compaction.history import History, stored_batches
from tests.storage.rig import Rig
from tests.support.effort import share_or_whole

DELETE_RETENTION_MS = 100_000


class Story:
    def __init__(self, run, random):
        self.random = random
        self.rig = Rig(
            run,
            MemoryDisk(random),
            max_open=random.choice((1, 400)),
            segment_bytes=random.choice((300, 700, 2000)),
            index_interval_bytes=random.choice((0, 4096)),
            retention_ms=-1,
            compacts=True,
            min_cleanable_dirty_ratio=0,
            delete_retention_ms=DELETE_RETENTION_MS,
        )
        run(checkpoint(self.rig.log))
        self.rig.disk.cold_chance = random.choice((0, 0.3))
        self.map_bytes = random.choice((60, 200, 1 << 20))  # One key, six, or all.
        self.history = History(random)
        self.forgettable_below = 0

    def write(self, count):
        for _ in range(count):
            self.rig.clock.time_ms += 1
            self.history.write(self.rig.log, self.rig.clock.time_ms)

    def commit(self):
        log = self.rig.log
        ends = [written.header.last_offset + 1 for written in self.history.written[-4:]]
        log.high_watermark = max(log.high_watermark, self.random.choice(ends or [0]))

    def let_horizons_pass(self):
        self.rig.clock.time_ms += DELETE_RETENTION_MS
        self.forgettable_below = self.rig.log.end_offset

    def check(self):
        self.history.check(self.rig.log, self.forgettable_below)

    async def interfere(self):
        log, random = self.rig.log, self.random
        for _ in range(random.randint(0, 60)):
            await asyncio.sleep(0)
        self.check()
        match random.randrange(12):
            case 0 | 1:
                self.write(3)
            case 2:
                await flush(log)
            case 3:
                await truncate(log, log.high_watermark)
                self.history.cut_at(log.end_offset)
            case 4 if random.random() < 0.3:
                await delete_before(log, random.randint(0, log.high_watermark))
            case 5:
                log.config = msgspec.structs.replace(log.config, segment_bytes=log.config.segment_bytes + 1)

    def compact_amid_faults(self):
        rig, random = self.rig, self.random
        fault, power_loss = random.random(), random.random() < 0.7
        rig.disk.capacity_bytes = rig.disk.used_bytes() + random.randint(0, 1500) if fault < 0.15 else None
        rig.disk.crash_at(random.randint(1, 120) if fault > 0.5 else 0, power_loss)

        async def both():
            return await asyncio.gather(compact(rig.log, self.map_bytes), self.interfere(), return_exceptions=True)

        for error in rig.run(both()):
            is_planned = isinstance(error, Crashed) or getattr(error, "errno", None) == errno.ENOSPC
            if isinstance(error, Exception) and not is_planned:
                raise error
        rig.disk.capacity_bytes = None
        if rig.disk.is_crashed:
            self.recover(power_loss)
        rig.disk.crash_at(0, power_loss)
        assert rig.paths(".cleaned") == []

    def recover(self, power_loss):
        rig, committed = self.rig, self.rig.log.high_watermark
        flushed = min(rig.log.flushed_offset, committed)
        try:
            rig.reopen(crash_at=(self.random.randint(1, 12), power_loss))
        except Crashed:
            rig.reopen()
        rig.disk.crash_at(0, power_loss)
        assert rig.log.end_offset >= flushed
        assert rig.base_offsets() == [segment.base_offset for segment in rig.log.segments]
        self.history.cut_at(rig.log.end_offset)
        rig.log.high_watermark = min(committed, rig.log.end_offset)

    def finish(self):
        """Three rounds: a marker is given its horizon only once its transaction's tombstones have gone."""
        rig = self.rig
        for _ in range(3):
            self.let_horizons_pass()
            while rig.run(compact(rig.log, self.map_bytes * 4)):
                pass
        self.check()
        log = rig.log
        stable = [segment.end_offset for segment in log.segments[:-1] if segment.end_offset <= log.last_stable_offset]
        assert log.cleaning.clean_offset >= max(stable, default=0)
        self.history.check_clean(log)
        log.cleaning = msgspec.structs.replace(log.cleaning, horizon_ms=0)
        rig.run(compact(log, self.map_bytes))
        self.history.check_bare(log)
        if not log.start_offset:
            follower = Rig(rig.run, segment_bytes=1000)
            for header, batch in stored_batches(log):
                follower.log.append(batch, header, rig.clock.time_ms)
            self.history.check_copy(log, follower.reopen())

    def check_log_alone_suffices(self):
        rig, committed = self.rig, self.rig.log.high_watermark
        for path in rig.paths("index", ".snapshot", self.random.choice(("checkpoint", "flushed-offset"))):
            rig.disk.remove(path)
        rig.reopen().high_watermark = committed
        rig.log.cleaning = msgspec.structs.replace(rig.log.cleaning, goal_offset=committed)
        self.check()


@settings(max_examples=share_or_whole(30, 3000))
@given(seed=st.integers(0, 2**32))
def test_compacted_log_keeps_each_keys_latest_record_through_every_fault(run, seed):
    story = Story(run, random := Random(seed))
    for _ in range(7):
        story.write(random.randint(1, 14))
        story.commit()
        if random.random() < 0.3:
            story.let_horizons_pass()
        story.compact_amid_faults()
        story.check()
    story.finish()
    story.check_log_alone_suffices()


def ready_for_its_second_pass(run, seed):
    story = Story(run, Random(seed))
    story.map_bytes = 1 << 20
    for is_last in (False, True):
        story.write(12)
        story.rig.log.high_watermark = story.rig.log.end_offset
        run(checkpoint(story.rig.log) if is_last else compact(story.rig.log, story.map_bytes))
    story.let_horizons_pass()
    return story


@pytest.mark.parametrize("power_loss", [False, True])
@pytest.mark.parametrize("seed", range(share_or_whole(1, 30)))
def test_crash_at_every_step_of_a_pass_loses_nothing(run, seed, power_loss):
    for step in itertools.count(1):
        story = ready_for_its_second_pass(run, seed)
        story.random.seed(step)
        story.rig.disk.crash_at(step, power_loss)
        try:
            run(compact(story.rig.log, story.map_bytes))
            break
        except Crashed:
            story.recover(power_loss)
        assert story.rig.paths(".cleaned") == []
        story.check()
    assert step > 30

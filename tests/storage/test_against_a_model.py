"""Every operation on a log, in any order and cut short by any fault, held to a list of batches."""

import asyncio
import errno
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.storage.flushing import checkpoint, flush
from ottla.storage.identity import read_topic_id
from ottla.storage.retention import apply_retention, delete_before
from ottla.storage.truncation import restart_at, truncate
from tests.simulation.disk import Crashed, MemoryDisk
from tests.storage.model import Model
from tests.storage.rig import START_MS, TOPIC_ID, Rig
from tests.support.effort import share_or_whole


class Story:
    """Each step notes what a fault in its middle may leave, and then what it has promised by returning."""

    def __init__(self, run, random):
        self.random = random
        disk = MemoryDisk(random)
        disk.cold_chance = random.choice((0, 0.2))
        self.rig = Rig(
            run,
            disk,
            max_open=random.choice((2, 400)),
            segment_bytes=random.choice((300, 900, 5000)),
            index_interval_bytes=random.choice((0, 250, 4096)),
            retention_bytes=random.choice((-1, 600, 2500)),
            retention_ms=random.choice((-1, 100)),
        )
        self.model = Model()
        self.has_gaps = random.random() < 0.5
        self.flushed = 0  # Survives a power cut.
        self.written = 0  # Survives a kill.
        self.was_emptying = False
        self.others = []  # Logs that may take the model's place, as an emptying or a cut was under way.

    def append(self):
        for _ in range(self.random.randint(1, 8)):
            self.append_one()

    def append_one(self):
        batch = self.model.next_batch(self.random, self.has_gaps)
        self.rig.log.append(memoryview(batch.data), batch.header, self.rig.clock.now_ms())
        self.model = self.model.plus(batch)
        self.written = self.model.end

    def commit(self):
        self.rig.log.high_watermark = self.random.randint(self.rig.log.high_watermark, self.model.end)

    def flush(self):
        self.flush_with(flush)

    def checkpoint(self):
        self.flush_with(checkpoint)

    def flush_with(self, job):
        async def append_meanwhile():
            if self.random.random() < 0.3:
                self.append_one()

        async def both():
            return await asyncio.gather(job(self.rig.log), append_meanwhile(), return_exceptions=True)

        end = self.model.end
        for error in filter(None, self.rig.run(both())):
            raise error
        if end > max(self.flushed, self.model.start):
            self.flushed = end

    def expire(self):
        rig, model = self.rig, self.model
        rig.log.high_watermark = committed = self.random.choice((rig.log.high_watermark, model.end))
        rig.clock.time_ms = START_MS + 3 * model.end + self.random.randint(0, 130)
        if self.random.random() < 0.2:  # As a follower does.
            rig.log.start_offset = self.random.randint(model.start, committed)
            model = model._replace(start=rig.log.start_offset)
        config, start = rig.config, rig.log.segments[0].base_offset
        for end in [*(base for base in rig.base_offsets() if base > start), model.end]:
            batches = model._replace(start=start).before(end).batches
            # A segment without records counts from its last write.
            times = (
                [t for batch in batches for t in batch.timestamps] or [rig.log.segments_from(start)[0].last_write_ms]
                if batches
                else []
            )
            too_old = times and 0 <= config.retention_ms < rig.clock.time_ms - max(times)
            too_large = 0 <= config.retention_bytes <= len(model._replace(start=end).data)
            if end > committed or not (too_old or too_large or end <= model.start):
                break
            start = end
        is_full = rig.disk.capacity_bytes is not None and rig.disk.used_bytes() >= rig.disk.capacity_bytes
        if is_full:  # The active segment stays for this round, as none can be made in its place.
            start = min(start, rig.base_offsets()[-1])
        self.move_start(apply_retention(rig.log), max(start, model.start))

    def delete_records(self):
        log = self.rig.log
        offset = self.random.randint(self.model.start, log.high_watermark)
        self.move_start(delete_before(log, offset), offset)
        if self.rig.disk.capacity_bytes is None:
            assert all(segment.end_offset > offset or not segment.size_bytes for segment in log.segments)

    def move_start(self, job, start):
        log, model = self.rig.log, self.model
        try:
            self.rig.run(job)
            assert log.start_offset == start
        finally:
            assert model.start <= log.start_offset <= start
            self.others.append(model)
            self.model = model._replace(start=log.start_offset)
        self.others.pop()

    def truncate(self):
        offset = max(self.model.end - self.random.choice((0, 1, 3, 8, 30)), 0)
        shorter = self.model.before(offset) if offset >= self.model.start else Model(offset, offset, origin=offset)
        self.replace(truncate, offset, shorter)

    def restart(self):
        offset = self.random.choice((self.model.start, self.model.end, self.random.randint(0, self.model.end + 50)))
        self.replace(restart_at, offset, Model(offset, offset, origin=offset))

    def replace(self, job, offset, result):
        kept = result.end if result.history else 0
        self.flushed, self.written = min(self.flushed, kept), min(self.written, kept)
        self.others.append(result)
        was_emptying, self.was_emptying = self.was_emptying, self.was_emptying or not result.history
        self.rig.run(job(self.rig.log, offset))
        self.others.pop()
        self.was_emptying = was_emptying
        self.model, self.written = result, result.end

    def kill(self):
        self.rig.disk.crash(power_loss=False)
        raise Crashed

    def cut_power(self):
        self.rig.disk.crash(power_loss=True)
        self.written = 0
        raise Crashed

    def step(self):
        steps = [self.append] * 6 + [self.flush, self.checkpoint, self.expire, self.truncate] * 2
        step = self.random.choice([*steps, self.commit, self.delete_records, self.restart, self.kill, self.cut_power])
        disk, fault, power_loss = self.rig.disk, self.random.random(), self.random.random() < 0.6
        disk.capacity_bytes = disk.used_bytes() + self.random.randint(-50, 300) if fault < 0.1 else None
        disk.crash_at(self.random.randint(1, 35) if fault > 0.7 else 0, power_loss)
        try:
            step()
        except Crashed:
            return self.recover(power_loss and step != self.kill)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        disk.crash_at(0, power_loss)
        return True

    def recover(self, power_loss):
        """False if the partition's folder is gone or nameless, which only one that was never flushed may be."""
        rig = self.rig
        rig.disk = rig.disk.restart()
        rig.disk.capacity_bytes = None
        if not rig.disk.is_folder(rig.folder) or read_topic_id(rig.disk, rig.folder) != TOPIC_ID:
            assert not self.flushed
            return False
        if self.random.random() < 0.3:
            try:
                rig.reopen(crash_at=(self.random.randint(1, 8), power_loss))
            except Crashed:
                rig.reopen()
            rig.disk.crash_at(0, power_loss)
        else:
            rig.reopen()
        start, end, data = rig.log.start_offset, rig.log.end_offset, rig.read_all()
        assert end >= (self.flushed if power_loss else max(self.flushed, self.written))
        candidates = [self.model, *reversed(self.others)]
        # An emptying gives up the checkpoint first, and with it a start that lies inside a segment.
        lowest = min(model.start for model in candidates) if not self.was_emptying else 0
        assert lowest <= start <= max(model.start for model in candidates)
        survivors = (model._replace(start=start).before(end) for model in candidates)
        survivor = next(model for model in survivors if (model.end, model.data) == (end, data))
        assert survivor.before(self.flushed).data == self.model._replace(start=start).before(self.flushed).data
        # A kill leaves the last step of a cut unflushed, for a later power cut to undo.
        self.others = candidates if self.others and not power_loss else []
        self.model, self.written = survivor, end
        return True


@settings(max_examples=share_or_whole(150, 5000))
@given(seed=st.integers(0, 2**32))
def test_log_answers_like_a_list_of_its_batches_through_crashes_and_full_disks(run, seed):
    random = Random(seed)
    story = Story(run, random)
    for _ in range(50):
        if not story.step():
            break
        if random.random() < 0.5:  # Not always, as reading checks the indexes and leaves bookmarks.
            story.model.check(story.rig, random)

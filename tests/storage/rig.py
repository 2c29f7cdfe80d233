"""A log on any disk, under a clock that stands still, with plain calls for what is otherwise awaited."""

import asyncio
from random import Random

from ottla.host import Host
from ottla.protocol.batch import Record, build_batch, place, read_header
from ottla.storage.config import LogConfig
from ottla.storage.files import LogFiles, read_file, write_file
from ottla.storage.recovery import create_log, open_log
from tests.simulation.disk import MemoryDisk

TOPIC_ID = bytes(range(16))
START_MS = 1_700_000_000_000


class StillClock:
    def __init__(self):
        self.time_ms = START_MS

    def now_ms(self):
        return self.time_ms

    def monotonic_ms(self):
        return 0.0


class InlineWorkers:
    """Lets other tasks run before and after each job, as a thread would."""

    async def run(self, work, *arguments):
        await asyncio.sleep(0)
        result = work(*arguments)
        await asyncio.sleep(0)
        return result


def host_on(disk, clock=None, random=None):
    return Host(clock or StillClock(), random or Random(0), None, disk, InlineWorkers())


def placed(batch, offset, epoch=0):
    place(batch, header := read_header(batch), offset, epoch)
    return batch, header


class Rig:
    def __init__(self, run, disk=None, folder="/data/t-0", max_open=400, **config):
        self.run = run
        self.disk = disk or MemoryDisk(Random(0))
        self.clock = StillClock()
        self.folder = folder
        self.config = LogConfig(**config)
        self._max_open = max_open
        self.log = create_log(self._files(), folder, TOPIC_ID, self.config)
        if isinstance(self.disk, MemoryDisk):
            self.disk.sync_folder("/")

    def _files(self):
        return LogFiles(host_on(self.disk, self.clock), self._max_open)

    def reopen(self, crash_at=None):
        """As after a kill: nothing is flushed first."""
        if isinstance(self.disk, MemoryDisk):
            self.disk = self.disk.restart()
        if crash_at:
            self.disk.crash_at(*crash_at)
        self.log = self.run(open_log(self._files(), self.folder, self.config))
        return self.log

    def append(self, count=1, timestamp=START_MS, epoch=0, records=1, **producer):
        """Commits `count` batches and returns their bytes. One with a single record has 100."""
        stored = b""
        for _ in range(count):
            batch = build_batch([Record(None, b"%032d" % self.log.end_offset, timestamp)] * records, **producer)
            self.log.append(*placed(batch, self.log.end_offset, epoch), self.clock.now_ms())
            self.log.high_watermark = self.log.end_offset
            stored += batch
        return stored

    def write(self, batch, gap=0, epoch=0):
        """Appends any batch, without committing it. Returns its offset."""
        batch, header = placed(batch, self.log.end_offset + gap, epoch)
        self.log.append(batch, header, self.clock.now_ms())
        return header.base_offset

    def aborted(self, offset, max_bytes=1 << 30):
        """The data of a fetch, and the aborted transactions that go with it."""

        def attempt():
            region = self.log.read(offset, self.log.end_offset, max_bytes, at_least_one=True)
            return bytes(self.log.load(region)), self.log.aborted_in(offset, region)

        return self.ask(attempt)

    def ask(self, attempt):
        return self.run(self.log.files.when_ready(attempt))

    def read(self, offset, limit_offset, max_bytes=1 << 30, at_least_one=True):
        def attempt():
            region = self.log.read(offset, limit_offset, max_bytes, at_least_one=at_least_one)
            return b"" if region is None else bytes(self.log.load(region))

        return self.ask(attempt)

    def read_all(self):
        log = self.log
        starts = (max(segment.base_offset, log.start_offset) for segment in log.segments_from(log.start_offset))
        return b"".join(self.read(offset, log.end_offset) for offset in starts)

    def paths(self, *suffixes):
        return [f"{self.folder}/{name}" for name in self.disk.list_folder(self.folder) if name.endswith(suffixes)]

    def base_offsets(self, suffix=".log"):
        return [int(path.removesuffix(suffix)[-20:]) for path in self.paths(suffix)]

    def segment_files(self):
        return {path: read_file(self.disk, path) for path in self.paths(".log")}

    def damage(self, path, position, how):
        content = read_file(self.disk, path)
        before, after = content[:position], content[position + 1 :]
        if how == "remove":
            self.disk.remove(path)
        elif how == "flip":
            write_file(self.disk, path, before + bytes(byte ^ 0x11 for byte in content[position:][:1]) + after)
        else:
            write_file(self.disk, path, {"cut": before, "zero": before.ljust(len(content), b"\0")}[how])

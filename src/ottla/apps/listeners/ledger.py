"""One partition's records between fetch and commit: which may start, and how far all have finished. No I/O."""

import math
from collections import deque
from heapq import heappop, heappush
from typing import Literal

from ottla.apps.dead_letters import RawRecord
from ottla.client.records import Position

Order = Literal["partition", "key"] | None


class Job:
    __slots__ = ("due_ms", "is_finished", "lane", "number", "record", "size_bytes")

    def __init__(self, number: int, record: RawRecord, lane: bytes | None, due_ms: int) -> None:
        self.number = number  # Unlike the offset, it never steps back.
        self.record = record
        self.lane = lane  # The jobs of a lane run one after another. None waits for nothing.
        self.due_ms = due_ms
        self.is_finished = False
        self.size_bytes = len(record.key or b"") + len(record.value or b"")
        for name, value in record.headers:
            self.size_bytes += len(name) + len(value or b"")


class Ledger:
    """A job is added, taken, released (the next of its lane may start) and finished (it may be committed)."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._jobs: deque[Job] = deque()  # From the first that is unfinished.
        self._ready: list[tuple[int, Job]] = []  # A heap: the oldest goes first, so that the prefix keeps up.
        self._lanes: dict[bytes, deque[Job]] = {}  # What is not yet taken, of each lane that is in use.
        self._added = 0
        self._taken_before = 0
        self._horizon = math.inf  # No job from this number on may start.
        self.size_bytes = 0
        self.position: Position | None = None  # After the finished prefix.

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def oldest(self) -> RawRecord:
        return self._jobs[0].record

    @property
    def next_due_ms(self) -> int | None:
        """From when `take` has something to give, or None if it has nothing."""
        return self._ready[0][1].due_ms if self._ready and self._ready[0][0] < self._horizon else None

    def add(self, record: RawRecord, due_ms: int = 0) -> None:
        lane = record.key if self._order == "key" else b"" if self._order == "partition" else None
        job = Job(self._added, record, lane, due_ms)
        self._added += 1
        self._jobs.append(job)
        self.size_bytes += job.size_bytes
        if lane in self._lanes:
            self._lanes[lane].append(job)
            return
        if lane is not None:
            self._lanes[lane] = deque([job])
        heappush(self._ready, (job.number, job))

    def take(self, limit: int, now_ms: int) -> list[Job]:
        """The oldest jobs that may start, in order. Several of one lane may share a batch."""
        taken: list[Job] = []
        ready = self._ready
        followers: list[tuple[int, Job]] = []  # Those that only this batch may have.
        while len(taken) < limit and (ready or followers):
            source = followers if followers and (not ready or followers[0] < ready[0]) else ready
            number, job = source[0]
            if number >= self._horizon or job.due_ms > now_ms:
                break
            heappop(source)
            taken.append(job)
            self._taken_before = max(self._taken_before, number + 1)
            if job.lane is not None:
                waiting = self._lanes[job.lane]
                waiting.popleft()
                if waiting:
                    heappush(followers, (waiting[0].number, waiting[0]))
        return taken

    def release(self, jobs: list[Job]) -> None:
        """Once for all that one `take` gave."""
        for lane in {job.lane for job in jobs}:
            if lane is None:
                continue
            if waiting := self._lanes[lane]:
                heappush(self._ready, (waiting[0].number, waiting[0]))
            else:
                del self._lanes[lane]

    def finish(self, jobs: list[Job]) -> None:
        for job in jobs:
            job.is_finished = True
        last = None
        while self._jobs and self._jobs[0].is_finished:
            last = self._jobs.popleft()
            self.size_bytes -= last.size_bytes
        if last is not None:
            self.position = last.record.next_position

    def close(self) -> None:
        """From now on only the gaps between the jobs that have started are filled, so that none will be repeated."""
        self._horizon = min(self._horizon, self._taken_before)

    def abandon(self, jobs: list[Job]) -> None:
        """These will never finish, so nothing after them is worth starting."""
        self._horizon = min(self._horizon, jobs[0].number)

"""How a pass reads a log that goes on living: checking what it reads, and that the log is still the one it began on."""

import contextlib
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from ottla.host.clock import Pacer
from ottla.protocol.batch import TRANSACTIONAL, BatchHeader, body_of
from ottla.protocol.compression import InflatesTooFar
from ottla.storage.log import Log
from ottla.storage.scanning import valid_batches
from ottla.storage.segment import Segment
from ottla.storage.transactions import AbortedTransaction

T = TypeVar("T")

_INFLATE_ON_LOOP_BYTES = 128 * 1024
_ABORTS_WINDOW = 1024  # The offsets whose aborted transactions are held at a time.


class Interrupted(Exception):
    """The log was closed, cut or given other settings. What the pass has swapped in stays; the rest is given up."""


class Source:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.pacer = Pacer(log.files.host.clock)
        self._config, self._truncations = log.config, log.truncations
        self._oldest_in_use = log.segments[0]
        self._aborted: dict[int, deque[AbortedTransaction]] = {}
        self._aborted_window = range(0)

    def begin(self, segment: Segment) -> None:
        """From here on, the pass needs no earlier segment."""
        self._oldest_in_use, self._aborted_window = segment, range(0)
        self.check()

    def check(self) -> None:
        """Call it before opening a file by name: the folder may be another topic's by now."""
        log = self.log
        if self._oldest_in_use.is_deleted or self.has_changed or log.is_closed:
            raise Interrupted

    @property
    def has_changed(self) -> bool:
        log = self.log
        return log.truncations != self._truncations or (log.config is not self._config and log.config != self._config)

    async def _ask(self, attempt: Callable[[], T]) -> T:
        def checked() -> T:
            self.check()
            return attempt()

        return await self.log.files.when_ready(checked)

    async def batches(self, segment: Segment, offset: int = 0) -> AsyncGenerator[tuple[BatchHeader, memoryview], None]:
        """From the one that holds `offset`. Raises DamagedLog rather than let a damaged one be given a new CRC."""
        position, file = await self._ask(lambda: (segment.locate(offset), segment.file()))
        next_offset = None
        async with contextlib.aclosing(valid_batches(self.log.files, file, position, segment.size_bytes)) as batches:
            async for header, batch in batches:
                if not segment.is_in_order(header, next_offset):
                    break
                position, next_offset = position + len(batch), header.base_offset + header.last_offset_delta + 1
                yield header, batch
                await self.pacer.breathe()
        self.check()
        if (position, next_offset) != (segment.size_bytes, segment.end_offset):
            raise segment.damaged(position)

    async def inflate(self, batch: memoryview, header: BatchHeader) -> memoryview:
        try:
            return body_of(batch, header, _INFLATE_ON_LOOP_BYTES)
        except InflatesTooFar:
            return await self.log.files.host.workers.run(body_of, batch, header)

    async def is_aborted(self, header: BatchHeader) -> bool:
        """For batches in rising order since `begin`."""
        if not header.attributes & TRANSACTIONAL:
            return False
        offset = header.base_offset
        if offset not in self._aborted_window:
            found = await self._ask(lambda: self.log.aborted_between(offset, offset + _ABORTS_WINDOW))
            self._aborted, self._aborted_window = defaultdict(deque), range(offset, offset + _ABORTS_WINDOW)
            for aborted in found:
                self._aborted[aborted.producer_id].append(aborted)
        later = self._aborted[header.producer_id]
        while later and later[0].last_offset < offset:
            later.popleft()
        return bool(later) and later[0].first_offset <= offset

"""Reads a segment's file from end to end, with whatever is cold coming by way of a worker."""

from collections.abc import AsyncGenerator

from ottla.host import File
from ottla.host.clock import Pacer
from ottla.protocol.batch import HEADER_BYTES, BatchHeader, has_valid_crc, read_header, split_batches
from ottla.storage.files import LogFiles

_SCAN_BYTES = 1 << 20


async def valid_batches(
    files: LogFiles, file: File, position: int, end: int
) -> AsyncGenerator[tuple[BatchHeader, memoryview], None]:
    """The batches between two positions, up to the first that is not whole or fails its CRC."""
    pacer, size = Pacer(files.host.clock), _SCAN_BYTES
    while end - position >= HEADER_BYTES:
        size = min(size, end - position)
        chunk = file.read_cached(position, size) or await files.host.workers.run(file.read, position, size)
        if len(chunk) < HEADER_BYTES:  # The file has been cut short.
            return
        start = position
        for header, batch in split_batches(memoryview(chunk)):
            if not has_valid_crc(batch, header):
                return
            yield header, batch
            position += len(batch)
        if position == start:
            first = read_header(chunk)
            if not first.is_plausible or not size < first.size_bytes <= end - position:
                return
            size = first.size_bytes
        await pacer.breathe()

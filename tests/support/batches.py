"""Batches that no well-behaved producer would build."""

from ottla.protocol.batch import HEADER_BYTES, read_header, seal
from ottla.protocol.compression import Compression, compress
from tests.support.wire import batch_of

CODECS = [Compression.GZIP, Compression.SNAPPY, Compression.LZ4, Compression.ZSTD]


def altered(batch, **fields):
    """A copy with these header fields, and the length and CRC to match."""
    batch = memoryview(bytearray(batch))
    header = read_header(batch)
    for name, value in fields.items():
        setattr(header, name, value)
    seal(batch, header)
    return batch


def with_raw_body(body, codec=Compression.NONE, **fields):
    """A batch that claims one record, around any bytes."""
    return altered(bytes(batch_of(b"")[:HEADER_BYTES]) + body, attributes=codec, **fields)


def bomb(codec, inflated_bytes):
    return with_raw_body(compress(codec, memoryview(bytes(inflated_bytes))), codec)

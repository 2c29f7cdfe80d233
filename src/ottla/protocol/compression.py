"""The codecs of record batches, in the framings that Kafka's clients use."""

import enum
import struct

import cramjam

from ottla.errors import OttlaError
from ottla.protocol.primitives import MalformedMessage


class Compression(enum.IntEnum):
    """The low three bits of a batch's attributes."""

    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class InflatesTooFar(OttlaError):
    """Compressed data would grow past the limit that the caller set."""


# Java frames snappy as the xerial library does: magic, two versions, then blocks that each follow their length.
_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_BLOCK_LENGTH = struct.Struct(">I")

_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_INDEPENDENT_BLOCKS = 0x20
_LZ4_BLOCK_CHECKSUMS = 0x10
_LZ4_CONTENT_SIZE = 0x08
_LZ4_CONTENT_CHECKSUM = 0x04
_LZ4_BLOCK_LENGTH = struct.Struct("<I")  # The top bit marks a block that is stored as it is.


def decompress(codec: int, data: memoryview, max_bytes: int) -> memoryview:
    """Never holds more than `max_bytes` of output. Releases the GIL."""
    try:
        match codec:
            case Compression.NONE:
                return data
            case Compression.GZIP:
                return memoryview(cramjam.gzip.decompress(data, max_output_size=max_bytes))
            case Compression.SNAPPY:
                return _decompress_snappy(data, max_bytes)
            case Compression.LZ4:
                _check_lz4_frame(data)
                return memoryview(cramjam.lz4.decompress(data, max_output_size=max_bytes))
            case Compression.ZSTD:
                return memoryview(cramjam.zstd.decompress(data, max_output_size=max_bytes))
    except cramjam.OutputLimitExceededError:
        raise InflatesTooFar(f"the batch inflates to more than {max_bytes} bytes") from None
    except (cramjam.DecompressionError, struct.error) as error:
        raise MalformedMessage(f"not {Compression(codec).name.lower()} data: {error}") from error
    raise MalformedMessage(f"there is no compression type {codec}")


def _check_lz4_frame(data: memoryview) -> None:
    """Java consumers read one frame, of independent blocks. Anything else in a log would stop them for good."""
    if data[:4] != _LZ4_MAGIC or len(data) < 5 or not (flags := data[4]) & _LZ4_INDEPENDENT_BLOCKS:
        raise MalformedMessage("not an LZ4 frame of independent blocks")
    position = 15 if flags & _LZ4_CONTENT_SIZE else 7
    overhead = 8 if flags & _LZ4_BLOCK_CHECKSUMS else 4
    while size := _LZ4_BLOCK_LENGTH.unpack_from(data, position)[0] & 0x7FFFFFFF:
        position += size + overhead
    if position + (8 if flags & _LZ4_CONTENT_CHECKSUM else 4) != len(data):
        raise MalformedMessage("the data is not exactly one LZ4 frame")


def _decompress_snappy(data: memoryview, max_bytes: int) -> memoryview:
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return memoryview(cramjam.snappy.decompress_raw(data, max_output_size=max_bytes))
    out = bytearray()
    position = len(_XERIAL_HEADER)
    while position < len(data):
        start = position + _BLOCK_LENGTH.size
        position = start + _BLOCK_LENGTH.unpack_from(data, position)[0]
        if position > len(data):
            raise MalformedMessage("a snappy block runs past the end")
        out += memoryview(cramjam.snappy.decompress_raw(data[start:position], max_output_size=max_bytes - len(out)))
    return memoryview(out)


def compress(codec: Compression, data: memoryview, level: int | None = None) -> bytes:
    """`level` is the codec's own; None is its default."""
    match codec:
        case Compression.NONE:
            return bytes(data)
        case Compression.GZIP:
            return bytes(cramjam.gzip.compress(data, level=level))
        case Compression.SNAPPY:
            parts = [_XERIAL_HEADER]
            for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
                block = bytes(cramjam.snappy.compress_raw(data[start : start + _XERIAL_BLOCK_BYTES]))
                parts += (_BLOCK_LENGTH.pack(len(block)), block)
            return b"".join(parts)
        case Compression.LZ4:
            compressor = cramjam.lz4.Compressor(level=level, content_checksum=False, block_linked=False)
            compressor.compress(bytes(data))
            return bytes(compressor.finish())
        case Compression.ZSTD:
            return bytes(cramjam.zstd.compress(data, level=level))

"""Each codec reads the framings that clients write, writes what Java reads, and stops at its limit."""

import gzip
import struct
from random import Random

import lz4.frame
import pytest
import snappy
import zstandard
from kafka.codec import snappy_decode, snappy_encode

from ottla.protocol.compression import Compression, InflatesTooFar, compress, decompress
from ottla.protocol.primitives import MalformedMessage

DATA = Random(0).randbytes(70_000) + bytes(70_000)


def lz4_frame(data, **options):
    return lz4.frame.compress(data, block_linked=False, **options)


FRAMINGS = {
    "gzip": (Compression.GZIP, gzip.compress(DATA)),
    "bare snappy": (Compression.SNAPPY, snappy.compress(DATA)),
    "xerial snappy": (Compression.SNAPPY, snappy_encode(DATA)),
    "lz4": (Compression.LZ4, lz4_frame(DATA, store_size=False)),
    "lz4 with all options": (Compression.LZ4, lz4_frame(DATA, block_checksum=True, content_checksum=True)),
    "zstd": (Compression.ZSTD, zstandard.compress(DATA)),
    "zstd of unstated size": (Compression.ZSTD, zstandard.ZstdCompressor(write_content_size=False).compress(DATA)),
}


@pytest.mark.parametrize(("codec", "packed"), FRAMINGS.values(), ids=FRAMINGS)
def test_data_inflates_up_to_the_limit_and_only_when_whole(codec, packed):
    assert decompress(codec, memoryview(packed), len(DATA)) == DATA
    for limit in (0, 32 * 1024, len(DATA) - 1):
        with pytest.raises(InflatesTooFar):
            decompress(codec, memoryview(packed), limit)
    for damaged in (packed[:-1], packed[:5], packed + b"junk"):
        with pytest.raises(MalformedMessage):
            decompress(codec, memoryview(damaged), 1 << 20)


def test_a_snappy_header_that_claims_gigabytes_is_refused_unread():
    with pytest.raises(InflatesTooFar):
        decompress(Compression.SNAPPY, memoryview(b"\xff\xff\xff\xff\x07\0a"), 1 << 20)


@pytest.mark.parametrize("packed", [lz4.frame.compress(DATA), lz4_frame(b"a") * 2], ids=["linked", "two frames"])
def test_lz4_that_java_cannot_read_is_refused(packed):
    with pytest.raises(MalformedMessage):
        decompress(Compression.LZ4, memoryview(packed), 1 << 20)


def test_snappy_is_written_in_xerial_blocks_with_big_endian_versions():
    packed = compress(Compression.SNAPPY, memoryview(DATA))
    assert (packed[:16], snappy_decode(packed)) == (b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1), DATA)


def test_lz4_is_written_in_independent_blocks():
    packed = compress(Compression.LZ4, memoryview(DATA))
    assert (lz4.frame.get_frame_info(packed)["block_linked"], lz4.frame.decompress(packed)) == (False, DATA)


@pytest.mark.parametrize(
    ("codec", "levels"), [(Compression.GZIP, (1, 9)), (Compression.LZ4, (1, 17)), (Compression.ZSTD, (-131072, 22))]
)
def test_the_lowest_and_highest_level_that_a_topic_may_set_work(codec, levels):
    for level in levels:
        assert decompress(codec, memoryview(compress(codec, memoryview(b"a" * 100), level)), 100) == b"a" * 100

"""A record batch, as a broker validates, searches and compacts it, and as a consumer reads it.

The first byte of an input says how to finish the batch, and the second picks its topic's rules. A mutation would seldom
leave a CRC right or compressed records readable, so both can be done afterwards.
"""

import gzip
import io
import itertools
from random import Random

import lz4.frame
import zstandard

from ottla.client.records import TopicPartition
from ottla.protocol.batch import (
    COMPRESSION_BITS,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    NO_TIMESTAMP,
    TRANSACTIONAL,
    Record,
    build_batch,
    has_valid_crc,
    read_header,
    seal,
    with_body,
)
from ottla.protocol.compression import Compression, InflatesTooFar, compress, decompress
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.markers import Marker, build_marker
from ottla.protocol.primitives import MalformedMessage
from tests.fuzz.instruments import both_builds, exact
from tests.fuzz.slow_records import read_slowly

BUILDS = both_builds(
    *(f"protocol.{name}" for name in ("records", "batch", "markers", "validation")),
    "storage.compaction.keymap",
    "client.consumer.unpack",
)
NOW_MS, BASE_OFFSET, MAX_INFLATED_BYTES = 1_700_000_000_000, 1000, 200_000
REFUSALS = {ErrorCode[name] for name in ("CORRUPT_MESSAGE", "INVALID_RECORD", "INVALID_TIMESTAMP", "MESSAGE_TOO_LARGE")}

# Bits of the first byte, after three for the codec that is to compress the records.
UNSEALED, UNCOUNTED = 0x08, 0x10
# Bits of the second, after three for the topic's codec.
KEYS, APPEND_TIME, RECENT, SMALL, HURRIED = 0x08, 0x10, 0x20, 0x40, 0x80


def seeds():
    random = Random(0)

    def record():
        key, value = (random.choice((None, b"", b"a", b"b", random.randbytes(9), bytes(70))) for _ in range(2))
        timestamp = random.choice((NOW_MS, NOW_MS - 5, NOW_MS - 10**6, NOW_MS + 500))
        return Record(key, value, timestamp, random.choice(([], [(b"name", b"value"), (b"", None)])))

    producer = {"producer_id": 1, "producer_epoch": 0, "base_sequence": 0, "attributes": TRANSACTIONAL}
    found = [bytes(2) + build_marker(Marker(1, 0, 0, commits), NOW_MS) for commits in (False, True)]
    found.append(bytes(2) + build_batch([Record(b"%d" % (n % 50), None, NO_TIMESTAMP) for n in range(520)]))
    for codec in Compression:
        for rules in (0, KEYS, APPEND_TIME, RECENT, SMALL, HURRIED, random.randrange(256), codec + 1):
            records = [record() for _ in range(random.randint(1, 5))]
            found.append(bytes([0, rules]) + build_batch(records, codec, **random.choice(({}, producer))))
            found.append(bytes([codec, rules]) + build_batch(records))
    # Framings that our own writer does not use.
    plain = build_batch([record()] * 3)
    body, snappy_block = bytes(plain[HEADER_BYTES:]), compress(Compression.SNAPPY, plain[HEADER_BYTES:])[20:]
    for codec, data in (
        (Compression.SNAPPY, snappy_block),
        (Compression.GZIP, gzip.compress(body[:9], mtime=0) + gzip.compress(body[9:], mtime=0)),
        (Compression.LZ4, lz4.frame.compress(body, block_linked=False, block_checksum=True, content_checksum=True)),
        (Compression.ZSTD, zstandard.compress(body[:9]) + zstandard.compress(body[9:])),
    ):
        found.append(bytes(2) + plain[:22] + bytes([codec]) + plain[23:HEADER_BYTES] + data)
    return found


def check(data):
    rules, batch = int.from_bytes(data[1:2]), finished(int.from_bytes(data[:1]), data[2:])
    stored = agreed(validated, batch, rules)
    if len(batch) < HEADER_BYTES:
        return "refused: no header"
    header = read_header(batch)
    codec = header.attributes & COMPRESSION_BITS
    try:
        body = bytes(decompress(codec, exact(batch[HEADER_BYTES:]), MAX_INFLATED_BYTES))
    except (MalformedMessage, InflatesTooFar) as error:
        assert not isinstance(stored, bytes)
        return f"codec {codec}: {type(error).__name__}"
    assert not codec or len(body) <= MAX_INFLATED_BYTES

    # A follower checks only the CRC, so the loops below meet what no validation has seen.
    records = read_slowly(body, header.record_count)
    parsed = agreed(lambda build: build.records.parse_records(exact(body), header.record_count))
    assert isinstance(parsed, str) if records is None else parsed == records
    agreed(searched, batch)
    check_consumed(agreed(consumed, batch, body, rules & 3), header, body, rules & 3)
    compacted = agreed(compact, body, rules)
    if not isinstance(stored, bytes):
        return f"codec {codec}: {stored[0]}"
    assert codec in (Compression.NONE, Compression.SNAPPY) or inflated_by_others(codec, batch[HEADER_BYTES:]) == body
    check_stored(stored, header, records, rules_of(BUILDS[0], rules))
    check_compacted(records, rules, *compacted)
    return f"codec {codec}: stored"


def finished(how, batch):
    if len(batch) < HEADER_BYTES or how & UNSEALED:
        return batch
    header, view = read_header(batch), memoryview(bytearray(batch))
    if not how & UNCOUNTED and header.record_count > 0:
        header.last_offset_delta = header.record_count - 1
    if Compression.NONE < how & 7 <= max(Compression):
        return bytes(with_body(header, view[HEADER_BYTES:], Compression(how & 7)))
    seal(view, header)
    return bytes(view)


def agreed(function, *arguments):
    """What both builds return, or why both refuse."""
    results = []
    for build in BUILDS:
        try:
            results.append(function(build, *arguments))
        except MalformedMessage as error:
            results.append(str(error))
    assert results[0] == results[1]
    return results[0]


def rules_of(build, bits):
    return build.validation.BatchRules(
        max_batch_bytes=300 if bits & SMALL else 1 << 20,
        max_inflated_bytes=MAX_INFLATED_BYTES,
        max_inflated_record_bytes=100 if bits & SMALL else 2**31 - 1,
        requires_keys=bool(bits & KEYS),
        uses_append_time=bool(bits & APPEND_TIME),
        max_age_ms=1000 if bits & RECENT else 2**63 - 1,
        max_lead_ms=1000 if bits & RECENT else 2**63 - 1,
        compression=[None, *Compression, None, None][bits & 7],
    )


def validated(build, batch, rules):
    """The batch to store, or what kept it out."""
    view, max_work_bytes = exact(batch), 200 if rules & HURRIED else 2**63 - 1
    try:
        stored, header = build.validation.validate(view, rules_of(build, rules), NOW_MS, max_work_bytes)
    except Refusal as refusal:
        if refusal.code not in REFUSALS:
            raise
        return refusal.code.name, str(refusal), getattr(refusal, "culprits", None)
    except build.validation.TooMuchWork:
        assert view == batch, "a worker is to validate the same bytes"
        return ("too much work",)
    except MalformedMessage as error:
        raise AssertionError("a bad batch would close its connection") from error
    assert header == build.batch.read_header(stored)
    return bytes(stored)


def inflated_by_others(codec, data):
    """What is stored as it came must be readable by a consumer's libraries, too."""
    if codec == Compression.ZSTD:
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
    return gzip.decompress(data) if codec == Compression.GZIP else lz4.frame.decompress(data)


def check_stored(stored, sent, records, rules):
    header = read_header(stored)
    codec = header.attributes & COMPRESSION_BITS
    assert has_valid_crc(memoryview(stored), header)
    assert header.size_bytes == len(stored) <= rules.max_batch_bytes
    assert codec == (sent.attributes & COMPRESSION_BITS if rules.compression is None else rules.compression)
    body = bytes(decompress(codec, exact(stored[HEADER_BYTES:]), MAX_INFLATED_BYTES))
    assert read_slowly(body, header.record_count, whole=True) == records
    assert [record[0] for record in records] == list(range(header.last_offset_delta + 1))
    assert not rules.requires_keys or all(record[2] is not None for record in records)
    assert bool(header.attributes & LOG_APPEND_TIME) == rules.uses_append_time
    timestamps = [NOW_MS] if rules.uses_append_time else [header.base_timestamp + record[1] for record in records]
    assert header.max_timestamp == max([NO_TIMESTAMP, *timestamps])
    assert all(t == NO_TIMESTAMP or -rules.max_age_ms <= t - NOW_MS <= rules.max_lead_ms for t in timestamps)
    rewritten = agreed(lambda build: bytes(build.records.build_records(records)))
    assert read_slowly(rewritten, len(records), whole=True) == records
    key, value = records[0][2] or b"", records[0][3]
    single = agreed(lambda build: bytes(build.batch.build_single(build.batch.BatchHeader(), key, value, NOW_MS)))
    assert single == build_batch([Record(key, value, NOW_MS)])


def searched(build, batch):
    view = exact(batch)
    build.batch.place(view, header := build.batch.read_header(view), BASE_OFFSET, 0)
    marker = build.markers.read_marker(view, header)
    return build.batch.find_timestamp(view, header, NOW_MS, BASE_OFFSET + 1), repr(marker)


def consumed(build, batch, body, skipped):
    header = build.batch.read_header(batch)
    return build.unpack.unpack_records(body, header, TopicPartition("t", 0), header.base_offset + skipped)


def check_consumed(consumed, header, body, skipped):
    records = read_slowly(body, header.record_count, whole=True)
    deltas = [-1, *(record[0] for record in records or ()), max(header.last_offset_delta + 1, 0)]
    if records is None or any(first >= second for first, second in itertools.pairwise(deltas)):
        assert isinstance(consumed, str)
        return
    is_appended = header.attributes & LOG_APPEND_TIME
    assert [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in consumed] == [
        (header.base_offset + offset, header.max_timestamp if is_appended else header.base_timestamp + time, *rest)
        for offset, time, *rest in records
        if offset >= skipped
    ]


def compact(build, body, rules):
    """The offset up to which the map had room, and the records that stay."""
    keys = build.keymap.KeyMap(BASE_OFFSET, BASE_OFFSET + 600, 100 if rules & SMALL else 1 << 20, bytes(16))
    view, position, kept, count = exact(body), 0, b"", 0
    try:
        while position < len(body):
            position = keys.learn(view, position, BASE_OFFSET)
        position = 0
        while position < len(body):
            position, piece, piece_count, _, _ = keys.sift(view, position, BASE_OFFSET, bool(rules & RECENT))
            kept, count = kept + piece, count + piece_count
        return keys.end_offset, kept, count
    finally:
        keys.close()


def check_compacted(records, rules, end_offset, kept, count):
    mapped = records[: end_offset - BASE_OFFSET]
    latest = {record[2]: record for record in mapped if record[2] is not None}
    staying = sorted(record for record in latest.values() if record[3] is not None or not rules & RECENT)
    assert rules & SMALL or end_offset == BASE_OFFSET + 600
    assert read_slowly(kept, count, whole=True) == staying + records[len(mapped) :]

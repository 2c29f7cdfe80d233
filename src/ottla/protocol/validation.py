# cython: boundscheck=True, wraparound=True
"""Decides whether a producer's batch may be stored, and gives it the times and codec that its topic asks for."""

from ottla.protocol.batch import (
    COMPRESSION_BITS,
    CONTROL,
    HEADER_BYTES,
    LENGTH_OVERHEAD,
    LOG_APPEND_TIME,
    MAGIC,
    NO_TIMESTAMP,
    TRANSACTIONAL,
    BatchHeader,
    has_valid_crc,
    read_header,
    seal,
    with_body,
)
from ottla.protocol.compression import Compression, InflatesTooFar, decompress
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.produce import RecordError
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.records import find_keyless, find_untimely, survey_records

_MAX_INT64 = 2**63 - 1
_MAX_CULPRITS_NAMED = 1000


class BatchRules:
    """What one topic demands of the batches written to it. Compiled, its numbers are read as C integers."""

    def __init__(
        self,
        *,
        max_batch_bytes: int = 1_048_588,
        max_inflated_bytes: int = 64 << 20,
        max_inflated_record_bytes: int = 2**31 - 1,
        requires_keys: bool = False,
        uses_append_time: bool = False,
        max_age_ms: int = _MAX_INT64,
        max_lead_ms: int = 3_600_000,
        compression: Compression | None = None,
        compression_level: int | None = None,
    ) -> None:
        self.max_batch_bytes = max_batch_bytes
        self.max_inflated_bytes = max_inflated_bytes
        self.max_inflated_record_bytes = max_inflated_record_bytes
        self.requires_keys = requires_keys
        self.uses_append_time = uses_append_time
        self.max_age_ms = max_age_ms
        self.max_lead_ms = max_lead_ms
        self.compression = compression  # None keeps the producer's.
        self.compression_level = compression_level


class InvalidRecords(Refusal):
    """A refusal that names the records at fault (KIP-467)."""

    def __init__(self, code: ErrorCode, message: str, indexes: list[int]) -> None:
        super().__init__(code, message)
        self.culprits = [RecordError(index, message) for index in indexes]


class TooMuchWork(Exception):
    """Validating this batch takes longer than the caller allowed. Nothing has been changed."""


def validate(
    batch: memoryview, rules: BatchRules, now_ms: int, max_work_bytes: int = _MAX_INT64
) -> tuple[memoryview, BatchHeader]:
    """Returns the batch to store, which is the one given, perhaps patched, unless it had to be recompressed.

    Raises a Refusal, or TooMuchWork rather than inflate or compress more than `max_work_bytes`.
    """
    header = _checked_header(batch, rules)
    codec = header.attributes & COMPRESSION_BITS
    try:
        body, start = batch, HEADER_BYTES  # The records are not sliced off unless that is needed, which is seldom.
        if codec:
            body, start = decompress(codec, batch[start:], min(rules.max_inflated_bytes, max_work_bytes)), 0
        lowest, highest, keyless, largest_bytes = survey_records(body, header.record_count, start)
    except MalformedMessage as error:
        raise Refusal(ErrorCode.INVALID_RECORD, f"The batch cannot be read: {error}.") from error
    except InflatesTooFar as error:
        if max_work_bytes < rules.max_inflated_bytes:
            raise TooMuchWork from None
        raise Refusal(ErrorCode.MESSAGE_TOO_LARGE, f"Too large: {error} (max.decompressed.batch.bytes).") from error

    if codec and largest_bytes > rules.max_inflated_record_bytes:
        message = f"A record inflates to {largest_bytes} bytes, more than max.decompressed.message.bytes allows."
        raise Refusal(ErrorCode.INVALID_RECORD, message)
    if keyless and rules.requires_keys:
        culprits = find_keyless(body[start:], header.record_count, _MAX_CULPRITS_NAMED)
        raise InvalidRecords(ErrorCode.INVALID_RECORD, "A compacted topic takes no record without a key.", culprits)

    if rules.uses_append_time:
        if header.attributes & LOG_APPEND_TIME:
            raise Refusal(ErrorCode.INVALID_TIMESTAMP, "Only a broker may mark a batch with its append time.")
        attributes, max_timestamp = header.attributes | LOG_APPEND_TIME, now_ms
    else:
        attributes = header.attributes & ~LOG_APPEND_TIME
        min_timestamp = _capped_sum(header.base_timestamp, lowest)
        max_timestamp = max(_capped_sum(header.base_timestamp, highest), NO_TIMESTAMP)
        if max_timestamp - now_ms > rules.max_lead_ms or min_timestamp < now_ms - rules.max_age_ms:
            _check_timestamps(body[start:], header, rules, now_ms)
        if highest > 0 and header.base_timestamp > _MAX_INT64 - highest:
            raise Refusal(ErrorCode.INVALID_TIMESTAMP, "A record's timestamp does not fit in 64 bits.")

    recompress = rules.compression is not None and rules.compression != codec
    if recompress and len(body) - start > max_work_bytes // 16:  # Compressing is far slower than inflating.
        raise TooMuchWork
    # Some producers (Sarama) leave the batch's max timestamp unset.
    if max_timestamp != header.max_timestamp or attributes != header.attributes:
        header.attributes, header.max_timestamp = attributes, max_timestamp
        seal(batch, header)
    if recompress:
        assert rules.compression is not None
        batch = with_body(header, body[start:], rules.compression, rules.compression_level)
        if len(batch) > rules.max_batch_bytes:
            raise _too_large(batch, rules)
    return batch, header


def _capped_sum(first: int, second: int) -> int:
    """A producer's times can add up to more than 64 bits, and the two builds must agree."""
    if second > 0:
        return _MAX_INT64 if first > _MAX_INT64 - second else first + second
    return -_MAX_INT64 - 1 if first < -_MAX_INT64 - 1 - second else first + second


def _checked_header(batch: memoryview, rules: BatchRules) -> BatchHeader:
    if (size := len(batch)) < HEADER_BYTES:
        raise Refusal(ErrorCode.INVALID_RECORD, "Each partition needs one whole record batch of format 2.")
    header = read_header(batch)
    if header.magic != MAGIC:
        raise Refusal(ErrorCode.INVALID_RECORD, f"Record format {header.magic} is not stored; use format 2.")
    if header.length + LENGTH_OVERHEAD != size:
        code = ErrorCode.CORRUPT_MESSAGE if header.size_bytes < HEADER_BYTES else ErrorCode.INVALID_RECORD
        raise Refusal(code, "Each partition needs exactly one whole record batch.")
    if size > rules.max_batch_bytes:
        raise _too_large(batch, rules)
    if not has_valid_crc(batch, header):
        raise Refusal(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    if header.base_offset != 0:
        raise Refusal(ErrorCode.INVALID_RECORD, f"The batch's base offset is {header.base_offset}; it must be 0.")
    if header.record_count < 1 or header.record_count != header.last_offset_delta + 1:
        raise Refusal(ErrorCode.INVALID_RECORD, "The batch's record count does not match its offsets.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise Refusal(ErrorCode.INVALID_RECORD, "A batch with a producer id needs a sequence number.")
    if header.attributes & (CONTROL | TRANSACTIONAL):
        if header.attributes & CONTROL:
            raise Refusal(ErrorCode.INVALID_RECORD, "Only brokers write control batches.")
        if header.producer_id < 0 or header.producer_epoch < 0:
            raise Refusal(ErrorCode.INVALID_RECORD, "A transactional batch needs a producer id and an epoch.")
    return header


def _too_large(batch: memoryview, rules: BatchRules) -> Refusal:
    message = f"The batch has {len(batch)} bytes, and max.message.bytes allows {rules.max_batch_bytes}."
    return Refusal(ErrorCode.MESSAGE_TOO_LARGE, message)


def _check_timestamps(body: memoryview, header: BatchHeader, rules: BatchRules, now_ms: int) -> None:
    """The closer look, once a batch's extremes are out of range: a record without a timestamp is never at fault."""
    earliest, latest, base = now_ms - rules.max_age_ms, now_ms + rules.max_lead_ms, header.base_timestamp
    if culprits := find_untimely(
        body, header.record_count, _MAX_CULPRITS_NAMED, earliest - base, latest - base, NO_TIMESTAMP - base
    ):
        message = f"The topic takes timestamps from {earliest} to {latest} (message.timestamp.*.max.ms)."
        raise InvalidRecords(ErrorCode.INVALID_TIMESTAMP, message, culprits)

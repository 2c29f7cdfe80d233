"""Builds a consumer's records from a batch's body. Compiled with unpack.pxd; `Cursor` checks every length."""

from typing import Any

from ottla.client.records import ConsumerRecord, TopicPartition
from ottla.protocol.batch import LOG_APPEND_TIME, BatchHeader
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.records import Cursor


def unpack_records(
    body: bytes, header: BatchHeader, place: TopicPartition, first_offset: int
) -> list[ConsumerRecord[Any, Any]]:
    """Those from `first_offset` on. Offsets and times are summed as Python integers, which cannot overflow."""
    cursor = Cursor(body)
    data = body  # Compiled, this is a pointer, whose slices need no slice object.
    make = ConsumerRecord
    topic, partition = place
    base_offset, base_timestamp, epoch = header.base_offset, header.base_timestamp, header.leader_epoch
    last_delta = header.last_offset_delta
    first_delta = min(max(first_offset - base_offset, 0), last_delta + 1)
    is_appended = header.attributes & LOG_APPEND_TIME
    kind: Any = "LogAppendTime" if is_appended else "CreateTime"
    timestamp = header.max_timestamp if is_appended else base_timestamp
    previous_delta, timestamp_delta = -1, 0
    records: list[ConsumerRecord[Any, Any]] = []
    for _ in range(header.record_count):
        cursor.advance()
        if not previous_delta < cursor.offset_delta <= last_delta:
            raise MalformedMessage("the records' offsets do not rise within their batch")
        previous_delta = cursor.offset_delta
        if previous_delta < first_delta:
            continue
        if cursor.timestamp_delta != timestamp_delta and not is_appended:  # Neighbours mostly share the integer.
            timestamp_delta = cursor.timestamp_delta
            timestamp = base_timestamp + timestamp_delta
        key = value = None
        if cursor.key_size >= 0:
            key = data[cursor.key_start : cursor.key_start + cursor.key_size]
        if cursor.value_size >= 0:
            value = data[cursor.value_start : cursor.value_start + cursor.value_size]
        headers = tuple(cursor.headers()) if data[cursor.headers_start] else ()
        records.append(
            make(topic, partition, base_offset + previous_delta, epoch, timestamp, key, value, headers, kind)
        )
    if cursor.end != cursor.size:
        raise MalformedMessage("bytes follow the last record")
    return records

"""Moves producers' timestamps along with the brokers' clock.

A producer's own clock does not jump. Left alone, what it writes after a jump of a week would be a week old on
arrival, and the next round of retention would delete it.
"""

import time

from ottla.protocol.batch import has_valid_crc, seal, split_batches
from ottla.protocol.messages.produce import ProduceRequest

# A batch that is stamped this recently is taken to be stamped by its producer's clock. Any other time was chosen.
_RECENT_MS = 120_000  # The usual delivery.timeout.ms.
_ROUNDING_MS = 2


def move_timestamps(request: ProduceRequest, ahead_ms: int) -> None:
    """In the frame that the request was read from. Records hold only their distance from the batch's first."""
    real_ms = time.time_ns() // 1_000_000
    for topic in request.topic_data:
        for partition in topic.partition_data:
            if isinstance(partition.records, memoryview):
                _move(partition.records, real_ms, ahead_ms)


def _move(records: memoryview, real_ms: int, ahead_ms: int) -> None:
    for header, batch in split_batches(records):
        latest_ms = max(header.base_timestamp, header.max_timestamp)  # Sarama leaves the second unset.
        is_recent = real_ms - _RECENT_MS <= header.base_timestamp and latest_ms <= real_ms + _ROUNDING_MS
        if is_recent and has_valid_crc(batch, header):
            header.base_timestamp += ahead_ms
            header.max_timestamp = latest_ms + ahead_ms
            seal(batch, header)

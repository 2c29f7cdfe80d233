"""When a log is due for compaction, how far it may be compacted, and which of its segments become one."""

import itertools

from ottla.storage.config import LogConfig
from ottla.storage.log import MAX_RELATIVE_OFFSET, Log
from ottla.storage.segment import Segment

_MAX_MERGED = 256  # Their files are removed while the log's flushes wait.


def is_overdue(segment: Segment, config: LogConfig, now_ms: int) -> bool:
    return segment.size_bytes > 0 and now_ms - segment.oldest_ms > config.max_compaction_lag_ms


def due_segments(log: Log, now_ms: int, may_forget: bool) -> list[Segment]:
    """The oldest segments, as far as a pass may go. None if it would not be worth the work yet."""
    config, cleaning, stable_offset = log.config, log.cleaning, log.last_stable_offset

    def is_cleanable(segment: Segment) -> bool:
        is_old = not config.min_compaction_lag_ms or now_ms - segment.newest_ms >= config.min_compaction_lag_ms
        return segment.end_offset <= stable_offset and (is_old or segment.base_offset < cleaning.clean_offset)

    segments = list(itertools.takewhile(is_cleanable, log.segments[:-1]))
    if not segments or segments[-1].end_offset < cleaning.clean_offset:
        return []
    dirty = [segment for segment in segments if segment.end_offset > cleaning.clean_offset]
    is_due = (
        (may_forget and cleaning.horizon_ms <= now_ms)
        or (bool(dirty) and cleaning.clean_offset < cleaning.goal_offset)
        or _size_of(dirty) > config.min_cleanable_dirty_ratio * _size_of(segments)
        or any(is_overdue(segment, config, now_ms) for segment in dirty)
    )
    return segments if is_due else []


def _size_of(segments: list[Segment]) -> int:
    return sum(segment.size_bytes for segment in segments)


def merge_groups(segments: list[Segment], config: LogConfig) -> list[list[Segment]]:
    """Runs of neighbours that would make one segment even if they lost nothing."""
    groups: list[list[Segment]] = []
    size_bytes = index_bytes = 0
    for segment in segments:
        size_bytes, index_bytes = size_bytes + segment.size_bytes, index_bytes + segment.index.size_bytes
        if (
            groups
            and len(groups[-1]) < _MAX_MERGED
            and size_bytes <= config.segment_bytes
            and index_bytes <= config.segment_index_bytes
            and segment.end_offset - 1 - groups[-1][0].base_offset <= MAX_RELATIVE_OFFSET
            # Retention goes by a segment's newest record, so endless merging would keep the oldest for ever.
            and (config.retention_ms < 0 or segment.newest_ms - groups[-1][0].oldest_ms <= config.segment_ms)
        ):
            groups[-1].append(segment)
        else:
            groups.append([segment])
            size_bytes, index_bytes = segment.size_bytes, segment.index.size_bytes
    return groups

"""The settings that one log obeys."""

import msgspec

NEVER = 2**63 - 1
_WEEK_MS = 7 * 24 * 3_600_000


class LogConfig(msgspec.Struct, frozen=True):
    segment_bytes: int = 1 << 30
    segment_ms: int = _WEEK_MS
    segment_jitter_ms: int = 0
    segment_index_bytes: int = 10 << 20
    index_interval_bytes: int = 4096
    retention_ms: int = _WEEK_MS  # Negative keeps for ever, like the next.
    retention_bytes: int = -1
    flush_messages: int = NEVER
    flush_ms: int = NEVER
    max_producers: int = 100_000
    compacts: bool = False
    min_cleanable_dirty_ratio: float = 0.5
    min_compaction_lag_ms: int = 0
    max_compaction_lag_ms: int = NEVER
    delete_retention_ms: int = 24 * 3_600_000

"""The settings that groups follow."""

import msgspec


class GroupConfig(msgspec.Struct, frozen=True):
    initial_rebalance_delay_ms: int
    min_session_timeout_ms: int
    max_session_timeout_ms: int
    max_size: int
    offset_metadata_max_bytes: int
    commit_timeout_ms: int

"""Turns the broker's settings into the record that groups obey."""

from ottla.broker.settings import Settings
from ottla.groups.config import GroupConfig


def group_config(settings: Settings) -> GroupConfig:
    return GroupConfig(
        initial_rebalance_delay_ms=settings.group_initial_rebalance_delay_ms,
        min_session_timeout_ms=settings.group_min_session_timeout_ms,
        max_session_timeout_ms=settings.group_max_session_timeout_ms,
        max_size=settings.group_max_size,
        offset_metadata_max_bytes=settings.offset_metadata_max_bytes,
        commit_timeout_ms=settings.offsets_commit_timeout_ms,
    )

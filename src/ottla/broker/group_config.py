"""Turns the broker's settings into the record that groups obey."""

from ottla.broker.settings import Settings
from ottla.groups.config import ConsumerTiming, GroupConfig
from ottla.groups.consumer.assignors import ASSIGNORS


def group_config(settings: Settings) -> GroupConfig:
    return GroupConfig(
        initial_rebalance_delay_ms=settings.group_initial_rebalance_delay_ms,
        min_session_timeout_ms=settings.group_min_session_timeout_ms,
        max_session_timeout_ms=settings.group_max_session_timeout_ms,
        max_size=settings.group_max_size,
        offset_metadata_max_bytes=settings.offset_metadata_max_bytes,
        commit_timeout_ms=settings.offsets_commit_timeout_ms,
        offsets_retention_ms=settings.offsets_retention_minutes * 60_000,
        retention_check_interval_ms=settings.offsets_retention_check_interval_ms,
        consumer_timing=ConsumerTiming(
            settings.group_consumer_session_timeout_ms, settings.group_consumer_heartbeat_interval_ms
        ),
        consumer_max_size=settings.group_consumer_max_size,
        consumer_assignors=settings.group_consumer_assignors or tuple(ASSIGNORS),
        migration_policy=settings.group_consumer_migration_policy,
        max_groups=settings.max_groups,
        hides_topics=settings.authorizer_class_name is not None,
    )

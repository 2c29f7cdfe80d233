"""Turns the broker's and a topic's settings into the small records that the lower layers obey."""

from ottla.broker.security.gate import peer_security
from ottla.broker.settings import Settings, settings_in_force, topic_settings
from ottla.broker.settings.topic import TopicSettings
from ottla.groups.config import ConsumerTiming, GroupConfig
from ottla.groups.consumer.assignors import ASSIGNORS
from ottla.metadata.image import ClusterImage, Policy, TopicImage
from ottla.protocol.compression import Compression
from ottla.protocol.validation import BatchRules
from ottla.replication.cleaning import CleanerConfig
from ottla.replication.config import PartitionConfig, ReplicationConfig
from ottla.storage.config import LogConfig
from ottla.transactions.config import TransactionConfig


def default_policy(settings: Settings) -> Policy:
    return Policy(settings.min_insync_replicas, settings.unclean_leader_election_enable)


def replication_config(settings: Settings) -> ReplicationConfig:
    return ReplicationConfig(
        listener=settings.inter_broker_listener_name,
        security=peer_security(settings),
        max_lag_ms=settings.replica_lag_time_max_ms,
        fetch_wait_ms=settings.replica_fetch_wait_max_ms,
        fetch_partition_bytes=settings.replica_fetch_max_bytes,
        fetch_response_bytes=settings.replica_fetch_response_max_bytes,
        socket_timeout_ms=settings.replica_socket_timeout_ms,
        max_fetch_sessions=settings.max_incremental_fetch_session_cache_slots,
        reads_from_followers=settings.replica_selector_class is not None,
    )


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


def transaction_config(settings: Settings) -> TransactionConfig:
    return TransactionConfig(
        max_timeout_ms=settings.transaction_max_timeout_ms,
        id_expiration_ms=settings.transactional_id_expiration_ms,
        expiry_interval_ms=settings.transaction_remove_expired_transaction_cleanup_interval_ms,
        max_ids=settings.max_transactional_ids,
    )


def cleaner_config(settings: Settings) -> CleanerConfig:
    return CleanerConfig(
        settings.log_cleaner_enable, settings.log_cleaner_backoff_ms, settings.log_cleaner_dedupe_buffer_size
    )


def partition_config(broker: Settings, image: ClusterImage, topic: TopicImage) -> PartitionConfig:
    broker = settings_in_force(broker, image)
    settings = topic_settings(broker, topic.overrides)
    return PartitionConfig(
        _log_config(broker, settings),
        _batch_rules(broker, settings),
        image.policy(topic),
        frozenset(settings.leader_replication_throttled_replicas),
        frozenset(settings.follower_replication_throttled_replicas),
        allows_deletion="delete" in settings.cleanup_policy or not settings.cleanup_policy,
    )


def _log_config(broker: Settings, settings: TopicSettings) -> LogConfig:
    deletes = "delete" in settings.cleanup_policy
    return LogConfig(
        segment_bytes=settings.segment_bytes,
        segment_ms=settings.segment_ms,
        segment_jitter_ms=settings.segment_jitter_ms,
        segment_index_bytes=settings.segment_index_bytes,
        index_interval_bytes=settings.index_interval_bytes,
        retention_ms=settings.retention_ms if deletes else -1,
        retention_bytes=settings.retention_bytes if deletes else -1,
        flush_messages=settings.flush_messages,
        flush_ms=settings.flush_ms,
        max_producers=broker.max_producers_per_partition,
        compacts="compact" in settings.cleanup_policy,
        min_cleanable_dirty_ratio=settings.min_cleanable_dirty_ratio,
        min_compaction_lag_ms=settings.min_compaction_lag_ms,
        max_compaction_lag_ms=settings.max_compaction_lag_ms,
        delete_retention_ms=settings.delete_retention_ms,
    )


def _batch_rules(broker: Settings, settings: TopicSettings) -> BatchRules:
    compression, level = {
        "producer": (None, None),
        "uncompressed": (Compression.NONE, None),
        "gzip": (Compression.GZIP, settings.compression_gzip_level if settings.compression_gzip_level > 0 else None),
        "snappy": (Compression.SNAPPY, None),
        "lz4": (Compression.LZ4, settings.compression_lz4_level),
        "zstd": (Compression.ZSTD, settings.compression_zstd_level),
    }[settings.compression_type]
    return BatchRules(
        max_batch_bytes=settings.max_message_bytes,
        max_inflated_bytes=broker.max_decompressed_batch_bytes,
        max_inflated_record_bytes=settings.max_decompressed_message_bytes,
        requires_keys="compact" in settings.cleanup_policy,
        uses_append_time=settings.message_timestamp_type == "LogAppendTime",
        max_age_ms=settings.message_timestamp_before_max_ms,
        max_lead_ms=settings.message_timestamp_after_max_ms,
        compression=compression,
        compression_level=level,
    )

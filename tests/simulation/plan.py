"""The cluster that a seed gets: its size, its settings, and how quick its parts are."""

from dataclasses import dataclass
from random import Random
from unittest import mock

from msgspec.structs import replace

from ottla.broker import configs
from ottla.broker.settings import topic_settings
from ottla.storage.config import NEVER


@dataclass
class Plan:
    brokers: int
    store: str  # Whose kind of liveness: "sqlite" or "zookeeper".
    session_timeout_ms: int
    commits_per_snapshot: int
    log_dirs: int
    cold_chance: float  # That a read misses the page cache.
    network_delay_ms: float
    store_delay_ms: float
    disk_delay_ms: float
    settings: dict[str, object]  # Attributes of Settings. They are not range-checked, so segments can be tiny.

    def __str__(self):
        facts = {name: value for name, value in vars(self).items() if name != "settings"} | self.settings
        return ", ".join(f"{name}={'never' if value == NEVER else value}" for name, value in facts.items())


def draw_plan(random: Random, brokers: int | None = None) -> Plan:
    choose = random.choice
    brokers = brokers or choose((1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5))
    replicas = min(brokers, choose((1, 2, 2, 3, 3, 3, 3, 3, 3, 4)))
    settings = {
        "default_replication_factor": replicas,
        "offsets_topic_replication_factor": replicas,
        "offsets_topic_num_partitions": 1,
        "offsets_commit_timeout_ms": 1000,
        "min_insync_replicas": choose((1, 1, 2, 2, 2, 2, 3)),
        "log_flush_interval_messages": choose((1, 5, NEVER, NEVER)),
        "log_flush_interval_ms": choose((None, None, None, 700)),
        "log_flush_offset_checkpoint_interval_ms": choose((2000, 60_000)),
        "log_segment_bytes": choose((600, 1500, 1 << 30)),
        "log_index_interval_bytes": choose((150, 4096)),
        "log_retention_bytes": choose((-1, -1, 1, 1000)),
        "log_retention_check_interval_ms": choose((900, 2500)),
        "replica_lag_time_max_ms": choose((800, 1500, 30_000)),
        "replica_fetch_max_bytes": choose((1, 300, 1 << 20, 1 << 20)),
        "replica_socket_timeout_ms": choose((1000, 3000)),
        "max_incremental_fetch_session_cache_slots": choose((0, 2, 1000, 1000, 1000)),
        "controlled_shutdown_enable": random.random() < 0.8,
        "leader_imbalance_check_interval_seconds": choose((1, 3, 300)),
    }
    return Plan(
        brokers=brokers,
        store=choose(("sqlite", "zookeeper")),
        session_timeout_ms=choose((2000, 3000)),
        commits_per_snapshot=choose((4, 500, 500)),
        log_dirs=choose((1, 1, 2)),
        cold_chance=choose((0, 0, 0.2)),
        network_delay_ms=choose((0.1, 1, 4)),
        store_delay_ms=choose((0.2, 2, 10)),
        disk_delay_ms=choose((0.1, 1, 5)),
        settings=settings,
    )


def draw_cleaning(random: Random) -> dict[str, object]:
    """With these, the internal topics are compacted too, and coordinators load what is left of them."""
    choose = random.choice
    return {
        "offsets_topic_segment_bytes": choose((2500, 2500, 1 << 20)),
        "transaction_state_log_segment_bytes": choose((600, 1500, 1 << 20)),
        "log_cleaner_backoff_ms": choose((500, 1500)),
        "log_cleaner_min_cleanable_ratio": choose((0.01, 0.5)),
        "log_cleaner_max_compaction_lag_ms": choose((1500, NEVER, NEVER)),
        "log_cleaner_delete_retention_ms": choose((0, 1000, 86_400_000)),
        "log_cleaner_dedupe_buffer_size": choose((130, 1 << 20, 1 << 20)),  # The first holds four keys.
    }


def follow_defaults(settings: dict[str, object]) -> dict[str, object]:
    """The budget of faults is that of the weakest topic, so the transactions' log is made like the others."""
    return {
        "transaction_state_log_num_partitions": 1,
        "transaction_state_log_replication_factor": settings["default_replication_factor"],
        "transaction_state_log_min_isr": settings["min_insync_replicas"],
    }


def tiny_segments():
    """The internal topics get their segment size as a topic's own setting, which is checked against a minimum."""

    def unchecked(broker, overrides):
        settings = topic_settings(broker, {key: value for key, value in overrides.items() if key != "segment.bytes"})
        return replace(settings, segment_bytes=int(overrides.get("segment.bytes", settings.segment_bytes)))

    return mock.patch.object(configs, "topic_settings", unchecked)

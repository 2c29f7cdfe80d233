"""The settings that groups follow."""

import msgspec

# The settings that a group may have of its own.
SESSION_TIMEOUT_KEY = "consumer.session.timeout.ms"
HEARTBEAT_INTERVAL_KEY = "consumer.heartbeat.interval.ms"


class ConsumerTiming(msgspec.Struct, frozen=True):
    """What the broker decides for the members of a consumer group."""

    session_timeout_ms: int
    heartbeat_interval_ms: int

    def with_overrides(self, overrides: dict[str, str]) -> "ConsumerTiming":
        return ConsumerTiming(
            int(overrides.get(SESSION_TIMEOUT_KEY, self.session_timeout_ms)),
            int(overrides.get(HEARTBEAT_INTERVAL_KEY, self.heartbeat_interval_ms)),
        )


class GroupConfig(msgspec.Struct, frozen=True):
    initial_rebalance_delay_ms: int
    min_session_timeout_ms: int
    max_session_timeout_ms: int
    max_size: int
    offset_metadata_max_bytes: int
    commit_timeout_ms: int
    offsets_retention_ms: int
    retention_check_interval_ms: int
    consumer_timing: ConsumerTiming
    consumer_max_size: int
    consumer_assignors: tuple[str, ...]
    migration_policy: str
    hides_topics: bool = False  # Whether ACLs may keep a topic from a member's pattern.
    max_groups: int = 100_000  # On one broker.

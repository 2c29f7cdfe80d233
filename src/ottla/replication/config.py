"""The settings that replication obeys: the broker's, and each topic's."""

import msgspec

from ottla.metadata.image import Policy
from ottla.net.dialing import PLAINTEXT, Security
from ottla.protocol.validation import BatchRules
from ottla.storage.config import LogConfig


class ReplicationConfig(msgspec.Struct, frozen=True):
    listener: str = "PLAINTEXT"  # The one on which brokers reach each other.
    security: Security = PLAINTEXT  # How this broker proves itself there.
    max_lag_ms: int = 30_000
    fetch_wait_ms: int = 500
    fetch_partition_bytes: int = 1 << 20
    fetch_response_bytes: int = 10 << 20
    socket_timeout_ms: int = 30_000
    max_fetch_sessions: int = 1000
    reads_from_followers: bool = False  # Consumers may, so followers must hear of each commit at once.


class PartitionConfig(msgspec.Struct, frozen=True):
    log: LogConfig = LogConfig()
    batches: BatchRules = BatchRules()
    policy: Policy = Policy()
    # Entries are `partition:broker`, or `*` for all.
    throttled_as_leader: frozenset[str] = frozenset()
    throttled_as_follower: frozenset[str] = frozenset()
    allows_deletion: bool = True  # By DeleteRecords.

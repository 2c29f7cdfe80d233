"""The table of topic settings."""

from typing import Annotated

import msgspec

from ottla.broker.settings.facts import DAY_MS, HOUR_MS, INT_MAX, LONG_MAX, MIB, Facts, Kind, Support

_LARGEST_JAVA_ARRAY = INT_MAX - 8


def _throttle(side: str) -> Facts:
    meaning = f"The replicas throttled on the {side}'s side, as `partition:broker` pairs, or `*` for all."
    return Facts(Kind.LIST, meaning)


def _tiered(kind: Kind, meaning: str) -> Facts:
    return Facts(kind, meaning, support=Support.DEFAULT_ONLY, missing_feature="tiered storage")


class TopicSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The settings in force for one topic. An attribute's name is Kafka's key, with underscores for dots."""

    cleanup_policy: Annotated[
        tuple[str, ...],
        Facts(
            Kind.LIST,
            "With `delete`, retention removes old segments. With `compact`, only the latest record of each key stays. "
            "Without `delete`, retention removes nothing.",
            choices=("compact", "delete"),
        ),
    ] = ("delete",)
    retention_ms: Annotated[
        int, Facts(Kind.LONG, "A segment is deleted once its newest record is this old. -1 means never.", low=-1)
    ] = 7 * DAY_MS
    retention_bytes: Annotated[
        int,
        Facts(Kind.LONG, "A partition's oldest segments are deleted while this much would remain. -1 means never."),
    ] = -1

    segment_bytes: Annotated[int, Facts(Kind.INT, "The size at which a new segment starts.", low=MIB)] = 1024 * MIB
    segment_ms: Annotated[int, Facts(Kind.LONG, "The age at which a new segment starts.", low=1)] = 7 * DAY_MS
    segment_jitter_ms: Annotated[
        int,
        Facts(Kind.LONG, "Up to this much is taken off `segment.ms` at random, so partitions roll apart.", low=0),
    ] = 0
    segment_index_bytes: Annotated[
        int, Facts(Kind.INT, "The largest size of a segment's index. A full index starts a new segment.", low=4)
    ] = 10 * MIB
    index_interval_bytes: Annotated[int, Facts(Kind.INT, "The bytes of log between index entries.", low=0)] = 4096

    flush_messages: Annotated[
        int,
        Facts(Kind.LONG, "Fsync after this many records. With 1, a write is on disk before it is acknowledged.", low=1),
    ] = LONG_MAX
    flush_ms: Annotated[int, Facts(Kind.LONG, "Fsync once a record has waited this long for it.", low=0)] = LONG_MAX

    max_message_bytes: Annotated[
        int, Facts(Kind.INT, "The largest batch that a producer may send, measured as compressed.", low=0)
    ] = MIB + 12
    max_decompressed_message_bytes: Annotated[
        int,
        Facts(Kind.INT, "The largest record in a compressed batch, once inflated.", low=1, high=_LARGEST_JAVA_ARRAY),
    ] = _LARGEST_JAVA_ARRAY
    message_timestamp_type: Annotated[
        str,
        Facts(
            Kind.STRING,
            "Whether records keep the producer's time or get the broker's.",
            choices=("CreateTime", "LogAppendTime"),
        ),
    ] = "CreateTime"
    message_timestamp_before_max_ms: Annotated[
        int, Facts(Kind.LONG, "How far a producer's timestamp may be behind the broker's clock.", low=0)
    ] = LONG_MAX
    message_timestamp_after_max_ms: Annotated[
        int, Facts(Kind.LONG, "How far a producer's timestamp may be ahead of the broker's clock.", low=0)
    ] = HOUR_MS

    compression_type: Annotated[
        str,
        Facts(
            Kind.STRING,
            "The codec of stored batches. `producer` keeps them as they came, which is the fastest.",
            choices=("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
        ),
    ] = "producer"
    compression_gzip_level: Annotated[
        int, Facts(Kind.INT, "The level at which the broker writes gzip. -1 is zlib's default.", low=1, high=9, also=-1)
    ] = -1
    compression_lz4_level: Annotated[
        int, Facts(Kind.INT, "The level at which the broker writes lz4.", low=1, high=17)
    ] = 9
    compression_zstd_level: Annotated[
        int, Facts(Kind.INT, "The level at which the broker writes zstd.", low=-131072, high=22)
    ] = 3

    min_insync_replicas: Annotated[
        int, Facts(Kind.INT, "The in-sync replicas that a write with `acks=all` needs.", low=1)
    ] = 1
    unclean_leader_election_enable: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether a replica that lacks acknowledged records may lead when no other can.")
    ] = False

    delete_retention_ms: Annotated[int, Facts(Kind.LONG, "How long compaction keeps a tombstone.", low=0)] = DAY_MS
    min_compaction_lag_ms: Annotated[int, Facts(Kind.LONG, "The age below which no record is compacted.", low=0)] = 0
    max_compaction_lag_ms: Annotated[
        int, Facts(Kind.LONG, "The age at which a record is due for compaction.", low=1)
    ] = LONG_MAX
    min_cleanable_dirty_ratio: Annotated[
        float, Facts(Kind.DOUBLE, "The uncompacted share of a log at which compaction starts.", low=0, high=1)
    ] = 0.5
    file_delete_delay_ms: Annotated[
        int,
        Facts(
            Kind.LONG,
            "How long a deleted segment's files may stay on disk for reads in progress.",
            low=0,
            support=Support.UP_TO_DEFAULT,
            missing_feature="delayed deletion: files go at once, and a read in progress keeps its file open",
        ),
    ] = 60_000
    leader_replication_throttled_replicas: Annotated[tuple[str, ...], _throttle("leader")] = ()
    follower_replication_throttled_replicas: Annotated[tuple[str, ...], _throttle("follower")] = ()

    preallocate: Annotated[
        bool,
        Facts(
            Kind.BOOLEAN,
            "Whether a new segment takes its full size on disk at once.",
            support=Support.DEFAULT_ONLY,
            missing_feature="preallocation",
        ),
    ] = False
    errors_deadletterqueue_group_enable: Annotated[
        bool,
        Facts(
            Kind.BOOLEAN,
            "Whether share groups may use the topic as a dead-letter queue.",
            support=Support.DEFAULT_ONLY,
            missing_feature="share groups",
        ),
    ] = False
    remote_storage_enable: Annotated[bool, _tiered(Kind.BOOLEAN, "Whether old segments go to remote storage.")] = False
    remote_log_copy_disable: Annotated[bool, _tiered(Kind.BOOLEAN, "Whether uploads are paused.")] = False
    remote_log_delete_on_disable: Annotated[
        bool, _tiered(Kind.BOOLEAN, "Whether turning remote storage off deletes what was uploaded.")
    ] = False
    remote_copy_lag_ms: Annotated[int, _tiered(Kind.LONG, "The time by which uploads are held back.")] = 0
    remote_copy_lag_bytes: Annotated[int, _tiered(Kind.LONG, "The bytes by which uploads are held back.")] = -1
    local_retention_ms: Annotated[int, _tiered(Kind.LONG, "How long uploaded segments also stay on disk.")] = -2
    local_retention_bytes: Annotated[int, _tiered(Kind.LONG, "How much uploaded log also stays on disk.")] = -2

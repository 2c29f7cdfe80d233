"""The table of broker settings."""

from typing import Annotated

from ottla.broker.settings.facts import DAY_MS, HOUR_MS, MIB, MINUTE_MS, DefaultFor, Facts, Kind
from ottla.broker.settings.limits import LimitSettings
from ottla.broker.settings.listeners import Listener
from ottla.broker.settings.topic import TopicSettings

_TOPIC = TopicSettings()
_OWN = "Ottla's own setting."


class Settings(LimitSettings, frozen=True, kw_only=True):
    """One broker's settings. An attribute's name is Kafka's key, with underscores for dots."""

    broker_id: Annotated[
        int,
        Facts(
            Kind.INT,
            "This broker's id. Without it, or at -1: the id in its data folder, or else 1 for a lone broker "
            "and a new one from 1001 on in a cluster.",
            low=0,
            also=-1,
            alias="node.id",
        ),
    ] = 1
    broker_rack: Annotated[str | None, Facts(Kind.STRING, "Its rack or zone. Replicas spread over racks.")] = None
    log_dirs: Annotated[
        tuple[str, ...], Facts(Kind.LIST, "The folders that hold the data. Each partition is in one.", alias="log.dir")
    ] = ("./ottla-data",)

    listeners: Annotated[
        tuple[Listener, ...],
        Facts(
            Kind.LIST,
            "Where to listen, as `NAME://host:port`. An empty host is every interface; port 0 is any free port.",
        ),
    ] = (Listener("PLAINTEXT", "127.0.0.1", 9092),)
    advertised_listeners: Annotated[
        tuple[Listener, ...],
        Facts(Kind.LIST, "The addresses that clients are told to dial, where they differ from `listeners`."),
    ] = ()
    inter_broker_listener_name: Annotated[
        str, Facts(Kind.STRING, "The listener for other brokers. Where none is named `PLAINTEXT`, the first.")
    ] = "PLAINTEXT"
    socket_listen_backlog_size: Annotated[
        int, Facts(Kind.INT, "How many new connections may wait to be accepted.", low=1)
    ] = 1024
    fetch_max_bytes: Annotated[
        int, Facts(Kind.INT, "The most record bytes in a fetch reply. Its first batch is always whole.", low=1024)
    ] = 55 * MIB

    metrics_port: Annotated[
        int, Facts(Kind.INT, f"The HTTP port for metrics and health checks. -1 means none. {_OWN}", 0, 65535, also=-1)
    ] = -1
    metrics_host: Annotated[
        str, Facts(Kind.STRING, f"The address for that port. An empty one is every interface. {_OWN}")
    ] = "127.0.0.1"
    log_format: Annotated[
        str | None,
        Facts(
            Kind.STRING,
            f"The form of its own log. Unset: `OTTLA_LOG_FORMAT`, or text. {_OWN}",
            choices=("text", "json"),
        ),
    ] = None
    console_enabled: Annotated[bool, Facts(Kind.BOOLEAN, f"Whether the web console starts with the broker. {_OWN}")] = (
        True
    )
    console_host: Annotated[
        str, Facts(Kind.STRING, f"Where the console listens. Other than on loopback, it needs a password. {_OWN}")
    ] = "127.0.0.1"
    console_port: Annotated[int, Facts(Kind.INT, f"The console's port. 0 is any free one. {_OWN}", 0, 65535)] = 9000
    console_password: Annotated[
        str | None, Facts(Kind.PASSWORD, f"What the console asks for. Unset: `OTTLA_CONSOLE_PASSWORD`. {_OWN}")
    ] = None
    console_read_only: Annotated[bool, Facts(Kind.BOOLEAN, f"Whether the console refuses changes. {_OWN}")] = False
    console_allowed_hosts: Annotated[
        tuple[str, ...],
        Facts(Kind.LIST, f"Further names by which browsers reach the console, as through a proxy. {_OWN}"),
    ] = ()
    console_client_config: Annotated[
        str | None,
        Facts(Kind.STRING, f"A client's properties file, with the console's own credentials for the cluster. {_OWN}"),
    ] = None

    zookeeper_connect: Annotated[
        str | None,
        Facts(Kind.STRING, "The ZooKeeper for the metadata, as in `zk1,zk2:2181/ottla`. Without it, SQLite."),
    ] = None
    zookeeper_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "On ZooKeeper, how long a broker may go unheard before it loses its partitions.", low=1)
    ] = 6000
    zookeeper_connection_timeout_ms: Annotated[
        int, Facts(Kind.INT, "How long to wait for a connection to ZooKeeper.", low=1)
    ] = 6000
    metadata_store_path: Annotated[
        str | None,
        Facts(
            Kind.STRING,
            "The SQLite file that the brokers of one machine share. A lone broker keeps it with its data. "
            "Ottla's own setting.",
        ),
    ] = None
    broker_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "On SQLite, how long a broker may go unheard before it loses its partitions.", low=1)
    ] = 6000
    controlled_shutdown_enable: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether a broker hands its partitions to other leaders before it stops.")
    ] = True
    auto_leader_rebalance_enable: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether partitions return to their preferred leaders by themselves.")
    ] = True
    leader_imbalance_check_interval_seconds: Annotated[
        int, Facts(Kind.LONG, "How often the controller returns partitions to their preferred leaders.", low=1)
    ] = 300
    replica_lag_time_max_ms: Annotated[
        int, Facts(Kind.LONG, "A follower that has not caught up for this long leaves the ISR.", low=1)
    ] = 30_000
    replica_fetch_wait_max_ms: Annotated[
        int, Facts(Kind.INT, "How long a follower's fetch waits for records. Below `replica.lag.time.max.ms`.", low=0)
    ] = 500
    replica_fetch_max_bytes: Annotated[
        int, Facts(Kind.INT, "The most that a follower fetches of one partition. A first batch is always whole.", low=0)
    ] = MIB
    replica_fetch_response_max_bytes: Annotated[
        int, Facts(Kind.INT, "The most that a follower fetches in one request. A first batch is always whole.", low=0)
    ] = 10 * MIB
    replica_socket_timeout_ms: Annotated[
        int, Facts(Kind.INT, "How long a follower waits for its leader's reply before it connects again.", low=1)
    ] = 30_000
    replica_selector_class: Annotated[
        str | None,
        Facts(
            Kind.STRING,
            "Set on every broker, it has consumers with a `client.rack` read from an in-sync replica in that rack.",
            choices=("org.apache.kafka.common.replica.RackAwareReplicaSelector",),
        ),
    ] = None
    max_incremental_fetch_session_cache_slots: Annotated[
        int,
        Facts(Kind.INT, "The most fetch sessions. A fetcher without one names all its partitions.", low=0),
    ] = 1000

    auto_create_topics_enable: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether a topic is created when a client first asks for it.")
    ] = True
    delay_scheduler_enable: Annotated[
        bool, Facts(Kind.BOOLEAN, "Whether this broker runs the scheduler of delayed records. Ottla's own setting.")
    ] = True
    delete_topic_enable: Annotated[bool, Facts(Kind.BOOLEAN, "Whether clients may delete topics.")] = True
    num_partitions: Annotated[int, Facts(Kind.INT, "The partitions of a topic created without a count.", low=1)] = 1
    default_replication_factor: Annotated[
        int, Facts(Kind.INT, "The replicas of a topic created without a count.", low=1, high=32767)
    ] = 1
    log_retention_check_interval_ms: Annotated[
        int, Facts(Kind.LONG, "How often retention looks for segments to delete.", low=1)
    ] = 5 * MINUTE_MS
    log_flush_offset_checkpoint_interval_ms: Annotated[
        int, Facts(Kind.INT, "How often the point from which crash recovery starts is saved.", low=0)
    ] = MINUTE_MS
    log_cleaner_enable: Annotated[bool, Facts(Kind.BOOLEAN, "Whether compacted topics are compacted.")] = True
    log_cleaner_backoff_ms: Annotated[int, Facts(Kind.LONG, "How long compaction rests when no log is due.", low=0)] = (
        15_000
    )
    log_cleaner_dedupe_buffer_size: Annotated[
        int,
        Facts(
            Kind.LONG, "The most memory for the keys of one pass of compaction. More keys take more passes.", low=1024
        ),
    ] = 128 * MIB
    producer_id_expiration_ms: Annotated[
        int, Facts(Kind.INT, "How long a partition remembers an idempotent producer that has stopped writing.", low=1)
    ] = DAY_MS

    group_initial_rebalance_delay_ms: Annotated[
        int, Facts(Kind.INT, "How long an empty group waits for more members before its first rebalance.", low=0)
    ] = 0
    group_min_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "The shortest session timeout that a member may ask for.", low=0)
    ] = 6000
    group_max_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "The longest session timeout that a member may ask for.", low=0)
    ] = 30 * MINUTE_MS
    group_max_size: Annotated[int, Facts(Kind.INT, "The most members in a group.", low=1)] = 10_000
    group_consumer_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "Under the consumer protocol, how long a member may be silent.", low=1)
    ] = 45_000
    group_consumer_min_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "The shortest `consumer.session.timeout.ms` that a group may be given.", low=1)
    ] = 45_000
    group_consumer_max_session_timeout_ms: Annotated[
        int, Facts(Kind.INT, "The longest `consumer.session.timeout.ms` that a group may be given.", low=1)
    ] = MINUTE_MS
    group_consumer_heartbeat_interval_ms: Annotated[
        int, Facts(Kind.INT, "Under the consumer protocol, how often a member is told to report.", low=1)
    ] = 5000
    group_consumer_min_heartbeat_interval_ms: Annotated[
        int, Facts(Kind.INT, "The shortest `consumer.heartbeat.interval.ms` that a group may be given.", low=1)
    ] = 5000
    group_consumer_max_heartbeat_interval_ms: Annotated[
        int, Facts(Kind.INT, "The longest `consumer.heartbeat.interval.ms` that a group may be given.", low=1)
    ] = 15_000
    group_consumer_max_size: Annotated[
        int, Facts(Kind.INT, "Under the consumer protocol, the most members in a group.", low=1)
    ] = 10_000
    group_consumer_assignors: Annotated[
        tuple[str, ...],
        Facts(
            Kind.LIST, "The assignors that members may ask for. The first is the default.", choices=("uniform", "range")
        ),
    ] = ("uniform", "range")
    group_consumer_migration_policy: Annotated[
        str,
        Facts(
            Kind.STRING,
            "Which way a group with members may move between the classic and the consumer protocol.",
            choices=("bidirectional", "upgrade", "downgrade", "disabled"),
        ),
    ] = "bidirectional"
    offsets_retention_minutes: Annotated[
        int, Facts(Kind.INT, "How long offsets are kept once no member of their group reads their topic.", low=1)
    ] = 7 * 24 * 60
    offsets_retention_check_interval_ms: Annotated[
        int, Facts(Kind.LONG, "How often a coordinator looks for offsets that have expired.", low=1)
    ] = 10 * MINUTE_MS
    offset_metadata_max_bytes: Annotated[
        int, Facts(Kind.INT, "The longest metadata that may go with a committed offset.", low=0)
    ] = 4096
    offsets_commit_timeout_ms: Annotated[
        int, Facts(Kind.INT, "How long an offset commit waits for its replicas.", low=1)
    ] = 5000
    offsets_topic_num_partitions: Annotated[
        int, Facts(Kind.INT, "The partitions that `__consumer_offsets` is created with.", low=1)
    ] = 50
    offsets_topic_replication_factor: Annotated[
        int,
        Facts(Kind.SHORT, "The replicas that `__consumer_offsets` is created with. Fewer brokers give fewer.", low=1),
    ] = 3
    offsets_topic_segment_bytes: Annotated[
        int, Facts(Kind.INT, "The `segment.bytes` that `__consumer_offsets` is created with.", low=MIB)
    ] = 100 * MIB

    transaction_max_timeout_ms: Annotated[
        int, Facts(Kind.INT, "The longest `transaction.timeout.ms` that a producer may ask for.", low=1)
    ] = 15 * MINUTE_MS
    transactional_id_expiration_ms: Annotated[
        int, Facts(Kind.INT, "How long a transactional id is remembered after its last transaction.", low=1)
    ] = 7 * DAY_MS
    transaction_remove_expired_transaction_cleanup_interval_ms: Annotated[
        int, Facts(Kind.INT, "How often a coordinator looks for transactional ids that have expired.", low=1)
    ] = HOUR_MS
    transaction_state_log_num_partitions: Annotated[
        int, Facts(Kind.INT, "The partitions that `__transaction_state` is created with.", low=1)
    ] = 50
    transaction_state_log_replication_factor: Annotated[
        int,
        Facts(Kind.SHORT, "The replicas that `__transaction_state` is created with. Fewer brokers give fewer.", low=1),
    ] = 3
    transaction_state_log_min_isr: Annotated[
        int, Facts(Kind.INT, "The `min.insync.replicas` that `__transaction_state` is created with.", low=1)
    ] = 2
    transaction_state_log_segment_bytes: Annotated[
        int, Facts(Kind.INT, "The `segment.bytes` that `__transaction_state` is created with.", low=MIB)
    ] = 100 * MIB

    log_cleanup_policy: Annotated[tuple[str, ...], DefaultFor("cleanup.policy")] = _TOPIC.cleanup_policy
    log_retention_ms: Annotated[int | None, DefaultFor("retention.ms")] = None
    log_retention_minutes: Annotated[int | None, DefaultFor("retention.ms", MINUTE_MS)] = None
    log_retention_hours: Annotated[int, DefaultFor("retention.ms", HOUR_MS)] = _TOPIC.retention_ms // HOUR_MS
    log_retention_bytes: Annotated[int, DefaultFor("retention.bytes")] = _TOPIC.retention_bytes
    log_segment_bytes: Annotated[int, DefaultFor("segment.bytes")] = _TOPIC.segment_bytes
    log_roll_ms: Annotated[int | None, DefaultFor("segment.ms")] = None
    log_roll_hours: Annotated[int, DefaultFor("segment.ms", HOUR_MS)] = _TOPIC.segment_ms // HOUR_MS
    log_roll_jitter_ms: Annotated[int | None, DefaultFor("segment.jitter.ms")] = None
    log_roll_jitter_hours: Annotated[int, DefaultFor("segment.jitter.ms", HOUR_MS)] = (
        _TOPIC.segment_jitter_ms // HOUR_MS
    )
    log_index_size_max_bytes: Annotated[int, DefaultFor("segment.index.bytes")] = _TOPIC.segment_index_bytes
    log_index_interval_bytes: Annotated[int, DefaultFor("index.interval.bytes")] = _TOPIC.index_interval_bytes
    log_flush_interval_messages: Annotated[int, DefaultFor("flush.messages")] = _TOPIC.flush_messages
    log_flush_interval_ms: Annotated[int | None, DefaultFor("flush.ms")] = None
    log_flush_scheduler_interval_ms: Annotated[int, DefaultFor("flush.ms")] = _TOPIC.flush_ms
    message_max_bytes: Annotated[int, DefaultFor("max.message.bytes")] = _TOPIC.max_message_bytes
    max_decompressed_message_bytes: Annotated[int, DefaultFor("max.decompressed.message.bytes")] = (
        _TOPIC.max_decompressed_message_bytes
    )
    log_message_timestamp_type: Annotated[str, DefaultFor("message.timestamp.type")] = _TOPIC.message_timestamp_type
    log_message_timestamp_before_max_ms: Annotated[int, DefaultFor("message.timestamp.before.max.ms")] = (
        _TOPIC.message_timestamp_before_max_ms
    )
    log_message_timestamp_after_max_ms: Annotated[int, DefaultFor("message.timestamp.after.max.ms")] = (
        _TOPIC.message_timestamp_after_max_ms
    )
    compression_type: Annotated[str, DefaultFor("compression.type")] = _TOPIC.compression_type
    compression_gzip_level: Annotated[int, DefaultFor("compression.gzip.level")] = _TOPIC.compression_gzip_level
    compression_lz4_level: Annotated[int, DefaultFor("compression.lz4.level")] = _TOPIC.compression_lz4_level
    compression_zstd_level: Annotated[int, DefaultFor("compression.zstd.level")] = _TOPIC.compression_zstd_level
    min_insync_replicas: Annotated[int, DefaultFor("min.insync.replicas")] = _TOPIC.min_insync_replicas
    unclean_leader_election_enable: Annotated[bool, DefaultFor("unclean.leader.election.enable")] = (
        _TOPIC.unclean_leader_election_enable
    )
    log_cleaner_delete_retention_ms: Annotated[int, DefaultFor("delete.retention.ms")] = _TOPIC.delete_retention_ms
    log_cleaner_min_compaction_lag_ms: Annotated[int, DefaultFor("min.compaction.lag.ms")] = (
        _TOPIC.min_compaction_lag_ms
    )
    log_cleaner_max_compaction_lag_ms: Annotated[int, DefaultFor("max.compaction.lag.ms")] = (
        _TOPIC.max_compaction_lag_ms
    )
    log_cleaner_min_cleanable_ratio: Annotated[float, DefaultFor("min.cleanable.dirty.ratio")] = (
        _TOPIC.min_cleanable_dirty_ratio
    )
    log_segment_delete_delay_ms: Annotated[int, DefaultFor("file.delete.delay.ms")] = _TOPIC.file_delete_delay_ms

    # Not a setting: the keys that the user gave. DescribeConfigs tells those from defaults, even at equal values.
    given_keys: frozenset[str] = frozenset()

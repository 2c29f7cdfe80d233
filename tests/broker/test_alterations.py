"""A changed setting takes effect at once, whether it is a topic's, a broker's, the cluster's or a group's."""

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import codec_of
from ottla.protocol.compression import Compression
from ottla.protocol.messages.alter_configs import AlterConfigsRequest, ConfigValue, ResourceToReplace
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.describe_configs import BROKER, GROUP, TOPIC, ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.incremental_alter_configs import APPEND, DELETE, SET
from ottla.protocol.messages.list_offsets import EARLIEST
from tests.broker.handlers.admin_requests import alter, described
from tests.broker.handlers.group_requests import Group
from tests.support.clusters import ThreadCluster
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, now_ms

TIMEOUT, INTERVAL = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"


def is_refused(code, **options):
    return lambda broker, wire: wire.produce("t", batch_of(bytes(200), **options)).error_code == code


def is_stored_as_zstd(broker, wire):
    offset = wire.produce("t", batch_of(b"x")).base_offset
    return codec_of(memoryview(wire.fetch("t", offset).records)) == Compression.ZSTD


def gets_the_brokers_time(broker, wire):
    return wire.produce("t", batch_of(b"x")).log_append_time_ms > 0


def is_flushed(broker, wire):
    return wire.produce("t", batch_of(b"x")).base_offset < broker.partition("t").log.flushed_offset


def rolls(broker, wire):
    before = len(broker.partition("t").log.segments)
    for _ in range(2):
        wire.produce("t", batch_of(bytes(600_000)))
    return len(broker.partition("t").log.segments) > before


@pytest.mark.parametrize(
    ("topic_key", "broker_key", "value", "is_obeyed"),
    [
        ("compression.type", "compression.type", "zstd", is_stored_as_zstd),
        ("cleanup.policy", "log.cleanup.policy", "compact", is_refused(87)),
        ("max.message.bytes", "message.max.bytes", "100", is_refused(10)),
        ("message.timestamp.type", "log.message.timestamp.type", "LogAppendTime", gets_the_brokers_time),
        ("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", "5", is_refused(32, timestamp=1)),
        ("flush.messages", "log.flush.interval.messages", "1", is_flushed),
        ("segment.bytes", "log.segment.bytes", "1048576", rolls),
    ],
)
def test_the_next_write_obeys(broker, wire, topic_key, broker_key, value, is_obeyed):
    wire.create_topic("t")
    for kind, name, key, source in (
        (TOPIC, "t", topic_key, 1),
        (BROKER, "1", broker_key, 2),
        (BROKER, "", broker_key, 3),
    ):
        assert not is_obeyed(broker, wire)
        assert alter(wire, kind, name, (key, SET, value)).error_code == 0
        assert is_obeyed(broker, wire)
        assert described(wire, TOPIC, "t", topic_key) == {topic_key: (value, source)}
        assert alter(wire, kind, name, (key, DELETE, None)).error_code == 0


@pytest.mark.parametrize(
    "change", [(TOPIC, "t", "retention.ms"), (TOPIC, "t", "retention.bytes"), (BROKER, "", "log.retention.ms")]
)
def test_the_next_round_of_retention_obeys(start_broker, change):
    wire = start_broker({"log.retention.check.interval.ms": 10}).connect()
    wire.create_topic("t")
    wire.produce("t", batch_of(b"x", timestamp=now_ms() - 1000))
    assert wire.list_offset("t", EARLIEST).offset == 0
    alter(wire, *change[:2], (change[2], SET, "0" if change[2].endswith("bytes") else "1"))
    wait_until(lambda: wire.list_offset("t", EARLIEST).offset == 1, "the record to expire")


def test_synonyms_run_from_the_topic_to_the_file(start_broker):
    wire = start_broker({"log.retention.hours": 4}).connect()
    wire.create_topic("t", configs={"retention.ms": 1})
    alter(wire, BROKER, "1", ("log.retention.ms", SET, "2"))
    alter(wire, BROKER, "", ("log.retention.ms", SET, "3"))
    asked = [ConfigResource(TOPIC, "t", ["retention.ms"]), ConfigResource(BROKER, "1", ["log.retention.ms"])]
    results = wire.call(apis.DESCRIBE_CONFIGS, DescribeConfigsRequest(asked, include_synonyms=True)).results
    topic, broker = ([(s.name, s.value, s.source) for s in result.configs[0].synonyms] for result in results)
    assert broker[:2] == [("log.retention.ms", "2", 2), ("log.retention.ms", "3", 3)]
    assert broker[2:] == [("log.retention.hours", "4", 4), ("log.retention.hours", "168", 5)]
    assert topic == [("retention.ms", "1", 1), *broker]


def test_lists_grow_from_the_brokers_value_in_force(wire):
    wire.create_topic("t")
    alter(wire, BROKER, "", ("log.cleanup.policy", SET, "compact"))
    alter(wire, TOPIC, "t", ("cleanup.policy", APPEND, "delete"))
    alter(wire, BROKER, "1", ("log.cleanup.policy", APPEND, "delete"))
    assert described(wire, TOPIC, "t", "cleanup.policy") == {"cleanup.policy": ("compact,delete", 1)}
    assert described(wire, BROKER, "1", "log.cleanup.policy") == {"log.cleanup.policy": ("compact,delete", 2)}


@pytest.mark.parametrize("version", apis.ALTER_CONFIGS.versions)
def test_alter_configs_drops_what_it_does_not_name(wire, version):
    wire.create_topic("t", configs={"retention.ms": 5})
    for value, code, retention in (("x", 40, ("5", 1)), (None, 42, ("5", 1)), ("7", 0, ("604800000", 5))):
        request = AlterConfigsRequest([ResourceToReplace(TOPIC, "t", [ConfigValue("segment.ms", value)])])
        assert wire.call(apis.ALTER_CONFIGS, request, version).responses[0].error_code == code
        assert described(wire, TOPIC, "t", "retention.ms") == {"retention.ms": retention}
    assert described(wire, TOPIC, "t", "segment.ms") == {"segment.ms": ("7", 1)}


def test_cluster_defaults_govern_writes_and_elections(tmp_path):
    with ThreadCluster(tmp_path, 2, {"min.insync.replicas": 1}) as cluster:
        cluster.create_topic("t", [1, 2])
        cluster[2].stop()
        cluster.wait_for_isr("t", [1])
        wire = cluster[1].connect()
        assert wire.produce("t", batch_of(b"only on 1")).error_code == 0
        alter(wire, BROKER, "", ("min.insync.replicas", SET, "2"))
        assert wire.produce("t", batch_of(b"refused")).error_code == 19
        cluster[1].stop()
        wire = cluster.start(2).connect()
        cluster.wait_for(lambda image: image.topics["t"].partitions[0].leader == -1, "the leader to be fenced")
        alter(wire, BROKER, "", ("unclean.leader.election.enable", SET, "true"))
        assert cluster.state("t").leader == 2


def test_a_group_follows_its_own_timing_and_keeps_it_over_a_restart(broker, wire):
    def beat(epoch, **fields):
        return wire.call(apis.CONSUMER_GROUP_HEARTBEAT, ConsumerGroupHeartbeatRequest("g", "m", epoch, **fields))

    Group(wire)
    joined = beat(0, rebalance_timeout_ms=60_000, subscribed_topic_names=["t"], topic_partitions=[])
    assert joined.heartbeat_interval_ms == 5000
    assert alter(wire, GROUP, "g", (TIMEOUT, SET, "60000"), (INTERVAL, SET, "7000")).error_code == 0
    assert beat(joined.member_epoch).heartbeat_interval_ms == 7000
    for silence_ms, code in ((46_000, 0), (61_000, 25)):
        broker.advance_clock(silence_ms)
        assert beat(joined.member_epoch).error_code == code
    wire = broker.restart().connect()
    assert described(wire, GROUP, "g") == {TIMEOUT: ("60000", 8), INTERVAL: ("7000", 8)}
    assert described(wire, GROUP, "other") == {TIMEOUT: ("45000", 5), INTERVAL: ("5000", 5)}


def test_a_groups_settings_stay_within_the_brokers_bounds(start_broker):
    wire = start_broker({"group.consumer.min.session.timeout.ms": 1000}).connect()
    codes = {
        ("g", TIMEOUT, SET, "60001"): 40,
        ("g", TIMEOUT, SET, "5000"): 40,
        ("g", INTERVAL, SET, "4999"): 40,
        ("g", INTERVAL, APPEND, "6000"): 40,
        ("g", "share.session.timeout.ms", SET, "50000"): 40,
        ("", TIMEOUT, SET, "50000"): 42,
        ("g", TIMEOUT, SET, "5001"): 0,
    }
    assert {case: alter(wire, GROUP, case[0], case[1:]).error_code for case in codes} == codes

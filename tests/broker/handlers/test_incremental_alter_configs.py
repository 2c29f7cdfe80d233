"""IncrementalAlterConfigs, and how DescribeConfigs shows the result."""

import pytest

from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol import apis
from ottla.protocol.messages.describe_configs import BROKER, TOPIC
from ottla.protocol.messages.incremental_alter_configs import (
    APPEND,
    DELETE,
    SET,
    SUBTRACT,
    IncrementalAlterConfigsRequest,
)
from tests.broker.handlers.admin_requests import alter, described, resource
from tests.support.clusters import ThreadCluster
from tests.support.wire import batch_of

RATE = "leader.replication.throttled.rate"


@pytest.mark.parametrize("version", apis.INCREMENTAL_ALTER_CONFIGS.versions)
def test_topic_obeys_a_change_at_once_and_keeps_its_other_settings(wire, version):
    wire.create_topic("t", configs={"retention.ms": 5000})
    assert alter(wire, TOPIC, "t", ("max.message.bytes", SET, "100"), version=version).error_code == 0
    assert wire.produce("t", batch_of(bytes(200))).error_code == 10
    assert alter(wire, TOPIC, "t", ("max.message.bytes", DELETE, None), ("no.such.key", DELETE, None)).error_code == 0
    assert wire.produce("t", batch_of(bytes(200))).error_code == 0
    assert described(wire, TOPIC, "t", "retention.ms", "max.message.bytes") == {
        "retention.ms": ("5000", 1),
        "max.message.bytes": ("1048588", 5),
    }


def test_lists_grow_and_shrink_from_the_value_in_force(wire):
    wire.create_topic("t")
    for operation, items, expected in (
        (APPEND, "compact", "delete,compact"),
        (APPEND, "compact, delete", "delete,compact"),
        (SUBTRACT, "delete,absent", "compact"),
    ):
        assert alter(wire, TOPIC, "t", ("cleanup.policy", operation, items)).error_code == 0
        assert described(wire, TOPIC, "t", "cleanup.policy") == {"cleanup.policy": (expected, 1)}


def test_one_bad_change_spoils_all_of_its_resource(wire):
    wire.create_topic("t", configs={"max.compaction.lag.ms": 5})
    before = described(wire, TOPIC, "t")
    codes = {
        ("compression.type", SET, "GZIP"): 40,
        ("no.such.key", SET, "1"): 40,
        ("no.such.key", APPEND, "1"): 40,
        ("segment.ms", APPEND, "1"): 40,
        ("cleanup.policy", APPEND, "shred"): 40,
        ("min.compaction.lag.ms", SET, "6"): 40,
        ("leader.replication.throttled.replicas", SET, "0:1,*"): 40,
        ("file.delete.delay.ms", SET, "60001"): 40,
        ("retention.ms", DELETE, None): 42,
        ("segment.ms", SET, None): 42,
        ("segment.ms", 9, "1"): 42,
    }
    assert {bad: alter(wire, TOPIC, "t", ("retention.ms", SET, "1"), bad).error_code for bad in codes} == codes
    assert described(wire, TOPIC, "t") == before


def test_each_resource_gets_its_own_verdict(wire):
    for name in ("t", "twice"):
        wire.create_topic(name)
    codes = {(TOPIC, "t"): 0, (TOPIC, "twice"): 42, (TOPIC, "unknown"): 3, (TOPIC, ""): 42, (99, "t"): 42}
    resources = [resource(*named, ("retention.ms", SET, "1")) for named in (*codes, (TOPIC, "twice"))]
    responses = wire.call(apis.INCREMENTAL_ALTER_CONFIGS, IncrementalAlterConfigsRequest(resources)).responses
    assert {(one.resource_type, one.resource_name): one.error_code for one in responses} == codes
    assert described(wire, TOPIC, "t", "retention.ms") == {"retention.ms": ("1", 1)}


def test_validating_judges_and_changes_nothing(wire):
    wire.create_topic("t")
    assert alter(wire, TOPIC, "t", ("retention.ms", SET, "1"), validate_only=True).error_code == 0
    assert alter(wire, TOPIC, "t", ("retention.ms", SET, "x"), validate_only=True).error_code == 40
    assert alter(wire, BROKER, "", (RATE, SET, "1"), validate_only=True).error_code == 0
    assert described(wire, TOPIC, "t", "retention.ms") == {"retention.ms": ("604800000", 5)}
    assert described(wire, BROKER, "", RATE) == {}


def test_offsets_topic_falls_back_on_compaction_not_on_deletion(wire):
    wire.create_topic(OFFSETS_TOPIC)
    assert alter(wire, TOPIC, OFFSETS_TOPIC, ("cleanup.policy", DELETE, None)).error_code == 0
    assert described(wire, TOPIC, OFFSETS_TOPIC, "cleanup.policy") == {"cleanup.policy": ("compact", 1)}


def test_brokers_own_rate_beats_the_clusters_and_both_outlive_a_restart(broker, wire):
    assert described(wire, BROKER, "1", RATE) == {}
    alter(wire, BROKER, "", (RATE, SET, "100"))
    alter(wire, BROKER, "1", (RATE, SET, "200"))
    broker.stop()
    wire = broker.start().connect()
    assert [described(wire, BROKER, name, RATE) for name in ("1", "")] == [{RATE: ("200", 2)}, {RATE: ("100", 3)}]
    alter(wire, BROKER, "1", (RATE, DELETE, None))
    assert described(wire, BROKER, "1", RATE) == {RATE: ("100", 3)}


def test_broker_refuses_what_cannot_change_and_bad_values(wire):
    refused = alter(wire, BROKER, "1", (RATE, SET, "1"), ("log.retention.hours", SET, "1"))
    assert (
        refused.error_message == "log.retention.hours cannot change while a broker runs. Set log.retention.ms instead."
    )
    codes = {
        ("1", RATE, SET, "-1"): 42,
        ("1", RATE, APPEND, "1"): 40,
        ("7", RATE, SET, "1"): 42,
        ("-1", RATE, SET, "1"): 42,
        ("", "log.dirs", APPEND, "/more"): 42,
        ("", "no.such.key", SET, "1"): 42,
        ("", "log.retention.ms", SET, "0"): 42,
        ("", "log.segment.delete.delay.ms", SET, "60001"): 42,
        ("1", "min.insync.replicas", SET, "2"): 40,
    }
    before = described(wire, BROKER, "1")
    assert {case: alter(wire, BROKER, case[0], case[1:]).error_code for case in codes} == codes
    assert described(wire, BROKER, "1") == before


def test_every_broker_describes_the_policy_of_the_controller(tmp_path):
    keys = ("min.insync.replicas", "unclean.leader.election.enable")
    with ThreadCluster(tmp_path, 1, {keys[0]: 2}) as cluster:
        cluster.wait_for(lambda image: image.controller_id == 1, "a controller")
        wire = cluster.add_broker({keys[0]: 1, keys[1]: "true"}).connect()
        wire.create_topic("t")
        in_force = {keys[0]: ("2", 3), keys[1]: ("false", 3)}
        assert described(wire, TOPIC, "t", *keys) == described(wire, BROKER, "2", *keys) == in_force
        alter(wire, TOPIC, "t", (keys[0], SET, "1"))
        assert described(wire, TOPIC, "t", keys[0]) == {keys[0]: ("1", 1)}

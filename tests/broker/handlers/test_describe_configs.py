"""DescribeConfigs."""

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.describe_configs import BROKER, TOPIC, ConfigResource, DescribeConfigsRequest


def describe(wire, kind, name, keys=None, version=None, **options):
    request = DescribeConfigsRequest([ConfigResource(kind, name, keys)], **options)
    return wire.call(apis.DESCRIBE_CONFIGS, request, version).results[0]


@pytest.mark.parametrize("version", [1, 4])
def test_the_source_tells_what_was_set_on_the_topic(start_broker, version):
    wire = start_broker({"message.max.bytes": 5000}).connect()
    wire.create_topic("t", configs={"cleanup.policy": "delete"})
    keys = ["cleanup.policy", "max.message.bytes", "retention.ms", "no.such.key"]
    assert {c.name: (c.value, c.config_source) for c in describe(wire, TOPIC, "t", keys, version).configs} == {
        "cleanup.policy": ("delete", 1),
        "max.message.bytes": ("5000", 4),
        "retention.ms": ("604800000", 5),
    }


def test_null_and_empty_keys_both_mean_all(wire):
    wire.create_topic("t")
    everything = describe(wire, TOPIC, "t").configs
    assert {"segment.bytes", "min.insync.replicas"} < {config.name for config in everything}
    assert describe(wire, TOPIC, "t", []).configs == everything


def test_synonyms_and_documentation_come_only_on_request(wire):
    wire.create_topic("t", configs={"retention.bytes": 5})
    (bare,) = describe(wire, TOPIC, "t", ["retention.bytes"]).configs
    (full,) = describe(wire, TOPIC, "t", ["retention.bytes"], include_synonyms=True, include_documentation=True).configs
    assert (bare.synonyms, bare.documentation) == ([], None)
    assert [(s.name, s.value) for s in full.synonyms] == [("retention.bytes", "5"), ("log.retention.bytes", "-1")]
    assert full.documentation


def test_a_broker_describes_only_itself_and_topics_that_exist(wire):
    assert [config.value for config in describe(wire, BROKER, "1", ["num.partitions"]).configs] == ["1"]
    codes = {(BROKER, ""): 0, (BROKER, "2"): 42, (TOPIC, "unknown"): 3, (TOPIC, "a b"): 17, (0, "x"): 42}
    assert {resource: describe(wire, *resource).error_code for resource in codes} == codes

"""Changing and describing the settings of topics, groups and brokers."""

from ottla.broker.settings.group import GROUP_KEYS
from ottla.broker.settings.table import dynamic_rows, topic_rows
from ottla.protocol import apis
from ottla.protocol.messages import describe_configs as kinds
from ottla.protocol.messages.alter_configs import AlterConfigsRequest, ConfigValue, ResourceToReplace
from ottla.protocol.messages.describe_configs import BROKER, GROUP, TOPIC, ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.incremental_alter_configs import (
    APPEND,
    DELETE,
    SET,
    SUBTRACT,
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceToAlter,
)
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest

# A topic's key, the broker's, and values both good and bad.
_SETTINGS = [
    ("retention.ms", "log.retention.ms", ["86400000", "-1", "x", "", "1.5"]),
    ("retention.bytes", "log.retention.bytes", ["-1", "1000000000", "9" * 20]),
    ("segment.bytes", "log.segment.bytes", ["1048576", "1048575", "2147483648"]),
    ("segment.ms", "log.roll.ms", ["3600000", "0"]),
    ("compression.type", "compression.type", ["zstd", "producer", "GZIP", "none"]),
    ("compression.gzip.level", "compression.gzip.level", ["-1", "0", "9", "10"]),
    ("max.message.bytes", "message.max.bytes", ["2000000", "-1"]),
    ("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", ["0.25", "1.5"]),
    ("message.timestamp.type", "log.message.timestamp.type", ["CreateTime", "createtime"]),
    ("unclean.leader.election.enable", "unclean.leader.election.enable", ["true", "false", "1"]),
    ("cleanup.policy", "log.cleanup.policy", ["delete", "compact,delete", "shred"]),
]
_EDGES = ["-2", "-1", "0", "1", "3", "4", "17", "23", "1048576", "2147483647", "2147483648", "true", "x"]


def _alter(pair, kind, name, changes, case="", validate_only=False):
    resource = ResourceToAlter(kind, name, [ConfigChange(*change) for change in changes])
    pair.ask(apis.INCREMENTAL_ALTER_CONFIGS, IncrementalAlterConfigsRequest([resource], validate_only), case)


def _replace(pair, kind, name, values, case=""):
    resource = ResourceToReplace(kind, name, [ConfigValue(*value) for value in values])
    pair.ask(apis.ALTER_CONFIGS, AlterConfigsRequest([resource]), case)


def _describe(pair, kind, name, keys=None, case=""):
    request = DescribeConfigsRequest([ConfigResource(kind, name, keys)], pair.pick(True, True, False))
    pair.ask(apis.DESCRIBE_CONFIGS, request, case)


def topic_settings(pair):
    name, _ = pair.create_topic()
    for _ in range(8):
        values = [(key, pair.pick(*values)) for key, _, values in pair.random.sample(_SETTINGS, pair.pick(1, 1, 2))]
        if pair.pick(True, False, False):
            _replace(pair, TOPIC, name, values)
        else:
            changes = [(key, pair.pick(SET, SET, SET, DELETE, APPEND, SUBTRACT), value) for key, value in values]
            _alter(pair, TOPIC, name, changes, validate_only=pair.pick(False, False, True))
        _describe(pair, TOPIC, name, pair.pick(None, [], [values[0][0], "no.such"]))
    cases = {
        "null": [("retention.ms", SET, None)],
        "key twice": [("retention.ms", SET, "1"), ("retention.ms", DELETE, None)],
        "unknown key": [("no.such", SET, "1")],
        "unknown key deleted": [("no.such", DELETE, None)],
        "unknown operation": [("retention.ms", 9, "1")],
        "lags": [("min.compaction.lag.ms", SET, "9"), ("max.compaction.lag.ms", SET, "8")],
        "throttled": [("leader.replication.throttled.replicas", SET, pair.pick("*", "0:1,1:1", "0", "0:1,*"))],
        "missing feature": [("preallocate", SET, "true")],
        "long delay": [("file.delete.delay.ms", SET, "60001")],
    }
    for case, changes in pair.shuffled(cases):
        _alter(pair, TOPIC, name, changes, case, validate_only=True)
    _replace(pair, TOPIC, name, [("retention.ms", None)], "null")
    twice = [ResourceToAlter(TOPIC, name, [ConfigChange("retention.ms", SET, "1")])] * 2
    pair.ask(apis.INCREMENTAL_ALTER_CONFIGS, IncrementalAlterConfigsRequest(twice), "twice")
    _alter(pair, TOPIC, name, [("retention.ms", SET, " +5")])
    _describe(pair, TOPIC, name, ["retention.ms"], "spelling")


def ranges_of_topic_settings(pair):
    honoured = [key for key, row in topic_rows().items() if not row.facts.missing_feature]
    name, _ = pair.create_topic()
    for key in honoured:
        for value in pair.random.sample(_EDGES, 2):
            _alter(pair, TOPIC, name, [(key, SET, value)], "range", validate_only=True)


def other_resources(pair):
    for kind, name in ((TOPIC, pair.name()), (TOPIC, "a b"), (TOPIC, ""), (GROUP, ""), (BROKER, "x"), (BROKER, "7")):
        _describe(pair, kind, name)
        _alter(pair, kind, name, [("compression.type", SET, "zstd")], validate_only=True)
    _describe(pair, 0, "x")
    _alter(pair, 0, "x", [])
    for name in ("", "7"):
        _describe(pair, kinds.BROKER_LOGGER, name)
    _describe(pair, kinds.BROKER_LOGGER, "1", case="loggers")
    _describe(pair, kinds.CLIENT_METRICS, pair.name(), case="client metrics")
    _alter(pair, kinds.CLIENT_METRICS, pair.name(), [("interval.ms", SET, "1000")], "client metrics", True)
    group_id = pair.name()
    for _ in range(6):
        value = pair.pick("4999", "5000", "15000", "44999", "45000", "60000", "60001", "x")
        _alter(pair, GROUP, group_id, [(pair.pick(*GROUP_KEYS), pair.pick(SET, SET, SET, DELETE, APPEND), value)])
        _describe(pair, GROUP, group_id, list(GROUP_KEYS))
    _replace(pair, GROUP, group_id, [(GROUP_KEYS[0], "50000")])
    _alter(pair, GROUP, group_id, [("no.such", SET, "1")])
    _describe(pair, GROUP, group_id, case="all of a group")
    pair.create_topic()
    for types in ([], [TOPIC], [GROUP, kinds.CLIENT_METRICS], [TOPIC, 3]):
        pair.ask(apis.LIST_CONFIG_RESOURCES, ListConfigResourcesRequest(types), only_own=True)
    pair.ask(apis.LIST_CONFIG_RESOURCES, ListConfigResourcesRequest([BROKER, kinds.BROKER_LOGGER]), version=1)


def broker_settings(pair):
    """The only scenario that changes what a Kafka's other users would notice. It undoes that."""
    topic, _ = pair.create_topic()
    _describe(pair, BROKER, "1", [*dynamic_rows(), "num.partitions", "log.retention.hours", "log.retention.minutes"])
    _describe(pair, BROKER, "1", ["max.connections", "num.io.threads"], "tuning")
    rate = ("retention.ms", "leader.replication.throttled.rate", ["1000000", "-1"])
    for topic_key, key, values in pair.random.sample([*_SETTINGS, rate], 4):
        for name in sorted(pair.random.choices(["", "1"], k=3)):
            _alter(pair, BROKER, name, [(key, pair.pick(SET, SET, SET, SET, APPEND), pair.pick(*values))], "broker")
            _describe(pair, *pair.pick((BROKER, "", None), (BROKER, "1", [key]), (TOPIC, topic, [topic_key])))
        for name in ("", "1"):
            _alter(pair, BROKER, name, [(key, DELETE, None)])
    cases = {
        "read-only": ("1", "log.retention.hours", SET, "1"),
        "read-only deleted": ("1", "num.partitions", DELETE, None),
        "no retention": ("", "log.retention.ms", SET, "0"),
        "minimum for one": ("1", "min.insync.replicas", SET, "2"),
        "minimum for all": ("", "min.insync.replicas", SET, "2"),
        "minimum deleted": ("", "min.insync.replicas", DELETE, None),
        "tuning": ("1", "log.cleaner.threads", SET, "2"),
        "unknown to brokers": ("1", "no.such", SET, "1"),
    }
    for case, (name, *change) in pair.shuffled(cases):
        _alter(pair, BROKER, name, [change], case, validate_only=True)
    for values in ([("log.roll.ms", "3600000")], []):
        _replace(pair, BROKER, "1", values)
        _describe(pair, TOPIC, topic, ["segment.ms"])
        _alter(pair, BROKER, "", [("log.roll.ms", SET, "0")], "hidden" if values else "", validate_only=True)


SCENARIOS = (topic_settings, ranges_of_topic_settings, other_resources, broker_settings)

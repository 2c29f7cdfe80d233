"""CreateTopics, CreatePartitions and DeleteTopics."""

from ottla.protocol import apis
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, NewPartition, TopicToGrow
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig, Placement
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from ottla.protocol.messages.metadata import MetadataRequest
from tests.support.wire import batch_of


def create(wire, *topics, version=None, **options):
    return wire.call(apis.CREATE_TOPICS, CreateTopicsRequest(list(topics), **options), version).topics


def grow(wire, *topics, version=None, **options):
    return codes(wire.call(apis.CREATE_PARTITIONS, CreatePartitionsRequest(list(topics), **options), version).results)


def delete(wire, *topics, version=None):
    request = DeleteTopicsRequest(list(topics), [topic.name for topic in topics])
    return wire.call(apis.DELETE_TOPICS, request, version).responses


def codes(results):
    return [result.error_code for result in results]


def partition_counts(wire):
    return {topic.name: len(topic.partitions) for topic in wire.call(apis.METADATA, MetadataRequest(None)).topics}


def test_every_version_creates_with_the_defaults_and_newer_ones_resolve_them(start_broker):
    wire = start_broker({"num.partitions": 2}).connect()
    for version in apis.CREATE_TOPICS.versions:
        wanted = NewTopic(f"t{version}", configs=[NewTopicConfig("retention.ms", "-1")])
        (created,) = create(wire, wanted, version=version, timeout_ms=2**31 - 1)
        assert (created.error_code, wire.produce(wanted.name, batch_of(b"a"), 1).error_code) == (0, 0)
        if version >= 5:
            assert (created.num_partitions, created.replication_factor) == (2, 1)
            assert [(c.name, c.value) for c in created.configs if c.config_source == 1] == [("retention.ms", "-1")]
    assert created.topic_id == wire.describe_topic("t7").topic_id


def test_each_mistake_has_its_code_and_spares_the_other_topics(wire):
    wire.create_topic("a.x")
    cases = [
        (NewTopic("a.x"), 36),
        (NewTopic("none", 0), 37),
        (NewTopic("endless", 2**31 - 1), 44),
        (NewTopic("no-replica", 1, 0), 38),
        (NewTopic("two-replicas", 1, 2), 38),
        (NewTopic("key", configs=[NewTopicConfig("no.such.key", "1")]), 40),
        (NewTopic("value", configs=[NewTopicConfig("compression.type", "GZIP")]), 40),
        (NewTopic("null", configs=[NewTopicConfig("retention.ms", None)]), 40),
        (NewTopic("../x"), 17),
        (NewTopic("a_x"), 17),
        (NewTopic("both", 1, 1, [Placement(0, [1])]), 42),
        (NewTopic("gap", assignments=[Placement(1, [1])]), 39),
        (NewTopic("stranger", assignments=[Placement(0, [9])]), 39),
        (NewTopic("nobody", assignments=[Placement(0, [])]), 39),
        (NewTopic("placed", assignments=[Placement(1, [1]), Placement(0, [1])]), 0),
        (NewTopic("twice"), 42),
    ]
    results = create(wire, *(topic for topic, _ in cases), NewTopic("twice"))
    assert [(result.name, result.error_code) for result in results] == [(topic.name, code) for topic, code in cases]
    assert partition_counts(wire) == {"a.x": 1, "placed": 2}


def test_validate_only_changes_nothing(wire):
    wire.create_topic("t")
    assert codes(create(wire, NewTopic("new"), NewTopic("t"), validate_only=True)) == [0, 36]
    assert grow(wire, TopicToGrow("t", 2), validate_only=True) == [0]
    assert partition_counts(wire) == {"t": 1}


def test_timeout_zero_makes_the_change_and_answers_timed_out(wire):
    assert codes(create(wire, NewTopic("t"), timeout_ms=0)) == [7]
    assert partition_counts(wire) == {"t": 1}


def test_every_version_grows_a_topic(wire):
    wire.create_topic("t")
    for version in apis.CREATE_PARTITIONS.versions:
        assert grow(wire, TopicToGrow("t", version + 2), version=version) == [0]
        assert wire.produce("t", batch_of(b"a"), version + 1).base_offset == 0


def test_a_topic_only_grows_and_only_as_placed(wire):
    wire.create_topic("t", 2)
    wrong = [TopicToGrow("t", 2), TopicToGrow("t", 1), TopicToGrow("unknown", 2), TopicToGrow("t", 3, [])]
    assert [grow(wire, topic) for topic in wrong] == [[37], [37], [3], [39]]
    assert grow(wire, TopicToGrow("t", 3), TopicToGrow("t", 4)) == [42]
    assert grow(wire, TopicToGrow("t", 3, [NewPartition([1])])) == [0]
    assert partition_counts(wire) == {"t": 3}


def test_every_version_deletes_and_the_same_name_starts_afresh(wire):
    ids = {wire.create_topic("t", configs={"retention.ms": 123_456_789})}
    for version in apis.DELETE_TOPICS.versions:
        assert wire.produce("t", batch_of(b"a")).base_offset == 0
        assert [(r.name, r.error_code) for r in delete(wire, TopicToDelete("t"), version=version)] == [("t", 0)]
        (created,) = create(wire, NewTopic("t"))
        assert all(config.config_source != 1 for config in created.configs)
        ids.add(created.topic_id)
    assert len(ids) == 7


def test_a_topic_is_deleted_by_name_or_by_id_but_not_by_both(wire):
    topic_id = wire.create_topic("t")
    wrong = [TopicToDelete("unknown"), TopicToDelete(None, b"u" * 16), TopicToDelete("t", topic_id), TopicToDelete()]
    assert codes(delete(wire, *wrong)) == [3, 100, 42, 42]
    assert codes(delete(wire, TopicToDelete("t"), TopicToDelete(None, topic_id))) == [42]
    (deleted,) = delete(wire, TopicToDelete(None, topic_id))
    assert (deleted.error_code, deleted.name, deleted.topic_id, partition_counts(wire)) == (0, "t", topic_id, {})


def test_deletion_can_be_disabled(start_broker):
    wire = start_broker({"delete.topic.enable": "false"}).connect()
    wire.create_topic("t")
    assert [codes(delete(wire, TopicToDelete("t"), version=version)) for version in (2, 3)] == [[42], [73]]
    assert partition_counts(wire) == {"t": 1}

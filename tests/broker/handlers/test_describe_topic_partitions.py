"""DescribeTopicPartitions."""

from ottla.protocol import apis
from ottla.protocol.messages.describe_topic_partitions import Cursor, DescribeTopicPartitionsRequest, NamedTopic
from tests.support.clusters import ThreadCluster


def describe(wire, *names, limit=2000, cursor=None):
    request = DescribeTopicPartitionsRequest([NamedTopic(name) for name in names], limit, cursor)
    return wire.call(apis.DESCRIBE_TOPIC_PARTITIONS, request)


def test_pages_of_any_size_give_each_partition_once_and_in_order(wire):
    counts = {"c": 2, "a": 3, "b": 1}
    for name, count in counts.items():
        wire.create_topic(name, count)
    for limit in range(8):
        pages = [describe(wire, limit=limit)]
        while pages[-1].next_cursor:
            pages.append(describe(wire, limit=limit, cursor=pages[-1].next_cursor))
        listed = [[(t.name, p.partition_index) for t in page.topics for p in t.partitions] for page in pages]
        assert [one for page in listed for one in page] == [(n, i) for n in "abc" for i in range(counts[n])]
        assert len(listed[0]) == min(max(limit, 1), 6)


def test_bad_names_and_cursors_are_refused(wire):
    wire.create_topic("t")
    assert [topic.error_code for topic in describe(wire, "unknown", "t", "a b").topics] == [17, 0, 3]
    for cursor in (Cursor("other", 0), Cursor("t", -1)):
        assert [topic.error_code for topic in describe(wire, "t", cursor=cursor).topics] == [42]


def test_replica_that_left_a_small_isr_is_eligible(tmp_path):
    with ThreadCluster(tmp_path, 2) as cluster:
        cluster.create_topic("t", [1, 2])
        cluster[2].stop()
        cluster.wait_for_isr("t", [1])
        (one,) = describe(cluster[1].connect(), "t").topics[0].partitions
    assert (one.isr_nodes, one.eligible_leader_replicas, one.last_known_elr, one.offline_replicas) == (
        [1],
        [2],
        [],
        [2],
    )

"""Finding the cluster; making, describing, growing and deleting topics."""

from ottla.protocol import apis
from ottla.protocol.messages import alter_partition_reassignments as moves
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, NewPartition, TopicToGrow
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig, Placement
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.describe_topic_partitions import Cursor, DescribeTopicPartitionsRequest, NamedTopic
from ottla.protocol.messages.elect_leaders import ElectionTopic, ElectLeadersRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from tests.differential.pair import UNKNOWN_ID


def discovery(pair):
    for software in ("client", "with space", ""):
        pair.ask(apis.API_VERSIONS, ApiVersionsRequest(software, "1.0"), "versions")
    for endpoint_type in (1, 1, 2, 9):
        request = DescribeClusterRequest(pair.pick(True, False), endpoint_type, pair.pick(True, False))
        pair.ask(apis.DESCRIBE_CLUSTER, request)
    for key_type in (0, 1, 0, 1):
        keys = [pair.pick(pair.name(), "") for _ in range(pair.pick(0, 1, 3))]
        pair.ask(apis.FIND_COORDINATOR, FindCoordinatorRequest(pair.name(), key_type, keys))
    request = FindCoordinatorRequest("key", 9, ["key"])
    pair.ask(apis.FIND_COORDINATOR, request, "unknown key type", pair.version(apis.FIND_COORDINATOR, 1))


def creation(pair):
    taken, _ = pair.create_topic()
    name = pair.name
    cases = {
        "defaults": [NewTopic(name())],
        "counts": [NewTopic(name(), 2, 1, configs=[NewTopicConfig("retention.ms", "5000")])],
        "placed": [NewTopic(name(), assignments=[Placement(1, [1]), Placement(0, [1])])],
        "taken": [NewTopic(taken), NewTopic(name())],
        "twice": [NewTopic(taken + "x")] * 2,
        "bad names": [NewTopic(bad) for bad in ("", ".", "..", "a b", "a/b", "é", "x" * 250)],
        "metadata topic": [NewTopic("__cluster_metadata")],
        "bad counts": [NewTopic(name(), *counts) for counts in ((0, 1), (-2, 1), (1, 0), (1, -2), (1, 2), (0, 0))],
        "too many partitions": [NewTopic(name(), 10_001)],
        "placed and counted": [NewTopic(name(), 1, 1, [Placement(0, [1])])],
        "badly placed": [
            NewTopic(name(), assignments=[Placement(*one) for one in placements])
            for placements in ([(1, [1])], [(0, [1]), (0, [1])], [(0, [])], [(0, [1, 1])], [(0, [7])], [(0, [-1])])
        ],
        "bad settings": [
            NewTopic(name(), configs=[NewTopicConfig(*setting)])
            for setting in (("no.such", "1"), ("retention.ms", "x"), ("retention.ms", None), ("segment.bytes", "5"))
        ],
        "taken with a bad setting": [NewTopic(taken, configs=[NewTopicConfig("no.such", "1")])],
        "nothing": [],
    }
    for case, topics in pair.shuffled(cases):
        pair.ask(apis.CREATE_TOPICS, CreateTopicsRequest(topics, validate_only=pair.pick(False, False, True)), case)
    for spelling in "._":
        pair.ask(apis.CREATE_TOPICS, CreateTopicsRequest([NewTopic(f"{taken}{spelling}twin")]), "collision")
    pair.ask(apis.METADATA, MetadataRequest(None), version=pair.version(apis.METADATA, 1), only_own=True)
    pair.ask(apis.CREATE_TOPICS, CreateTopicsRequest([NewTopic(late := name())], pair.pick(0, -1)), "no time")
    pair.ask(apis.METADATA, MetadataRequest([WantedTopic(name=late)], False), "after no time", 12)


def description(pair):
    (first, first_id), (second, _) = pair.create_topic(3), pair.create_topic(2)
    for _ in range(6):
        names = pair.random.choices([first, second, pair.name(), "a b", ""], k=pair.pick(1, 2, 4))
        flags = (False, pair.pick(True, False), pair.pick(True, False))
        request = MetadataRequest([WantedTopic(name=name) for name in names], *flags)
        pair.ask(apis.METADATA, request, version=pair.version(apis.METADATA, 4))
    pair.ask(apis.METADATA, MetadataRequest([]), only_own=True)
    pair.ask(apis.METADATA, MetadataRequest([WantedTopic(name=name) for name in (first, pair.name(), "a b")]))
    by_id = [WantedTopic(first_id, None), WantedTopic(UNKNOWN_ID, None)]
    pair.ask(apis.METADATA, MetadataRequest(by_id, False, False, pair.pick(True, False)), version=pair.pick(12, 13))
    pair.ask(apis.METADATA, MetadataRequest([*by_id, WantedTopic(name=second)]), "ids and names", pair.pick(12, 13))
    pair.ask(apis.METADATA, MetadataRequest(by_id), "ids too early", pair.pick(10, 11))
    for _ in range(10):
        names = pair.random.sample([first, second, pair.name(), "a b"], pair.pick(1, 2, 4))
        cursor = pair.pick(None, Cursor(pair.pick(first, second), pair.pick(-1, 0, 1, 2, 9)))
        request = DescribeTopicPartitionsRequest([NamedTopic(name) for name in names], pair.pick(0, 2, 3, 9), cursor)
        pair.ask(apis.DESCRIBE_TOPIC_PARTITIONS, request)


def leadership(pair):
    name, _ = pair.create_topic(2)
    for election_type in (0, 1):
        topics = [ElectionTopic(name, [0, 5]), ElectionTopic(pair.name(), [0])]
        pair.ask(apis.ELECT_LEADERS, ElectLeadersRequest(election_type, topics))
    for index, replicas in ((0, [1]), (0, None), (0, []), (0, [1, 1]), (0, [7]), (0, [-1]), (5, [1])):
        topics = [moves.TopicToReassign(t, [moves.PartitionToReassign(index, replicas)]) for t in (name, pair.name())]
        pair.ask(apis.ALTER_PARTITION_REASSIGNMENTS, moves.AlterPartitionReassignmentsRequest(topics=topics))
    pair.ask(apis.LIST_PARTITION_REASSIGNMENTS, ListPartitionReassignmentsRequest(), only_own=True)


def growth_and_deletion(pair):
    (name, topic_id), (other, other_id) = pair.create_topic(2), pair.create_topic()
    for _ in range(6):
        placements = pair.pick(None, None, [], [NewPartition([1])], [NewPartition([7])], [NewPartition([1, 1])])
        topics = [TopicToGrow(pair.pick(name, name, pair.name()), pair.pick(-1, 2, 3, 4), placements)]
        pair.ask(apis.CREATE_PARTITIONS, CreatePartitionsRequest(topics, validate_only=pair.pick(False, True)))
    pair.ask(apis.CREATE_PARTITIONS, CreatePartitionsRequest([TopicToGrow(name, 9)] * 2), "twice")
    pair.ask(apis.METADATA, MetadataRequest([WantedTopic(name=name)]))
    cases = {
        "unknown": [TopicToDelete(pair.name()), TopicToDelete(None, UNKNOWN_ID), TopicToDelete("a b")],
        "twice": [TopicToDelete(name)] * 2,
        "id twice": [TopicToDelete(None, topic_id)] * 2,
        "name with id": [TopicToDelete(name, topic_id)],
        "by name and by id": [TopicToDelete(name), TopicToDelete(None, topic_id)],
        "neither": [TopicToDelete()],
    }
    for case, topics in pair.shuffled(cases):
        pair.ask(apis.DELETE_TOPICS, DeleteTopicsRequest(topics), case, 6)
    pair.ask(apis.DELETE_TOPICS, DeleteTopicsRequest([TopicToDelete(None, other_id)]), version=6)
    pair.ask(apis.DELETE_TOPICS, DeleteTopicsRequest([TopicToDelete(name), TopicToDelete(other)], [name, other]))
    pair.ask(apis.CREATE_TOPICS, CreateTopicsRequest([NewTopic(name)]), version=7)


SCENARIOS = (discovery, creation, description, leadership, growth_and_deletion)

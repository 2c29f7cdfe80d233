"""For each API, a request that has an effect or learns something, and the ACLs that it takes."""

from typing import NamedTuple

import msgspec

from ottla.net.sasl.scram import SCRAMS
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import (
    acls,
    add_partitions_to_txn,
    alter_configs,
    alter_partition_reassignments,
    client_quotas,
    create_partitions,
    create_topics,
    delete_records,
    delete_topics,
    describe_configs,
    describe_producers,
    describe_topic_partitions,
    elect_leaders,
    fetch,
    incremental_alter_configs,
    join_group,
    leave_group,
    list_offsets,
    metadata,
    offset_commit,
    offset_delete,
    offset_fetch,
    offset_for_leader_epoch,
    produce,
    scram_credentials,
    txn_offset_commit,
    write_txn_markers,
)
from tests.support.security import acl, any_acl, create_user, grant, upsertion
from tests.support.transactions import find_coordinator, patiently
from tests.support.wire import batch_of

DENIALS = {
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Scene(NamedTuple):
    topic_id: bytes
    producer: tuple[int, int]


def set_scene(wire):
    """The topic `t` with a record, the group `g` with an offset, the transactional id `x`, a user and an ACL."""
    topic_id = wire.create_topic("t")
    patiently(lambda: wire.produce("t", batch_of(b"one")), passing=(3, 6))
    find_coordinator(wire, "g", 0)
    find_coordinator(wire, "x", 1)
    topics = [offset_commit.TopicCommit("t", topic_id, [offset_commit.PartitionCommit(0, 1)])]
    request = offset_commit.OffsetCommitRequest("g", topics=topics)
    patiently(lambda: wire.call(apis.OFFSET_COMMIT, request).topics[0].partitions[0])
    given = patiently(lambda: wire.call(apis.INIT_PRODUCER_ID, apis.INIT_PRODUCER_ID.request("x", 600_000)))
    create_user(wire, "bystander")
    grant(wire, "bystander", "Read topic other")
    return Scene(topic_id, (given.producer_id, given.producer_epoch))


class Sample(NamedTuple):
    api: object
    request: object
    needs: list[str]
    versions: range
    listing: str | None  # The response's field, for an API that leaves out what is denied instead of refusing.

    def is_refused(self, response):
        if self.listing:
            return not getattr(response, self.listing)
        return bool(DENIALS & {code for _, code in fields(response, "error_code")})


def fields(value, ending, path=""):
    """The path and the value of each field with such a name."""
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from fields(getattr(value, name), ending, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, ending, path)
    elif path.endswith(ending):
        yield path, value


def samples(scene):
    """In an order in which none takes away what a later one needs."""
    found, t, producer = [], ("t", scene.topic_id), scene.producer

    def add(api, needs, *arguments, low=0, high=99, listing=None, **keywords):
        versions = range(max(low, api.min_version), min(high, api.max_version) + 1)
        found.append(Sample(api, api.request(*arguments, **keywords), needs.split(", "), versions, listing))

    add(apis.LIST_GROUPS, "Describe group g", listing="groups")
    add(apis.LIST_TRANSACTIONS, "Describe transactional_id x", listing="transaction_states")
    add(apis.METADATA, "Describe topic t", None, low=1, listing="topics")
    add(apis.METADATA, "Describe topic t", [], high=0, listing="topics")
    add(apis.DESCRIBE_TOPIC_PARTITIONS, "Describe topic t", listing="topics")
    _add_records(add, t)
    _add_groups(add, t)
    _add_transactions(add, t, producer)
    _add_cluster(add)
    _add_settings(add)
    add(apis.METADATA, "Describe topic t", [metadata.WantedTopic(name="t")], True, True, True)
    add(apis.METADATA, "Describe topic t", [metadata.WantedTopic(scene.topic_id, None)], False, low=12)
    add(apis.METADATA, "Describe topic auto, Create topic auto", [metadata.WantedTopic(name="auto")])
    add(apis.DESCRIBE_TOPIC_PARTITIONS, "Describe topic t", [describe_topic_partitions.NamedTopic("t")])
    add(apis.CREATE_TOPICS, "Create topic new", [create_topics.NewTopic("new", 1, 1)], high=4)
    add(
        apis.CREATE_TOPICS,
        "Create cluster, DescribeConfigs topic newer",
        [create_topics.NewTopic("newer", 1, 1)],
        low=5,
    )
    add(apis.CREATE_PARTITIONS, "Alter topic t", [create_partitions.TopicToGrow("t", 2)])
    add(
        apis.DELETE_RECORDS, "Delete topic t", [delete_records.TopicCut("t", [delete_records.PartitionCut(0, 1)])], 9000
    )
    add(apis.DELETE_GROUPS, "Delete group g", ["g"])
    add(apis.DELETE_TOPICS, "Delete topic new", [delete_topics.TopicToDelete("new")], ["new"])
    add(apis.DELETE_TOPICS, "Delete topic t", [delete_topics.TopicToDelete(None, scene.topic_id)], low=6)
    return found


def _add_records(add, t):
    written = [produce.ProduceTopic(*t, [produce.ProducePartition(0, batch_of(b"two"))])]
    add(apis.PRODUCE, "Write topic t", topic_data=written)
    wanted = [fetch.FetchTopic(*t, [fetch.FetchPartition(0)])]
    add(apis.FETCH, "Read topic t", topics=wanted)
    add(apis.FETCH, "ClusterAction cluster", replica_id=7, replica_state=fetch.ReplicaState(7, 1), topics=wanted)
    add(apis.LIST_OFFSETS, "Describe topic t", topics=[list_offsets.TopicQuery("t", [list_offsets.PartitionQuery()])])
    epochs = [offset_for_leader_epoch.TopicEpochQuery("t", [offset_for_leader_epoch.EpochQuery()])]
    add(apis.OFFSET_FOR_LEADER_EPOCH, "Describe topic t", topics=epochs)
    add(apis.DESCRIBE_PRODUCERS, "Read topic t", [describe_producers.ProducersWanted("t", [0])])


def _add_groups(add, t):
    add(apis.FIND_COORDINATOR, "Describe group g", "g", 0, ["g"])
    add(apis.FIND_COORDINATOR, "Describe transactional_id x", "x", 1, ["x"], low=1)
    offer = [join_group.OfferedProtocol("range", b"")]
    add(apis.JOIN_GROUP, "Read group classic", "classic", 6000, 10, protocol_type="other", protocols=offer)
    add(apis.SYNC_GROUP, "Read group g", "g", 1, "m", protocol_type="consumer", protocol_name="range")
    add(apis.HEARTBEAT, "Read group g", "g", 1, "m")
    add(apis.LEAVE_GROUP, "Read group g", "g", "m", [leave_group.LeavingMember("m")])
    add(apis.DESCRIBE_GROUPS, "Describe group g", ["g"], True)
    joining = {"rebalance_timeout_ms": 9000, "subscribed_topic_names": ["t"], "topic_partitions": []}
    add(apis.CONSUMER_GROUP_HEARTBEAT, "Read group modern, Describe topic t", "modern", "m", 0, **joining)
    add(apis.CONSUMER_GROUP_DESCRIBE, "Describe group g", ["g"], True)
    commits = [offset_commit.TopicCommit(*t, [offset_commit.PartitionCommit(0, 0)])]
    add(apis.OFFSET_COMMIT, "Read group g, Read topic t", "g", topics=commits)
    wanted = [offset_fetch.WantedOffsets(*t, [0])]
    add(
        apis.OFFSET_FETCH,
        "Describe group g, Describe topic t",
        "g",
        wanted,
        [offset_fetch.WantedGroup("g", topics=wanted)],
    )
    unwanted = [offset_delete.TopicToDelete("t", [offset_delete.PartitionToDelete(0)])]
    add(apis.OFFSET_DELETE, "Delete group g, Read topic t", "g", unwanted)


def _add_transactions(add, t, producer):
    own, topics = "Write transactional_id x", [add_partitions_to_txn.AddedTopic("t", [0])]
    add(apis.INIT_PRODUCER_ID, "Write topic some-*")
    add(apis.INIT_PRODUCER_ID, "Write transactional_id y", "y", 9000)
    add(apis.ADD_PARTITIONS_TO_TXN, f"{own}, Write topic t", [], "x", *producer, topics, high=3)
    addition = add_partitions_to_txn.Addition("x", *producer, False, topics)
    add(apis.ADD_PARTITIONS_TO_TXN, "ClusterAction cluster", [addition], low=4)
    batch = batch_of(b"three", producer_id=producer[0], producer_epoch=producer[1], base_sequence=0, attributes=0x10)
    add(
        apis.PRODUCE,
        f"{own}, Write topic t",
        "x",
        topic_data=[produce.ProduceTopic(*t, [produce.ProducePartition(0, batch)])],
    )
    add(apis.ADD_OFFSETS_TO_TXN, f"{own}, Read group g", "x", *producer, "g")
    commits = [txn_offset_commit.TxnTopicCommit(*t, [txn_offset_commit.TxnPartitionCommit(0, 1)])]
    add(apis.TXN_OFFSET_COMMIT, f"{own}, Read group g, Read topic t", "x", "g", *producer, topics=commits)
    add(apis.DESCRIBE_TRANSACTIONS, "Describe transactional_id x", ["x"])
    add(apis.END_TXN, own, "x", *producer, False)
    marker = write_txn_markers.WantedMarker(9999, 0, False, [write_txn_markers.MarkedTopic("t", [0])])
    add(apis.WRITE_TXN_MARKERS, "ClusterAction cluster", [marker])


def _add_cluster(add):
    describe, alter, moves = "Describe cluster", "Alter cluster", alter_partition_reassignments
    add(apis.DESCRIBE_LOG_DIRS, describe, None, high=2, listing="results")
    add(apis.DESCRIBE_LOG_DIRS, describe, None, low=3)
    add(apis.ELECT_LEADERS, alter, topic_partitions=[elect_leaders.ElectionTopic("t", [0])])
    add(
        apis.ALTER_PARTITION_REASSIGNMENTS,
        alter,
        topics=[moves.TopicToReassign("t", [moves.PartitionToReassign(0, [1])])],
    )
    add(apis.LIST_PARTITION_REASSIGNMENTS, describe)
    add(apis.DESCRIBE_ACLS, describe, **any_acl())
    add(apis.CREATE_ACLS, alter, [acl("bystander", "Write topic other")])
    add(apis.DELETE_ACLS, alter, [acls.AclFilter(**any_acl(principal_filter="User:bystander"))])
    add(apis.DESCRIBE_USER_SCRAM_CREDENTIALS, describe, [scram_credentials.UserName("bystander")])
    add(apis.ALTER_USER_SCRAM_CREDENTIALS, alter, upsertions=[upsertion("bystander", SCRAMS[0], "new")])


def _add_settings(add):
    add(apis.LIST_CONFIG_RESOURCES, "DescribeConfigs cluster")
    add(apis.DESCRIBE_CLIENT_QUOTAS, "DescribeConfigs cluster")
    entity, rate = client_quotas.EntityPart("user", "bystander"), client_quotas.QuotaChange("producer_byte_rate", 1e6)
    add(apis.ALTER_CLIENT_QUOTAS, "AlterConfigs cluster", [client_quotas.QuotasToAlter([entity], [rate])])
    for kind, name, resource, setting in (
        (describe_configs.TOPIC, "t", "topic t", ("segment.ms", "600000")),
        (describe_configs.GROUP, "g", "group g", ("consumer.session.timeout.ms", "50000")),
        (describe_configs.BROKER, "1", "cluster", ("log.roll.ms", "600000")),
    ):
        add(apis.DESCRIBE_CONFIGS, f"DescribeConfigs {resource}", [describe_configs.ConfigResource(kind, name)])
        replaced = alter_configs.ResourceToReplace(kind, name, [alter_configs.ConfigValue(*setting)])
        add(apis.ALTER_CONFIGS, f"AlterConfigs {resource}", [replaced])
        change = incremental_alter_configs.ConfigChange(setting[0], value=str(int(setting[1]) + 1))
        altered = incremental_alter_configs.ResourceToAlter(kind, name, [change])
        add(apis.INCREMENTAL_ALTER_CONFIGS, f"AlterConfigs {resource}", [altered])

"""ACLs over the wire: their APIs, and the paths by which a request could get round a guard."""

import logging

import pytest
from msgspec.structs import replace

from ottla.host.limited_log import LINES_PER_WINDOW, WINDOW_MS
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.acls import AclFilter, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest
from ottla.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.describe_topic_partitions import DescribeTopicPartitionsRequest
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedGroup
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.protocol.operations import Operation, PatternType
from tests.support.security import acl, any_acl, create_user, grant, log_in, revoke_all
from tests.support.transactions import find_coordinator, patiently
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in
from tools.acls_reference import PAGE, refreshed

DENIED = ErrorCode.TOPIC_AUTHORIZATION_FAILED


@pytest.fixture
def alice(broker, admin, dial):
    revoke_all(admin, "alice")
    return dial(broker, "alice")


def described(wire, **fields):
    resources = wire.call(apis.DESCRIBE_ACLS, DescribeAclsRequest(**any_acl(**fields))).resources
    return sorted((one.resource_name, entry.operation) for one in resources for entry in one.acls)


def test_acls_are_created_once_found_by_filters_and_deleted(admin):
    for _ in range(2):
        grant(admin, "dora", "Read topic pay", "Write topic pay", "Read topic pa*", "Read topic *", "Read group pay")
    own = {"principal_filter": "User:dora", "resource_type_filter": 2}
    assert described(admin, **own, resource_name_filter="pay") == [("pay", 3), ("pay", 4)]
    bearing = described(admin, **own, resource_name_filter="pay", pattern_type_filter=PatternType.MATCH, operation=3)
    assert bearing == [("*", 3), ("pa", 3), ("pay", 3)]
    overlapping = [AclFilter(**any_acl(**own)), AclFilter(**any_acl(**own, operation=Operation.WRITE)), AclFilter()]
    results = admin.call(apis.DELETE_ACLS, DeleteAclsRequest(overlapping)).filter_results
    assert [(one.error_code, len(one.matching_acls)) for one in results] == [(0, 4), (0, 1), (42, 0)]
    assert described(admin, principal_filter="User:dora") == [("pay", 3)]


def test_many_exact_filters_delete_and_many_wide_ones_are_refused(admin, monkeypatch):
    monkeypatch.setattr("ottla.metadata.acls.MAX_COMPARISONS", 20)
    grant(admin, "fay", *(f"Read topic t{number}" for number in range(20)))
    exact = [AclFilter(**any_acl(principal_filter="User:fay", resource_name_filter=f"t{n}")) for n in range(20)]
    for filters, wanted in (([AclFilter(**any_acl(principal_filter="User:fay"))] * 2, (44, 0)), (exact, (0, 1))):
        results = admin.call(apis.DELETE_ACLS, DeleteAclsRequest(filters)).filter_results
        assert {(one.error_code, len(one.matching_acls)) for one in results} == {wanted}


def test_a_bad_acl_is_refused_and_the_others_are_stored(admin):
    good = acl("erin", "Read topic t")
    faults = [{"principal": "erin"}, {"resource_name": ""}, {"resource_type": 4}, {"operation": 1}, {"operation": 99}]
    creations = [*(replace(good, **fault) for fault in faults), replace(good, resource_pattern_type=2), good]
    results = admin.call(apis.CREATE_ACLS, CreateAclsRequest(creations)).results
    assert [one.error_code for one in results] == [42] * 6 + [0]
    assert described(admin, principal_filter="User:erin") == [("t", 3)]


def test_without_an_authorizer_there_are_no_acls_and_users_may_do_everything(start_broker, dial):
    wire = dial(start_broker({"authorizer.class.name": ""}), "alice")
    wire.create_topic("t")
    assert wire.call(apis.CREATE_ACLS, CreateAclsRequest([acl("a", "Read topic t")])).results[0].error_code == 54


def test_a_resource_without_acls_can_be_open_to_everyone(start_broker, dial):
    broker = start_broker({"allow.everyone.if.no.acl.found": "true"})
    wire = dial(broker, "alice")
    wire.create_topic("t")
    assert wire.produce("t", batch_of(b"a")).error_code == 0
    grant(broker.connect(), "bob", "Read topic t")
    assert wire.produce("t", batch_of(b"b")).error_code == DENIED


def test_acls_and_users_outlast_a_restart_in_a_file_closed_to_others(start_broker, dial):
    broker = start_broker()
    (admin := broker.connect()).create_topic("t")
    create_user(admin, "bob")
    grant(admin, "bob", "Write topic t")
    wire = dial(broker.restart(), "bob")
    assert (wire.produce("t", batch_of(b"a")).error_code, wire.fetch("t", 0).error_code) == (0, DENIED)
    files = [file for file in broker.data_dir.glob("metadata.db*") if file.is_file()]
    assert {file.stat().st_mode & 0o007 for file in files} == {0}
    assert not any(b"bob-secret" in file.read_bytes() for file in files)


def test_the_produce_shortcut_ends_with_the_permission(broker, admin, alice):
    admin.create_topic("repeated")
    grant(admin, "alice", "Write topic repeated")
    assert [alice.produce("repeated", batch_of(b"a")).base_offset for _ in range(3)] == [0, 1, 2]
    grant(admin, "alice", "deny Write topic rep*")
    assert [alice.produce("repeated", batch_of(b"a")).error_code for _ in range(3)] == [DENIED] * 3
    assert admin.list_offset("repeated").offset == 3


def test_the_produce_shortcut_does_not_learn_a_denied_transactional_id(admin, alice):
    admin.create_topic("unlearnt")
    grant(admin, "alice", "Write topic unlearnt")
    request = replace(produce_request("unlearnt", batch_of(b"a")), transactional_id="x")
    for _ in range(3):
        assert alice.call(apis.PRODUCE, request, 12).responses[0].partition_responses[0].error_code == 53


@pytest.mark.parametrize("version", [12, 13])
def test_a_write_to_several_topics_is_refused_only_where_it_must_be(admin, alice, version):
    names = [f"mine{version}", f"theirs{version}"]
    ids = [admin.create_topic(name, configs={"flush.messages": 1}) for name in names]  # So that the reply is parked.
    grant(admin, "alice", "Write topic mine*")
    topics = [ProduceTopic(*topic, [ProducePartition(0, batch_of(b"a"))]) for topic in zip(names, ids, strict=True)]
    response = alice.call(apis.PRODUCE, ProduceRequest(topic_data=topics), version)
    assert [topic.partition_responses[0].error_code for topic in response.responses] == [0, DENIED]
    alice.send(apis.PRODUCE, ProduceRequest(acks=0, topic_data=topics), version, replies=False)
    assert alice.is_closed_by_broker()
    assert admin.list_offset(names[1]).offset == 0


def test_a_delayed_write_needs_its_target_too(admin, alice):
    admin.create_topic("ottla.delayed.late")
    grant(admin, "alice", "Write topic ottla.delayed.*")
    assert alice.produce("ottla.delayed.late", batch_of(b"a")).error_code == DENIED
    grant(admin, "alice", "Write topic late")
    assert alice.produce("ottla.delayed.late", batch_of(b"a")).error_code == 0


def test_no_acl_lets_a_client_write_to_an_internal_topic(admin, alice):
    find_coordinator(admin, "g", 0)
    grant(admin, "alice", "All topic *")
    assert alice.produce("__consumer_offsets", batch_of(b"a")).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_a_parked_fetch_gets_nothing_that_is_written_after_its_permission_ends(broker, admin, alice):
    admin.create_topic("parked")
    grant(admin, "alice", "Read topic parked")
    alice.send(apis.FETCH, fetch_request("parked", 0, max_wait_ms=60_000), 12)
    wait_until(lambda: broker.partition("parked").commit_watchers, "the fetch to be parked")
    revoke_all(admin, "alice")
    admin.produce("parked", batch_of(b"secret"))
    (fetched,) = alice.receive().responses[0].partitions
    assert (fetched.error_code, bytes(fetched.records), fetched.high_watermark) == (DENIED, b"", -1)


def test_a_fetch_session_serves_only_its_own_connection_and_ends_when_acls_change(broker, admin, alice, dial):
    admin.create_topic("session")
    create_user(admin, "eve")
    grant(admin, "alice", "Read topic session")
    opening = replace(fetch_request("session", 0), session_epoch=0)
    session_id = alice.call(apis.FETCH, opening, 12).session_id
    admin.produce("session", batch_of(b"a"))

    def go_on(wire, epoch):
        return wire.call(apis.FETCH, FetchRequest(session_id=session_id, session_epoch=epoch), 12)

    assert go_on(dial(broker, "eve"), 1).error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert values_in(go_on(alice, 1).responses[0].partitions[0].records) == [b"a"]
    revoke_all(admin, "alice")
    assert go_on(alice, 2).error_code == ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert alice.call(apis.FETCH, opening, 12).responses[0].partitions[0].error_code == DENIED


def test_a_fetch_with_a_denied_topic_is_answered_at_once_and_gets_no_session(admin, alice):
    ids = [admin.create_topic("readable"), admin.create_topic("unreadable"), b"\7" * 16]
    grant(admin, "alice", "Read topic readable")
    topics = [FetchTopic("", topic_id, [FetchPartition()]) for topic_id in ids]
    response = alice.call(apis.FETCH, FetchRequest(max_wait_ms=60_000, min_bytes=1, session_epoch=0, topics=topics))
    assert [topic.partitions[0].error_code for topic in response.responses] == [0, DENIED, ErrorCode.UNKNOWN_TOPIC_ID]
    assert response.session_id == 0


@pytest.mark.parametrize("version", [0, 4, 13])
def test_a_hidden_topic_looks_like_one_that_does_not_exist(broker, admin, alice, version):
    admin.create_topic(f"hidden{version}")
    admin.create_topic(f"shown{version}")
    grant(admin, "alice", f"Describe topic shown{version}")
    request = MetadataRequest([WantedTopic(name=f"hidden{version}"), WantedTopic(name="absent")])
    hidden, absent = alice.call(apis.METADATA, request, version).topics
    assert (hidden.error_code, replace(hidden, name="absent")) == (DENIED, absent)
    assert "absent" not in broker.broker.services.image.topics


def test_pages_of_topics_skip_the_hidden_ones(admin, alice):
    for name in ("page-a", "page-b", "page-c"):
        admin.create_topic(name)
    grant(admin, "alice", "Describe topic page-*", "deny Describe topic page-b")
    first = alice.call(apis.DESCRIBE_TOPIC_PARTITIONS, DescribeTopicPartitionsRequest([], 1))
    assert ([one.name for one in first.topics], first.next_cursor.topic_name) == (["page-a"], "page-c")
    assert first.topics[0].topic_authorized_operations == 1 << Operation.DESCRIBE
    cursor = replace(first.next_cursor, topic_name="page-b")
    second = alice.call(apis.DESCRIBE_TOPIC_PARTITIONS, DescribeTopicPartitionsRequest([], 1, cursor))
    assert ([one.name for one in second.topics], second.next_cursor) == (["page-c"], None)


@pytest.mark.parametrize("version", [7, 9, 10])
def test_a_list_of_offsets_leaves_out_hidden_topics(admin, alice, version):
    topics = [(name, admin.create_topic(name)) for name in (f"known{version}", f"unknown{version}")]
    find_coordinator(admin, "o", 0)
    commit = OffsetCommitRequest("o", topics=[TopicCommit(*topic, [PartitionCommit(0, 5)]) for topic in topics])
    patiently(lambda: admin.call(apis.OFFSET_COMMIT, commit).topics[0].partitions[0])
    grant(admin, "alice", "Describe group o", f"Describe topic known{version}")
    response = alice.call(apis.OFFSET_FETCH, OffsetFetchRequest("o", None, [WantedGroup("o", topics=None)]), version)
    (only,) = response.groups[0].topics if response.groups else response.topics
    assert (only.name or only.topic_id) in topics[0]


def test_a_pattern_matches_only_what_its_member_may_describe(broker, admin, alice):
    ids = {name: admin.create_topic(name) for name in ("re-a", "re-b")}
    find_coordinator(admin, "re", 0)
    grant(admin, "alice", "Read group re", "Read topic re-a")
    member = ConsumerGroupHeartbeatRequest("re", "m", 0, None, None, 9000, None, "re-.*", None, [])

    def is_given(*names):
        response = patiently(lambda: alice.call(apis.CONSUMER_GROUP_HEARTBEAT, member))
        member.member_epoch, member.topic_partitions = response.member_epoch, response.assignment.topic_partitions
        broker.advance_clock(500)
        return {one.topic_id for one in member.topic_partitions} == {ids[name] for name in names}

    wait_until(lambda: is_given("re-a"), "one topic", 20)
    grant(admin, "alice", "Read topic re-b")
    wait_until(lambda: is_given("re-a", "re-b"), "both topics", 20)
    grant(admin, "alice", "deny Describe topic re-a")
    assert alice.call(apis.CONSUMER_GROUP_DESCRIBE, ConsumerGroupDescribeRequest(["re"])).groups[0].error_code == DENIED
    wait_until(lambda: is_given("re-b"), "the other topic", 20)
    # A new coordinator does not know who the members are until it hears from them.
    wire = broker.restart().connect()
    wire.create_topic("re-c")
    find_coordinator(wire, "re", 0)
    describe = ConsumerGroupDescribeRequest(["re"])
    epoch = patiently(lambda: wire.call(apis.CONSUMER_GROUP_DESCRIBE, describe).groups[0]).group_epoch
    broker.advance_clock(3000)
    assert wire.call(apis.CONSUMER_GROUP_DESCRIBE, describe).groups[0].group_epoch == epoch


def test_denials_are_logged_at_a_bounded_rate(start_broker, dial, caplog):
    broker = start_broker()
    wire = dial(broker)
    log_in(wire, "alice")
    with caplog.at_level(logging.WARNING):
        wire.call(apis.METADATA, MetadataRequest([WantedTopic(name=f"t\n{number}") for number in range(100)]))
        assert len(caplog.messages) == LINES_PER_WINDOW
        assert caplog.messages[0] == "denied Describe on topic t\\n0 to User:alice from 127.0.0.1"
        broker.skip_clock(WINDOW_MS)
        wire.produce("t", batch_of(b"a"))
    assert caplog.messages[-1] == "denied Write on topic t to User:alice from 127.0.0.1 (80 more were not logged)"


def test_reference_page_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == refreshed(page), "run python -m tools.acls_reference"


def test_posing_as_a_follower_does_not_displace_a_fetch_session(start_broker, dial):
    broker = start_broker({"max.incremental.fetch.session.cache.slots": 1})
    with broker.connect() as admin:
        admin.create_topic("t")
        session_id = admin.call(apis.FETCH, replace(fetch_request("t", 0), session_epoch=0), 12).session_id
        dial(broker, "alice").call(apis.FETCH, FetchRequest(replica_id=1, session_epoch=0), 12)
        assert not admin.call(apis.FETCH, FetchRequest(session_id=session_id, session_epoch=1), 12).error_code

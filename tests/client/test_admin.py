"""The admin client against one broker: Ottla, or Apache Kafka."""

import inspect
import socket
from datetime import UTC, datetime

import confluent_kafka
import pytest

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.blocking import Admin
from ottla.client.admin.descriptions import CommittedOffset, ConfigResource, CreatedTopic, NewTopic
from ottla.client.errors import BrokerError, InvalidUse, OutcomeUnknown, TimedOut
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode
from ottla.testing import Cluster
from tests.support import scenes
from tests.support.waiting import wait_until


@pytest.fixture
def admin(bootstrap):
    with Admin(bootstrap, retry_backoff_ms=20) as admin:
        yield admin


@pytest.fixture
def first(admin, topic):
    """The first of two empty partitions."""
    admin.create_topic(topic, 2, configs={"retention.ms": "-1"})
    wait_until(lambda: topic in admin.list_topics(), "the broker to catch up")
    return TopicPartition(topic, 0)


def code_of(call, *arguments, **keywords):
    with pytest.raises(BrokerError) as refused:
        call(*arguments, **keywords)
    return refused.value.code


def test_the_blocking_client_has_every_method_of_the_other():
    def methods(kind):
        return {name: inspect.signature(one) for name, one in vars(kind).items() if name[0] != "_" and callable(one)}

    assert methods(Admin) == methods(AsyncAdmin)


def test_a_topic_is_created_grown_and_deleted(admin, topic):
    [broker] = admin.describe_cluster().brokers
    admin.create_topics([NewTopic(topic, 9)], validate_only=True)
    assert admin.create_topics([NewTopic(topic, replicas=[[broker.broker_id]] * 2)]) == {
        topic: CreatedTopic(topic, 2, 1)
    }
    admin.create_partitions(topic, 3)
    wait_until(
        lambda: topic in admin.list_topics() and len(admin.describe_topics([topic])[topic].partitions) == 3,
        "the broker to catch up",
    )
    last = admin.describe_topics([topic])[topic].partitions[2]
    assert (last.partition, last.leader, last.replicas) == (2, broker.broker_id, (broker.broker_id,))
    assert code_of(admin.create_partitions, topic, 2) == ErrorCode.INVALID_PARTITIONS
    admin.delete_topic(topic)
    wait_until(lambda: topic not in admin.list_topics(), "the broker to catch up")


def test_a_partial_call_keeps_the_errors_beside_the_results(admin, topic, first):
    missing = f"{topic}-missing"
    assert code_of(admin.describe_topics, [topic, missing]) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert code_of(admin.list_offsets, [(topic, 7)]) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    described = admin.describe_topics([topic, missing], partial=True)
    assert (list(described), list(described.errors)) == ([topic], [missing])
    created = admin.create_topics([NewTopic(topic), NewTopic(missing)], partial=True)
    assert (list(created), created.errors[topic].code) == ([missing], ErrorCode.TOPIC_ALREADY_EXISTS)


def test_settings_come_with_their_sources_and_synonyms(admin, topic, first):
    def setting(name):
        return admin.describe_configs([topic], [name])[topic][name]

    admin.alter_configs(topic, {"max.message.bytes": 5000}, append={"cleanup.policy": "compact"})
    wait_until(lambda: setting("max.message.bytes").value == "5000", "the broker to catch up")
    assert setting("cleanup.policy").value == "delete,compact"
    synonyms = [(one.name, one.source) for one in setting("max.message.bytes").synonyms]
    assert synonyms == [("max.message.bytes", "topic"), ("message.max.bytes", "default")]
    admin.alter_configs(topic, {"max.message.bytes": None}, subtract={"cleanup.policy": "delete"})
    wait_until(lambda: setting("max.message.bytes").source == "default", "the broker to catch up")
    assert setting("cleanup.policy").value == "compact"
    assert code_of(admin.alter_configs, topic, {"retention.ms": "soon"}) == ErrorCode.INVALID_CONFIG


def test_brokers_the_cluster_and_groups_have_settings_too(admin, topic):
    broker_id, key = admin.describe_cluster().brokers[0].broker_id, "consumer.session.timeout.ms"
    group, cluster = ConfigResource("group", topic), ConfigResource("cluster")
    admin.alter_configs(cluster, {"log.retention.ms": "1000"}, validate_only=True)
    admin.alter_configs(group, {key: 50_000})
    wait_until(lambda: admin.describe_configs([group])[group][key].source == "group", "the broker to catch up")
    found = admin.describe_configs([broker_id, cluster])
    assert found[broker_id]["log.dirs"].is_read_only
    assert "log.retention.ms" not in found[cluster]
    assert code_of(admin.describe_configs, [77]) == ErrorCode.BROKER_NOT_AVAILABLE


def test_offsets_are_found_by_place_and_time_and_records_deleted(admin, bootstrap, topic, first):
    scenes.write(bootstrap, topic, [1000, 5000, 3000])
    places = {"earliest": 0, "latest": 3, "max_timestamp": 1, 2000: 1, datetime.fromtimestamp(6, UTC): -1}
    assert {at: admin.list_offsets([first], at)[first] for at in places} == places
    assert admin.delete_records({first: 1}) == {first: 1}
    assert admin.delete_records({first: -1}) == {first: 3}
    assert code_of(admin.delete_records, {first: 9}) == ErrorCode.OFFSET_OUT_OF_RANGE
    [folder] = next(iter(admin.describe_log_dirs().values()))
    assert {one.partition for one in folder.replicas if one.topic == topic} == {0, 1}
    assert folder.usable_bytes > 0


def test_the_times_of_records_are_read_whatever_their_size(admin, bootstrap, topic, first):
    second = TopicPartition(topic, 1)
    scenes.write(bootstrap, topic, [10, 30, 20], **{"compression.type": "lz4"})
    scenes.write(bootstrap, topic, [40, 50], partition=1, size=600_000)
    expected = {(first, 0): 10, (first, 2): 20, (first, 3): None, (second, 0): 40, (second, 1): 50}
    assert admin.list_timestamps(expected) == expected


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_shows_its_members_and_guards_its_offsets(admin, bootstrap, topic, first, protocol):
    with scenes.member(bootstrap, topic, topic, protocol):
        wait_until(lambda: admin.describe_groups([topic])[topic].state == "Stable", "the broker to catch up")
        group = admin.describe_groups([topic])[topic]
        [member] = group.members
        assert (group.type, member.client_id, member.topics) == (protocol, "reader", (topic,))
        assert member.assignment == (first, (topic, 1))
        assert admin.list_groups()[topic].type == protocol
        assert code_of(admin.delete_groups, [topic]) == ErrorCode.NON_EMPTY_GROUP
        assert code_of(admin.alter_group_offsets, topic, {first: 0}) == ErrorCode.UNKNOWN_MEMBER_ID
        assert code_of(admin.delete_group_offsets, topic, [first]) == ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC


def test_a_groups_offsets_are_set_read_and_deleted(admin, topic, first):
    second, noted = TopicPartition(topic, 1), CommittedOffset(7, metadata="note")
    admin.alter_group_offsets(topic, {first: 5, second: noted})
    assert admin.list_group_offsets([topic, "nobody"]) == {
        topic: {first: CommittedOffset(5), second: noted},
        "nobody": {},
    }
    admin.delete_group_offsets(topic, [first])
    assert admin.list_group_offsets([topic]) == {topic: {second: noted}}
    admin.delete_groups([topic])
    assert code_of(admin.describe_groups, [topic]) == ErrorCode.GROUP_ID_NOT_FOUND


def test_elections_and_moves_that_change_nothing_are_harmless(admin, first):
    assert admin.elect_leaders([first]) == {first: False}
    assert admin.list_reassignments() == {}
    assert code_of(admin.reassign, first, None) == ErrorCode.NO_REASSIGNMENT_IN_PROGRESS


def test_fencing_aborts_an_open_transaction_and_shuts_its_producer_out(admin, bootstrap, topic, first):
    producer = scenes.open_transaction(bootstrap, topic, topic)
    transaction = admin.describe_transactions([topic])[topic]
    assert (transaction.state, transaction.partitions) == ("Ongoing", (first,))
    assert admin.list_transactions(["Ongoing"])[topic].producer_id == transaction.producer_id
    assert admin.list_offsets([first], read_committed=True) == {first: 0}
    admin.fence_producer(topic)
    wait_until(lambda: admin.list_offsets([first], read_committed=True) == {first: 2}, "the broker to catch up")
    assert admin.list_timestamps([(first, 1)]) == {(first, 1): None}  # Only the marker is left.
    with pytest.raises(confluent_kafka.KafkaException, match="fenced"):
        producer.commit_transaction(30)


def test_a_transaction_is_aborted_in_one_partition(admin, bootstrap, topic, first):
    scenes.open_transaction(bootstrap, topic, topic)
    assert [one.transaction_start_offset for one in admin.describe_producers([first])[first]] == [0]
    with pytest.raises(InvalidUse, match="no open transaction starts at offset 1"):
        admin.abort_transaction(first, 1)
    admin.abort_transaction(first, 0)
    assert admin.list_offsets([first], read_committed=True) == {first: 2}
    admin.fence_producer(topic)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda admin: admin.delete_topics("abc"), r"Pass \['abc'\]"),
        (lambda admin: admin.describe_configs("abc"), r"Pass \['abc'\]"),
        (lambda admin: admin.list_offsets(TopicPartition("t", 0)), "is no partition"),
        (lambda admin: admin.list_offsets([("t", 0)], "end"), "no place in a log"),
        (lambda admin: admin.create_topic("t", 2**31), "cannot be a number of partitions"),
        (lambda admin: admin.describe_groups(["g" * 40_000]), "cannot be a group's id"),
        (lambda admin: admin.describe_groups(["\udcff"]), "cannot be a group's id"),
        (lambda admin: admin.alter_group_offsets("g", {("t", 0): -1}), "cannot be an offset of t-0"),
        (lambda admin: admin.alter_group_offsets("g", {("t", 0): CommittedOffset(1, 2**31)}), "be a leader epoch"),
        (lambda admin: admin.alter_group_offsets("g", {("t", 0): CommittedOffset(1, 0, "x" * 40_000)}), "metadata"),
        (lambda admin: admin.create_topics(["t"]), "'t' is no NewTopic"),
        (lambda admin: admin.alter_configs(ConfigResource("broker", "one")), "has no settings"),
        (lambda admin: admin.list_transactions(["Open"]), "no state 'Open'"),
        (lambda admin: (admin.close(), admin.list_topics()), "has been closed"),
    ],
)
def test_a_call_that_cannot_work_says_why(ottla_address, call, cause):
    with Admin(ottla_address) as admin, pytest.raises(InvalidUse, match=cause):
        call(admin)


def test_a_batch_costs_one_request_for_each_broker_and_outlives_one_of_them():
    with Cluster(3) as cluster, Admin(cluster.bootstrap_servers) as admin:
        cluster.create_topic("t", 12, 1)
        leaders = {one.topic_partition: one.leader for one in admin.describe_topics(["t"])["t"].partitions}
        cluster.fail_next("ListOffsets", "TOPIC_AUTHORIZATION_FAILED", broker=1)
        cluster.fail_next("ListOffsets", "NOT_LEADER_OR_FOLLOWER", broker=2)
        cluster.cut(3)
        ends = admin.list_offsets(leaders, partial=True)
        assert ends == {place: 0 for place, leader in leaders.items() if leader == 2}
        kinds = {leaders[place]: type(error) for place, error in ends.errors.items()}
        assert (len(ends.errors), kinds[1], kinds[3].is_retriable) == (8, BrokerError, True)
        assert list(admin.list_groups(partial=True).errors) == ["broker 3"]
        cluster.heal()
        assert admin.list_offsets(leaders) == dict.fromkeys(leaders, 0)


def test_a_partial_read_outlasts_what_passes_but_waits_for_no_broker_that_is_down():
    place = TopicPartition("t", 0)
    with Cluster() as cluster, Admin(cluster.bootstrap_servers, retry_backoff_max_ms=2, retry_backoff_ms=1) as admin:
        cluster.create_topic("t", 1)
        cluster.fail_next("ListOffsets", "NOT_LEADER_OR_FOLLOWER", times=12)
        assert admin.list_offsets([place], partial=True) == {place: 0}
        cluster.fail_next("ListOffsets", "LEADER_NOT_AVAILABLE", times=None)
        assert admin.list_offsets([place], partial=True).errors[place].code == ErrorCode.LEADER_NOT_AVAILABLE


def test_a_missing_topic_is_waited_for_only_by_the_client_that_has_just_made_it(monkeypatch):
    with Cluster() as cluster, Admin(cluster.bootstrap_servers) as admin:
        pauses_ms, clock = [], admin._core._cluster.host.clock

        async def sleep(duration_ms):
            pauses_ms.append(duration_ms)

        def wait_for_missing_ms():
            pauses_ms.clear()
            assert code_of(admin.describe_topics, ["t"]) == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            return sum(pauses_ms)

        monkeypatch.setattr(clock, "sleep", sleep)
        now_ms = clock.monotonic_ms()
        monkeypatch.setattr(clock, "monotonic_ms", lambda: now_ms)  # A topic stays new.
        assert wait_for_missing_ms() == 28
        admin.create_topic("t")
        with Admin(cluster.bootstrap_servers) as other:
            other.delete_topic("t")
        assert wait_for_missing_ms() == 1020
        admin.create_topic("t")
        admin.delete_topic("t")
        assert wait_for_missing_ms() == 28


def test_nobody_listening_is_an_error_in_time():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        def complaint():
            with pytest.raises(TimedOut, match="describe the cluster within 300 ms") as caught:
                admin.describe_cluster()
            return "no broker answered" not in str(caught.value) and caught  # Or time ran out before the first try.

        with Admin(address, default_api_timeout_ms=300) as admin:
            wait_until(complaint, "a try to connect").match(f"{address}.*Start a broker")


def test_a_change_that_runs_out_of_time_in_flight_has_an_unknown_outcome():
    with Cluster() as cluster, Admin(cluster.bootstrap_servers, default_api_timeout_ms=200) as admin:
        cluster.drop_next_reply("CreateTopics", silent=True)

        def outcome():
            try:
                admin.create_topic("t")
            except TimedOut:  # On a busy machine, before anything was sent.
                return None
            except OutcomeUnknown as error:
                return str(error)

        assert "create topic 't' may have taken effect" in wait_until(outcome, "the request to be sent")

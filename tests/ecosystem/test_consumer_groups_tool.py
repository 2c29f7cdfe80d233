"""kafka-consumer-groups.sh lists, describes, resets and deletes groups of both protocols."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, TopicPartition

from tests.ecosystem.tools import table
from tests.interop.scenes import numbered_records
from tests.support.clients.admin import (
    committed_offsets,
    create_topic,
    describe_group,
    from_coordinator,
    outcome,
    unique_name,
)
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.member import Member
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

HOUR_S = 3600
NOW_S = int(time.time())
START, COMMITTED, END = 2, 5, 10
both_protocols = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def written_at_s(offset):
    return NOW_S - (END - offset) * 10 * HOUR_S


@pytest.fixture
def topic(broker, admin):
    """Two partitions that hold the offsets from START to END, written ten hours apart."""
    topic = create_topic(broker.address, partitions=2)
    records = [each._replace(timestamp_ms=written_at_s(each.offset) * 1000) for each in numbered_records(range(END), 2)]
    ConfluentClient().produce(broker.address, topic, records, {})
    for partition in (0, 1):
        outcome(admin.delete_records([TopicPartition(topic, partition, START)]))
    return topic


@pytest.fixture
def group(admin, topic):
    """It has no members, and has committed in both partitions."""
    group = unique_name("group")
    offsets = [TopicPartition(topic, partition, COMMITTED) for partition in (0, 1)]
    from_coordinator(lambda: admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, offsets)]))
    return group


@contextmanager
def a_member(broker, topic, group, protocol):
    settings = {"client.id": "reader", "group.protocol": protocol}
    with Member(ConfluentClient(), broker.address, topic, group, settings) as member:
        member.read(2 * (END - COMMITTED))
        wait_until(lambda: describe_group(broker.address, group).state == ConsumerGroupState.STABLE, "a stable group")
        yield describe_group(broker.address, group).members[0].member_id
    wait_until(lambda: describe_group(broker.address, group).state == ConsumerGroupState.EMPTY, "an empty group")


@both_protocols
def test_a_live_group_is_described_in_every_form(kafka, broker, admin, topic, group, protocol):
    def described(options, *columns):
        return table(kafka(f"consumer-groups --describe --group {group} {options}"), *columns)

    [node] = admin.list_topics(timeout=30).brokers
    with a_member(broker, topic, group, protocol) as member_id:
        who, reader = ("CONSUMER-ID", "HOST", "CLIENT-ID"), (member_id, "/127.0.0.1", "reader")
        for options in ("", "--offsets", "--offsets --verbose"):
            found = described(options, "TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", *who)
            assert found == [(topic, partition, "5", "10", "5", *reader) for partition in "01"]
        assert described("--offsets --verbose", "LEADER-EPOCH") == [("-",), ("-",)]

        assert described("--members", *who, "#PARTITIONS") == [(*reader, "2")]
        found = described("--members --verbose", "CURRENT-ASSIGNMENT", "TARGET-ASSIGNMENT")
        assert found == [(f"{topic}:0,1", "-" if protocol == "classic" else f"{topic}:0,1")]

        found = described("--state", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS")
        assignor = "range" if protocol == "classic" else "uniform"
        assert found == [(f"{broker.address}  ({node})", assignor, "Stable", "1")]

        [epochs] = described("--state --verbose", "GROUP-EPOCH", "TARGET-ASSIGNMENT-EPOCH")
        assert described("--members --verbose", "CURRENT-EPOCH", "TARGET-EPOCH") == [epochs]
        assert epochs == ("-", "-") if protocol == "classic" else int(epochs[0]) == int(epochs[1]) > 0

    assert described("--state", "STATE", "#MEMBERS") == [("Empty", "0")]
    assert described("", "LAG", "CONSUMER-ID") == [("5", "-"), ("5", "-")]
    assert described("--members", "CONSUMER-ID") == []


@pytest.mark.parametrize(("form", "rows"), [("--offsets", 2), ("--members", 1), ("--state", 1)])
def test_all_groups_are_described_at_once(kafka, broker, topic, group, form, rows):
    with a_member(broker, topic, group, "classic"):
        assert table(kafka(f"consumer-groups --describe --all-groups {form}"), "GROUP").count((group,)) == rows


def test_an_unknown_group_is_reported(kafka):
    assert "GroupIdNotFoundException" in kafka(f"consumer-groups --describe --group {unique_name('group')}")


@both_protocols
def test_groups_are_listed_by_state_and_type(kafka, broker, topic, group, protocol):
    def listed(options):
        return group in kafka(f"consumer-groups --list {options}").split()

    with a_member(broker, topic, group, protocol):
        rows = table(kafka("consumer-groups --list --state --type"), "GROUP", "TYPE", "STATE")
        assert (group, protocol.title(), "Stable") in rows
        assert [listed(""), listed("--state stable"), listed("--state empty")] == [True, True, False]
        assert [kind for kind in ("classic", "consumer") if listed(f"--type {kind}")] == [protocol]


@pytest.mark.parametrize(
    ("target", "offset"),
    [
        ("--to-earliest", START),
        ("--to-latest", END),
        ("--to-current", COMMITTED),
        ("--to-offset 7", 7),
        ("--to-offset 0", START),
        ("--to-offset 99", END),
        ("--shift-by 3", COMMITTED + 3),
        ("--shift-by -2", COMMITTED - 2),
        ("--by-duration PT35H", 7),
        ("--to-datetime {fifth_record}", 4),
    ],
)
def test_offsets_are_reset_to_each_kind_of_target(kafka, admin, topic, group, target, offset):
    moment = datetime.fromtimestamp(written_at_s(4), UTC).isoformat(timespec="milliseconds")
    command = f"consumer-groups --reset-offsets --group {group} --topic {topic} {target.format(fifth_record=moment)}"
    for mode, committed in (("--dry-run", COMMITTED), ("--execute", offset)):
        assert table(kafka(f"{command} {mode}"), "PARTITION", "NEW-OFFSET") == [("0", str(offset)), ("1", str(offset))]
        assert committed_offsets(admin, group) == {(topic, 0): committed, (topic, 1): committed}


def test_a_reset_takes_one_partition_all_topics_or_a_new_group(kafka, admin, topic, group):
    kafka(f"consumer-groups --reset-offsets --execute --group {group} --topic {topic}:1 --to-latest")
    assert committed_offsets(admin, group) == {(topic, 0): COMMITTED, (topic, 1): END}

    kafka(f"consumer-groups --reset-offsets --execute --group {group} --all-topics --shift-by -1")
    assert committed_offsets(admin, group) == {(topic, 0): COMMITTED - 1, (topic, 1): END - 1}

    new_group = unique_name("group")
    kafka(f"consumer-groups --reset-offsets --execute --group {new_group} --topic {topic} --to-earliest")
    assert committed_offsets(admin, new_group) == {(topic, 0): START, (topic, 1): START}


def test_a_reset_is_planned_for_all_groups(kafka, topic, group):
    plan = kafka(f"consumer-groups --reset-offsets --dry-run --all-groups --topic {topic}:0 --to-latest")
    assert (group, topic, str(END)) in table(plan, "GROUP", "TOPIC", "NEW-OFFSET")


def test_an_exported_plan_is_carried_out_from_its_file(kafka, admin, topic, group, tmp_path):
    command, plan = f"consumer-groups --reset-offsets --group {group}", tmp_path / "plan.csv"
    plan.write_text(kafka(f"{command} --all-topics --to-offset 8 --dry-run --export").strip())
    assert sorted(plan.read_text().split()) == [f"{topic},0,8", f"{topic},1,8"]
    kafka(f"{command} --from-file {plan} --execute")
    assert committed_offsets(admin, group) == {(topic, 0): 8, (topic, 1): 8}


@both_protocols
def test_offsets_and_the_group_are_deleted_only_once_it_is_empty(kafka, broker, admin, topic, group, protocol):
    reset = f"consumer-groups --reset-offsets --execute --group {group} --all-topics --to-latest"
    delete_offset = f"consumer-groups --delete-offsets --group {group} --topic {topic}:0"
    delete = f"consumer-groups --delete --group {group}"
    with a_member(broker, topic, group, protocol):
        assert "can only be reset if the group" in kafka(reset)
        assert "actively subscribed" in kafka(delete_offset)
        assert "GroupNotEmptyException" in kafka(delete)
    assert committed_offsets(admin, group) == {(topic, 0): COMMITTED, (topic, 1): COMMITTED}

    kafka(reset)
    kafka(delete_offset)
    assert committed_offsets(admin, group) == {(topic, 1): END}
    assert "was successful" in kafka(delete)
    assert group not in kafka("consumer-groups --list").split()

"""Clients and frameworks in four languages write, share a topic in a group, resume, and administer."""

from collections import defaultdict

import pytest
from confluent_kafka import ConsumerGroupState

from tests.ecosystem.builds import CLIENTS
from tests.ecosystem.driver import Driver
from tests.interop.scenes import read_back, untimed
from tests.support.clients.admin import (
    committed_offsets,
    create_topic,
    from_coordinator,
    partition_count,
    topic_setting,
    unique_name,
)
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import Record
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PARTITIONS = range(4)
ROUND = 10  # Records for each partition.
CONSUMERS_PER_MEMBER = {"spring": 2}  # The listener's concurrency.
CANNOT_CHANGE_TOPICS = {"quix"}
CANNOT_MANAGE_GROUPS = {"quix", "faststream"}


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def driver(client, broker, tmp_path_factory):
    with Driver([*CLIENTS[client](), broker.address], tmp_path_factory.mktemp("driver")) as driver:
        yield driver


def round_of_records(number):
    return [
        Record(partition, f"key-{offset}", f"value-{partition}-{offset}", (("note", f"round-{number}"),), None, offset)
        for partition in PARTITIONS
        for offset in range(number * ROUND, (number + 1) * ROUND)
    ]


def by_partition(records):
    return sorted(records, key=lambda record: record.partition)


class Group:
    """A group of a driver's members on a new topic, watched through another client."""

    def __init__(self, client, driver, address, admin):
        self.name, self.topic = unique_name("group"), create_topic(address, len(PARTITIONS))
        self.written = []
        self._driver, self._admin = driver, admin
        self._consumers_per_member = CONSUMERS_PER_MEMBER.get(client, 1)
        self._expected = {}  # What each member, present or gone, should have read.
        self._present = set()
        driver.records.clear()

    def join(self, member):
        self._driver.call("join", member, self.name, self.topic)
        self._present.add(member)
        self._expected[member] = []

    def leave(self, member):
        self._driver.call("leave", member)
        self._present.remove(member)
        if not self._present:
            wait_until(lambda: self._describe().state == ConsumerGroupState.EMPTY, "the group to empty")

    def write(self):
        records = round_of_records(len(self.written) // (ROUND * len(PARTITIONS)))
        self._driver.produce(self.topic, records)
        self.written += records
        return records

    def settle(self):
        """Waits until the members have equal shares, and returns who owns each partition."""
        return wait_until(self._owners, f"{sorted(self._present)} to share the topic", interval_s=0.05)

    def check_reading(self, records):
        """Each member has read these from its own partitions, in order, and nothing else; and all are committed."""
        owners = self.settle()
        for record in records:
            self._expected[owners[record.partition]].append(record)
        ends = {(self.topic, record.partition): record.offset + 1 for record in records}
        wait_until(lambda: sum(map(len, list(self._driver.records.values()))) >= len(self.written), "the records")
        wait_until(lambda: committed_offsets(self._admin, self.name) == ends, "the commits")
        for member, expected in self._expected.items():
            assert by_partition(self._driver.records[member]) == by_partition(expected), member

    def _describe(self):
        return from_coordinator(lambda: self._admin.describe_consumer_groups([self.name]))

    def _owners(self):
        described, shares = self._describe(), defaultdict(list)
        for consumer in described.members:
            shares[consumer.client_id.split("-")[0]] += [
                each.partition for each in consumer.assignment.topic_partitions
            ]
        settled = (
            described.state == ConsumerGroupState.STABLE
            and len(described.members) == len(self._present) * self._consumers_per_member
            and all(len(shares[member]) == len(PARTITIONS) // len(self._present) for member in self._present)
        )
        return settled and {partition: member for member, share in shares.items() for partition in share}


@pytest.fixture
def group(client, driver, broker, admin):
    return Group(client, driver, broker.address, admin)


def test_a_group_reads_each_record_once_through_rebalances_and_resumes_from_its_commits(group, broker):
    backlog = group.write()
    group.join("first")
    group.check_reading(backlog)

    group.join("second")
    group.settle()
    group.check_reading(group.write())

    group.leave("first")
    group.settle()
    group.check_reading(group.write())

    group.leave("second")
    backlog = group.write()
    group.join("third")
    group.check_reading(backlog)
    group.leave("third")

    stored = read_back(ConfluentClient(), broker.address, group.topic, len(group.written))
    # FastStream adds headers of its own.
    noted = [record._replace(headers=(("note", dict(record.headers)["note"]),)) for record in untimed(stored)]
    assert noted == by_partition(group.written)


def test_admin_calls_manage_a_topic(client, driver, admin):
    topic = unique_name("topic")

    def check_both_see(partitions, retention_ms):
        wait_until(lambda: partition_count(admin, topic) == partitions, f"{partitions} partitions")
        wait_until(lambda: topic_setting(admin, topic, "retention.ms") == retention_ms, "the setting")
        wait_until(lambda: driver.call("describe_topic", topic) == [str(partitions), retention_ms], "its own view")

    driver.call("create_topic", topic, 2, 60_000)
    check_both_see(2, "60000")
    if client not in CANNOT_CHANGE_TOPICS:
        driver.call("add_partitions", topic, 3)
        driver.call("set_retention", topic, 120_000)
        check_both_see(3, "120000")
        driver.call("delete_topic", topic)
        wait_until(lambda: partition_count(admin, topic) == 0, "the topic to go")


@pytest.mark.parametrize("client", [name for name in CLIENTS if name not in CANNOT_MANAGE_GROUPS], indirect=True)
def test_admin_calls_show_lag_and_delete_a_group(client, driver, group, admin):
    group.join("reader")
    group.check_reading(group.write())
    state, *client_ids = driver.call("describe_group", group.name)
    assert state == "Stable"
    assert [each.split("-")[0] for each in client_ids] == ["reader"] * CONSUMERS_PER_MEMBER.get(client, 1)

    group.leave("reader")
    group.write()
    assert driver.call("describe_group", group.name) == ["Empty"]
    assert driver.call("committed", group.name, group.topic, 3) == [str(ROUND)]
    assert driver.call("end_offset", group.topic, 3) == [str(2 * ROUND)]
    assert group.name in driver.call("list_groups")

    driver.call("delete_group", group.name)
    assert group.name not in driver.call("list_groups")
    assert committed_offsets(admin, group.name) == {}

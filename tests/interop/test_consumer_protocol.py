"""Real clients under the consumer protocol (KIP-848), alone and beside classic members."""

import re
from contextlib import ExitStack
from itertools import chain

import pytest
from confluent_kafka import Consumer as PlainConsumer
from confluent_kafka import ConsumerGroupState, ConsumerGroupType, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from tests.interop.scenes import numbered_records, only_with, untimed
from tests.support.clients.admin import connect, create_topic, describe_group, outcome, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.member import Member
from tests.support.cluster import ProcessCluster, rotations, session_timeout
from tests.support.java import kafka_tool, require_java
from tests.support.kafka import KafkaProcess
from tests.support.processes import BrokerProcess
from tests.support.tools import run
from tests.support.waiting import wait_until

SETTINGS = {"group.consumer.heartbeat.interval.ms": 100, "group.consumer.min.heartbeat.interval.ms": 100}
NEW = {"group.protocol": "consumer"}
both_clients = only_with("confluent-kafka", "java")


@pytest.fixture(scope="module")
def broker(pytestconfig, tmp_path_factory):
    if against_kafka := pytestconfig.getoption("--against-kafka"):
        require_java()
    with (KafkaProcess if against_kafka else BrokerProcess)(tmp_path_factory.mktemp("broker"), SETTINGS) as broker:
        yield broker
        assert "Traceback" not in broker.log, broker.log


class Scene:
    """A group and a topic, which has one more record in each partition after each `read_a_round`."""

    def __init__(self, stack, address, topic=None, partition_count=4):
        self._stack, self.address, self.partition_count = stack, address, partition_count
        self.topic, self.group = topic or create_topic(address, partition_count), unique_name("group")
        self.members, self._everyone, self._rounds = [], [], 0

    def start(self, client, settings=NEW, cooperative=False, topic=None):
        member = Member(client, self.address, topic or self.topic, self.group, settings, cooperative)
        self.members.append(self._stack.enter_context(member))
        self._everyone.append(member)
        return member

    def stop(self, member):
        member.close()
        self.members.remove(member)
        assert member.error is None

    def wait_until(self, condition, what):
        wait_until(lambda: any(member.error for member in self.members) or condition(), what)
        assert [member.error for member in self.members if member.error] == []

    def settle(self):
        """Waits for even shares that the clients and the broker agree on, and returns the broker's description."""

        def is_settled():
            shares = sorted(sorted(member.partitions) for member in self.members)
            sizes = list(map(len, shares))
            if sorted(chain(*shares)) != list(range(self.partition_count)) or max(sizes) - min(sizes) > 1:
                return False
            described = self.describe()
            given = sorted(sorted(one.partition for one in m.assignment.topic_partitions) for m in described.members)
            return described.state == ConsumerGroupState.STABLE and given == shares

        self.wait_until(is_settled, "the members to share the topic")
        return self.describe()

    def describe(self):
        return describe_group(self.address, self.group)

    def read_a_round(self):
        """Checks that every record so far has been read once, and commits."""
        self._rounds += 1
        latest = numbered_records(range(self._rounds - 1, self._rounds), self.partition_count)
        ConfluentClient().produce(self.address, self.topic, latest, {})
        self.wait_until(lambda: set(latest) <= set(self._read()), "the members to read")
        for member in self.members:
            assert {record.partition for record in latest if record in untimed(member.records)} == member.partitions
            member.commit()
        assert sorted(self._read()) == sorted(numbered_records(range(self._rounds), self.partition_count))

    def _read(self):
        return [record for member in self._everyone for record in untimed(member.records)]


@pytest.fixture
def scene(broker):
    with ExitStack() as stack:
        yield Scene(stack, broker.address)


@both_clients
@pytest.mark.parametrize("assignor", ["uniform", "range"])
def test_members_come_and_go_and_only_the_partitions_that_move_are_revoked(scene, client, assignor):
    settings = {**NEW, "group.remote.assignor": assignor}
    first = scene.start(client, settings)
    scene.settle()
    scene.read_a_round()
    second = scene.start(client, settings)
    described = scene.settle()
    assert (described.type, described.partition_assignor) == (ConsumerGroupType.CONSUMER, assignor)
    assert [lost for event, lost in first.rebalances if event == "revoked" and lost] == [second.partitions]
    scene.read_a_round()
    scene.stop(first)
    scene.settle()
    scene.read_a_round()


@both_clients
def test_a_pattern_picks_up_a_topic_as_it_is_created_grown_and_deleted(scene, client):
    admin, scene.topic, scene.partition_count = connect(scene.address), unique_name("late"), 2
    member = scene.start(client, topic=f"^{scene.topic[:-1]}[0-9a-f]")
    scene.wait_until(
        lambda: scene.group in {one.group_id for one in admin.list_consumer_groups().result().valid},
        "the member to join",
    )
    outcome(admin.create_topics([NewTopic(scene.topic, 2)]))
    scene.settle()
    scene.read_a_round()
    outcome(admin.create_partitions([NewPartitions(scene.topic, 3)]))
    scene.partition_count = 3
    scene.settle()
    outcome(admin.delete_topics([scene.topic]))
    wait_until(lambda: not member.partitions, "the topic to be revoked")


@both_clients
def test_a_static_member_restarts_unnoticed_and_cannot_be_started_twice(scene, client):
    static = {**NEW, "group.instance.id": "static"}
    staying, leaving = scene.start(client), scene.start(client, static)
    scene.settle()
    scene.read_a_round()
    rebalances = list(staying.rebalances)
    with Member(client, scene.address, scene.topic, scene.group, static) as twin:
        assert re.search("instance", str(wait_until(lambda: twin.error, "the twin to be refused")), re.IGNORECASE)
    scene.stop(leaving)
    scene.start(client, static)
    scene.settle()
    scene.read_a_round()
    assert staying.rebalances == rebalances


@pytest.mark.parametrize(
    ("client", "cooperative"),
    [("confluent-kafka", False), ("confluent-kafka", True), ("java", False), ("java", True)],
    indirect=["client"],
)
def test_a_live_group_rolls_over_to_the_consumer_protocol_and_back_reading_each_record_once(
    scene, client, cooperative, pytestconfig
):
    if cooperative and isinstance(client, ConfluentClient) and pytestconfig.getoption("--against-kafka"):
        pytest.xfail("Kafka takes the data in librdkafka's sticky assignments for a custom assignor's")
    for _ in range(2):
        scene.start(client, {}, cooperative)
    assert scene.settle().type == ConsumerGroupType.CLASSIC
    scene.read_a_round()
    types = []
    for settings in NEW, NEW, {}, {}:
        scene.stop(scene.members[0])
        scene.start(client, settings, cooperative)
        types.append(scene.settle().type)
        scene.read_a_round()
    assert types == [ConsumerGroupType.CONSUMER] * 3 + [ConsumerGroupType.CLASSIC]


@only_with("kafka-python", "aiokafka", "kcat")
def test_a_client_that_has_only_the_classic_protocol_shares_a_consumer_group(scene, client):
    new = scene.start(ConfluentClient())
    scene.settle()
    old = scene.start(client, {})
    assert scene.settle().type == ConsumerGroupType.CONSUMER
    records = numbered_records(range(1), 4)
    ConfluentClient().produce(scene.address, scene.topic, records, {})
    assert untimed(old.read(2)) == [record for record in records if record.partition not in new.partitions]
    scene.stop(new)
    assert scene.settle().type == ConsumerGroupType.CLASSIC


def test_a_transaction_commits_offsets_for_a_member(scene):
    shared = {"bootstrap.servers": scene.address}
    consumer = PlainConsumer({**shared, **NEW, "group.id": scene.group, "enable.auto.commit": False})
    producer = Producer({**shared, "transactional.id": unique_name("copier")})
    consumer.subscribe([scene.topic])
    producer.init_transactions(60)
    wait_until(lambda: consumer.poll(0.05) or consumer.assignment(), "an assignment")
    producer.begin_transaction()
    producer.send_offsets_to_transaction([TopicPartition(scene.topic, 1, 7)], consumer.consumer_group_metadata(), 60)
    producer.commit_transaction(60)
    assert consumer.committed([TopicPartition(scene.topic, 1)], 60)[0].offset == 7
    consumer.close()


@pytest.mark.slow
def test_kafka_consumer_groups_lists_and_describes_a_group_and_deletes_its_offsets(scene):
    def consumer_groups(arguments):
        tool = kafka_tool("consumer.group.ConsumerGroupCommand")
        return run(*tool, "--bootstrap-server", scene.address, *arguments.split()).stdout

    group, topic = scene.group, scene.topic
    member = scene.start(ConfluentClient(), {**NEW, "client.id": "reader"})
    scene.settle()
    scene.read_a_round()
    assert re.search(rf"{group} +Consumer +Stable", consumer_groups("--list --type consumer --state stable"))
    everything = rf"{topic}:0,1,2,3"
    described = consumer_groups(f"--group {group} --describe --members --verbose")
    assert re.search(rf"/127.0.0.1 +reader +4 +2 +{everything} +2 +{everything}", described)
    scene.stop(member)
    assert consumer_groups(f"--group {group} --delete-offsets --topic {topic}:0,1").count("Successful") == 2
    assert re.findall(rf"{topic} +(\d) +1 +1 +0", consumer_groups(f"--group {group} --describe")) == ["2", "3"]


@pytest.mark.slow
@both_clients
def test_the_loss_of_every_broker_in_turn_causes_no_rebalance(tmp_path, client):
    settings = {**SETTINGS, "offsets.topic.num.partitions": 1, **session_timeout(3000)}
    with ProcessCluster(tmp_path, settings) as cluster, ExitStack() as stack:
        cluster.create_topic("t", rotations(4))
        scene = Scene(stack, cluster.address, "t")
        members = [scene.start(client), scene.start(client)]
        scene.settle()
        before = [list(member.rebalances) for member in members]
        for number, broker in cluster.brokers.items():
            broker.kill()
            cluster.wait_until_fenced(number)
            scene.read_a_round()
            broker.start()
            cluster.wait_until_whole()
        assert [member.rebalances for member in members] == before

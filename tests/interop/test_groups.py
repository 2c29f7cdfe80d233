"""Real clients share a topic in a group, and keep their place through restarts."""

import pytest
from confluent_kafka import ConsumerGroupState

from tests.interop.scenes import numbered_records, only_with, untimed
from tests.support.clients.admin import create_topic, describe_group, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.java import JavaClient
from tests.support.clients.member import Member
from tests.support.waiting import wait_until

EVERY_PARTITION = {0, 1, 2, 3}


def wait_to_own_everything(member):
    member.wait_until(lambda: member.partitions == EVERY_PARTITION, "one member to own every partition")


def wait_to_share(first, second):
    def shared():
        return len(first.partitions) == 2 and second.partitions == EVERY_PARTITION - first.partitions

    second.wait_until(lambda: first.error or shared(), "two members to own two partitions each")
    assert first.error is None


def revoked_from(member):
    return set().union(*(partitions for event, partitions in member.rebalances if event == "revoked"))


def check_each_reads_its_share(address, topic, members):
    records = numbered_records(range(10), partitions=4)
    ConfluentClient().produce(address, topic, records, {})
    for member in members:
        assert untimed(member.read(20)) == [record for record in records if record.partition in member.partitions]


def member_ids(address, group):
    return {member.member_id for member in describe_group(address, group).members}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_group_resumes_from_its_commits_after_a_broker_restart(own_broker, client, ending):
    address, topic = own_broker.address, create_topic(own_broker.address, partitions=3)
    earlier, later = numbered_records(range(20), partitions=3), numbered_records(range(20, 30), partitions=3)
    client.produce(address, topic, earlier, {})
    with Member(client, address, topic, "resuming") as member:
        assert untimed(member.read(60)) == earlier
        member.commit()
    client.produce(address, topic, later, {})

    getattr(own_broker, ending)()
    own_broker.start()

    with Member(client, address, topic, "resuming") as member:
        assert untimed(member.read(30)) == later


def test_an_eager_rebalance_takes_every_partition_and_deals_them_again(broker, client):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")
    with Member(client, broker.address, topic, group) as first:
        wait_to_own_everything(first)
        with Member(client, broker.address, topic, group) as second:
            wait_to_share(first, second)
            assert revoked_from(first) == EVERY_PARTITION
            check_each_reads_its_share(broker.address, topic, [first, second])
        wait_to_own_everything(first)


@only_with("confluent-kafka", "kafka-python", "kcat", "java")
def test_a_cooperative_rebalance_takes_only_the_partitions_that_move(broker, client):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")
    with Member(client, broker.address, topic, group, cooperative=True) as first:
        wait_to_own_everything(first)
        with Member(client, broker.address, topic, group, cooperative=True) as second:
            wait_to_share(first, second)
            moved = second.partitions
            check_each_reads_its_share(broker.address, topic, [first, second])
        wait_to_own_everything(first)
        assert revoked_from(first) == moved


def test_a_client_shares_a_group_with_one_of_another_kind(broker, client, java_client):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")
    with Member(client, broker.address, topic, group) as leader:
        wait_to_own_everything(leader)
        with Member(java_client, broker.address, topic, group) as follower:
            wait_to_share(leader, follower)
            check_each_reads_its_share(broker.address, topic, [leader, follower])


@pytest.mark.parametrize("returning", ["leader", "follower"])
def test_a_static_member_returns_to_its_partitions_without_a_rebalance(broker, client, returning):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")

    def static_member(instance_id):
        return Member(client, broker.address, topic, group, {"group.instance.id": instance_id})

    with static_member("leader") as leader:
        wait_to_own_everything(leader)
        with static_member("follower") as follower:
            wait_to_share(leader, follower)
            leaving, staying = (leader, follower) if returning == "leader" else (follower, leader)
            partitions, rebalances = leaving.partitions, list(staying.rebalances)
            leaving.close()
            with static_member(returning) as returned:
                wait_to_share(staying, returned)
                assert returned.partitions == partitions
                check_each_reads_its_share(broker.address, topic, [staying, returned])
                assert staying.rebalances == rebalances


@only_with("confluent-kafka", "java")
def test_a_static_member_is_fenced_by_a_newer_holder_of_its_instance_id(broker, client):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")
    settings = {"group.instance.id": "only"}
    with Member(client, broker.address, topic, group, settings) as older:
        wait_to_own_everything(older)
        with Member(client, broker.address, topic, group, settings) as newer:
            wait_to_own_everything(newer)
            assert "fenced" in str(wait_until(lambda: older.error, "the older member to fail")).lower()


@only_with("confluent-kafka")
def test_a_silent_member_loses_its_partitions_when_its_session_ends(broker, client):
    topic, group = create_topic(broker.address, partitions=4), unique_name("group")
    # A static member closes without a word to the coordinator.
    settings = {"group.instance.id": "silent", "session.timeout.ms": 2000}
    with Member(client, broker.address, topic, group) as survivor:
        with Member(client, broker.address, topic, group, settings) as silent:
            wait_to_share(survivor, silent)
        wait_to_own_everything(survivor)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_broker_restart_causes_no_rebalance(own_broker, client, ending):
    address, topic = own_broker.address, create_topic(own_broker.address, partitions=4)
    # Since KIP-899 a Java client that reaches no broker forgets its metadata, and as leader then rejoins of its own
    # accord. It does the same with Apache Kafka.
    settings = {"metadata.recovery.strategy": "none"} if isinstance(client, JavaClient) else {}
    with Member(client, address, topic, "steady", settings) as first:
        wait_to_own_everything(first)
        with Member(client, address, topic, "steady", settings) as second:
            wait_to_share(first, second)
            before = (member_ids(address, "steady"), list(first.rebalances), list(second.rebalances))

            getattr(own_broker, ending)()
            own_broker.start()

            check_each_reads_its_share(address, topic, [first, second])
            # A commit is taken only from a known member of the current generation.
            first.commit()
            second.commit()
            assert describe_group(address, "steady").state == ConsumerGroupState.STABLE
            assert (member_ids(address, "steady"), first.rebalances, second.rebalances) == before

"""A test cluster with TLS, logins and ACLs."""

import confluent_kafka
import kafka
import pytest

from ottla import Acl, Admin, AuthenticationFailed, ClientError, Producer
from ottla.testing import Cluster, ClusterError, Security

ALICE_WRITES = [Acl("User:alice", "write", "topic", "orders")]


def send(cluster, user, value):
    with Producer(cluster.bootstrap_servers, **cluster.client_options(user)) as producer:
        producer.send("orders", value).result()


@pytest.mark.parametrize(
    ("protocol", "mechanism"), [("SSL", "PLAIN"), ("SASL_PLAINTEXT", "PLAIN"), ("SASL_SSL", "SCRAM-SHA-256")]
)
def test_each_client_connects_as_a_user_with_its_acls(protocol, mechanism):
    users = {"admin": 'a"\\ b', "alice": "ä", "bob": "b"}
    with Cluster(security=Security(protocol, users=users, acls=ALICE_WRITES, mechanism=mechanism)) as cluster:
        cluster.create_topic("orders")
        send(cluster, "alice", b"ours")
        with pytest.raises(ClientError, match="AUTHORIZATION_FAILED"):
            send(cluster, "bob", b"denied")
        (producer := confluent_kafka.Producer(cluster.client_properties("alice"))).produce("orders", b"librdkafka")
        assert producer.flush(30) == 0
        producer = kafka.KafkaProducer(**cluster.client_properties("alice", "kafka-python"))
        producer.send("orders", b"python").get(30)
        producer.close()
        assert [record.value for record in cluster.records("orders")] == [b"ours", b"librdkafka", b"python"]


@pytest.mark.ottla(security=Security(users=["alice"]))
def test_faults_work_under_tls(kafka_cluster):
    kafka_cluster.create_topic("orders")
    faults = [
        kafka_cluster.fail_next("Produce", "NOT_LEADER_OR_FOLLOWER"),
        kafka_cluster.drop_next_reply("Produce"),
        kafka_cluster.delay_next("Metadata", ms=5),
    ]
    send(kafka_cluster, "alice", large := bytes(500_000))
    assert not any(fault.is_active for fault in faults)
    kafka_cluster.cut(1, 2, silent=True)
    kafka_cluster.heal()
    kafka_cluster.kill(leader := kafka_cluster.leader("orders"))
    send(kafka_cluster, "alice", b"after")
    kafka_cluster.restart(leader)
    assert kafka_cluster.isr("orders") == [1, 2, 3]
    assert [record.value for record in kafka_cluster.records("orders")] == [large, b"after"]
    wrong = kafka_cluster.client_options("alice") | {"sasl_password": "wrong"}
    with Admin(kafka_cluster.bootstrap_servers, **wrong) as admin, pytest.raises(AuthenticationFailed):
        admin.list_topics()


def test_the_same_code_connects_without_security(kafka_broker):
    send(kafka_broker, "alice", b"open")
    assert len(kafka_broker.records("orders")) == 1


def test_mistakes_are_named():
    for arguments in ({"protocol": "TLS"}, {"users": "alice"}, {"users": ["a/b"]}, {"acls": True}, {"mechanism": "X"}):
        with pytest.raises(ClusterError):
            Security(**arguments)
    with pytest.raises(ClusterError, match="Security"):
        Cluster(security="SSL")
    with pytest.raises(ClusterError, match="as User:alice"):
        Cluster(security=Security(acls=[Acl("alice", "read", "topic", "t")])).start()
    with Cluster(security=Security("SASL_PLAINTEXT")) as cluster, pytest.raises(ClusterError, match="no user 'eve'"):
        cluster.client_options("eve")

"""Three brokers that have only a SASL_SSL listener, with ACLs on, replicate and run transactions."""

import contextlib

from ottla import Admin, Consumer, Producer
from ottla.protocol import apis
from ottla.protocol.messages.acls import AclFilter, DeleteAclsRequest
from tests.security.own_client import options_for
from tests.support.brokers import ThreadBroker
from tests.support.security import AUTHORIZER, any_acl, create_user, grant, jaas, log_in, password_of, tls_wire
from tests.support.waiting import wait_until
from tests.support.wire import batch_of

SCRAM = "SCRAM-SHA-512"
SESSION_MS = 100_000


def test_brokers_replicate_with_the_cluster_permission_and_only_with_it(keys, tmp_path, caplog):
    shared = {
        "listeners": "SASL_SSL://127.0.0.1:0",
        "metadata.store.path": tmp_path / "metadata.db",
        "ssl.keystore.location": keys.broker,
        "ssl.truststore.location": keys.trust,
        "sasl.enabled.mechanisms": SCRAM,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": jaas(SCRAM, "broker"),
        "connections.max.reauth.ms": SESSION_MS,
        "initial.user.name": "admin",
        "initial.user.password": password_of("admin"),
        "authorizer.class.name": AUTHORIZER,
        "super.users": "User:admin",
        "min.insync.replicas": 3,
        "default.replication.factor": 3,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        **dict.fromkeys(("broker.session.timeout.ms", "replica.lag.time.max.ms", "replica.socket.timeout.ms"), 10**7),
    }
    with contextlib.ExitStack() as stack:

        def as_admin(broker):
            wire = stack.enter_context(tls_wire(broker.port, keys))
            assert not log_in(wire, "admin", SCRAM).error_code
            return wire

        brokers = [stack.enter_context(ThreadBroker(tmp_path / "1", shared))]
        admin = as_admin(brokers[0])
        create_user(admin, "broker")
        create_user(admin, "alice")
        grant(admin, "broker", "ClusterAction cluster")
        grant(admin, "alice", "All topic t", "Read group g", "Write transactional_id x")
        brokers += (stack.enter_context(ThreadBroker(tmp_path / f"{n}", shared | {"broker.id": n})) for n in (2, 3))
        admin.create_topic("t", 3)

        address, options = f"127.0.0.1:{brokers[2].port}", options_for(keys, "SASL_SSL", SCRAM)
        with Producer(address, transactional_id="x", **options) as producer, producer.transaction():
            for index in range(3):
                producer.send("t", b"a", partition=index)
        reading = {"group_id": "g", "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        with Consumer(address, "t", **reading, **options) as consumer:
            records = iter(consumer)
            assert {next(records).partition for _ in range(3)} == {0, 1, 2}
        wait_until(lambda: {one.partition("t", i).log.end_offset for one in brokers for i in range(3)} == {2}, "copies")

        with Admin(address, **options) as describer:
            assert describer.list_topics() == ["t"]
        leader = brokers[admin.describe_topic("t").partitions[0].leader_id - 1]
        for _ in range(2):  # Past the end of the followers' first session.
            for broker in brokers:
                broker.skip_clock(SESSION_MS * 0.65)
            for _ in range(2):
                assert as_admin(leader).produce("t", batch_of(b"b")).error_code == 0
        assert "refused" not in caplog.text
        assert "denied" not in caplog.text

        admin = as_admin(leader)
        admin.call(apis.DELETE_ACLS, DeleteAclsRequest([AclFilter(**any_acl(principal_filter="User:broker"))]))
        admin.produce("t", batch_of(b"c"), acks=1)
        wait_until(lambda: "denied ClusterAction on cluster kafka-cluster to User:broker" in caplog.text, "a denial")
        assert sorted(one.partition("t").log.end_offset for one in brokers) == [6, 6, 7]
        grant(admin, "broker", "ClusterAction cluster")
        assert admin.produce("t", batch_of(b"d")).error_code == 0

"""Real schedulers and brokers are killed and paused while records fall due, and every promise is checked."""

import contextlib
import random
import re
import sys
import time
import uuid

import confluent_kafka
import psutil
import pytest

from ottla import Admin, Consumer, NotDelivered, Producer
from ottla.client.producer.partitioners import by_murmur2
from tests.support import security
from tests.support.cluster import ProcessCluster
from tests.support.operating import Operator
from tests.support.processes import BrokerProcess, ServerProcess, free_ports
from tests.support.waiting import wait_until
from tests.support.wire import Wire

pytestmark = pytest.mark.slow

QUICK_GROUPS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
YEAR_MS = 365 * 86_400_000


def now_ms():
    return time.time_ns() // 1_000_000


class SchedulerProcess(ServerProcess):
    def __init__(self, folder, servers, session_timeout):
        super().__init__(folder)
        self.arguments = ["-b", servers, "--session-timeout", session_timeout]

    def prepare(self):
        return [sys.executable, "-m", "ottla", "scheduler", *self.arguments]

    def ready_port(self):
        return "is watching" in self.latest_log

    def holds(self, topic):
        held = set()
        for verb, names in re.findall(r"(took over|gave up) (.*)", self.latest_log):
            places = set(re.findall(rf"{topic}-\d+", names))
            held = held | places if verb == "took over" else held - places
        return held


class Traffic:
    """Waves of records that fall due over the next moments, some of them cancelled, and what has arrived."""

    def __init__(self, servers, replicas=1):
        self.topic = f"delays-{uuid.uuid4().hex[:8]}"
        self._chance, self._servers = random.Random(1), servers
        self._due, self._cancelled, self._in_doubt, self._arrived = {}, set(), set(), []
        with Admin(servers) as admin:
            admin.create_topic(self.topic, 2, replicas)
        self._producer = Producer(servers)
        self._consumer = Consumer(servers, self.topic, auto_offset_reset="earliest", isolation_level="read_committed")
        self._producer.send(self.topic, b"", key=b"year", deliver_at=now_ms() + YEAR_MS, delay_id="year").result()

    def close(self):
        self._consumer.close()
        self._producer.close()

    def wave(self, count=300):
        """Returns once a part of it has arrived, so that the next fault strikes the rest in flight."""
        keys = [b"%d" % number for number in range(len(self._due), len(self._due) + count)]
        for key in keys:
            due_ms = self._due[key] = now_ms() + 300 + self._chance.randrange(700)
            self._producer.send(self.topic, b"%d" % due_ms, key=key, deliver_at=due_ms, delay_id=key)
        for key in keys[::30]:
            self._producer.cancel_delayed(self.topic, key)
            (self._cancelled if now_ms() < self._due[key] else self._in_doubt).add(key)
        self._read_until(lambda arrived: arrived.intersection(keys))

    def _read_until(self, is_enough):
        def read():
            self._arrived += self._consumer.poll(0.05)
            return is_enough({record.key for record in self._arrived})

        wait_until(read, "delayed records", 90, interval_s=0)

    def check(self):
        """A record that is pending no more has been committed to the topic, so the end of that has them all."""
        ottla = Operator(self._servers)
        wait_until(lambda: ottla.json(f"delayed list {self.topic}")[0]["count"] == 1, "the rest", 90, 0.2)
        self._read_until(lambda arrived: arrived >= self._due.keys() - self._cancelled - self._in_doubt)
        self._arrived += self._consumer.read_to_end()
        keys = [record.key for record in self._arrived]
        assert len(keys) == len(set(keys)), "a record arrived twice"
        assert set(keys) <= self._due.keys() - self._cancelled
        for record in self._arrived:
            assert record.timestamp >= int(record.value) == self._due[record.key]
            assert record.partition == by_murmur2("", record.key, 2)
        assert ottla.json(f"delayed list {self.topic}")[0]["records"][0]["delay_id"] == "year"


@pytest.fixture(params=["ottla", "kafka"])
def servers(request, tmp_path):
    """With no scheduler of their own, and the shortest session that they allow."""
    if request.param == "kafka":
        address = request.getfixturevalue("kafka_address")
        with Admin(address) as admin:
            key, broker_id = "group.min.session.timeout.ms", admin.describe_cluster().brokers[0].broker_id
            least_ms = int(admin.describe_configs([broker_id], [key])[broker_id][key].value)
        yield address, f"{max(least_ms, 1000)}ms"
        return
    with BrokerProcess(tmp_path / "broker", {**QUICK_GROUPS, "delay.scheduler.enable": "false"}) as broker:
        yield broker.address, "1s"
        assert not psutil.Process(broker.process.pid).children()


def test_schedulers_share_the_work_and_survive_a_zombie_and_kill_9(servers, tmp_path):
    address, session = servers
    with (
        contextlib.closing(Traffic(address)) as traffic,
        SchedulerProcess(tmp_path / "a", address, session) as first,
        SchedulerProcess(tmp_path / "b", address, session) as second,
    ):
        topic = traffic.topic
        wait_until(lambda: len(first.holds(topic)) == len(second.holds(topic)) == 1, "a partition for each")
        traffic.wave()
        with first.paused():
            wait_until(lambda: len(second.holds(topic)) == 2, "the takeover")
            traffic.wave()
        traffic.wave()
        second.kill()
        traffic.wave()
        first.kill()
        first.start()
        traffic.check()
        assert first.stop() == 0
        assert "Traceback" not in first.log + second.log
    with Admin(address) as admin:
        admin.delete_topics([topic, f"ottla.delayed.{topic}", f"ottla.pending.{topic}"])


def test_brokers_schedulers_survive_the_loss_of_their_brokers(tmp_path):
    settings = {**QUICK_GROUPS, "group.max.session.timeout.ms": 1500}
    with ProcessCluster(tmp_path, settings) as cluster:
        cluster.wait_until_whole()
        assert not any(psutil.Process(one.process.pid).children() for one in cluster.brokers.values())
        with contextlib.closing(Traffic(cluster.address, replicas=3)) as traffic:
            traffic.wave()
            victim = next(one for one in cluster.brokers.values() if "took over" in one.log)
            (child,) = psutil.Process(victim.process.pid).children()
            victim.kill()
            wait_until(lambda: has_ended(child), "the orphan to end")
            traffic.wave()
            cluster.kill()
            cluster.start()
            traffic.check()
        assert "Traceback" not in cluster.logs


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_cancellation_behind_a_backlog_wins_though_the_scheduler_comes_late(tmp_path):
    with BrokerProcess(tmp_path, {**QUICK_GROUPS, "delay.scheduler.enable": "false"}) as broker:
        foreign = confluent_kafka.Producer({"bootstrap.servers": broker.address})
        for name in ("cancelled", "kept"):
            foreign.produce("ottla.delayed.t", name, headers={"ottla-deliver-at": "0", "ottla-id": name})
        for _ in range(10_000):
            foreign.produce("ottla.delayed.t", "later", headers={"ottla-delay-ms": str(YEAR_MS)})
        foreign.produce("ottla.delayed.t", headers={"ottla-cancel": "cancelled"})
        assert foreign.flush(60) == 0
        del foreign  # Or it would have the topic made again, once that is deleted.
        del broker.settings["delay.scheduler.enable"]
        broker.restart()
        with Consumer(broker.address, "t", auto_offset_reset="earliest", isolation_level="read_committed") as consumer:
            assert [record.value for record in consumer.poll(60)] == [b"kept"]
        (child,) = psutil.Process(broker.process.pid).children()
        with Admin(broker.address) as admin:
            admin.delete_topic("ottla.delayed.t")
        wait_until(lambda: has_ended(child), "the scheduler to end with the last delayed topic")


def test_a_secured_broker_s_scheduler_logs_in_with_the_documented_rights(tmp_path):
    keys, ports = security.Keys(tmp_path), free_ports(4)
    login = f'{security.PLAIN_MODULE} required username="broker" password="broker-secret"'
    settings = security.secured(keys, ports=ports) | QUICK_GROUPS
    settings |= {
        "inter.broker.listener.name": "SASL_SSL",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_broker="broker-secret";',
    }
    (file := tmp_path / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    address = f"127.0.0.1:{ports[0]}"
    with BrokerProcess(tmp_path, port=ports[0], properties_file=file) as broker, Admin(address) as admin:
        with Wire(ports[0]) as wire:
            own = ("All topic ottla.delayed.*", "All topic ottla.pending.*", "Read group ottla.scheduler")
            security.grant(wire, "broker", *own, "Write topic t", "Write transactional_id ottla.scheduler.*")
            security.grant(wire, "alice", "All topic t", "All topic ottla.*")
        admin.create_topic("t")
        alice = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN", "sasl_username": "alice"}
        with Producer(f"127.0.0.1:{ports[2]}", sasl_password="alice-secret", **alice) as producer:
            producer.send("t", b"v", delay=0).result()
            with pytest.raises(NotDelivered, match="TOPIC_AUTHORIZATION_FAILED"):
                producer.send("other", b"v", delay=0).result()
        with Consumer(address, "t", auto_offset_reset="earliest", isolation_level="read_committed") as consumer:
            assert [record.value for record in consumer.poll(60)] == [b"v"], broker.log
        (child,) = psutil.Process(broker.process.pid).children()
        assert "secret" not in f"{child.cmdline()} {broker.log}"


def test_a_lone_broker_without_a_login_says_why_it_has_no_scheduler(tmp_path):
    settings = {"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "initial.user.name": "a", "initial.user.password": "b"}
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "a", "sasl_password": "b"}
    with BrokerProcess(tmp_path, settings) as broker, Producer(broker.address, **login) as producer:
        producer.send("t", b"v", delay=0).result()
        wait_until(lambda: "delayed records wait" in broker.log, "the error")
        assert "Set listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=" in broker.log

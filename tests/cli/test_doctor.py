"""Provokes each of the doctor's findings."""

import contextlib
import os
import socket

import pytest

from ottla import Admin, TopicPartition
from ottla.host.disk import SystemDisk
from ottla.protocol import apis
from ottla.protocol.batch import Record
from ottla.protocol.consumer_protocol import ConsumerProtocolSubscription, encode_embedded
from ottla.protocol.markers import Identity
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.sync_group import SyncGroupRequest
from ottla.testing import Cluster
from tests.support import scenes
from tests.support.brokers import ThreadBroker
from tests.support.operating import Operator
from tests.support.waiting import wait_until


class RoomyDisk(SystemDisk):
    """The machine's own may well be nearly full."""

    free_bytes = 500 << 30

    def space(self, path):
        if self.free_bytes is None:
            raise OSError(5, "Input/output error")
        return 1000 << 30, self.free_bytes


@pytest.fixture(scope="module")
def disk():
    return RoomyDisk()


@pytest.fixture(scope="module")
def broker(tmp_path_factory, disk):
    settings = {
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "group.consumer.heartbeat.interval.ms": 50,
        "group.consumer.min.heartbeat.interval.ms": 1,
    }
    with ThreadBroker(tmp_path_factory.mktemp("doctor"), settings, disk) as broker:
        yield broker


@pytest.fixture
def ottla(broker):
    return Operator(f"127.0.0.1:{broker.port}")


@pytest.fixture
def admin(ottla):
    with Admin(ottla.bootstrap) as admin:
        yield admin


@pytest.fixture
def name(admin):
    """Of a new topic with one partition. It can name a group too."""
    return admin.create_topic(f"test-{os.urandom(6).hex()}", 1).name


def findings(ottla, options="", code=None):
    return {one["code"]: f"{one['problem']} {one['remedy']}" for one in ottla.json(f"doctor {options}", code)}


def write(ottla, name, count):
    scenes.write(ottla.bootstrap, name, [scenes.now_ms()] * count)


def test_a_group_that_is_reading_has_nothing_wrong(ottla, admin, name):
    write(ottla, name, 2)
    admin.alter_group_offsets(name, {TopicPartition(name, 0): 1})
    with scenes.member(ottla.bootstrap, name, name):
        assert ottla(f"doctor -t {name} -g {name}").stdout == "Nothing is wrong that the brokers can tell of.\n"


def test_slips_of_the_pen_get_suggestions(ottla, admin, name):
    admin.alter_group_offsets(name, {TopicPartition(name, 0): 0})
    found = findings(ottla, f"-t {name}s -g {name}x", 5)
    assert list(found) == ["missing-group", "missing-topic"]
    assert all(f"Did you mean '{name}'?" in text for text in found.values())
    assert ottla(f"doctor -t {name}s", 5).stdout.startswith(f"ERROR   There is no topic '{name}s'.\n        Did you")


def test_offsets_explain_a_silence(ottla, admin, name):
    first, both = TopicPartition(name, 0), f"-t {name} -g {name}"
    assert list(findings(ottla, f"-t {name}", 0)) == ["empty-topic"]
    write(ottla, name, 3)
    with scenes.member(ottla.bootstrap, name, name):
        assert list(findings(ottla, both, 0)) == ["no-offsets"]
    admin.alter_group_offsets(name, {first: 3})
    found = findings(ottla, both, 0)
    assert list(found) == ["no-members", "offsets-at-end"]
    ottla(found["offsets-at-end"].split("`")[1].removeprefix("ottla") + " --yes")
    assert "3 records to read" in findings(ottla, f"-t {name}")["no-members"]
    admin.delete_records({first: -1})
    assert list(findings(ottla, both, 5)) == ["offsets-before-start", "no-members", "records-deleted"]
    admin.alter_group_offsets(name, {first: 4})
    assert name in findings(ottla, both, 5)["offsets-past-end"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_that_get_nothing_are_named(ottla, admin, name, protocol):
    other = admin.create_topic(f"{name}-other", 1).name
    options = {"heartbeat.interval.ms": 50} if protocol == "classic" else {}
    with (
        scenes.member(ottla.bootstrap, name, name, protocol, **options) as first,
        scenes.member(ottla.bootstrap, name, None, protocol, **options) as second,
    ):

        def found(code, more=""):
            first.poll(0), second.poll(0)
            return findings(ottla, f"-g {name} --watch 0 {more}").get(code)

        second.subscribe([name])
        assert "2 members for 1 partition" in wait_until(lambda: found("idle-members"), "the second member")
        assert f"but to {name}." in found("not-subscribed", f"-t {other}")


def join(wire, group, topic):
    protocols = [OfferedProtocol("range", encode_embedded(ConsumerProtocolSubscription([topic])))]
    request = JoinGroupRequest(group, 300_000, 300_000, protocol_type="consumer", protocols=protocols)
    return wire.call(apis.JOIN_GROUP, request, 3)


def test_a_group_whose_leader_never_assigns_is_stuck_and_a_missing_subscription_shows(ottla, broker, name):
    joined = join(wire := broker.connect(), name, "nowhere")
    assert list(findings(ottla, f"-g {name} --watch 0", 0)) == ["rebalancing"]
    assert "CompletingRebalance" in findings(ottla, f"-g {name} --watch 20ms", 5)["stuck-rebalancing"]
    wire.call(apis.SYNC_GROUP, SyncGroupRequest(name, joined.generation_id, joined.member_id), 3)
    assert "subscribes to nowhere" in findings(ottla, f"-g {name}", 5)["subscribed-to-missing-topic"]


def test_a_hanging_transaction_is_told_from_an_open_one_and_its_remedy_works(ottla, admin, broker, name):
    producer = scenes.open_transaction(ottla.bootstrap, name, name)
    # The broker refuses a client's write outside a transaction that its coordinator knows.
    stray = [Record(None, b"late", scenes.now_ms())]
    broker.on_loop(lambda: broker.partition(name).append_records(stray, Identity(777, 0)))
    found = findings(ottla, f"-t {name}", 5)
    assert list(found) == ["hanging-transaction", "open-transaction"]
    assert ottla.rows(f"transactions list --hanging -t {name}")[1][:4] == [name, "0", "1", "777"]
    ottla(remedy := found["hanging-transaction"].split("`")[1].removeprefix("ottla"), 7)
    ottla(f"{remedy} --yes")
    producer.commit_transaction(30)
    wait_until(lambda: admin.list_offsets([(name, 0)], read_committed=True) == {(name, 0): 4}, "both markers")
    assert findings(ottla, f"-t {name}", 0) == {}


def test_a_forgotten_throttle_is_found_and_its_remedy_works(ottla, admin, name):
    admin.alter_configs(1, {"leader.replication.throttled.rate": 1000})
    ottla(findings(ottla, f"-t {name}", 5)["throttle-left"].split("`")[1].removeprefix("ottla"))
    assert "throttle-left" not in findings(ottla, f"-t {name}", 0)


@pytest.mark.parametrize(("free_bytes", "code"), [(1 << 30, "disk-nearly-full"), (None, "folder-offline")])
def test_a_full_or_failed_disk_is_found(ottla, disk, name, monkeypatch, free_bytes, code):
    monkeypatch.setattr(disk, "free_bytes", free_bytes)
    assert code in findings(ottla, f"-t {name}", 5)


def test_a_wrongly_advertised_address_is_named_with_the_one_that_works(broker, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for port, code in ((deaf.getsockname()[1], "unreachable-address"), (broker.port, "wrong-cluster")):
            settings = {"advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}"}
            with ThreadBroker(tmp_path / code, settings) as misled:
                found = findings(Operator(f"127.0.0.1:{misled.port}"), code=5)
                assert f"127.0.0.1:{port}" in found[code]
                assert code == "wrong-cluster" or f"127.0.0.1:{misled.port}" in found[code]


def test_an_address_that_swallows_connections_is_waited_for_only_once(tmp_path):
    """As a firewall does. The client's timeout is short, so this may take some tries on a busy machine."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        settings = {"advertised.listeners": f"PLAINTEXT://127.0.0.1:{silent.getsockname()[1]}"}
        with ThreadBroker(tmp_path, settings) as misled:
            ottla = Operator(f"127.0.0.1:{misled.port}")

            def tries_of_a_diagnosis():
                result, tries = ottla("doctor --api-timeout 600ms", None), 0
                with contextlib.suppress(BlockingIOError):
                    while True:
                        silent.accept()[0].close()
                        tries += 1
                return "sends clients on to" in result.stdout and tries

            wait_until(lambda: tries_of_a_diagnosis() == 1, "a diagnosis that tries the address once")


def test_a_dead_broker_leaves_partitions_offline_weak_or_short_of_a_replica():
    with Cluster(3) as cluster:
        for name, replicas in {"alone": [3], "pair": [1, 3], "triple": [1, 2, 3]}.items():
            cluster.create_topic(name, 1, replicas)
        ottla = Operator(cluster.bootstrap_servers)
        cluster.kill(3)
        found = findings(ottla, code=5)
        assert "ottla cluster drain 3" in found["broker-down"]
        for code, place in {
            "offline-partitions": "alone",
            "under-min-isr": "pair",
            "under-replicated": "triple",
        }.items():
            assert f"({place}-0)" in found[code]
            assert "Start broker 3" in found[code]
        assert "offline-partitions" not in findings(ottla, "-t triple", 5)
        assert ottla.rows("topics list alone")[1] == ["alone", "1", "1", "-", "-"]
        cluster.cut(2)
        assert {"unreachable-address", "not-examined"} <= findings(ottla, code=5).keys()
        assert cluster.address(2) in ottla("groups list", 3).stderr

"""Each limit refuses what is past it, and leaves other clients alone."""

import asyncio
import socket
import struct

import pytest

from ottla.broker import repeated_produce
from ottla.broker.in_turn import asked_in_turn
from ottla.broker.inflation import SIDE_BY_SIDE_BYTES, Inflation
from ottla.broker.settings import parse_settings
from ottla.host.clock import Pacer
from ottla.protocol import apis
from ottla.protocol.compression import Compression
from ottla.protocol.messages.create_partitions import CreatePartitionsRequest, TopicToGrow
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from ottla.protocol.messages.describe_configs import BROKER, ConfigResource, DescribeConfigsRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.messages.offset_commit import PartitionCommit, TopicCommit
from ottla.textfiles.entry import SettingsError
from tests.support.clusters import ThreadCluster
from tests.support.transactions import find_coordinator, patiently
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, now_ms


def is_served(wire):
    try:
        return bool(wire.call(apis.METADATA, MetadataRequest([])).brokers)
    except ConnectionError:
        return False


def test_an_address_has_its_own_count_and_a_closed_connection_frees_its_place(start_broker, caplog):
    broker = start_broker({"max.connections.per.ip": 1, "max.connections.per.ip.overrides": "localhost:2"})
    first, second, third = (broker.connect() for _ in range(3))
    assert [is_served(wire) for wire in (first, second, third)] == [True, True, False]
    assert "127.0.0.1: max.connections.per.ip.overrides is reached" in caplog.text
    first.close()
    wait_until(lambda: is_served(broker.connect()), "a free place")
    try:
        others = [socket.create_connection(("127.0.0.1", broker.port), 20, ("127.0.0.2", 0)) for _ in range(2)]
    except OSError:
        pytest.skip("this machine has no 127.0.0.2")
    with others[0], others[1]:
        assert others[1].recv(1) == b""
        assert list(broker.broker.listeners._connections.values()).count("127.0.0.2") == 1


@pytest.mark.parametrize("text", ["a", "a:", ":1", "a:-1", "a:1;b:2", "a:1 b:2", "a:1 # why", '"a:1"', "a:\uff11"])
def test_a_bad_override_stops_the_start(text):
    with pytest.raises(SettingsError, match=r"max\.connections\.per\.ip\.overrides"):
        parse_settings({"max.connections.per.ip.overrides": text})


def test_no_connection_for_any_address_takes_an_override():
    with pytest.raises(SettingsError, match="no client could connect"):
        parse_settings({"max.connections.per.ip": "0"})
    assert not parse_settings({"max.connections.per.ip": "0", "max.connections.per.ip.overrides": "[::1]:5, ::2:1"})[1]


def test_full_brokers_still_reach_each_other_past_a_crowd_of_silent_clients(tmp_path):
    with ThreadCluster(tmp_path, 2, {"max.connections": 1}) as cluster:
        wires = {
            number: wait_until(lambda n=number: is_served(w := cluster[n].connect()) and w, "room") for number in (1, 2)
        }
        for broker in cluster.running:
            for _ in range(40):
                broker.connect()
            assert not is_served(broker.connect())
        wires[1].create_topic("t")
        leader = wires[wires[1].describe_topic("t").partitions[0].leader_id]
        assert leader.produce("t", batch_of(b"copied"), timeout_ms=15_000).error_code == 0


def test_a_request_of_too_many_bytes_or_elements_closes_its_connection(start_broker, caplog):
    broker = start_broker({"socket.request.max.bytes": 1000, "socket.request.max.elements": 10})
    bystander, large, many = (broker.connect() for _ in range(3))
    large.socket.sendall(struct.pack(">i", 1001))
    assert len(many.call(apis.METADATA, MetadataRequest([WantedTopic(name="t")] * 10, False)).topics) == 1
    many.send(apis.METADATA, MetadataRequest([WantedTopic(name="t")] * 11, False))
    assert (large.is_closed_by_broker(), many.is_closed_by_broker(), is_served(bystander)) == (True, True, True)
    assert "claims 11 elements" in caplog.text


def test_a_request_may_have_more_elements_as_the_cluster_grows(start_broker):
    wire = start_broker({"socket.request.max.elements": 10}).connect()
    created = wire.call(apis.CREATE_TOPICS, CreateTopicsRequest([NewTopic(f"t{n}", 1, 1) for n in range(40)]))
    assert not any(topic.error_code for topic in created.topics)
    assert wire.call(apis.METADATA, MetadataRequest([WantedTopic(name="t0")] * 130, False)).topics
    wire.send(apis.METADATA, MetadataRequest([WantedTopic(name="t0")] * 131, False))
    assert wire.is_closed_by_broker()


def test_topics_created_together_are_each_told_their_own_settings(wire):
    wanted = [NewTopic(name, 1, 1, configs=[NewTopicConfig("retention.ms", name[1:])]) for name in ("a5", "b7", "c5")]
    created = wire.call(apis.CREATE_TOPICS, CreateTopicsRequest(wanted)).topics
    assert [one.value for topic in created for one in topic.configs if one.name == "retention.ms"] == ["5", "7", "5"]


def test_other_clients_get_turns_while_many_groups_are_described(broker):
    services, turns = broker.broker.services, []

    def ask(group):
        broker.clock.skip(Pacer.SLICE_MS)
        asyncio.get_running_loop().call_soon(turns.append, group)
        return len(turns)

    assert broker.on_loop(lambda: asked_in_turn(services, ask, "abc")) == [0, 1, 2]


def test_a_million_elements_are_refused_before_one_is_built(wire, caplog):
    body = struct.pack(">hhihi", 3, 1, 1, -1, 1_000_000) + b"\0\1t" * 1_000_000
    wire.socket.sendall(len(body).to_bytes(4) + body)
    assert wire.is_closed_by_broker()
    assert "claims 1000000 elements" in caplog.text


def test_partitions_past_the_limit_are_refused_however_they_are_asked_for(start_broker):
    wire = start_broker({"max.partitions": 3, "offsets.topic.num.partitions": 4}).connect()
    find_coordinator(wire, "g", 0)  # The internal topics do not count.
    request = CreateTopicsRequest([NewTopic(name, count, 1) for name, count in {"a": 2, "b": 2, "c": 1}.items()])
    results = wire.call(apis.CREATE_TOPICS, request).topics
    assert [result.error_code for result in results] == [0, 44, 0]
    assert "max.partitions" in results[1].error_message
    assert wire.call(apis.CREATE_PARTITIONS, CreatePartitionsRequest([TopicToGrow("a", 3)])).results[0].error_code == 44
    assert wire.call(apis.METADATA, MetadataRequest([WantedTopic(name="d")])).topics[0].error_code == 3
    assert wire.describe_topic("d").partitions == []


def test_a_full_group_takes_no_member(start_broker):
    sizes = {"group.max.size": 1, "group.consumer.max.size": 1, "offsets.topic.num.partitions": 1}
    find_coordinator(wire := start_broker(sizes).connect(), "g", 0)
    classic = JoinGroupRequest("g", 60_000, 60_000, protocol_type="x", protocols=[OfferedProtocol("p", b"")])
    assert patiently(lambda: wire.call(apis.JOIN_GROUP, classic, 3)).error_code == 0
    assert wire.call(apis.JOIN_GROUP, classic, 3).error_code == 81
    api, joining = apis.CONSUMER_GROUP_HEARTBEAT, {"subscribed_topic_names": ["t"], "topic_partitions": []}
    requests = [api.request("h", member, 0, rebalance_timeout_ms=9000, **joining) for member in "ab"]
    assert [wire.call(api, request).error_code for request in requests] == [0, 81]


def test_a_fetch_past_the_last_session_is_served_without_one(start_broker):
    (wire := start_broker({"max.incremental.fetch.session.cache.slots": 1}).connect()).create_topic("t")
    wire.produce("t", batch_of(b"a"))
    (request := fetch_request("t", 0)).session_epoch = 0
    first, second = (wire.call(apis.FETCH, request, 12) for _ in range(2))
    assert (bool(first.session_id), second.session_id, second.responses) == (True, 0, first.responses)


def test_a_batch_that_inflates_too_far_is_refused(start_broker):
    (wire := start_broker({"max.decompressed.batch.bytes": 100_000}).connect()).create_topic("t")
    results = [wire.produce("t", batch_of(bytes(size), codec=Compression.GZIP)) for size in (100_001, 99_000)]
    assert [(bool(result.error_code), result.base_offset) for result in results] == [(True, -1), (False, 0)]


def test_a_small_request_cannot_have_the_same_settings_described_over_and_over(wire):
    request = DescribeConfigsRequest([ConfigResource(BROKER, "1")] * 1000, True, True)
    results = wire.call(apis.DESCRIBE_CONFIGS, request).results
    assert [(result.error_code, bool(result.configs)) for result in results] == [(0, True)] * 2 + [(42, False)] * 998


def test_a_partition_forgets_the_producer_silent_longest_also_after_a_restart(start_broker):
    broker = start_broker({"max.producers.per.partition": 2})
    broker.connect().create_topic("t")
    for producer_ids in ([1, 2, 3], [4]):
        wire = broker.restart().connect()
        for producer_id in producer_ids:
            batch = batch_of(b"a", producer_id=producer_id, producer_epoch=0, base_sequence=0)
            assert wire.produce("t", batch).error_code == 0
        assert [one for one, _ in broker.partition("t").log.producers.items()] == [producer_id - 1, producer_id]


def test_names_that_collide_are_found_within_one_request(wire):
    request = CreateTopicsRequest([NewTopic(name, 1, 1) for name in ("a.b", "a_b", "a-b")], validate_only=True)
    assert [result.error_code for result in wire.call(apis.CREATE_TOPICS, request).topics] == [0, 17, 0]


def test_groups_past_the_limit_are_refused_until_one_is_deleted(start_broker):
    find_coordinator(wire := start_broker({"max.groups": 1, "offsets.topic.num.partitions": 2}).connect(), "g", 0)
    wire.create_topic("t")

    def commit(group):
        request = apis.OFFSET_COMMIT.request(group, topics=[TopicCommit("t", partitions=[PartitionCommit(0, 5)])])
        return patiently(lambda: wire.call(apis.OFFSET_COMMIT, request, 8).topics[0].partitions[0]).error_code

    assert [commit(group) for group in "ghg"] == [0, 44, 0]
    classic = JoinGroupRequest("h", 60_000, 60_000, protocol_type="x", protocols=[OfferedProtocol("p", b"")])
    api, joining = apis.CONSUMER_GROUP_HEARTBEAT, {"subscribed_topic_names": ["t"], "topic_partitions": []}
    assert wire.call(apis.JOIN_GROUP, classic, 3).error_code == 44
    assert "max.groups" in wire.call(api, api.request("h", "a", 0, rebalance_timeout_ms=9000, **joining)).error_message
    wire.call(apis.DELETE_GROUPS, apis.DELETE_GROUPS.request(["g"]))
    assert commit("h") == 0


def test_transactional_ids_past_the_limit_are_refused_and_known_ones_go_on(start_broker):
    wire = start_broker({"max.transactional.ids": 1, "transaction.state.log.num.partitions": 2}).connect()
    find_coordinator(wire, "a", 1)
    api = apis.INIT_PRODUCER_ID
    answers = [patiently(lambda name=name: wire.call(api, api.request(name, 60_000))) for name in ("a", "b", "a", None)]
    assert [answer.error_code for answer in answers] == [0, 44, 0, 0]


def test_large_batches_are_inflated_one_at_a_time(broker, wire):
    class CountingWorkers:
        running = most = 0

        async def run(self, work, batch, rules, now_ms, *bound):
            self.running += not bound
            self.most = max(self.most, self.running)
            await asyncio.sleep(0)
            self.running -= not bound
            return work(batch, rules, now_ms, *bound)

    wire.create_topic("t")
    batch, rules = batch_of(bytes(SIDE_BY_SIDE_BYTES), codec=Compression.ZSTD), broker.partition("t").config.batches
    inflation = Inflation(workers := CountingWorkers())

    async def validate_three():
        return await asyncio.gather(*(inflation.validate(memoryview(bytearray(batch)), rules, now_ms()) for _ in "abc"))

    assert ([header.record_count for _, header in broker.on_loop(validate_three)], workers.most) == ([1, 1, 1], 1)
    assert wire.produce("t", batch).error_code == 0


def test_the_produce_shortcut_is_bounded_over_all_connections(broker, wire, monkeypatch):
    monkeypatch.setattr(repeated_produce, "_MAX_SHAPES_IN_ALL", 3)
    wire.create_topic("t", 5)
    for one in (wire, other := broker.connect()):
        assert not any(one.produce("t", batch_of(b"a"), index).error_code for index in range(5))
    shapes = broker.broker.services.produce_shapes
    assert len(shapes) == 3 + 1
    wire.close()
    other.close()
    wait_until(lambda: not shapes, "the shapes to go with their connections")

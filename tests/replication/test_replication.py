"""Leaders and followers, on three real brokers."""

import asyncio
import shutil

import pytest

from ottla.broker.handlers import fetch
from ottla.broker.services import Call
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ReplicaState
from ottla.protocol.messages.list_offsets import EARLIEST
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.replication.journal import Journal, latest_values
from tests.support.disks import SwitchedDisk
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request


def stored(cluster, broker_id, topic="t"):
    return b"".join(path.read_bytes() for path in sorted((cluster[broker_id].data_dir / f"{topic}-0").glob("*.log")))


def values(cluster, topic="t"):
    """Once the leader's high watermark has caught up with its log."""
    leader = cluster.leader(topic)
    log = leader.partition(topic).log
    wait_until(lambda: log.high_watermark == log.end_offset, "all to be committed")
    return [record.value for record in leader.connect().read_all(topic, offset=log.start_offset)]


@pytest.fixture
def disks():
    """A follower whose disk is full stops copying."""
    return {broker_id: SwitchedDisk() for broker_id in (1, 2, 3)}


@pytest.fixture
def slowable(start_cluster, disks):
    cluster = start_cluster(disks=disks)
    cluster.create_topic("t", [1, 2, 3])
    assert cluster[1].connect().produce("t", batch_of(b"first")).error_code == 0
    return cluster


def test_an_acknowledged_batch_is_on_every_replica_byte_for_byte(cluster):
    wire = cluster[1].connect()
    for number in range(20):
        assert wire.produce("t", batch_of(b"x" * 10_000 * number)).base_offset == number
    assert stored(cluster, 1) == stored(cluster, 2) == stored(cluster, 3)
    wait_until(lambda: cluster[3].partition("t").high_watermark == 20, "the follower to learn the high watermark")


def test_a_new_topic_works_at_once_through_any_broker(cluster):
    wires = {broker_id: cluster[broker_id].connect() for broker_id in (1, 2, 3)}
    for number in range(9):
        leader = number % 3 + 1
        cluster.create_topic(f"new{number}", [leader, leader % 3 + 1])
        assert wires[leader].produce(f"new{number}", batch_of(b"a")).error_code == 0
        assert [wire.describe_topic(f"new{number}").partitions[0].leader_id for wire in wires.values()] == [leader] * 3


def test_a_follower_serves_no_client_and_a_leader_no_stranger(cluster):
    follower = cluster[2].connect()
    answers = [follower.produce("t", batch_of(b"a")), follower.fetch("t", 0), follower.list_offset("t")]
    assert [answer.error_code for answer in answers] == [ErrorCode.NOT_LEADER_OR_FOLLOWER] * 3
    request = fetch_request("t", 0)
    request.topics[0].topic_id, request.replica_state = cluster.image.topics["t"].topic_id, ReplicaState(9, 1)
    assert cluster[1].connect().call(apis.FETCH, request).responses[0].partitions[0].error_code == 6


def test_a_record_is_neither_acknowledged_nor_shown_until_the_whole_isr_has_it(slowable, disks):
    disks[3].is_full = True
    writer, reader = slowable[1].connect(), slowable[1].connect()
    assert writer.produce("t", batch_of(b"timed out"), timeout_ms=50).error_code == ErrorCode.REQUEST_TIMED_OUT
    assert writer.produce("t", batch_of(b"leader only"), acks=1).base_offset == 2
    writer.send(apis.PRODUCE, produce_request("t", batch_of(b"waiting")), 12)
    wait_until(lambda: slowable[2].partition("t").log.end_offset == 4, "the other follower to copy")
    assert (writer.has_reply(), reader.list_offset("t").offset, reader.fetch("t", 1).records) == (False, 1, b"")
    disks[3].is_full = False
    assert writer.receive().responses[0].partition_responses[0].base_offset == 3


def test_a_lagging_follower_leaves_the_isr_and_comes_back(slowable, disks):
    leader, partition = slowable[1], slowable[1].partition("t")

    def has_given_up():
        if partition.leadership.proposal is not None or 3 not in partition.state.isr:
            return True
        leader.clock.skip(leader.broker.services.replicas.context.config.max_lag_ms + 1)
        return False

    disks[3].is_full = True
    wire = leader.connect()
    wire.send(apis.PRODUCE, produce_request("t", batch_of(b"a"), timeout_ms=3_600_000), 12)
    wait_until(lambda: partition.leadership.followers_holding(2) == [2], "the other follower to copy")
    wait_until(lambda: leader.on_loop(has_given_up), "the leader to stop waiting")
    assert wire.receive().responses[0].partition_responses[0].error_code == 0
    assert leader.on_loop(lambda: partition.state.isr) == (1, 2)

    disks[3].is_full = False
    slowable.wait_for_isr("t", [1, 2, 3])
    assert stored(slowable, 3) == stored(slowable, 1)


def test_below_the_minimum_acks_all_is_refused_and_acks_1_stays_unseen(slowable, disks):
    slowable[3].stop()
    disks[2].is_full = True
    wire, waiting = slowable[1].connect(), slowable[1].connect()
    waiting.send(apis.PRODUCE, produce_request("t", batch_of(b"in doubt")), 12)
    wait_until(lambda: slowable[1].partition("t").log.end_offset == 2, "the append")
    slowable[2].stop()
    assert waiting.receive().responses[0].partition_responses[0].error_code == 20
    assert wire.produce("t", batch_of(b"refused")).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
    assert wire.produce("t", batch_of(b"unseen"), acks=1).base_offset == 2
    assert (wire.list_offset("t").offset, slowable.state("t").eligible) == (1, (2,))
    slowable.start(3)
    assert values(slowable) == [b"first", b"in doubt", b"unseen"]


def test_a_coordinator_that_is_loading_waits_through_a_small_isr_and_does_not_back_off(slowable, disks):
    async def replay(log):
        return (await latest_values(log))[b""]

    slowable[3].stop()
    disks[2].is_full = True
    slowable[1].connect().produce("t", batch_of(b"uncommitted"), acks=1)
    journal = slowable[1].on_loop(lambda: Journal(slowable[1].partition("t"), 60_000))
    loading = slowable[1].on_loop(lambda: asyncio.ensure_future(journal.load(slowable[1].clock, replay)))
    slowable[2].stop()
    slowable.wait_for_isr("t", [1])
    assert slowable[1].on_loop(lambda: journal.status) == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    slowable.start(3)
    wait_until(loading.done, "the load")
    assert loading.result() == b"uncommitted"


def test_a_stopping_leader_hands_over_first_and_a_retry_is_not_stored_twice(cluster):
    def write(wire):
        return wire.produce("t", batch_of(b"once", producer_id=5, producer_epoch=0, base_sequence=0))

    assert write(cluster[1].connect()).base_offset == 0
    cluster[1].stop()
    wire = cluster[2].connect()
    metadata = wire.call(apis.METADATA, MetadataRequest(None))
    (partition,) = metadata.topics[0].partitions
    assert [broker.node_id for broker in metadata.brokers] == [2, 3]
    assert metadata.controller_id in (2, 3)
    assert (partition.leader_id, partition.leader_epoch, partition.isr_nodes, partition.offline_replicas) == (
        2,
        1,
        [2, 3],
        [1],
    )
    assert (write(wire).base_offset, values(cluster)) == (0, [b"once"])


def test_follower_drops_records_of_a_lost_epoch(slowable, disks):
    disks[2].is_full = disks[3].is_full = True
    assert slowable[1].connect().produce("t", batch_of(b"lost", b"too"), acks=1).error_code == 0
    slowable[1].stop()
    disks[2].is_full = disks[3].is_full = False
    assert slowable[2].connect().produce("t", batch_of(b"kept")).base_offset == 1
    slowable.start(1)
    slowable.wait_for_isr("t", [1, 2, 3])
    assert stored(slowable, 1) == stored(slowable, 2)
    assert values(slowable) == [b"first", b"kept"]


def test_a_follower_is_counted_though_its_fetch_was_first_looked_at_before_the_leader_led(slowable, disks):
    slowable.create_topic("idle", [1, 2, 3])
    slowable[1].connect().produce("t", batch_of(b"cold"))
    slowable[3].stop()
    slowable.wait_for_isr("idle", [1, 2])
    idle, services = slowable[1].partition("idle"), slowable[1].broker.services
    topics = [FetchTopic("", slowable.image.topics[name].topic_id, [FetchPartition(0)]) for name in ("idle", "t")]
    request = FetchRequest(replica_state=ReplicaState(3, 10**6), topics=topics)

    async def fetch_and_then_lead():
        leadership, idle.leadership, disks[1].is_cold = idle.leadership, None, True
        answer = fetch.handle(services, Call(18, "", "PLAINTEXT", "", ""), request)
        idle.leadership = leadership
        return await answer

    assert [topic.partitions[0].error_code for topic in slowable[1].on_loop(fetch_and_then_lead).responses] == [0, 0]
    assert idle.leadership._followers[3].broker_epoch == 10**6


def test_a_follower_is_told_the_high_watermark_again_after_it_has_truncated(cluster):
    wire, topic_id = cluster[1].connect(), cluster.image.topics["t"].topic_id
    wire.produce("t", batch_of(b"a"))
    cluster[3].stop()

    def fetch_as_follower(offset, session_id, session_epoch):
        topics = [FetchTopic("", topic_id, [FetchPartition(0, fetch_offset=offset, last_fetched_epoch=0)])]
        request = FetchRequest(replica_state=ReplicaState(3, 1), topics=topics)
        request.session_id, request.session_epoch = session_id, session_epoch
        return wire.call(apis.FETCH, request)

    ahead = fetch_as_follower(2, 0, 0)
    assert ahead.responses[0].partitions[0].diverging_epoch.end_offset == 1
    truncated = fetch_as_follower(1, ahead.session_id, 1)
    assert [result.high_watermark for topic in truncated.responses for result in topic.partitions] == [1]


def test_a_new_leader_names_no_latest_offset_until_it_has_caught_up(slowable, disks):
    disks[3].is_full = True
    slowable[1].connect().produce("t", batch_of(b"second"), acks=1)
    wait_until(lambda: slowable[2].partition("t").log.end_offset == 2, "the next leader to copy")
    slowable[1].stop()
    wire = slowable[2].connect()
    assert [wire.list_offset("t", version=version).error_code for version in (5, 4)] == [78, 5]
    assert wire.list_offset("t", EARLIEST).offset == 0
    disks[3].is_full = False
    wait_until(lambda: wire.list_offset("t").offset == 2, "the high watermark")


def test_a_follower_behind_the_log_start_begins_again_there(start_cluster):
    cluster = start_cluster(settings={"log.retention.check.interval.ms": 20})
    cluster.create_topic("t", [1, 2, 3], configs={"segment.bytes": 1 << 20, "retention.bytes": 1})
    wire = cluster[1].connect()
    wire.produce("t", batch_of(b"old"))
    cluster[3].stop()
    for _ in range(3):
        wire.produce("t", batch_of(bytes(700_000)))
    wait_until(lambda: wire.list_offset("t", EARLIEST).offset == 3, "retention")
    cluster.start(3)
    cluster.wait_for_isr("t", [1, 2, 3])
    assert (cluster[3].partition("t").log.start_offset, stored(cluster, 3)) == (3, stored(cluster, 1))


def test_a_new_follower_copies_a_log_that_starts_inside_a_batch(cluster):
    wire = cluster[1].connect()
    assert wire.produce("t", batch_of(b"a", b"b", b"c")).error_code == 0
    deleted = wire.call(apis.DELETE_RECORDS, DeleteRecordsRequest([TopicCut("t", [PartitionCut(0, 1)])], 30_000))
    assert deleted.topics[0].partitions[0].low_watermark == 1
    cluster[3].stop()
    cluster.wait_for_isr("t", [1, 2])
    shutil.rmtree(cluster[3].data_dir / "t-0")
    cluster.start(3)
    cluster.wait_for_isr("t", [1, 2, 3])
    assert wire.produce("t", batch_of(b"d")).base_offset == 3
    assert (cluster[3].partition("t").log.start_offset, stored(cluster, 3)) == (1, stored(cluster, 1))


@pytest.mark.parametrize("lost", ["", "t-0"])
def test_a_replica_that_stopped_last_but_lost_its_data_does_not_lead(cluster, lost):
    cluster[1].connect().produce("t", batch_of(b"a"))
    for broker_id in (3, 2, 1):
        cluster[broker_id].stop()
    shutil.rmtree(cluster[1].data_dir / lost)
    assert cluster.start(1).connect().describe_topic("t").partitions[0].leader_id == -1
    cluster.start(2)
    cluster.wait_for_isr("t", [1, 2])
    assert (cluster.state("t").leader, values(cluster), stored(cluster, 1)) == (2, [b"a"], stored(cluster, 2))


def test_a_damaged_replica_keeps_its_folder_aside_and_fetches_again(cluster):
    cluster[1].connect().produce("t", batch_of(b"precious"))
    for broker_id in (3, 2, 1):
        cluster[broker_id].stop()
    (segment,) = (cluster[1].data_dir / "t-0").glob("*.log")
    segment.write_bytes(damaged := segment.read_bytes().replace(b"precious", b"precoius"))
    cluster.start(1)
    cluster.wait_for(lambda image: 1 in image.topics["t"].partitions[0].last_known, "the resignation")
    assert segment.read_bytes() == damaged  # It may yet be the best copy there is.
    cluster.start(2)
    cluster.wait_for_isr("t", [1, 2])
    assert (values(cluster), stored(cluster, 1)) == ([b"precious"], stored(cluster, 2))
    assert [path.read_bytes() for path in cluster[1].data_dir.glob("*.stray/*.log")] == [damaged]


@pytest.mark.parametrize(("is_allowed", "leader"), [("false", -1), ("true", 3)])
def test_a_replica_that_was_out_of_sync_leads_only_by_unclean_election(start_cluster, is_allowed, leader):
    cluster = start_cluster()
    cluster.create_topic("t", [1, 2, 3], configs={"unclean.leader.election.enable": is_allowed})
    for broker_id in (3, 2, 1):
        cluster[broker_id].stop()
    cluster.start(3)
    cluster.wait_for(lambda image: not image.is_active(1), "the last broker to be fenced")
    assert cluster.state("t").leader == leader


def test_leadership_returns_to_the_preferred_replica(start_cluster):
    cluster = start_cluster(settings={"leader.imbalance.check.interval.seconds": 1})
    cluster.create_topic("t", [1, 2, 3])
    cluster[1].stop()
    assert cluster.state("t").leader == 2
    cluster.start(1)
    cluster.wait_for(lambda image: image.topics["t"].partitions[0].leader == 1, "broker 1 to lead again")


def test_with_flush_messages_1_an_acknowledgement_waits_for_each_followers_flush(start_cluster, disks):
    cluster = start_cluster(disks=disks)
    cluster.create_topic("t", [1, 2, 3], configs={"flush.messages": 1})
    disks[3].may_sync.clear()
    wire = cluster[1].connect()
    wire.send(apis.PRODUCE, produce_request("t", batch_of(b"a")), 12)
    wait_until(lambda: disks[3].syncs_begun, "the follower's flush")
    assert cluster[1].connect().produce("t", batch_of(b"b"), timeout_ms=200).error_code == ErrorCode.REQUEST_TIMED_OUT
    assert not wire.has_reply()
    disks[3].may_sync.set()
    assert wire.receive().responses[0].partition_responses[0].error_code == 0


def test_what_was_committed_is_shown_after_a_restart_before_any_follower_is_back(cluster):
    cluster[1].connect().produce("t", batch_of(b"a"))
    for broker_id in (3, 2, 1):
        cluster[broker_id].stop()
    assert [record.value for record in cluster.start(1).connect().read_all("t")] == [b"a"]

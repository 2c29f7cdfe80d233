"""What needs a clock to move, a broker to stop or a moment to be caught."""

import asyncio
from random import Random

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from tests.support.brokers import ThreadBroker
from tests.support.clusters import ThreadCluster
from tests.support.transactions import Transactor, committed_values, fetch_committed, patiently
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, values_in

SMALL = {"transaction.state.log.num.partitions": 1, "offsets.topic.num.partitions": 1}
DAY_MS = 86_400_000


@pytest.fixture
def broker(tmp_path):
    with ThreadBroker(tmp_path, SMALL) as broker:
        broker.connect().create_topic("t", 2)
        yield broker


def started(broker, name="id", flow=2):
    producer = Transactor(broker.connect(), name, flow)
    assert producer.init() == 0
    return producer


def hold_questions(broker):
    """Delays the coordinator's answers on their way to the leader, until the returned function is called."""
    admission, answered, release = broker.broker.services.transactions.admission, [], asyncio.Event()
    ask = admission._ask

    async def slowly(*question):
        answered.append(await ask(*question))
        await release.wait()
        return answered[-1]

    admission._ask, admission._add_at_once = slowly, lambda *_: False
    return answered, lambda: broker.on_loop(release.set)


def test_a_write_that_its_marker_overtakes_is_refused_and_leaves_nothing_open(broker):
    producer, writer = started(broker, flow=1), broker.connect()
    producer.add("t", 0)
    answered, release = hold_questions(broker)
    writer.send(apis.PRODUCE, producer.request("t", producer.batch("t", b"late")), 10)
    wait_until(lambda: answered, "the coordinator to allow the write")
    assert producer.end(False) == 0
    release()
    assert writer.receive().responses[0].partition_responses[0].error_code == ErrorCode.INVALID_TXN_STATE
    fetched = fetch_committed(writer, "t")
    assert fetched.last_stable_offset == fetched.high_watermark == 1


def test_a_producers_second_batch_does_not_get_in_before_its_refused_first(broker):
    producer = started(broker, flow=1)
    producer.wire.produce("t", batch_of(b"another's"))
    first, second = producer.batch("t", b"first"), producer.batch("t", b"second")
    assert producer.send("t", first) == ErrorCode.INVALID_TXN_STATE
    producer.add("t", 0)
    assert [producer.send("t", batch) for batch in (second, first, second)] == [45, 0, 0]


def test_a_commit_wakes_a_parked_read_committed_fetch(broker):
    producer, reader = started(broker), broker.connect()
    request = fetch_request("t", 0, max_wait_ms=20_000)
    request.isolation_level = 1
    reader.send(apis.FETCH, request, 12)
    producer.write("t", b"record")
    assert not reader.has_reply()
    producer.end(True)
    assert values_in(reader.receive().responses[0].partitions[0].records)[0] == b"record"


def test_an_open_transaction_outlives_a_restart_and_its_timeout_runs_on(broker):
    kept, abandoned = started(broker, "kept"), started(broker, "abandoned")
    assert (abandoned.write("t", b"abandoned"), kept.write("t", b"kept"), kept.commit_offset("g", "t", 7)) == (0, 0, 0)
    kept.wire = abandoned.wire = wire = broker.restart().connect()
    assert kept.committed_offset("g", "t", require_stable=True) == (-1, ErrorCode.UNSTABLE_OFFSET_COMMIT)
    assert (kept.end(True), kept.committed_offset("g", "t"), committed_values(wire, "t")) == (0, (7, 0), [])
    broker.skip_clock(abandoned.timeout_ms)
    wait_until(lambda: committed_values(wire, "t") == [b"kept"], "the timeout")


def test_a_transaction_in_a_deleted_topic_still_ends(broker):
    producer = started(broker)
    producer.write("t", b"record")
    producer.wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5)
    assert (producer.end(True), producer.describe().transaction_state) == (0, "CompleteCommit")


def test_an_idle_id_and_its_producers_state_expire_for_good(broker):
    producer = started(broker)
    producer.write("t", b"record")
    producer.end(True)
    broker.skip_clock(8 * DAY_MS)
    wait_until(lambda: not len(broker.partition("t").log.producers), "the producer's state to expire")
    producer.wire = broker.connect()
    wait_until(lambda: producer.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND, "the id to expire")
    producer.wire, old = broker.restart().connect(), producer.identity
    assert producer.write("t", b"late") == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert producer.init(old) == 0
    assert producer.identity.producer_id > old.producer_id


@pytest.mark.parametrize("seed", range(3))
def test_the_last_offset_in_the_log_that_is_committed_counts_also_after_a_restart(broker, seed):
    random, producers = Random(seed), [started(broker, name) for name in "abc"]
    committed, undecided = -1, {}  # Offsets rise with their place in the log.
    for offset in range(40):
        producer, choice = random.choice(producers), random.random()
        if choice < 0.4:
            assert producer.commit_offset("g", "t", offset) == 0
            undecided[producer] = offset
        elif choice < 0.5:
            commit = OffsetCommitRequest("g", topics=[TopicCommit("t", partitions=[PartitionCommit(0, offset)])])
            patiently(lambda p=producer, c=commit: p.call(apis.OFFSET_COMMIT, c, 9, key="g").topics[0].partitions[0])
            committed = offset
        elif choice < 0.57:
            broker.restart()
            for one in producers:
                one.wire = broker.connect()
        elif producer in undecided:
            commits, pending = random.random() < 0.7, undecided.pop(producer)
            assert producer.end(commits) == 0
            committed = max(committed, pending) if commits else committed
        assert producer.committed_offset("g", "t") == (committed, 0)
        assert bool(producer.committed_offset("g", "t", require_stable=True)[1]) == bool(undecided)


@pytest.mark.parametrize("flow", [1, 2])
def test_a_new_coordinator_finishes_what_the_old_one_decided(tmp_path, flow):
    with ThreadCluster(tmp_path, settings=SMALL) as cluster:
        producer = started(cluster[1], flow=flow)
        old = cluster.state("__transaction_state").leader
        leader, other = (broker_id for broker_id in cluster.brokers if broker_id != old)
        cluster.create_topic("t", [leader, other, old])
        producer.wire = wire = cluster[leader].connect()
        assert (producer.write("t", b"record"), producer.commit_offset("g", "t", 7)) == (0, 0)
        cluster[old].broker.services.transactions._courier.deliver = lambda *_: asyncio.Event().wait()
        before = producer.identity
        assert producer.call(apis.END_TXN, EndTxnRequest("id", *before, True), 3 + flow).error_code == 0
        assert committed_values(wire, "t") == []
        cluster[old].stop()
        wait_until(lambda: committed_values(wire, "t") == [b"record"], "the markers")
        assert producer.end(True) == 0  # A retry, whose answer the new coordinator has from the log.
        assert producer.identity == Identity(before.producer_id, before.epoch + flow - 1)
        assert producer.committed_offset("g", "t", require_stable=True) == (7, 0)


def test_deleted_records_are_gone_from_every_replica_by_the_answer(tmp_path):
    with ThreadCluster(tmp_path) as cluster:
        cluster.create_topic("t", [1, 2, 3])
        wire = cluster[1].connect()
        wire.produce("t", batch_of(b"a", b"b", b"c"))
        request = DeleteRecordsRequest([TopicCut("t", [PartitionCut(0, 2)])], 20_000)
        (result,) = wire.call(apis.DELETE_RECORDS, request).topics[0].partitions
        assert (result.error_code, result.low_watermark) == (0, 2)
        assert [broker.partition("t").log.start_offset for broker in cluster.running] == [2, 2, 2]

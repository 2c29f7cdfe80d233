"""A broker that serves transactions without waiting answers and writes as one that has to wait for everything."""

from random import Random

import pytest

from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, read_records, split_batches
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.produce import ProducePartition
from ottla.protocol.transactions_topic import decode_key, decode_value
from ottla.transactions import shard
from ottla.transactions.state import Status, from_value
from tests.support.brokers import ThreadBroker
from tests.support.transactions import Transactor, committed_values
from tests.support.waiting import wait_until
from tests.support.wire import fetch_request

ONE_SHARD = {"transaction.state.log.num.partitions": 1}
COMPLETE = (Status.COMPLETE_COMMIT, Status.COMPLETE_ABORT)


def stored(broker, topic, index=0):
    """Each record, without its times."""
    data = broker.connect().call(apis.FETCH, fetch_request(topic, 0, index), 12).responses[0].partitions[0].records
    for header, batch in split_batches(data):
        for record in read_records(batch, header):
            if topic == TRANSACTIONS_TOPIC:
                state = from_value(decode_value(record.value))
                yield decode_key(record.key), state.producer, state.previous, state.status, state.partitions
            else:
                yield header.producer_id, header.producer_epoch, header.attributes & CONTROL, record.key, record.value


def write_to_all(producer, indexes, value):
    """In one request, whether or not the partitions have been added."""
    request = producer.request("t", b"")
    batches = [ProducePartition(index, producer.batch("t", value, index=index)) for index in indexes]
    request.topic_data[0].partition_data = batches
    response = producer.wire.call(apis.PRODUCE, request, 12 if producer.flow == 2 else 10)
    return [(one.error_code, one.base_offset) for one in response.responses[0].partition_responses]


def story(broker, seed):
    random, answers = Random(seed), []
    broker.connect().create_topic("t", 3)
    producers = [Transactor(broker.connect(), name, flow) for name, flow in (("a", 1), ("b", 2), ("c", 2))]
    for producer in producers:
        assert producer.init() == 0
    for step in range(60):
        producer, indexes = random.choice(producers), random.sample(range(3), random.randint(1, 3))
        if (choice := random.random()) < 0.6:
            if producer.flow == 1 and random.random() < 0.8:
                answers.append(producer.add("t", *indexes))
            answers.append(write_to_all(producer, indexes, b"%d" % step))
        else:
            answers.append(producer.end(random.random() < 0.7) if choice < 0.93 else producer.init())
    logs = [list(stored(broker, "t", index)) for index in range(3)]
    broker.restart()
    states = list(stored(broker, TRANSACTIONS_TOPIC))
    # A completion that the id's next record replaces need not be written.
    return answers, logs, [one for one in states if one[3] not in COMPLETE], {one[0]: one for one in states}


@pytest.mark.parametrize("seed", range(2))
def test_the_answers_and_the_logs_are_the_same(tmp_path, seed):
    with (
        ThreadBroker(tmp_path / "prompt", ONE_SHARD) as prompt,
        ThreadBroker(tmp_path / "flushing", ONE_SHARD | {"log.flush.interval.messages": 1}) as flushing,
    ):
        assert story(prompt, seed) == story(flushing, seed)
        assert prompt.partition(TRANSACTIONS_TOPIC).commits_at_once
        assert not flushing.partition(TRANSACTIONS_TOPIC).commits_at_once


@pytest.mark.parametrize("flow", [1, 2])
def test_a_whole_transaction_starts_no_task(tmp_path, monkeypatch, flow):
    with ThreadBroker(tmp_path, ONE_SHARD) as broker:
        broker.connect().create_topic("t", 3)
        producer, tasks, spawned = Transactor(broker.connect(), "id", flow), broker.broker.services.tasks, []
        assert producer.init() == 0
        spawn = tasks.spawn
        monkeypatch.setattr(tasks, "spawn", lambda work: spawned.append(work) or spawn(work))
        producer.call = producer.wire.call  # There is no coordinator to find.
        producer.wait_until_finished = lambda: None
        assert (producer.write("t", b"first"), producer.write("t", b"second"), producer.end(True)) == (0, 0, 0)
        assert spawned == []
        assert committed_values(producer.wire, "t") == [b"first", b"second"]


def statuses(broker):
    return [status for _, _, _, status, _ in stored(broker, TRANSACTIONS_TOPIC)]


def test_a_completion_is_recorded_soon(tmp_path):
    with ThreadBroker(tmp_path, ONE_SHARD) as broker:
        broker.connect().create_topic("t", 1)
        producer = Transactor(broker.connect(), "id", 1)
        assert producer.init() == 0
        for commits, status in zip((True, False), COMPLETE, strict=True):
            assert (producer.write("t", b"one"), producer.end(commits)) == (0, 0)
            wait_until(lambda status=status: statuses(broker)[-1] is status, "the completion to be recorded")


@pytest.mark.parametrize("flow", [1, 2])
@pytest.mark.parametrize("commits", [True, False])
def test_a_completion_that_was_never_recorded_is_reached_again(tmp_path, monkeypatch, flow, commits):
    monkeypatch.setattr(shard, "COMPLETION_LAG_MS", 3_600_000)
    with ThreadBroker(tmp_path, ONE_SHARD) as broker:
        broker.connect().create_topic("t", 1)
        producer = Transactor(broker.connect(), "id", flow)
        assert producer.init() == 0
        assert (producer.write("t", b"first"), producer.end(True)) == (0, 0)
        assert (producer.write("t", b"second"), producer.end(commits)) == (0, 0)
        before = producer.describe()
        broker.on_loop(lambda: setattr(broker.partition(TRANSACTIONS_TOPIC), "leadership", None))  # It writes no more.
        broker.restart()
        producer.wire = broker.connect()
        assert producer.describe() == before
        assert not set(statuses(broker)) & set(COMPLETE)
        assert (producer.write("t", b"third"), producer.end(True)) == (0, 0)
        assert committed_values(producer.wire, "t") == [b"first", *[b"second"] * commits, b"third"]


@pytest.mark.parametrize("flow", [1, 2])
@pytest.mark.parametrize("ending", ["abort", "time-out", "new instance"])
def test_the_produce_shortcut_takes_no_write_of_a_transaction_that_has_ended(tmp_path, flow, ending):
    with ThreadBroker(tmp_path, ONE_SHARD) as broker:
        broker.connect().create_topic("t", 1)
        producer = Transactor(broker.connect(), "id", flow)
        assert (producer.init(), producer.write("t", b"learnt"), producer.write("t", b"repeated")) == (0, 0, 0)
        late = producer.batch("t", b"late")
        if ending == "abort":
            assert producer.end(False) == 0
        elif ending == "time-out":
            broker.advance_clock(producer.timeout_ms + 1000)
            wait_until(lambda: producer.describe().transaction_state == "CompleteAbort", "the time-out")
        else:
            assert Transactor(broker.connect(), "id", flow).init() == 0
        end_offset = broker.partition("t").log.end_offset
        is_same_epoch = (flow, ending) == (1, "abort")
        expected = ErrorCode.INVALID_TXN_STATE if is_same_epoch else ErrorCode.INVALID_PRODUCER_EPOCH
        assert producer.send("t", late) == expected
        assert broker.partition("t").log.end_offset == end_offset

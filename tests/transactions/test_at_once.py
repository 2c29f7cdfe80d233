"""A broker that serves transactions without waiting answers and writes as one that has to wait for everything."""

from random import Random

import pytest

from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, read_records, split_batches
from ottla.protocol.messages.produce import ProducePartition
from ottla.protocol.transactions_topic import decode_key, decode_value
from ottla.transactions.state import from_value
from tests.support.brokers import ThreadBroker
from tests.support.transactions import Transactor, committed_values
from tests.support.wire import fetch_request

ONE_SHARD = {"transaction.state.log.num.partitions": 1}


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
    return answers, logs, list(stored(broker, TRANSACTIONS_TOPIC))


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

"""Transactions, in KIP-890's flow and in the older one."""

import asyncio

import pytest

from ottla import (
    Admin,
    AsyncProducer,
    Consumer,
    InvalidUse,
    OutcomeUnknown,
    Position,
    Producer,
    ProducerFenced,
    TopicPartition,
    TransactionAborted,
)
from ottla.client.producer import transaction_requests
from ottla.client.records import GroupMetadata


@pytest.fixture(autouse=True, params=["new", "older"])
def flow(request, monkeypatch):
    """Both brokers serve both flows, and announce the new one."""
    if request.param == "older":
        monkeypatch.setattr(transaction_requests, "NEW_FLOW_VERSION", 99)
    return request.param


@pytest.fixture
def producer(options, topic):
    with Producer(**options, transactional_id=topic) as producer:
        yield producer


class Reader:
    """What a transaction needs of a consumer."""

    def __init__(self, topic):
        self.member, self.at, self.rewinds = GroupMetadata(topic), {TopicPartition(topic, 0): Position(1)}, 0

    def group_metadata(self):
        return self.member

    def positions(self):
        return dict(self.at)

    def rewind(self):
        self.rewinds += 1


def write(producer, topic, *values, consumer=None, then=lambda: None):
    with producer.transaction(consumer):
        for value in values:
            producer.send(topic, value)
        then()


def committed(cluster, topic, count):
    return [record.value for record in cluster.records(topic, committed_only=True, at_least=count)]


def offset_of(bootstrap, topic):
    with Admin(bootstrap) as admin:
        return [each.offset for each in admin.list_group_offsets([topic])[topic].values()]


def test_records_and_offsets_count_only_if_their_transaction_commits(bootstrap, topic, read):
    place = TopicPartition(topic, 0)
    with Producer(bootstrap, transactional_id=topic) as producer:
        write(producer, topic, b"a", b"b", then=lambda: producer.send_offsets({place: 1}, topic))
        write(producer, topic)
        producer.begin_transaction()
        producer.send(topic, b"aborted").result()
        producer.send_offsets({place: Position(2)}, topic)
        producer.send(topic, b"perhaps never sent")
        producer.abort_transaction()
        write(producer, topic, b"c")
    assert [message.value() for message in read(3)] == [b"a", b"b", b"c"]
    assert offset_of(bootstrap, topic) == [1]


def test_a_newer_producer_fences_the_older_and_aborts_its_transaction(bootstrap, topic, read):
    with Producer(bootstrap, transactional_id=topic) as old, Producer(bootstrap, transactional_id=topic) as new:
        with pytest.raises(ProducerFenced, match="Another producer has taken the id"):
            write(old, topic, b"zombie", then=lambda: (old.flush(), new.init_transactions()))
        with pytest.raises(ProducerFenced):
            old.send(topic, b"again")
        write(new, topic, b"new")
    assert [message.value() for message in read(1)] == [b"new"]


def test_a_consumer_is_rewound_by_an_abort_and_committed_by_a_commit(bootstrap, topic, read):
    def copy(then):
        while not (records := consumer.poll(1.0)):
            pass
        write(producer, topic, *(record.value for record in records), consumer=consumer, then=then)

    with Producer(bootstrap) as plain:
        plain.send(source := f"{topic}-in", b"once")
    reading = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "group_protocol": "consumer"}
    with (
        Consumer(bootstrap, [source], group_id=topic, fetch_max_wait_ms=10, **reading) as consumer,
        Producer(bootstrap, transactional_id=topic) as producer,
    ):
        with pytest.raises(ZeroDivisionError):
            copy(lambda: producer.flush() or 1 / 0)
        copy(lambda: None)
        write(producer, topic, b"end")
    assert [message.value() for message in read(2)] == [b"once", b"end"]
    assert offset_of(bootstrap, topic) == [1]


def test_the_flow_is_the_one_that_the_broker_announces(cluster, topic, producer, flow):
    with cluster.fail_next("AddPartitionsToTxn", "COORDINATOR_LOAD_IN_PROGRESS", client_id=topic) as fault:
        write(producer, topic, b"a")
        assert fault.is_active == (flow == "new")


def test_an_exception_aborts_and_rewinds_and_the_next_block_commits_the_positions(cluster, topic, options):
    class AsyncReader(Reader):
        async def rewind(self):
            self.rewinds += 1

    async def attempt(producer, value):
        async with producer.transaction(reader):
            await (await producer.send(topic, value))
            return 1 / len(value)

    async def run():
        async with AsyncProducer(**options, transactional_id=topic) as producer:
            with pytest.raises(ZeroDivisionError):
                await attempt(producer, b"")
            await attempt(producer, b"kept")
            await attempt(producer, b"too")  # Which waits for the markers of the one before.

    reader = AsyncReader(topic)
    asyncio.run(run())
    assert (committed(cluster, topic, 2), reader.rewinds) == ([b"kept", b"too"], 1)
    assert offset_of(cluster.bootstrap_servers, topic) == [1]


def test_a_rebalance_during_the_block_aborts_it(cluster, topic, producer):
    reader = Reader(topic)
    with pytest.raises(TransactionAborted, match="rebalanced"):
        write(producer, topic, b"twice", consumer=reader, then=reader.at.clear)
    write(producer, topic, b"once")
    assert (committed(cluster, topic, 1), reader.rewinds) == ([b"once"], 1)


@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("Produce", "INVALID_RECORD"),
        ("Produce", "OUT_OF_ORDER_SEQUENCE_NUMBER"),
        ("TxnOffsetCommit", "ILLEGAL_GENERATION"),
        ("EndTxn", "TRANSACTION_ABORTABLE"),
    ],
)
def test_a_refusal_aborts_the_whole_transaction_and_the_next_one_commits(cluster, topic, producer, api, error):
    def fail():
        producer.flush()
        cluster.fail_next(api, error, client_id=topic)
        producer.send(topic, b"lost", on_delivery=lambda _: None)

    reader = Reader(topic)
    with pytest.raises(TransactionAborted, match=error):
        write(producer, topic, b"undone", consumer=reader, then=fail)
    write(producer, topic, b"next")
    assert (committed(cluster, topic, 1), reader.rewinds) == ([b"next"], 1)
    assert offset_of(cluster.bootstrap_servers, topic) == []


@pytest.mark.parametrize("api", ["InitProducerId", "Produce", "TxnOffsetCommit", "EndTxn"])
def test_a_lost_reply_changes_nothing(cluster, topic, producer, api):
    fault = cluster.drop_next_reply(api, client_id=topic)
    write(producer, topic, b"a", consumer=Reader(topic))
    write(producer, topic, b"b")
    assert not fault.is_active
    assert committed(cluster, topic, 2) == [b"a", b"b"]


def test_a_commit_that_is_refused_after_a_lost_reply_has_an_unknown_outcome(cluster, topic, producer):
    def fail():
        cluster.fail_next("EndTxn", "NOT_COORDINATOR", client_id=topic)
        cluster.fail_next("EndTxn", "PRODUCER_FENCED", client_id=topic)

    with pytest.raises(OutcomeUnknown, match="may or may not have committed"):
        write(producer, topic, b"a", then=fail)
    with pytest.raises(ProducerFenced):
        producer.begin_transaction()


def test_closing_aborts_what_is_open(cluster, topic, options):
    with Producer(**options, transactional_id=topic) as producer:
        producer.begin_transaction()
        producer.send(topic, b"open").result()
    with Producer(**options) as plain:
        plain.send(topic, b"plain")
    assert committed(cluster, topic, 1) == [b"plain"]


def test_calls_out_of_turn_are_refused(topic, options, producer):
    for call, message in [
        (lambda: producer.send(topic, b"a"), "only inside"),
        (producer.commit_transaction, "no open transaction"),
        (lambda: producer.send_offsets({}, "g"), "none is open"),
        (lambda: producer.send_offsets({"t": 1}, "g"), "offsets must give"),
        (lambda: write(producer, topic, then=producer.begin_transaction), "already open"),
        (lambda: write(producer, topic, consumer="g"), "takes an ottla consumer"),
    ]:
        with pytest.raises(InvalidUse, match=message):
            call()
    with Producer(**options) as plain, pytest.raises(InvalidUse, match="transactional_id="):
        plain.begin_transaction()

"""A request that takes the shortcut gets the reply, and leaves the log, that the long way gives."""

from random import Random

import pytest

from ottla.broker import connection
from ottla.broker.repeated_produce import RepeatedProduce
from ottla.protocol import apis
from ottla.protocol.batch import TRANSACTIONAL
from ottla.protocol.compression import Compression
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from tests.support.batches import altered, bomb
from tests.support.transactions import Transactor, committed_values
from tests.support.wire import batch_of, produce_request


@pytest.fixture
def shortcuts(monkeypatch):
    """What each attempt at the shortcut gave."""
    answers = []

    class Watched(RepeatedProduce):
        def serve(self, *given):
            answers.append(super().serve(*given))
            return answers[-1]

    monkeypatch.setattr(connection, "RepeatedProduce", Watched)
    return answers


def any_batch(random):
    value = random.randbytes(random.choice([0, 1, 58, 59, 60, 16_300, 16_320, 30_000]))
    return random.choice(
        [
            lambda: batch_of(value, timestamp=5),
            lambda: batch_of(value, b"two", timestamp=5, codec=Compression.ZSTD),
            lambda: batch_of(value, timestamp=5, producer_id=7, producer_epoch=0, base_sequence=random.randrange(4)),
            lambda: batch_of(
                b"", timestamp=5, producer_id=8, producer_epoch=0, base_sequence=0, attributes=TRANSACTIONAL
            ),
            lambda: altered(batch_of(value, timestamp=5), max_timestamp=-1),
            lambda: bytes(batch_of(value))[:-1] + b"!",
            lambda: bytes(batch_of(value)) * 2,
            lambda: bomb(Compression.LZ4, 3 << 20),
            lambda: value[:20],
        ]
    )()


@pytest.mark.parametrize("flush_messages", [1, 1000])
@pytest.mark.parametrize("version", range(7, apis.PRODUCE.max_version + 1))
def test_one_connection_is_answered_as_a_new_one_for_each_request_is(broker, shortcuts, version, flush_messages):
    random, wire = Random(version), broker.connect()
    configs = {"flush.messages": flush_messages, "max.message.bytes": 20_000}
    ids = {name: wire.create_topic(name, 2, configs) for name in ("kept", "fresh")}
    for _ in range(40):
        batch, index, acks, results = any_batch(random), random.randrange(2), random.choice([1, -1, -1]), []
        for name, topic_id in ids.items():
            request = produce_request(name, batch, index, acks)
            request.topic_data[0].topic_id = topic_id
            (topic,) = (wire if name == "kept" else broker.connect()).call(apis.PRODUCE, request, version).responses
            assert name == topic.name or topic_id == topic.topic_id
            results.append(topic.partition_responses)
        assert results[0] == results[1]
    assert [wire.read_all("kept", index) for index in (0, 1)] == [wire.read_all("fresh", index) for index in (0, 1)]
    assert sum(answer is not None for answer in shortcuts) > 10


def test_the_shortcut_gives_the_append_time_and_follows_a_topic_that_is_made_again(broker, shortcuts):
    wire = broker.connect()  # Only now, or it might be accepted before the shortcut is watched.
    wire.create_topic("t", configs={"message.timestamp.type": "LogAppendTime"})
    wire.produce("t", batch_of(b"first"))
    produced = wire.produce("t", batch_of(b"second", timestamp=5))
    assert shortcuts[-1] is not None
    assert (produced.base_offset, produced.log_append_time_ms) == (1, wire.read_all("t")[1].timestamp)
    wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5)
    assert wire.produce("t", batch_of(b"lost")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    wire.create_topic("t")
    assert [wire.produce("t", batch_of(b"again")).base_offset for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("flow", [1, 2])
def test_it_continues_a_transaction_but_neither_begins_one_nor_outlasts_it(broker, shortcuts, flow):
    producer = Transactor(broker.connect(), "id", flow)
    producer.wire.create_topic("t", 1)
    assert producer.init() == 0
    for commits in (False, True):
        assert [producer.write("t", value) for value in (b"a", b"b", b"c")] == [0, 0, 0]
        assert [answer is not None for answer in shortcuts[-3:]] == [False, True, True]
        late = producer.batch("t", b"late") if commits else None
        assert producer.end(commits) == 0
    assert producer.send("t", late) in (ErrorCode.INVALID_TXN_STATE, ErrorCode.INVALID_PRODUCER_EPOCH)
    assert committed_values(producer.wire, "t") == [b"a", b"b", b"c"]

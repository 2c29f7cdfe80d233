"""What a producer writes, on Ottla and on Apache Kafka."""

import asyncio
import os
import threading
from dataclasses import dataclass

import pytest

from ottla import Admin, AsyncProducer, InvalidUse, NotDelivered, Producer, ProducerInterceptor
from ottla.protocol.errors import ErrorCode


@dataclass
class Order:
    number: int


def create(bootstrap, topic, partitions=1, **configs):
    with Admin(bootstrap) as admin:
        admin.create_topic(topic, partitions, configs={key.replace("_", "."): value for key, value in configs.items()})


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_records_arrive_whole_and_in_order_through_a_small_buffer(bootstrap, topic, read, codec):
    headers = [("h", b"x"), ("h", None), ("é", b"")]
    with Producer(bootstrap, compression_type=codec, batch_size=300, buffer_memory=1000) as producer:
        sent = [producer.send(topic, b"v%d" % n, key=b"k", headers=headers, timestamp=1000 - n) for n in range(60)]
    assert [each.result() for each in sent] == [(topic, 0, n, 1000 - n) for n in range(60)]
    assert [(m.key(), m.value(), m.timestamp()[1], m.headers()) for m in read(60)] == [
        (b"k", b"v%d" % n, 1000 - n, headers) for n in range(60)
    ]


@pytest.mark.parametrize("options", [{"acks": 0}, {"acks": 1}, {"enable_idempotence": False}], ids=str)
def test_records_arrive_without_idempotence(bootstrap, topic, read, options):
    with Producer(bootstrap, **options, max_in_flight_requests_per_connection=1) as producer:
        producer.partitions_for(topic)
        with Admin(bootstrap) as admin:  # With acks=0, a broker that does not lead yet would drop them in silence.
            admin.list_offsets([(topic, 0)])
        sent = [producer.send(topic, b"%06d" % n * 1000) for n in range(400)]
    assert sent[-1].result().offset == (-1 if options.get("acks") == 0 else 399)
    assert [int(message.value()[:6]) for message in read(400)] == list(range(400))


def test_threads_share_a_producer_and_each_keeps_its_order(bootstrap, topic, read):
    sent = {}

    def write(name):
        for number in range(500):
            value = b"%d %d" % (name, number)
            sent[value] = producer.send(topic, value)

    with Producer(bootstrap, batch_size=500, buffer_memory=8000, linger_ms=0) as producer:
        threads = [threading.Thread(target=write, args=(name,)) for name in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    values = [message.value() for message in read(2000)]
    assert [sent[value].result().offset for value in values] == list(range(2000))
    for name in range(4):
        assert [int(value.split()[1]) for value in values if value.startswith(b"%d " % name)] == list(range(500))


def test_tasks_that_wait_for_a_topic_and_for_room_keep_their_order(bootstrap, topic):
    async def run():
        async with AsyncProducer(bootstrap, buffer_memory=2000) as producer:
            sent = await asyncio.gather(*(producer.send(topic, bytes(n % 7 * 100)) for n in range(50)))
            return [record.offset for record in await asyncio.gather(*sent)]

    assert asyncio.run(run()) == list(range(50))


def test_a_batch_that_is_too_large_is_split_and_only_a_record_that_is_fails(bootstrap, topic, read):
    create(bootstrap, topic, max_message_bytes="400")
    values = [os.urandom(1000 if n == 13 else 100) for n in range(40)]
    told = []
    with Producer(bootstrap, linger_ms=10_000, batch_size=2000, compression_type="lz4") as producer:
        sent = [producer.send(topic, value, on_delivery=told.append) for value in values]
    assert told == sent
    failure = sent.pop(13).exception()
    assert failure.__cause__.code == ErrorCode.MESSAGE_TOO_LARGE
    assert str(failure).startswith(f"a record was not written to {topic}-0: MESSAGE_TOO_LARGE.")
    assert [each.result().offset for each in sent] == list(range(39))
    assert [message.value() for message in read(39)] == values[:13] + values[14:]


def test_the_time_of_the_append_replaces_the_records_own(bootstrap, topic, read):
    create(bootstrap, topic, message_timestamp_type="LogAppendTime")
    with Producer(bootstrap) as producer:
        assert producer.send(topic, b"a", timestamp=5).result().timestamp == read(1)[0].timestamp()[1] > 5


def test_serializers_run_after_interceptors_and_leave_none_alone(bootstrap, topic, read):
    class Stamp(ProducerInterceptor):
        offsets = []

        def on_send(self, record):
            return record._replace(key=record.key.upper(), headers=[*record.headers, ("by", "stamp")])

        def on_delivery(self, delivery):
            self.offsets.append(delivery.result().offset)

    with Producer(bootstrap, key_serializer=str, value_serializer=Order, interceptors=[Stamp()]) as producer:
        producer.send(topic, Order(7), key="é", headers={"a": b"1"})
        producer.send(topic, None, key="gone")
        with pytest.raises(InvalidUse, match="value_serializer cannot take this str"):
            producer.send(topic, "no order", key="k")
    assert [(m.key().decode(), m.value(), m.headers()) for m in read(2)] == [
        ("É", b'{"number":7}', [("a", b"1"), ("by", b"stamp")]),
        ("GONE", None, [("by", b"stamp")]),
    ]
    assert Stamp.offsets == [0, 1]


def test_a_missing_topic_is_named_and_not_created_unless_allowed(bootstrap, topic):
    with Producer(bootstrap, allow_auto_create_topics=False, max_block_ms=100) as producer:
        for _ in range(300):  # Until the broker has answered within one of the waits.
            with pytest.raises(NotDelivered, match=f"{topic}.*max_block_ms") as caught:
                producer.send(topic, b"a")
            if "create it" in str(caught.value):
                break
        assert caught.value.__cause__.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    with Producer(bootstrap) as producer:
        assert producer.partitions_for(topic) == [0]


def test_a_partition_that_was_added_is_found(bootstrap, topic):
    with Producer(bootstrap) as producer, Admin(bootstrap) as admin:
        producer.send(topic, b"a").result()
        admin.create_partitions(topic, 3)
        assert producer.send(topic, b"b", partition=2).result()[1:3] == (2, 0)
        assert producer.partitions_for(topic) == [0, 1, 2]

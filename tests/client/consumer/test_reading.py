"""Reading, seeking, pausing and decoding."""

import re
from datetime import UTC, datetime

import msgspec
import pytest

import ottla
from ottla import InvalidUse, OffsetOutOfRange, Position, TopicPartition, UndecodableRecord
from tests.client.consumer.scene import numbers, poll_until, read, values


class Order(msgspec.Struct):
    amount: int


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_a_record_comes_back_whole(scene, codec):
    scene.create()
    with scene.producer(compression_type=codec) as producer:
        producer.send(scene.topic, b"v", key=b"k", headers=[(b"h", b"1"), (b"n", None), (b"h", b"2")], timestamp=2**40)
        producer.send(scene.topic, None, key=b"", timestamp=2**40 - 5)
    full, bare = read(scene.consumer(), 2)
    headers = ((b"h", b"1"), (b"n", None), (b"h", b"2"))
    assert full == ottla.ConsumerRecord(scene.topic, 0, 0, 0, 2**40, b"k", b"v", headers, "CreateTime")
    assert bare == ottla.ConsumerRecord(scene.topic, 0, 1, 0, 2**40 - 5, b"", None, (), "CreateTime")
    assert (full.header("h"), full.header("absent")) == (b"2", None)


def test_a_time_that_the_broker_set_is_marked_so(scene):
    scene.create(configs={"message.timestamp.type": "LogAppendTime"})
    with scene.producer() as producer:
        stamped = producer.send(scene.topic, b"v", timestamp=5).result().timestamp
    (record,) = read(scene.consumer(), 1)
    assert (record.timestamp_type, record.timestamp) == ("LogAppendTime", stamped)


def test_without_a_group_every_partition_is_read_in_order_through_a_small_buffer(scene):
    scene.create(3)
    for number in range(3):
        scene.write(numbers(3000), number, batch_size=1000)
    consumer = scene.consumer(max_poll_records=70, max_partition_fetch_bytes=3000, fetch_max_bytes=5000)
    records = []
    while len(records) < 9000:
        polled = consumer.poll()
        assert len(polled) in range(1, 71)
        records += polled
    assert [values(r for r in records if r.partition == number) for number in range(3)] == [numbers(3000)] * 3
    assert consumer.poll(0) == []


def test_new_partitions_and_topics_that_match_are_found(scene):
    scene.create(1, [b"old"])
    scene.admin.create_topic(f"not-{scene.topic}")
    consumer = scene.consumer((), pattern=re.escape(scene.topic) + ".*", metadata_max_age_ms=20)
    assert values(read(consumer, 1)) == [b"old"]
    scene.admin.create_partitions(scene.topic, 2)
    scene.admin.create_topic(later := f"{scene.topic}.later")
    poll_until(lambda _: len(consumer.assignment()) == 3, consumer)
    scene.write([b"new"], topic=later)
    assert consumer.subscription() == [scene.topic, later]
    assert values(read(consumer, 1)) == [b"new"]


@pytest.mark.parametrize("excludes", [True, False])
def test_a_pattern_passes_over_internal_topics_unless_told(scene, excludes):
    scene.create()
    scene.member(()).commit({scene.first: 0})
    consumer = scene.consumer((), pattern=f"{scene.topic}|__consumer_offsets", exclude_internal_topics=excludes)
    assert {place.topic for place in consumer.end_offsets()} == {scene.topic, *["__consumer_offsets"][excludes:]}


def test_seeks_go_to_an_offset_a_time_and_either_end(scene):
    scene.create()
    with scene.producer() as producer:
        for number in range(10):
            producer.send(scene.topic, b"%d" % number, timestamp=2**40 + 1000 * number)
    consumer = scene.consumer(max_poll_records=1)
    consumer.seek_to_end()
    assert (consumer.position(scene.first), consumer.lag()) == (Position(10), {scene.first: 0})
    consumer.seek(scene.first, 7)
    assert (values(read(consumer, 1)), consumer.lag()) == ([b"7"], {scene.first: 2})
    consumer.seek_to_time(datetime.fromtimestamp((2**40 + 2500) / 1000, UTC))
    assert values(read(consumer, 1)) == [b"3"]
    consumer.seek_to_time(2**41)
    assert (consumer.position(scene.first).offset, consumer.offsets_for_time(2**41)) == (10, {})
    consumer.seek_to_beginning()
    assert values(read(consumer, 1)) == [b"0"]


def test_an_iteration_follows_a_seek_and_a_pause_at_once(scene):
    scene.create(2, numbers(10))
    consumer, got = scene.consumer(), []
    for record in consumer:
        got.append((record.partition, record.offset))
        if len(got) == 1:
            consumer.pause(record.topic_partition)
        elif len(got) == 2:
            consumer.seek(record.topic_partition, 8)
        elif len(got) == 4:
            assert consumer.paused() == [(scene.topic, got[0][0])]
            consumer.resume()
        elif len(got) == 5:
            consumer.close()
    one, other = got[0][0], 1 - got[0][0]
    assert got == [(one, 0), (other, 0), (other, 8), (other, 9), (one, 1)]


def test_latest_starts_at_the_end_even_while_paused(scene):
    scene.create(1, [b"old"])
    consumer = scene.consumer((), auto_offset_reset="latest")
    consumer.assign([scene.first])
    consumer.pause()
    assert consumer.position(scene.first).offset == 1
    scene.write([b"new"])
    assert consumer.poll(0.05) == []
    consumer.resume()
    assert values(read(consumer, 1)) == [b"new"]


def test_a_position_out_of_range_is_an_error_until_a_seek(scene):
    scene.create(2, [b"a", b"b"])
    consumer = scene.consumer((), auto_offset_reset="none")
    consumer.assign({scene.first: 9})
    for _ in range(2):
        with pytest.raises(OffsetOutOfRange, match="-0 has no offset 9"):
            read(consumer, 1)
    consumer.seek(scene.first, 1)
    assert values(read(consumer, 1)) == [b"b"]
    with pytest.raises(InvalidUse, match="not assigned"):
        consumer.seek(scene.second, 0)


def test_read_committed_passes_aborted_records_and_stops_at_an_open_transaction(scene):
    scene.create()
    with scene.producer(transactional_id=scene.topic) as producer:
        for value in (b"aborted", b"kept", b"aborted"):
            producer.begin_transaction()
            producer.send(scene.topic, value).result()
            producer.commit_transaction() if value == b"kept" else producer.abort_transaction()
        producer.begin_transaction()
        producer.send(scene.topic, b"open").result()
        consumer = scene.consumer(isolation_level="read_committed")
        assert values(consumer.read_to_end()) == [b"kept"]
        assert (consumer.position(scene.first).offset, consumer.lag()) == (6, {scene.first: 0})
        assert values(scene.consumer().read_to_end()) == [b"aborted", b"kept", b"aborted", b"open"]
        producer.commit_transaction()
    assert values(read(consumer, 1)) == [b"open"]


def test_a_range_is_read_and_the_rest_is_left(scene):
    scene.create(3)
    for number in range(2):
        scene.write(numbers(300), number, batch_size=200)
    consumer = scene.consumer((), max_partition_fetch_bytes=300)
    consumer.assign(dict.fromkeys(consumer.partitions_for(scene.topic), 0) | {scene.first: 3})
    ranged = [(r.partition, r.offset) for r in consumer.read_to_end({scene.first: 5, scene.second: 250})]
    assert sorted(ranged) == [(0, 3), (0, 4), *((1, offset) for offset in range(250))]
    assert len(list(consumer.read_to_end())) == 295 + 50
    assert list(consumer.read_to_end()) == []


def test_an_undecodable_record_names_its_place_and_stands_until_it_is_skipped(scene):
    scene.create()
    with scene.producer() as producer:
        for key, value in [(b"a", b'{"amount":1}'), (b"b", b'{"amount":"x"}'), (b"\xff", b"{}"), (None, None)]:
            producer.send(scene.topic, value, key=key)
    consumer = scene.consumer(key_deserializer=str, value_deserializer=Order)
    assert [(record.key, record.value) for record in read(consumer, 1)] == [("a", Order(1))]
    for _ in range(2):
        with pytest.raises(UndecodableRecord, match=f"the value at offset 1 of {scene.first} .*amount") as bad:
            read(consumer, 1)
    assert (bad.value.record.key, bad.value.record.value) == (b"b", b'{"amount":"x"}')
    assert consumer.position(scene.first).offset == 1
    consumer.skip(bad.value)
    consumer.skip(bad.value)
    with pytest.raises(UndecodableRecord, match="the key at offset 2") as bad:
        read(consumer, 1)
    consumer.skip(bad.value)
    assert [(record.offset, record.key, record.value) for record in read(consumer, 1)] == [(3, None, None)]


def test_a_java_properties_file_sets_up_a_member(scene, tmp_path):
    scene.create(1, [b'{"a":1}'])
    (file := tmp_path / "consumer.properties").write_text(
        f"bootstrap.servers={scene.bootstrap}\ngroup.id={scene.topic}\nauto.offset.reset=earliest\n"
        "value.deserializer=org.apache.kafka.common.serialization.StringDeserializer\nenable.auto.commit=false\n"
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor, \\\n  range\n"
    )
    with ottla.Consumer(topics=scene.topic, config_file=file) as consumer:
        assert values(read(consumer, 1)) == ['{"a":1}']
    assert scene.committed() == {}


async def _awaited(_):
    pass


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"topics": ["a b"]}, "cannot name a topic"),
        ({"topics": 7}, "cannot name a topic"),
        ({"pattern": "("}, "no regular expression"),
        ({"pattern": b"t.*"}, "no regular expression: cannot use a bytes pattern"),
        ({"group_id": ""}, "group_id="),
        ({"groupid": "g"}, "Did you mean group_id"),
        ({"group_instance_id": "i"}, "Set group_id too"),
        ({"session_timeout_ms": 1000}, "Set heartbeat_interval_ms"),
        ({"partition_assignment_strategy": "fair"}, "Choose from range"),
        ({"partition_assignment_strategy": []}, "Choose from range"),
        ({"group_remote_assignor": "range"}, "needs group_protocol"),
        ({"value_deserializer": "avro"}, "is not known"),
        ({"topics": "t", "on_lost": 3}, "is no callback"),
        ({"topics": "t", "on_lost": _awaited}, "Use an AsyncConsumer"),
    ],
)
def test_a_bad_option_is_refused_with_advice(ottla_address, options, complaint):
    with pytest.raises(InvalidUse, match=complaint):
        ottla.Consumer(ottla_address, **options)


def test_a_bad_call_is_refused_with_advice(ottla_address):
    place = TopicPartition("t", 0)
    with ottla.Consumer(ottla_address) as consumer:
        for call, complaint in [
            (consumer.poll, "nothing to read"),
            (lambda: consumer.poll(-1), "Pass seconds"),
            (lambda: consumer.poll(float("nan")), "Pass seconds"),
            (consumer.commit, "Set group_id"),
            (lambda: consumer.commit_async(callback=_awaited), "Use an AsyncConsumer"),
            (lambda: consumer.assign("t"), "is no partition"),
            (lambda: consumer.assign({place: -1}), "offset from 0 up"),
            (lambda: consumer.offsets_for_time(1.5, place), "is no time"),
            (lambda: consumer.skip(ValueError()), "names no record"),
            (lambda: (consumer.assign(place), consumer.subscribe("t")), "Unsubscribe first"),
        ]:
            with pytest.raises(InvalidUse, match=complaint):
                call()
    for call in (consumer.poll, consumer.pause, lambda: iter(consumer)):
        with pytest.raises(InvalidUse, match="closed"):
            call()

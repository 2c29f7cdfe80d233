"""Produce as a client sees it. Each way in which a batch can be wrong is in protocol/test_validation.py."""

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import LOG_APPEND_TIME, Record, build_batch, codec_of, has_valid_crc, read_header
from ottla.protocol.compression import Compression
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from tests.support.batches import CODECS, altered, bomb
from tests.support.wire import batch_of, now_ms, produce_request, records_in, values_in


def produce_many(wire, *batches):
    partitions = [ProducePartition(index, batch) for index, batch in enumerate(batches)]
    request = ProduceRequest(topic_data=[ProduceTopic("t", partition_data=partitions)])
    results = wire.call(apis.PRODUCE, request, 12).responses[0].partition_responses
    return [(result.error_code, result.base_offset) for result in results]


@pytest.mark.parametrize("acks", [1, -1])
def test_every_version_appends(wire, acks):
    topic_id = wire.create_topic("t")
    for number, version in enumerate(apis.PRODUCE.versions):
        request = produce_request("t", batch_of(b"a", b"b"), acks=acks, timeout_ms=0)
        request.topic_data[0].topic_id = topic_id
        (topic,) = wire.call(apis.PRODUCE, request, version).responses
        (result,) = topic.partition_responses
        assert (topic.name == "t") if version < 13 else (topic.topic_id == topic_id)
        assert (result.error_code, result.base_offset, result.log_append_time_ms) == (0, 2 * number, -1)
        assert result.log_start_offset == (0 if version >= 5 else -1)
    assert [record.offset for record in wire.read_all("t")] == list(range(22))


def test_unknown_topics_are_refused_and_not_created(wire):
    assert [wire.produce(name, batch_of(b"a")).error_code for name in ("t", "../x")] == [3, 3]
    assert wire.describe_topic("t").error_code == 3
    request = ProduceRequest(topic_data=[ProduceTopic("", b"u" * 16, [ProducePartition(0, batch_of(b"a"))])])
    (topic,) = wire.call(apis.PRODUCE, request, 13).responses
    assert (topic.topic_id, topic.partition_responses[0].error_code) == (b"u" * 16, 100)


def test_acks_zero_gets_no_reply_and_a_failure_closes_the_connection(wire):
    wire.create_topic("t")
    wire.send(apis.PRODUCE, produce_request("t", batch_of(b"a"), acks=0), 12, replies=False)
    assert wire.list_offset("t").offset == 1
    wire.send(apis.PRODUCE, produce_request("unknown", batch_of(b"a"), acks=0), 12, replies=False)
    assert wire.is_closed_by_broker()


def test_acks_two_is_refused(wire):
    wire.create_topic("t")
    assert (wire.produce("t", batch_of(b"a"), acks=2).error_code, wire.list_offset("t").offset) == (21, 0)


def test_errors_are_per_partition_and_store_nothing(broker, wire):
    wire.create_topic("t", 5)
    good = batch_of(b"a")
    corrupt, oversize = bytes(good[:-2]) + b"b\0", batch_of(bytes(1_048_588))
    results = produce_many(wire, corrupt, good, oversize, None, bytes(good) * 2, good)
    assert results == [(2, -1), (0, 0), (10, -1), (87, -1), (87, -1), (3, -1)]
    sizes = [next((broker.data_dir / f"t-{index}").glob("*.log")).stat().st_size for index in range(5)]
    assert sizes == [0, len(good), 0, 0, 0]


def test_the_batch_is_stored_as_it_came_but_for_offset_and_epoch(wire):
    wire.create_topic("t")
    for offset, epoch in enumerate((-1, 0, 77)):
        batch = altered(batch_of(b"a", codec=Compression.LZ4), leader_epoch=epoch)
        assert wire.produce("t", batch).error_code == 0
        assert wire.fetch("t", offset).records == altered(batch, base_offset=offset, leader_epoch=0)


def test_a_null_key_on_a_compacted_topic_is_named(wire):
    wire.create_topic("t", configs={"cleanup.policy": "compact"})
    batch = build_batch([Record(b"k", b"a"), Record(None, b"b"), Record(b"", None)])
    result = wire.produce("t", batch, version=8)
    assert (result.error_code, [error.batch_index for error in result.record_errors]) == (87, [1])
    assert wire.produce("t", batch, version=7).error_code == 87


def test_a_timestamp_two_hours_ahead_is_refused(wire):
    wire.create_topic("t")
    assert wire.produce("t", batch_of(b"a", timestamp=now_ms() + 7_200_000)).error_code == 32


def test_append_time_replaces_the_clients_in_the_reply_the_batch_and_lookups(wire):
    wire.create_topic("t", configs={"message.timestamp.type": "LogAppendTime"})
    before = now_ms()
    time = wire.produce("t", batch_of(b"a", b"b", timestamp=5)).log_append_time_ms
    assert before <= time <= now_ms()
    stored = wire.fetch("t", 0).records
    header = read_header(stored)
    assert (header.attributes, header.max_timestamp, has_valid_crc(stored, header)) == (LOG_APPEND_TIME, time, True)
    assert [record.timestamp for record in records_in(stored)] == [time, time]
    found = wire.list_offset("t", 6)
    assert (found.offset, found.timestamp) == (0, time)


@pytest.mark.parametrize("stored_as", ["producer", "gzip"])
def test_zstd_needs_version_seven_to_write_but_any_to_read(wire, stored_as):
    wire.create_topic("t", configs={"compression.type": stored_as})
    batch = batch_of(b"a", codec=Compression.ZSTD)
    assert [wire.produce("t", batch, version=version).error_code for version in (6, 7)] == [76, 0]
    assert values_in(wire.fetch("t", 0, version=9).records) == [b"a"]


def test_a_topic_with_a_codec_stores_that_codec(wire):
    for codec, name in enumerate(["uncompressed", "gzip", "snappy", "lz4", "zstd"]):
        wire.create_topic(name, configs={"compression.type": name})
        for offset, value in enumerate([b"small", b"large" * 100_000]):
            assert wire.produce(name, batch_of(value, codec=Compression.GZIP)).error_code == 0
            stored = wire.fetch(name, offset).records
            assert (codec_of(stored), values_in(stored)) == (codec, [value])


@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_that_inflates_past_the_limit_is_refused(start_broker, codec):
    wire = start_broker({"max.decompressed.batch.bytes": 4 << 20}).connect()
    wire.create_topic("t")
    result = wire.produce("t", bomb(codec, (4 << 20) + 1))
    assert (result.error_code, wire.list_offset("t").offset) == (10, 0)
    assert "max.decompressed.batch.bytes" in result.error_message


def test_a_batch_validated_off_the_loop_keeps_its_place(wire):
    wire.create_topic("t", 3)
    large = bytes(3 << 20)
    heavy = batch_of(large, codec=Compression.ZSTD)
    assert produce_many(wire, batch_of(b"a"), heavy, b"junk") == [(0, 0), (0, 0), (87, -1)]
    requests = [produce_request("t", batch) for batch in (heavy, batch_of(b"b"))]
    wire.socket.sendall(b"".join(wire.frame(apis.PRODUCE, request, 12) for request in requests))
    assert [wire.receive().responses[0].partition_responses[0].base_offset for _ in requests] == [1, 2]
    assert [record.value for record in wire.read_all("t")] == [b"a", large, b"b"]

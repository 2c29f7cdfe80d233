"""Retention, damage and timed flushes, as a client and an operator meet them."""

import pytest

from ottla.protocol.batch import Record, build_batch
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.list_offsets import EARLIEST
from tests.support.brokers import ThreadBroker
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, now_ms

HOUR_MS = 3_600_000


@pytest.fixture
def broker(tmp_path):
    with ThreadBroker(tmp_path / "data") as broker:
        yield broker


def test_records_go_after_seven_days_except_from_a_compact_only_topic(broker):
    wire = broker.connect()
    # Retention visits topics in the order of their making, so once the last has expired it has seen the others.
    topics = {
        "compact": {"cleanup.policy": "compact", "retention.ms": 1, "retention.bytes": 0},
        "plain": {},
        "early": {"retention.ms": 167 * HOUR_MS},
        "both": {"cleanup.policy": "compact,delete"},
    }
    for topic, configs in topics.items():
        wire.create_topic(topic, configs=configs)
        assert wire.produce(topic, build_batch([Record(b"key", b"value", now_ms())])).error_code == 0

    def starts_once_expired(last_topic):
        wait_until(lambda: broker.partition(last_topic).log.start_offset, "retention")
        with broker.connect() as wire:
            return [wire.list_offset(topic, EARLIEST).offset for topic in topics]

    broker.skip_clock(167 * HOUR_MS + HOUR_MS // 2)
    assert starts_once_expired("early") == [0, 0, 1, 0]
    # An hour at a time until a round begins, as the last may still be under way.
    wait_until(lambda: broker.skip_clock(HOUR_MS) or broker.partition("plain").log.start_offset, "retention")
    assert starts_once_expired("both") == [0, 1, 1, 1]
    wire = broker.restart().connect()
    assert wire.fetch("plain", 0).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert wire.produce("plain", batch_of(b"next")).base_offset == 1


def test_damaged_partition_goes_offline_with_a_message_while_the_others_serve(broker, caplog):
    wire = broker.connect()
    wire.create_topic("t", partitions=2)
    for partition in (0, 1):
        wire.produce("t", batch_of(b"value"), partition)
    broker.stop()
    (segment,) = broker.data_dir.glob("t-0/*.log")
    segment.write_bytes(damaged := segment.read_bytes().replace(b"value", b"vaLue"))

    wire = broker.start().connect()
    assert wire.fetch("t", 0).error_code == ErrorCode.KAFKA_STORAGE_ERROR
    assert wire.produce("t", batch_of(b"more")).error_code == ErrorCode.KAFKA_STORAGE_ERROR
    assert wire.produce("t", batch_of(b"more"), 1).error_code == 0
    assert [record.value for record in wire.read_all("t", 1)] == [b"value", b"more"]
    assert f"t-0 is offline: {segment} is damaged" in caplog.text
    broker.stop()
    assert segment.read_bytes() == damaged

    segment.parent.rename(broker.data_dir.parent / "kept")
    assert broker.start().connect().produce("t", batch_of(b"afresh")).base_offset == 0


def test_flush_ms_flushes_what_was_acknowledged_before(tmp_path):
    with ThreadBroker(tmp_path, {"log.flush.offset.checkpoint.interval.ms": 100 * HOUR_MS}) as broker:
        wire = broker.connect()
        for topic, configs in {"lazy": {}, "timed": {"flush.ms": HOUR_MS}}.items():
            wire.create_topic(topic, configs=configs)
            assert wire.produce(topic, batch_of(b"value")).error_code == 0
        assert broker.partition("timed").log.flushed_offset == 0
        broker.skip_clock(HOUR_MS)
        wait_until(lambda: broker.partition("timed").log.flushed_offset == 1, "the flush")
        assert broker.partition("lazy").log.flushed_offset == 0

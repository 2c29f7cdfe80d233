"""Real clients and Kafka's tools read what compaction leaves: gaps, empty batches, horizons and markers."""

import re
import time
from contextlib import closing

import confluent_kafka
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition

from tests.interop.scenes import only_with, stored_batches
from tests.interop.test_formats_on_disk import dump_log
from tests.support.clients.admin import connect, create_topic, outcome, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import CODECS, Record
from tests.support.clients.member import Member
from tests.support.java import require_java
from tests.support.processes import BrokerProcess
from tests.support.waiting import wait_until

SETTINGS = {"log.cleaner.backoff.ms": 20, "offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("broker"), SETTINGS) as broker:
        yield broker
        broker.stop()
        assert "Traceback" not in broker.log, broker.log


def compact_everything(broker, topic, end_offset):
    settings = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}
    entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in settings.items()]
    admin = connect(broker.address)
    outcome(admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=entries)]))
    wait_until(lambda: f"{topic}-0: compacted up to offset {end_offset}," in broker.log, "compaction")


def transact(broker, topic, *transactions):
    """Each is a record, and whether to commit it."""
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address, "transactional.id": unique_name("id")})
    producer.list_topics(topic, timeout=30)
    producer.init_transactions(60)
    for record, commits in transactions:
        producer.begin_transaction()
        producer.produce(topic, record.value, record.key, 0, timestamp=record.timestamp_ms or 0)
        producer.flush(60)
        (producer.commit_transaction if commits else producer.abort_transaction)(60)


@pytest.fixture(scope="module")
def compacted(broker):
    """A topic that was written in every codec and in transactions, and the records that are left of it."""
    topic, start_ms, written = create_topic(broker.address), int(time.time() * 1000) - 60_000, []

    def record(key, value):
        written.append(Record(0, key, value, timestamp_ms=start_ms + len(written), offset=len(written)))
        return written[-1]

    for codec in ("first", *CODECS):  # The first producer is left with nothing but its sequence.
        records = [record(f"key-{number % 7}", f"{number} " + "ottla " * 30) for number in range(20)]
        if codec in CODECS:
            records += [record(codec, "ottla " * 50), record(f"deleted-{codec}", None), record("key-0", codec)]
        settings = {"compression.type": codec.replace("first", "none"), "enable.idempotence": True, "linger.ms": 200}
        ConfluentClient().produce(broker.address, topic, records, settings)
    aborted, _, committed, _ = (record(key, "in a transaction") for key in ("key-1", None, "key-2", None))
    transact(broker, topic, (aborted, False), (committed, True))
    compact_everything(broker, topic, len(written))
    latest = {each.key: each for each in written if each.key and each is not aborted}
    return topic, sorted(latest.values(), key=lambda each: each.offset)


def test_consumer_reads_each_keys_latest_record_at_its_offset_and_time(broker, compacted, client):
    topic, expected = compacted
    # A small limit makes some fetches hold nothing but an empty batch.
    settings = {"isolation.level": "read_committed", "max.partition.fetch.bytes": 70}
    with Member(client, broker.address, topic, unique_name("group"), settings) as member:
        assert member.read(len(expected)) == expected


@only_with("confluent-kafka")
def test_record_without_a_key_is_refused(broker, client):
    topic = create_topic(broker.address, settings={"cleanup.policy": "compact"})
    with pytest.raises(confluent_kafka.KafkaException, match="INVALID_RECORD"):
        client.produce(broker.address, topic, [Record(0, None, "value")], {})


@pytest.mark.slow
def test_dump_log_reads_a_compacted_segment_its_indexes_and_an_aborted_index(broker, compacted):
    require_java()
    topic, expected = compacted
    other = create_topic(broker.address)
    transact(broker, other, (Record(0, "key", "value"), True), (Record(0, "key", "value"), False))
    with Member(
        ConfluentClient(), broker.address, other, unique_name("group"), {"enable.partition.eof": True}
    ) as member:
        wait_until(lambda: member.error, "the second marker")
    broker.restart()  # The indexes are complete after a clean stop.
    files = [*broker.data_dir.glob(f"{topic}-0/{0:020d}.*"), *broker.data_dir.glob(f"{other}-0/*.txnindex")]
    output, complaints = dump_log([*files, *broker.data_dir.glob(f"{other}-0/*.snapshot")], "--print-data-log")

    assert re.sub(r"Non-consecutive offsets in \S+\n(  -?\d+ is followed by \d+\n)+", "", complaints) == ""
    assert set(re.findall(r"compresscodec: (\w+) .* isvalid: (\w+)", output)) == {(codec, "true") for codec in CODECS}
    found = re.findall(r"(?m)^\| offset: (\d+) CreateTime: (\d+) .* key: (\S+)", output)
    assert found == [(str(each.offset), str(each.timestamp_ms), each.key) for each in expected]
    assert re.search(r"baseOffset: 0 lastOffset: \d+ count: 0 ", output)
    assert len(re.findall(r"deleteHorizonMs: OptionalLong\[\d+\]", output)) == len(CODECS) + 1
    assert re.findall(r"endTxnMarker: (\w+)", output) == ["ABORT", "COMMIT"]
    assert re.search(r"version: 0 producerId: \d+ firstOffset: 2 lastOffset: 3 lastStableOffset: 4\n", output)
    assert re.search(r"coordinatorEpoch: \d+ currentTxnFirstOffset: OptionalLong.empty", output)


def test_offsets_topic_shrinks_and_still_has_the_latest_commits(tmp_path):
    with BrokerProcess(tmp_path, SETTINGS | {"offsets.topic.segment.bytes": 1 << 20}) as broker:
        topic = create_topic(broker.address, partitions=20)
        partitions = [TopicPartition(topic, index) for index in range(20)]
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.alter_group_offsets("quiet", {partitions[0]: OffsetAndMetadata(7, "", -1)})
            for offset in range(40):  # Three megabytes.
                admin.alter_group_offsets("busy", dict.fromkeys(partitions, OffsetAndMetadata(offset, "m" * 4000, -1)))
        wait_until(lambda: _compacted_to(broker) > 700, "compaction")
        broker.restart()
        assert sum(batch.record_count for batch in stored_batches(broker.data_dir, "__consumer_offsets")) < 150
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            groups = admin.list_group_offsets(["quiet", "busy"])
        assert {group: {each.offset for each in found.values()} for group, found in groups.items()} == {
            "quiet": {7},
            "busy": {39},
        }


def _compacted_to(broker):
    return max(map(int, re.findall(r"__consumer_offsets-0: compacted up to offset (\d+)", broker.log)), default=0)

"""Kafka's own tools read what Ottla stores: segments, indexes, producer snapshots and the offsets topic."""

import json
import re
import shutil
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition

from tests.interop.scenes import numbered_records, stored_batches
from tests.support.clients.admin import create_topic
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.interface import CODECS
from tests.support.clients.member import Member
from tests.support.java import kafka_tool, require_java
from tests.support.tools import run

RECORDS_PER_CODEC = 600
SEGMENT_BYTES = 1 << 20  # The least that Kafka allows.


def dump_log(files, *options):
    """The tool reports most faults on standard error, and still exits with 0."""
    assert files
    result = run(*kafka_tool("DumpLogSegments"), *options, "--files", ",".join(map(str, files)))
    return result.stdout, result.stderr


@pytest.fixture(scope="module")
def written(broker, tmp_path_factory):
    """A copy of a partition that has rolled twice, with batches in every codec, and the records in it."""
    require_java()
    topic = create_topic(broker.address, settings={"segment.bytes": SEGMENT_BYTES, "index.interval.bytes": 512})
    start_ms, records = int(time.time() * 1000) - 60_000, []
    for codec in (*reversed(CODECS), "none"):
        padding = "x" * 2000 if codec == "none" else ""
        # Times mostly rise, but not always.
        part = [
            each._replace(value=each.value + padding, timestamp_ms=start_ms + each.offset - each.offset % 7 * 20)
            for each in numbered_records(range(len(records), len(records) + RECORDS_PER_CODEC))
        ]
        settings = {"compression.type": codec, "enable.idempotence": True, "batch.num.messages": 20}
        ConfluentClient().produce(broker.address, topic, part, settings)
        records += part

    folder = tmp_path_factory.mktemp("copy") / f"{topic}-0"
    broker.stop()  # A clean stop completes the last segment's indexes.
    shutil.copytree(broker.data_dir / folder.name, folder)
    broker.start()
    assert len(list(folder.glob("*.log"))) >= 3
    return folder, records


def test_dump_log_reads_every_record_in_every_codec(written):
    folder, records = written
    output, complaints = dump_log(sorted(folder.glob("*.log")), "--deep-iteration", "--print-data-log")

    # The tool says this of Kafka's own segments too, if they do not start at offset 0.
    assert re.sub(r"Non-consecutive offsets in \S+/0*(\d+)\.log\n  -1 is followed by \1\n", "", complaints) == ""
    batches = re.findall(r"compresscodec: (\w+) .* isvalid: (\w+)", output)
    assert set(batches) == {(codec, "true") for codec in CODECS}
    assert "invalid bytes" not in output
    found = re.findall(r"(?m)^\| offset: (\d+) CreateTime: (\d+) .* key: (\S+) payload: (.*)$", output)
    assert found == [(str(each.offset), str(each.timestamp_ms), each.key, each.value) for each in records]


def test_dump_log_finds_every_index_entry_true(written):
    folder, records = written
    output, complaints = dump_log(sorted(folder.glob("*.index")) + sorted(folder.glob("*.timeindex")))

    assert complaints == ""
    assert len(re.findall(r"(?m)^offset: \d+ position: \d+$", output)) > 50
    times = [(int(time_ms), int(offset)) for time_ms, offset in re.findall(r"timestamp: (\d+) offset: (\d+)", output)]
    assert len(times) > 50
    for time_ms, offset in filter(any, times):
        assert time_ms == max(record.timestamp_ms for record in records[: offset + 1])


def test_dump_log_finds_the_indexes_sane(written):
    indexes = sorted(written[0].glob("*index"))
    output, complaints = dump_log(indexes, "--index-sanity-check")
    assert (output.count("passed sanity check"), complaints) == (len(indexes), "")


def test_dump_log_would_notice_a_wrong_index_entry(written, tmp_path):
    folder = shutil.copytree(written[0], tmp_path / written[0].name)
    index = min(folder.glob("*.index"))
    entries = index.read_bytes()
    index.write_bytes(entries[:4] + bytes(4) + entries[8:])
    assert "Mismatches in" in dump_log([index])[1]


def test_dump_log_reads_each_producers_last_batch_from_the_snapshot(written):
    folder, _ = written
    output, complaints = dump_log([max(folder.glob("*.snapshot"))])

    expected, next_offset = {}, 0
    for batch in stored_batches(folder.parent, folder.name.removesuffix("-0")):
        next_offset += batch.record_count
        expected[batch.producer_id] = (batch.base_sequence, RECORDS_PER_CODEC - 1, next_offset - 1)
    pattern = r"producerId: (\d+) producerEpoch: 0 .* firstSequence: (\d+) lastSequence: (\d+) lastOffset: (\d+)"
    found = {int(producer): tuple(map(int, rest)) for producer, *rest in re.findall(pattern, output)}
    assert (found, complaints) == (expected, "")


def formatted(broker, formatter, partition, count):
    """The first records of a partition of the offsets topic, as a formatter of the console consumer prints them."""
    topic = ["--topic", "__consumer_offsets", "--partition", str(partition), "--offset", "earliest"]
    options = ["--max-messages", str(count), "--timeout-ms", "30000"]
    options += ["--formatter", f"org.apache.kafka.tools.consumer.{formatter}"]
    output = run(*kafka_tool("consumer.ConsoleConsumer"), "--bootstrap-server", broker.address, *topic, *options).stdout
    return json.loads("[" + re.sub(r'\}\s*\{"key"', '},{"key"', output) + "]")


def test_kafkas_formatters_read_commits_and_group_state_from_the_groups_partition(own_broker):
    require_java()
    group, partition_of_group = "console-consumer-46965", 11
    topic = create_topic(own_broker.address)
    ConfluentClient().produce(own_broker.address, topic, numbered_records(range(5)), {})
    with Member(ConfluentClient(), own_broker.address, topic, group, {"client.id": "reader"}) as member:
        member.read(5)
        member.commit()
    with closing(KafkaAdminClient(bootstrap_servers=own_broker.address)) as admin:
        admin.alter_group_offsets(group, {TopicPartition(topic, 0): OffsetAndMetadata(2, "a note", -1)})
        admin.delete_groups([group])
    stored = stored_batches(own_broker.data_dir, "__consumer_offsets", partition_of_group)
    count = sum(batch.record_count for batch in stored)

    commits = formatted(own_broker, "OffsetsMessageFormatter", partition_of_group, count)
    assert [each["key"]["data"] for each in commits] == [{"group": group, "topic": topic, "partition": 0}] * 3
    values = [each["value"]["data"] for each in commits[:2]]
    assert [(value["offset"], value["metadata"]) for value in values] == [(5, ""), (2, "a note")]
    assert commits[2]["value"] is None

    *states, deletion = formatted(own_broker, "GroupMetadataMessageFormatter", partition_of_group, count)
    assert deletion == {"key": {"type": 2, "data": {"group": group}}, "value": None}
    [stable] = [each["value"]["data"] for each in states if each["value"]["data"]["members"]]
    [only] = stable["members"]
    assert (stable["protocolType"], stable["protocol"], stable["generation"]) == ("consumer", "range", 1)
    assert (only["memberId"], only["clientId"], only["clientHost"]) == (stable["leader"], "reader", "/127.0.0.1")

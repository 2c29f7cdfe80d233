"""Kafka's own tools inspect transactions, abort a hanging one, delete records and read `__transaction_state`."""

import json
import re

import pytest

from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol.batch import TRANSACTIONAL, Record, build_batch, read_header
from ottla.protocol.messages.list_offsets import EARLIEST
from tests.support.brokers import ThreadBroker
from tests.support.java import kafka_tool
from tests.support.tools import run
from tests.support.transactions import Transactor, committed_values
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, now_ms

pytestmark = pytest.mark.slow


@pytest.fixture
def ottla(tmp_path):
    """In this process, since no request can leave a transaction hanging."""
    with ThreadBroker(tmp_path / "data") as broker:
        broker.connect().create_topic("t", 2)
        yield broker


def tool_output(broker, tool, *arguments):
    return run(*kafka_tool(tool), "--bootstrap-server", f"127.0.0.1:{broker.port}", *arguments).stdout


def transactions(broker, arguments):
    """The rows of the table that the tool prints."""
    output = tool_output(broker, "TransactionsCommand", *arguments.split())
    heading, *rows = [line.split() for line in output.splitlines()] or [[]]
    return [dict(zip(heading, row, strict=True)) for row in rows]


def having(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_kafka_transactions_lists_and_describes_an_open_transaction(ottla):
    producer = Transactor(ottla.connect(), "payments", flow=2)
    producer.init()
    producer.write("t", b"a", b"b")
    producer_id = str(producer.identity.producer_id)

    listed = transactions(ottla, "list")
    assert having(listed, "TransactionalId", "ProducerId", "TransactionState") == [("payments", producer_id, "Ongoing")]
    described = transactions(ottla, "describe --transactional-id payments")
    assert having(described, "ProducerEpoch", "TransactionTimeoutMs", "TopicPartitions") == [("0", "60000", "t-0")]
    writers = transactions(ottla, "describe-producers --topic t --partition 0")
    assert having(writers, "ProducerId", "LastSequence", "CurrentTransactionStartOffset") == [(producer_id, "1", "0")]


def test_kafka_transactions_finds_and_aborts_only_the_transaction_that_no_coordinator_knows(ottla):
    wire, an_hour_ago = ottla.connect(), now_ms() - 3_600_000
    living = Transactor(wire, "living", flow=2)
    living.init()

    def old_batch(producer_id):
        records = [Record(None, b"old", an_hour_ago)]
        return build_batch(
            records, producer_id=producer_id, producer_epoch=0, base_sequence=0, attributes=TRANSACTIONAL
        )

    assert living.send("t", old_batch(living.identity.producer_id), index=1) == 0
    hanging = old_batch(4242)
    ottla.on_loop(lambda: ottla.partition("t").append(hanging, read_header(hanging), now_ms()))
    wire.produce("t", batch_of(b"held back"))
    assert committed_values(wire, "t") == []

    found = transactions(ottla, "find-hanging --topic t")
    assert having(found, "Topic", "Partition", "ProducerId", "StartOffset") == [("t", "0", "4242", "0")]
    transactions(ottla, "abort --topic t --partition 0 --start-offset 0")
    assert committed_values(wire, "t") == [b"held back"]


def test_kafka_delete_records_moves_each_start_and_reports_a_refusal(ottla, tmp_path):
    wire, plan = ottla.connect(), tmp_path / "offsets.json"
    wire.produce("t", batch_of(b"a", b"b", b"c"))
    cuts = [{"topic": "t", "partition": index, "offset": 2} for index in (0, 1)]
    plan.write_text(json.dumps({"version": 1, "partitions": cuts}))

    output = tool_output(ottla, "DeleteRecordsCommand", "--offset-json-file", plan)
    assert re.search(r"partition: t-0\s+low_watermark: 2", output)
    assert re.search(r"partition: t-1\s+error: \S*OffsetOutOfRangeException", output)
    assert wire.list_offset("t", EARLIEST).offset == 2


def test_kafkas_formatter_reads_every_state_of_a_transaction_from_the_ids_partition(ottla):
    name, partition_of_name = "console-consumer-46965", 11
    producer = Transactor(ottla.connect(), name, flow=2)
    producer.init()
    log = ottla.partition(TRANSACTIONS_TOPIC, partition_of_name).log
    for commits, end_offset in ((True, 4), (False, 7)):
        producer.write("t", b"value", index=1)
        producer.end(commits)
        wait_until(lambda at=end_offset: log.end_offset == at, "the completion, which a lone broker puts off")

    topic = ["--topic", TRANSACTIONS_TOPIC, "--partition", str(partition_of_name), "--offset", "earliest"]
    options = ["--max-messages", "7", "--timeout-ms", "30000"]
    options += ["--formatter", "org.apache.kafka.tools.consumer.TransactionLogMessageFormatter"]
    output = tool_output(ottla, "consumer.ConsoleConsumer", *topic, *options)
    records = json.loads("[" + re.sub(r'\}\s*\{"key"', '},{"key"', output) + "]")

    assert [record["key"]["data"] for record in records] == [{"transactionalId": name}] * 7
    values = [record["value"]["data"] for record in records]
    assert having(values, "transactionStatus", "producerEpoch") == [
        *(("Empty", 0), ("Ongoing", 0), ("PrepareCommit", 1), ("CompleteCommit", 1)),
        *(("Ongoing", 1), ("PrepareAbort", 2), ("CompleteAbort", 2)),
    ]
    assert set(having(values, "producerId", "transactionTimeoutMs")) == {(producer.identity.producer_id, 60_000)}
    assert values[2]["transactionPartitions"] == [{"topic": "t", "partitionIds": [1]}]
    assert values[2]["clientTransactionVersion"] == 2

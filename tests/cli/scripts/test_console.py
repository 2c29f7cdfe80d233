"""The scripts that read and write records. The slow tests put them beside Kafka's own, on Kafka."""

import json
import os
import pty
import shlex
import signal
import struct
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import click
import pytest
from click.testing import CliRunner

from ottla import Admin, Producer
from ottla.cli.scripts import run_script
from ottla.cli.scripts.deserializers import find_deserializer
from ottla.protocol import offsets_topic
from ottla.testing import Cluster
from tests.support.java import kafka_tool
from tests.support.operating import Operator
from tests.support.processes import BrokerProcess

TOOLS = "org.apache.kafka.tools.consumer"
SERIALIZATION = "org.apache.kafka.common.serialization"
READER = "--property parse.key=true --reader-property parse.headers=TRUE --property null.marker=N"
LINES = "a:1,b:N,\tk\tv\tw\r\nN\tN\tN\rx::\t\t\nN\té\t\x1b".encode()
EVERYTHING = " ".join(f"--property print.{part}=true" for part in ("key", "headers", "offset", "partition"))


class Console:
    """Runs the scripts in this process, with bytes for their input and output."""

    def __init__(self, address):
        self.address = address

    def __call__(self, line, code=0, flag="--bootstrap-server", **options):
        name, *arguments = shlex.split(line)
        command = click.command(lambda: sys.exit(run_script(f"kafka-{name}.sh", [flag, self.address, *arguments])))
        result = CliRunner().invoke(command, catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result


@pytest.fixture(scope="module")
def cluster():
    with Cluster(group_initial_rebalance_delay_ms=0) as cluster:
        Console(cluster.bootstrap_servers)("console-producer --topic letters", input="a\nb\nc\nd\n")
        yield cluster


@pytest.fixture
def run(cluster):
    return Console(cluster.bootstrap_servers)


def test_the_readers_and_the_formatters_properties_have_their_effect(cluster, run, tmp_path):
    produce = f"console-producer --topic parts {READER} --compression-codec --request-required-acks -1 --timeout 0"
    assert run(produce, flag="--broker-list", input=LINES).output == ""
    consume = "console-consumer --topic parts --from-beginning --new-consumer"
    result = run(f"{consume} --max-messages 4 {EVERYTHING}")
    assert result.stdout.split("\n") == [
        "Partition:0\tOffset:0\ta:1,b:null\tk\tv\tw",
        "Partition:0\tOffset:1\tNO_HEADERS\tnull\tnull",
        "Partition:0\tOffset:2\tx::\t\t",
        "Partition:0\tOffset:3\tNO_HEADERS\té\t\x1b",
        "",
    ]
    assert result.stderr == "Processed a total of 4 messages\n"
    (file := tmp_path / "format").write_text("print.timestamp=true\r\nline.separator=;\r\nnull.literal=?", "utf-8-sig")
    result = run(f"{consume} --max-messages 2 --formatter-config {file} --formatter-property key.separator==")
    first, second = (record.timestamp for record in cluster.records("parts")[:2])
    assert result.stdout == f"CreateTime:{first}=v\tw;CreateTime:{second}=?;"


def test_a_line_without_its_separator_stops_the_producer_unless_that_is_ignored(cluster, run):
    produce = "console-producer --topic keyed --property parse.key=true --property key.separator=: --sync"
    error = run(produce, 1, input="a:1\nb\nc:3").stderr
    assert "No key separator found on line number 2: 'b'\nSent 1 record" in error
    run(f"{produce} --property ignore.error=true", input="b\n\n")
    assert [(one.key, one.value) for one in cluster.records("keyed")] == [(b"a", b"1"), (None, b"b"), (None, b"")]


def test_the_producer_goes_on_after_a_refused_record_and_then_fails(cluster, run):
    error = run("console-producer --topic big --producer-property max.request.size=200", 1, input=f"a\n{'b' * 200}\nc")
    assert "Error when sending message to topic big: standard input, line 2" in error.stderr
    assert "Sent 2 of the first 3 records" in error.stderr
    assert [one.value for one in cluster.records("big")] == [b"a", b"c"]


def test_a_group_is_named_in_any_of_three_ways_and_only_a_named_one_commits(cluster, run, tmp_path):
    (file := tmp_path / "consumer.properties").write_text("group.id=named\nkey.deserializer=org.example.Any")
    consume = "console-consumer --topic letters --from-beginning --max-messages 1"
    ways = ["", "--group named", "--consumer-property group.id=named", f"--consumer.config {file}", ""]
    assert "".join(run(f"{consume} {way}").stdout for way in ways).split() == list("aabca")
    assert "do not match" in run(f"{consume} --group other --command-config {file}", 1).stderr
    with Admin(cluster.bootstrap_servers) as admin:
        unnamed = [name for name in admin.list_groups() if name.startswith("console-consumer-")]
        assert not any(admin.list_group_offsets(unnamed).values())


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--topic letters --partition 0 --offset 2 --max-messages 2", "cd"),
        ("--topic letters --partition 0 --offset EARLIEST --max-messages 1", "a"),
        ("--topic letters --partition 0 --timeout-ms 30", ""),
        ("--include 'l.t{2,3}ers' --from-beginning --max-messages 2", "ab"),
        ("--whitelist 'other, letters' --from-beginning --max-messages 1", "a"),
        ("--blacklist '[^l].*' --from-beginning --max-messages 1 --isolation-level read_committed", "a"),
    ],
)
def test_the_consumer_starts_and_stops_where_it_is_told(run, flags, expected):
    result = run(f"console-consumer {flags}")
    assert result.stdout.split() == list(expected)
    assert result.stderr.endswith(f"Processed a total of {len(expected)} messages\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("console-consumer --from-beginning", "Exactly one of"),
        ("console-consumer --topic t --offset 1", "The partition is required"),
        ("console-consumer --topic t --partition 0 --offset -1", "is incorrect"),
        ("console-consumer --topic t --partition 0 --group g", "cannot be specified together"),
        ("console-consumer --topic t --from-beginning --command-property auto.offset.reset=latest", "simultaneously"),
        ("console-consumer --topic t --consumer-property max.poll.records=many", "--consumer-property"),
        ("console-consumer --include '*'", "no regular expression"),
        ("console-consumer --topic t --formatter kafka.coordinator.group.GroupMetadataManager", "single quotes"),
        ("console-consumer --topic t --formatter org.example.Mine", "cannot run"),
        ("console-consumer --topic t --value-deserializer org.example.Mine", "cannot run"),
        ("console-producer --sync", 'Missing required argument "[topic]"'),
        ("console-producer --topic t --compression-codec zip", "must be one of"),
        ("console-producer --topic t --property key.separator=", "is empty"),
        ("console-producer --topic t --property headers.separator=:", "may not be equal"),
        ("simple-consumer-shell --topic letters --replica 7", "does not lead"),
    ],
)
def test_a_mistake_is_named(run, line, message):
    assert message in run(line, 1).stderr


def test_a_record_that_cannot_be_deserialized_stops_the_consumer_or_is_skipped(run):
    run("console-producer --topic shorts", input=b"\xff\xfd\nlong\n\x01\x01")
    consume = f"console-consumer --topic shorts --from-beginning --value-deserializer {SERIALIZATION}.ShortDeserializer"
    result = run(consume, 1)
    assert (result.stdout, "offset 1 of shorts-0" in result.stderr) == ("-3\n", True)
    assert run(f"{consume} --skip-message-on-error --max-messages 3").stdout == "-3\n257\n"


def test_fractions_are_spelled_as_in_java():
    of_double, of_float = (find_deserializer(f"{SERIALIZATION}.{kind}Deserializer") for kind in ("Double", "Float"))
    for text in ("0.0", "-0.0", "100.0", "0.001", "1.0E-4", "9999999.0", "1.0E7", "0.1", "NaN", "-Infinity"):
        assert of_double(struct.pack(">d", float(text))) == of_float(struct.pack(">f", float(text))) == text.encode()
    assert of_float(b"\x7f\x7f\xff\xff") == b"3.4028235E38"


@pytest.mark.parametrize(
    ("name", "value", "deleted"),
    [
        ("kafka.server.OffsetManager$", "[g,t,2]::OffsetAndMetadata[7,NO_METADATA,1000]", "[g,t,2]::NULL"),
        (
            "kafka.coordinator.GroupMetadataManager\\$",
            "[g,t,2]::[OffsetMetadata[7,NO_METADATA],CommitTime 1000,ExpirationTime 2000]",
            "[g,t,2]::NULL",
        ),
        (
            "kafka.coordinator.group.GroupMetadataManager$",
            "[g,t,2]::OffsetAndMetadata(offset=7, leaderEpoch=Optional.empty, metadata=, commitTimestamp=1000, "
            "expireTimestamp=Some(2000))",
            "[g,t,2]::NULL",
        ),
        (
            f"{TOOLS}.",
            '{"key":{"type":1,"data":{"group":"g","topic":"t","partition":2}},"value":{"version":1,"data":'
            '{"offset":7,"metadata":"","commitTimestamp":1000,"expireTimestamp":2000}}}',
            '{"key":{"type":1,"data":{"group":"g","topic":"t","partition":2}},"value":null}',
        ),
    ],
)
def test_each_name_of_the_offsets_formatter_has_its_own_format(run, name, value, deleted):
    key, topic = offsets_topic.OffsetCommitKey("g", "t", 2), f"offsets-{len(name)}"
    stored = offsets_topic.OffsetCommitValue(7, commit_timestamp=1000, expire_timestamp=2000)
    with Producer(run.address) as producer:
        for record in [(key, stored), (offsets_topic.GroupMetadataKey("g"), None), (key, None)]:
            key_bytes, value_bytes = offsets_topic.encode_record(record)
            producer.send(topic, value_bytes, key=key_bytes)
    consume = f"console-consumer --topic {topic} --from-beginning --max-messages 3"
    assert run(f"{consume} --formatter '{name}OffsetsMessageFormatter'").stdout.splitlines() == [value, deleted]


def test_the_simple_shell_reads_one_partition(run):
    shell = "simple-consumer-shell --topic letters --partition 0"
    assert run(f"{shell} --offset 2 --print-offsets --no-wait-at-logend", flag="--broker-list").stdout.splitlines() == [
        *("next offset = 3", "c", "next offset = 4", "d"),
        "Terminating. Reached the end of partition (letters, 0) at offset 4",
    ]
    assert run(f"{shell} --max-messages 2 --replica 1 --fetchsize 1").stdout == "a\nb\n"
    assert run(f"{shell} --offset -1 --no-wait-at-logend").stdout.startswith("Terminating")


@pytest.fixture
def ctrl_c():
    """A shell's background job ignores SIGINT, and would pass that on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_the_quickstart_works_as_typed_on_a_terminal(cluster, tmp_path, ctrl_c):
    Operator(cluster.bootstrap_servers)(f"scripts {tmp_path}")
    flags = ["--topic", "quickstart", "--bootstrap-server", cluster.bootstrap_servers]
    person, device = pty.openpty()
    with (
        subprocess.Popen([tmp_path / "kafka-console-producer.sh", *flags], stdin=device, stdout=device) as producer,
        subprocess.Popen(
            [tmp_path / "kafka-console-consumer.sh", *flags, "--from-beginning"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as consumer,
    ):
        try:
            assert os.read(person, 1) == b">"
            os.write(person, b"my first event\n")
            assert consumer.stdout.readline() == b"my first event\n"
        finally:
            producer.send_signal(signal.SIGINT), consumer.send_signal(signal.SIGINT)
        assert consumer.stderr.read().endswith(b"Processed a total of 1 messages\n")
    os.close(person), os.close(device)
    assert producer.returncode == consumer.returncode == 130


@pytest.mark.slow
def test_an_old_quickstart_finds_the_broker_through_zookeeper(zookeeper_connect, tmp_path):
    run = Console(zookeeper_connect)
    with BrokerProcess(tmp_path, {"zookeeper.connect": zookeeper_connect, "group.initial.rebalance.delay.ms": 0}):
        run("console-producer --topic test", flag="--zookeeper", input="This is a message\n")
        result = run("console-consumer --topic test --from-beginning --max-messages 1", flag="--zookeeper")
    assert result.stdout == "This is a message\n"


def kafkas(address, tool, flags, data=b""):
    command = [*kafka_tool(tool), "--bootstrap-server", address, *shlex.split(flags)]
    return subprocess.run(command, input=data, capture_output=True, check=True, timeout=120)


@pytest.mark.slow
def test_kafkas_own_scripts_store_and_print_the_same(kafka_address):
    run, ottla, topic = Console(kafka_address), Operator(kafka_address), f"console-{uuid.uuid4().hex}"
    reader = READER.replace("--property", "--reader-property")
    ottla(f"topics create {topic} {topic}-ours -p 1")
    kafkas(kafka_address, "ConsoleProducer", f"--topic {topic} {reader}", LINES)
    run(f"console-producer --topic {topic}-ours {reader}", input=LINES)
    stored, ours = (ottla(f"consume {one} -s headers,key,value --null '<>'").stdout for one in (topic, f"{topic}-ours"))
    assert (stored.count("\n"), stored) == (4, ours)
    properties = f"{EVERYTHING} --property print.timestamp=true --property headers.separator=;"
    flags = f"--topic {topic} --from-beginning --max-messages 4 {properties.replace('--', '--formatter-')}"
    flags += f" --key-deserializer {SERIALIZATION}.BytesDeserializer"
    theirs, result = kafkas(kafka_address, "consumer.ConsoleConsumer", flags), run(f"console-consumer {flags}")
    assert result.stdout_bytes == theirs.stdout
    assert theirs.stderr.endswith(result.stderr_bytes)


@pytest.mark.slow
def test_kafkas_own_formatters_print_the_same_json(kafka_address):
    """Of a copy of this test's own records, as other tests write to the internal topics meanwhile."""
    run, ottla, name = Console(kafka_address), Operator(kafka_address), f"console-{uuid.uuid4().hex}"
    with Producer(kafka_address, transactional_id=name) as producer, producer.transaction():
        producer.send(name, b"a")
    run(f"console-consumer --topic {name} --group {name} --from-beginning --max-messages 1")
    cases = []
    for topic, formatters in [
        ("consumer_offsets", ["Offsets", "GroupMetadata"]),
        ("transaction_state", ["TransactionLog"]),
    ]:
        with Admin(kafka_address) as admin:
            count = len(admin.describe_topics([f"__{topic}"])[f"__{topic}"].partitions)
        lines = ottla(f"export __{topic}:{offsets_topic.partition_for(name, count)} --last 50 --uncommitted").stdout
        ottla(f"import {name}-{topic} --repartition", input=lines)
        copy = f"--topic {name}-{topic} --partition 0 --offset earliest --max-messages {len(lines.splitlines())}"
        cases += [f"{copy} --formatter {TOOLS}.{formatter}MessageFormatter" for formatter in formatters]
    with ThreadPoolExecutor() as pool:
        printed = list(pool.map(lambda flags: kafkas(kafka_address, "consumer.ConsoleConsumer", flags).stdout, cases))
    for flags, theirs in zip(cases, printed, strict=True):
        lines = run(f"console-consumer {flags}").stdout_bytes.splitlines()
        assert any(name in json.loads(line)["key"]["data"].values() for line in lines)
        assert b"".join(lines) == theirs

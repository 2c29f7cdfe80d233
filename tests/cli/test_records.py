"""`produce`, `consume`, `export`, `import` and `perf`, in this process."""

import asyncio
import itertools
import json
import random
import signal
import time
import uuid

import pytest

from ottla import Admin, Producer
from ottla.cli.exits import Exit
from ottla.cli.records.measuring import percentiles
from ottla.testing import Cluster
from tests.support.operating import Operator

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def ottla(cluster):
    return Operator(cluster.bootstrap_servers)


@pytest.fixture
def new_topic(cluster):
    def create(partitions=1, **configs):
        cluster.create_topic(name := f"topic-{next(NUMBERS)}", partitions, **configs)
        return name

    return create


def values(cluster, topic):
    return [record.value for record in cluster.records(topic)]


def contents(cluster, topic):
    return [(one.partition, one.timestamp, one.key, one.value, list(one.headers)) for one in cluster.records(topic)]


def count_up(cluster, topic, count, partitions, from_ms):
    with Producer(cluster.bootstrap_servers) as producer:
        for n in range(count):
            producer.send(topic, b"%d" % n, partition=n % partitions, timestamp=from_ms + n * 1000)


def shown(result):
    return sorted(map(int, result.stdout.split()))


def test_lines_get_their_keys_headers_and_nulls(cluster, ottla, new_topic):
    topic = new_topic(2)
    said = ottla(
        rf"produce {topic} -K '\t' -H a=1 -H a=x=y -p 1 --null -", input=b"k\tv\tw\r\n\n-\t\xff\rx\n\t-"
    ).stderr
    assert said == f"Sent 3 records to {topic}. Skipped 1 empty line (see --keep-empty).\n"
    headers = [(b"a", b"1"), (b"a", b"x=y")]
    assert [(one[0], *one[2:]) for one in contents(cluster, topic)] == [
        (1, b"k", b"v\tw", headers),
        (1, None, b"\xff\rx", headers),
        (1, b"", None, headers),
    ]
    assert ottla(f"consume {topic} -s partition,offset,headers,key,value --separator '|' --null -").stdout_bytes == (
        b"1|0|a=1,a=x=y|k|v\tw\n1|1|a=1,a=x=y|-|\xff\rx\n1|2|a=1,a=x=y||-\n"
    )


def test_files_go_in_order_or_whole(cluster, ottla, new_topic, tmp_path):
    (text := tmp_path / "text").write_text("é\r\n\r\nb", "utf-16")
    (large := tmp_path / "large").write_bytes(blob := b"\xff\xfe\n" * 500_000)
    topic = new_topic(max_message_bytes=2 << 20)
    assert ottla(f"produce {topic} {text} - --keep-empty -q -z zstd --acks 1", input="c\n").output == ""
    ottla(f"produce {topic} {large} --whole --key k")
    assert values(cluster, topic) == ["é".encode(), b"", b"b", b"c", blob]


def test_a_bad_file_is_refused_before_a_good_one_is_sent(cluster, ottla, new_topic, tmp_path):
    topic = new_topic(max_message_bytes=1000)
    (good := tmp_path / "good").write_text("a:1\n")
    for text, cause in [("a:1\n\nb\n", "line 3: it has no key separator ':'"), (f"a:{'x' * 999}", "max.message.bytes")]:
        (bad := tmp_path / "bad").write_text(text)
        assert cause in ottla(f"produce {topic} {good} {bad} -K :", 1).stderr
    assert "No such file" in ottla(f"produce {topic} {good} {bad}.gone", 1).stderr
    assert "Is a directory" in ottla(f"produce {topic} {good} {tmp_path}", 1).stderr
    assert "Its last is 0" in ottla(f"produce {topic} {good} -p 1", Exit.NOT_FOUND).stderr
    assert values(cluster, topic) == []


def test_a_failure_says_how_much_was_sent(cluster, ottla, new_topic):
    topic = new_topic()
    error = ottla(f"produce {topic} -K :", 1, input="a:1\nb:2\nc\nd:4\n").stderr
    assert "standard input, line 3" in error
    assert f"Sent 2 records to {topic}." in error
    error = ottla(f"produce {topic}", 1, input=f"3\n{'x' * 3_000_000}\n5\n").stderr
    assert "line 2" in error
    assert f"Sent 1 of the first 2 records to {topic}. All before that one were sent." in error
    with cluster.fail_next("Produce", "TOPIC_AUTHORIZATION_FAILED", times=None):
        error = ottla(f"produce {topic}", 1, input="6\n").stderr
    assert "line 1" in error
    assert "Sent 0 of the first 1 record" in error
    assert values(cluster, topic) == [b"1", b"2", b"3"]


def test_a_missing_topic_is_made_only_by_a_producer_and_only_if_the_broker_would(cluster, ottla):
    ottla("consume fresh", Exit.NOT_FOUND)
    ottla("export fresh", Exit.NOT_FOUND)
    assert "The topic is new" in ottla("produce fresh", input="a").stderr
    ottla("consume fresh:1", Exit.NOT_FOUND)
    with Cluster(auto_create_topics_enable=False) as strict:
        error = Operator(strict.bootstrap_servers)("produce fresh", Exit.NOT_FOUND, input="a").stderr
    assert "ottla topics create fresh" in error


def test_consume_reads_the_range_that_was_asked_for(cluster, ottla, new_topic):
    count_up(cluster, topic := new_topic(2, retention_ms=-1), 10, 2, from_ms=1_700_000_000_000)
    for options, expected in {
        "": range(10),
        ":1 --from-beginning": [1, 3, 5, 7, 9],
        " --offset 3": range(6, 10),
        ":0 --offset 1 -n 2": [2, 4],
        " -n 0": [],
        " --last 3": [7, 8, 9],
        " --last 3 -f -n 3": [7, 8, 9],
        ":0 --last 2 -f -n 1": [6],
        " --since 1700000004 --until 2023-11-14T22:13:27Z": [4, 5, 6],
        " --from-end --idle-timeout 20ms": [],
    }.items():
        assert shown(ottla(f"consume {topic}{options}")) == list(expected), options
    assert "out of range" in ottla(f"consume {topic}:0 --offset 99").stderr
    assert ottla(f"consume {topic}:0 -n 1 -s timestamp").stdout.startswith("2023-11-1")


@pytest.mark.parametrize(
    "options", ["--last 1 --offset 1", "-f --until now", "-g a --last 1", "-g ''", "--json -s key", "-s colour"]
)
def test_options_that_contradict_each_other_are_refused(ottla, options):
    ottla(f"consume any {options}", Exit.USAGE)


@pytest.mark.parametrize("mode", ["", "-f"])
def test_a_group_goes_on_exactly_where_it_stopped(cluster, ottla, new_topic, mode):
    count_up(cluster, topic := new_topic(3), 30, 3, from_ms=int(time.time()) * 1000)
    runs = [
        shown(ottla(f"consume {topic} -g {topic} {options}")) for options in (f"{mode} -n 4", f"{mode} -n 13", "", "")
    ]
    assert list(map(len, runs)) == [4, 13, 13, 0]
    assert sorted(itertools.chain(*runs)) == list(range(30))


def test_only_committed_records_show_and_an_open_transaction_is_pointed_out(cluster, ottla, new_topic):
    topic = new_topic()
    with Producer(cluster.bootstrap_servers, transactional_id=topic) as producer:
        for value, end in [(b"1", producer.commit_transaction), (b"2", producer.abort_transaction), (b"3", None)]:
            producer.begin_transaction()
            producer.send(topic, value).result()
            end and end()
        result = ottla(f"consume {topic}")
        assert shown(result) == [1]
        assert "open transaction" in result.stderr
        assert shown(ottla(f"consume {topic} --uncommitted")) == [1, 2, 3]
    lines = [line.split("\t") for line in ottla("consume __transaction_state").stdout.splitlines()]
    states = [json.loads(value)["transaction_status"] for key, value in lines if topic in json.loads(key).values()]
    # A completion is left out of the log when the next transaction follows at once.
    begun_and_ended = ["Empty", "Ongoing", "PrepareCommit", "Ongoing", "PrepareAbort", "Ongoing", "PrepareAbort"]
    assert [state for state in states if not state.startswith("Complete")] == begun_and_ended


def test_committed_offsets_are_decoded(cluster, ottla, new_topic):
    ottla(f"produce {(topic := new_topic())}", input="a\nb\n")
    ottla(f"consume {topic}:0 -g decoded")
    lines = map(json.loads, ottla("consume __consumer_offsets --json").stdout.splitlines())
    last = [line for line in lines if line["key"] == {"group": "decoded", "topic": topic, "partition": 0}][-1]
    assert (last["type"], last["value"]["offset"]) == ("offset_commit", 2)
    assert b"\x00\x07decoded" in ottla("consume __consumer_offsets --no-decode -s key").stdout_bytes


def test_any_records_come_back_from_an_export_exactly(cluster, ottla, new_topic, tmp_path):
    chance = random.Random(8)
    odd = [
        b"",
        b"null",
        b"\0",
        b"\xef\xbb\xbf",
        b'{"base64":"AA=="}',
        b"\r\n",
        "\u2028\x85é😀".encode(),
        b"\xed\xa0\x80",
    ]

    def data(*more):
        return chance.choice([*odd, *more, chance.randbytes(chance.randrange(40))])

    topic = new_topic(5, retention_ms=-1)
    with Producer(cluster.bootstrap_servers) as producer:
        for _ in range(400):
            headers = [(data(), data(None)) for _ in range(chance.randrange(4))]
            timestamp = chance.choice([0, chance.randrange(1_700_000_000_000)])
            place = {"partition": chance.randrange(3), "timestamp": timestamp}
            producer.send(topic, data(None), key=data(None), headers=headers, **place)
    assert ottla(f"export {topic} -o {tmp_path}/all").stderr == f"Exported 400 records of {topic}.\n"
    assert [file.name for file in tmp_path.iterdir()] == ["all"]
    said = ottla(f"import {topic}-copy {tmp_path}/all").stderr
    assert "with 5 partitions" in said
    assert "older than the retention.ms" in said
    ottla(f"import {(piped := new_topic(3))}", input=ottla(f"consume {topic} --json").stdout_bytes)
    assert contents(cluster, topic) == contents(cluster, f"{topic}-copy") == contents(cluster, piped)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_an_export_is_read_alike_however_it_was_saved(cluster, ottla, new_topic, encoding):
    topic, lines = new_topic(), ['{"key":"é","value":"😀\u2028"}', "", " \t", '\ufeff {"value":null} ']
    for end in ("\n", "\r\n", "\r"):
        ottla(f"import {topic}", input=end.join(lines).encode(encoding))
    expected = [("é".encode(), "😀\u2028".encode()), (None, None)]
    assert [(one.key, one.value) for one in cluster.records(topic)] == expected * 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"key":"k","value":"a', "cut short"),
        (b'{"key":"k","value":"\xe9"}', "not UTF-8"),
        (b'{"key":"k","value":"\\ud800"}', "not JSON"),
        (b'{"key":"k"}', "missing required field `value`"),
        (b'{"name":"x"}', "ottla produce"),
        (b'{"key":7,"value":""}', "`key`"),
        (b'{"key":"k","value":{"base64":"*"}}', "base64"),
        (b'{"new":1,"version":2}', "Upgrade Ottla"),
        (b"[{}]", "jq -c"),
        (b'{"key":"k","value":"","partition":1}', "--repartition"),
        (b'{"key":"k","value":"","partition":-1}', "`partition`"),
        (b'{"key":"k","value":"","timestamp":99999999999999}', "--new-timestamps"),
        (b'{"value":""}', "compacted"),
    ],
)
def test_a_bad_line_is_refused_before_anything_is_written(cluster, ottla, new_topic, line, cause):
    topic = new_topic(cleanup_policy="compact")
    error = ottla(f"import {topic}", 1, input=b'{"key":"k","value":"v"}\r\n\r\n' + line).stderr
    assert all(part in error for part in ("standard input, line 3: ", cause, "Nothing was written"))
    assert values(cluster, topic) == []


def test_an_import_can_be_tried_or_fitted_to_another_topic(cluster, ottla, new_topic):
    line = '{"value":"v","partition":7,"timestamp":5}\n'
    assert "Checked 1 record" in ottla("import untouched --dry-run", input=line).stderr
    assert "cut short" in ottla("import untouched", 1, input=line.encode("utf-16")[:-1]).stderr
    ottla("topics describe untouched", Exit.NOT_FOUND)
    ottla(f"import {(topic := new_topic())} --repartition --new-timestamps", input=line)
    assert cluster.records(topic)[0].timestamp > 5
    stamping = new_topic(8, message_timestamp_type="LogAppendTime")
    assert "new timestamps" in ottla(f"import {stamping}", input=line).stderr


def test_a_failed_export_leaves_the_earlier_file(cluster, ottla, new_topic, tmp_path):
    ottla(f"produce {(topic := new_topic())}", input="a")
    (file := tmp_path / "export").write_text("earlier")
    with cluster.fail_next("Fetch", "TOPIC_AUTHORIZATION_FAILED", times=None):
        ottla(f"export {topic} -o {file}", 1)
    assert [(one, one.read_text()) for one in tmp_path.iterdir()] == [(file, "earlier")]
    assert "cannot write" in ottla(f"export {topic} -o {tmp_path}/no/such", 1).stderr


def test_perf_measures_three_phases_and_always_removes_its_topic(cluster, ottla):
    found = ottla.json("perf -n 20001 -p 2 --latency-records 20 --rate 1000")
    assert [found[phase]["records"] for phase in ("produce", "consume", "end_to_end")] == [20001, 20001, 20]
    latency = found["end_to_end"]["latency"]
    assert (latency["samples"], 0 < latency["p50_ms"] <= latency["p99_ms"] <= latency["max_ms"]) == (20, True)
    assert [row[:2] for row in ottla.rows("perf -n 2 -p 1 -s 2MiB")[2:]] == [
        [phase, "2"] for phase in ("produce", "consume", "end-to-end")
    ]
    with cluster.fail_next("Produce", "TOPIC_AUTHORIZATION_FAILED", times=None):
        assert "TOPIC_AUTHORIZATION_FAILED" in ottla("perf -n 5", 1).stderr
    assert "INVALID_REPLICATION_FACTOR" in ottla("perf -r 2", 1).stderr
    with Admin(cluster.bootstrap_servers) as admin:
        assert not [name for name in admin.list_topics() if "perf" in name]


def test_sigterm_cancels_perf_instead_of_breaking_into_its_loop(ottla, monkeypatch):
    """An exception from the signal's handler would end whichever of the client's tasks was running."""
    steps = []

    async def run(_):
        try:
            signal.raise_signal(signal.SIGTERM)
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            steps.append("cancelled")
            raise

    monkeypatch.setattr("ottla.cli.records.measuring.Trial.run", run)
    ottla("perf -n 1 -p 1", Exit.TERMINATED)
    assert (steps, ottla("topics list *perf* -q").stdout) == (["cancelled"], "")


def test_percentiles_are_times_that_records_took():
    found = percentiles([n / 1000 for n in range(1000, 0, -1)])
    assert (found.p50_ms, found.p95_ms, found.p99_ms, found.p999_ms, found.max_ms) == (500, 950, 990, 999, 1000)


@pytest.mark.slow
def test_the_commands_work_on_apache_kafka(cluster, ottla, kafka_address):
    kafka, topic = Operator(kafka_address), f"records-{uuid.uuid4().hex}"
    kafka(f"topics create {topic} -p 3")
    kafka(f"produce {topic} -K : -H a=b -z lz4", input="".join(f"{n}:{n}\n" for n in range(20)))
    assert len(shown(kafka(f"consume {topic} --last 7"))) == 7
    first, rest = (shown(kafka(f"consume {topic} -g {topic} {limit}")) for limit in ("-n 5", ""))
    assert (len(first), sorted(first + rest)) == (5, list(range(20)))
    lines = kafka(f"export {topic}").stdout
    ottla(f"import {topic}", input=lines)
    kafka(f"import {topic}-back", input=ottla(f"export {topic}").stdout)
    back = kafka(f"export {topic}-back").stdout.replace(f"{topic}-back", topic)
    assert sorted(back.splitlines()) == sorted(lines.splitlines())
    assert kafka.json("perf -n 1000 -p 2 --latency-records 20")["consume"]["records"] == 1000

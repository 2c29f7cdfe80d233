"""`produce` and `consume` as real processes, on real pipes and terminals; and how input is cut into lines."""

import contextlib
import io
import json
import os
import pty
import random
import select
import signal
import subprocess
import sys

import pytest

from ottla import Admin, Producer
from ottla.cli.exits import Exit
from ottla.cli.records import sources
from ottla.cli.records.outlet import Outlet
from ottla.testing import Cluster
from tests.support.operating import Operator
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@contextlib.contextmanager
def started(cluster, line, **streams):
    command = [sys.executable, "-m", "ottla", *line.split()]
    environment = os.environ | Operator(cluster.bootstrap_servers).environment | {"PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment, **streams) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.fixture
def terminal():
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def committed(cluster, group):
    with Admin(cluster.bootstrap_servers) as admin:
        return sum(one.offset for one in admin.list_group_offsets([group])[group].values())


def test_a_typed_line_goes_at_once_and_reaches_another_terminal_harmless(cluster, terminal):
    person, device = terminal
    with started(cluster, "produce typed", stdin=device) as child:
        os.write(person, b"first\n")
        assert cluster.records("typed", at_least=1)[0].value == b"first"
        os.write(person, b"\x04")
        assert (child.wait(), b"Sent 1 record" in child.stderr.read()) == (0, True)
    with Producer(cluster.bootstrap_servers) as producer:
        producer.send("typed", "\x1b[2J\x9b\u202e\né".encode() + b"\xff", key=b"\x07")
    with started(cluster, "consume typed --last 1 -s key,value", stdout=device) as child:
        assert child.wait() == 0
    seen = b""
    while not seen.endswith(b"ff\r\n"):
        seen += os.read(person, 1000)
    assert seen.decode().endswith("\\x07\t\\x1b[2J\\x9b\\u202e\\né\\xff\r\n")


def test_json_for_a_terminal_is_still_the_same_json(terminal):
    text = "\x7f\x9b\u202e\U000e0001é"
    with open(terminal[1], "wb", closefd=False) as device:
        shown = Outlet(device).json(json.dumps(text, ensure_ascii=False).encode()).decode()
    assert (shown.isprintable(), json.loads(shown)) == (True, text)


@pytest.mark.parametrize("mode", ["", "-f"])
def test_a_group_does_not_pass_what_a_closed_pipe_never_got(cluster, mode):
    name = f"piped{mode}"
    Operator(cluster.bootstrap_servers)(f"produce {name}", input=(b"x" * 999 + b"\n") * 3000)
    with started(
        cluster, f"consume {name} -g {name} {mode}", stdout=subprocess.PIPE, pipesize=4096, bufsize=0
    ) as child:
        for _ in range(600):
            wanted = 1000
            while wanted:
                wanted -= len(child.stdout.read(wanted))
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", Exit.CLOSED_PIPE)
    assert 0 < committed(cluster, name) <= 600 + 4096 // 1000


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGTERM, 143), (None, Exit.CLOSED_PIPE)])
def test_a_follower_of_a_quiet_topic_ends_cleanly(cluster, tmp_path, ending, code):
    (file := tmp_path / "client.properties").write_text("auto.commit.interval.ms=20")
    cluster.create_topic(name := f"quiet-{code:d}")
    with started(cluster, f"consume {name} -g {name} -f --command-config {file}", stdout=subprocess.PIPE) as child:
        Operator(cluster.bootstrap_servers)(f"produce {name}", input="news")
        assert child.stdout.readline() == b"news\n"
        if ending:
            wait_until(lambda: committed(cluster, name), "the record to count as finished")
            child.send_signal(ending)
        else:
            child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", code)
    assert committed(cluster, name) == 1
    with Admin(cluster.bootstrap_servers) as admin:
        assert not admin.describe_groups([name])[name].members


def test_a_follower_outlasts_a_crash_and_finds_a_new_partition(tmp_path):
    (file := tmp_path / "client.properties").write_text("metadata.max.age.ms=50\nretry.backoff.max.ms=20")
    with Cluster() as cluster:
        ottla = Operator(cluster.bootstrap_servers)
        ottla("produce growing", input="old\nlast")
        with started(
            cluster, f"consume growing --last 1 -f -n 2 --command-config {file}", stdout=subprocess.PIPE
        ) as child:
            assert child.stdout.readline() == b"last\n"
            cluster.kill()
            cluster.restart()
            ottla("topics alter growing --partitions 2")
            ottla("produce growing -p 1", input="new")
            assert (child.stdout.read(), child.wait()) == (b"new\n", 0)


def test_an_interrupted_perf_removes_its_topic(cluster):
    with Admin(cluster.bootstrap_servers) as admin:

        def topics():
            return [name for name in admin.list_topics() if "perf" in name]

        with started(cluster, "perf -n 10 -p 1 --latency-records 1000 --rate 1") as child:
            cluster.records(wait_until(topics, "the topic")[0], at_least=13)
            child.terminate()
            assert (child.stderr.read(), child.wait()) == (b"", 143)
        assert topics() == []


class Trickle(io.BytesIO):
    chance = random.Random(3)

    def read1(self, _):
        return self.read(self.chance.randint(1, 5))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_lines_do_not_depend_on_how_the_bytes_arrive(encoding):
    chance = random.Random(encoding)
    for _ in range(200):
        lines = ["".join(chance.choices("aé😀\u0a0d", k=chance.randrange(4))) for _ in range(chance.randrange(5))]
        data = "".join(line + chance.choice(["\n", "\r\n"]) for line in lines).encode(encoding)
        read = sources.Source("input", Trickle(data), None).lines(ends_at_cr=chance.random() < 0.5)
        assert list(read) == list(enumerate(map(str.encode, lines), 1))


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 20)
    with pytest.raises(sources.BadInput, match="input, line 31: it is longer"):
        list(sources.Source("input", Trickle(b"a\n" * 30 + b"x" * 30), None).lines())


@pytest.fixture(scope="module")
def many(cluster):
    """A topic whose export is far larger than a pipe."""
    Operator(cluster.bootstrap_servers)("produce many", input="x\n" * 5000)
    return "many"


def test_an_import_refuses_an_export_that_did_not_finish(cluster, many):
    ottla = Operator(cluster.bootstrap_servers)
    with started(cluster, f"export {many}", stdout=subprocess.PIPE) as child:
        begun = child.stdout.read(1)
        child.terminate()
        halfway = begun + child.stdout.read()
        assert child.wait() == Exit.TERMINATED
    for lines in (halfway, ottla("export misspelt", Exit.NOT_FOUND).stdout_bytes):
        assert "cut short" in ottla("import never", 1, input=lines).stderr
    ottla("topics describe never", Exit.NOT_FOUND)


def test_a_long_export_shows_a_bar_on_a_terminal_and_gives_the_cursor_back(cluster, many, terminal, tmp_path):
    person, device = terminal
    command = [sys.executable, "-m", "ottla", "export", many, "-o", tmp_path / "all"]
    environment = os.environ | Operator(cluster.bootstrap_servers).environment | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stderr=device, env=environment):
        seen = b""
        while b"Exported 5,000 records" not in seen:
            seen += os.read(person, 4096)
    assert all(part in seen for part in (b"Reading", b"4,096 records", b"82%", b"\x1b[?25h"))


@pytest.mark.parametrize("given", [[-1], [-1, None, 2**40, -1], [None, -1]])
def test_a_record_without_a_time_is_imported_and_exported_as_it_is(cluster, given):
    ottla, topic = Operator(cluster.bootstrap_servers), f"timeless-{len(given)}"
    cluster.create_topic(topic, configs={"retention.ms": "-1", "message.timestamp.before.max.ms": str(2**41)})
    began_ms = cluster.now_ms()
    lines = "\n".join(json.dumps({"value": "v", "timestamp": timestamp}) for timestamp in given)
    assert "Warning" not in ottla(f"import {topic}", input=lines).stderr
    found = [json.loads(line)["timestamp"] for line in ottla(f"export {topic}").stdout.splitlines()]
    assert [None if timestamp >= began_ms else timestamp for timestamp in found] == given


def test_a_record_without_a_time_is_never_too_old_and_can_be_given_one(cluster):
    ottla, line = Operator(cluster.bootstrap_servers), '{"value":"v","timestamp":-1}'
    cluster.create_topic("recent", configs={"message.timestamp.before.max.ms": "60000"})
    assert "Warning" not in ottla("import recent", input=line).stderr
    ottla("import recent --new-timestamps", input=line)
    assert [record.timestamp > 0 for record in cluster.records("recent")] == [False, True]


@pytest.mark.parametrize(("text", "lines"), [(b"a\rb\r", [b"a", b"b"]), (b"a\rb\n", [b"a\rb"]), (b"a\rb", [b"a\rb"])])
def test_a_lone_cr_ends_lines_only_in_a_file_that_ends_so(text, lines):
    assert [line for _, line in sources.Source("file", io.BytesIO(text), None).lines()] == lines


@pytest.mark.parametrize("line_bytes", [4095, 4096])
def test_an_export_that_is_killed_on_a_full_pipe_does_not_end_with_a_whole_line(cluster, line_bytes):
    """The pipe is full just before the first line's end, or just after it."""
    ottla, topic = Operator(cluster.bootstrap_servers), f"paged-{line_bytes}"
    ottla(f"produce {topic} --keep-empty", input="\n")
    padding = line_bytes - len(ottla(f"export {topic}").stdout.rstrip())
    ottla(f"produce {topic}", input=f"{'x' * padding}\n" * 3)
    with started(cluster, f"export {topic} --offset 1", stdout=subprocess.PIPE, pipesize=4096) as child:
        select.select([child.stdout], [], [])
        child.kill()
        child.wait()
        assert "Nothing was written" in ottla(f"import {topic}-copy", 1, input=child.stdout.read()).stderr

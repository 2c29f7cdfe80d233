"""The commands for topics, settings, groups and transactions, against Ottla and against Apache Kafka."""

import os

import pytest

from ottla import Admin, TopicPartition
from ottla.testing import Cluster
from tests.support import scenes
from tests.support.operating import Operator
from tests.support.waiting import wait_until

MINUTE = 60_000


@pytest.fixture(scope="module")
def ottla_address():
    with Cluster() as cluster:
        yield cluster.bootstrap_servers


@pytest.fixture(params=["ottla", pytest.param("kafka", marks=pytest.mark.slow)])
def ottla(request):
    return Operator(request.getfixturevalue(f"{request.param}_address"))


@pytest.fixture
def name(ottla):
    """Of a new topic with two partitions. It can name a group too."""
    name = f"test-{os.urandom(6).hex()}"
    created = ottla(f"topics create {name} -p 2 -c retention.ms=-1")
    assert created.stdout == f"Created topic {name}, with 2 partitions of 1 replica.\n"
    eventually(lambda: ottla.rows(f"topics list {name}")[1:] == [[name, "2", "1", "0", "0", "B"]])
    return name


@pytest.fixture
def start_ms(ottla, name):
    """The time of the first of five records in partition 0. They are ten minutes apart, and the last is that old."""
    start_ms = scenes.now_ms() - 50 * MINUTE
    scenes.write(ottla.bootstrap, name, range(start_ms, start_ms + 50 * MINUTE, 10 * MINUTE))
    return start_ms


def eventually(condition):
    wait_until(condition, "the broker to catch up")


def committed(ottla, group):
    return [one["committed_offset"] for one in ottla.json(f"groups describe {group}")[0]["partitions"]]


def test_a_topic_is_altered_described_and_deleted(ottla, name, start_ms):
    assert "TOPIC_ALREADY_EXISTS" in ottla(f"topics create {name}", 1).stderr
    assert ottla.json(f"topics create {name} --if-not-exists") == []
    ottla(f"topics alter {name} -p 1 -c segment.ms=1", 1)
    ottla(f"topics alter {name} -p 3 -c flush.ms=5000")
    eventually(
        lambda: [one["end_offset"] for one in ottla.json(f"topics describe {name}")[0]["partitions"]] == [5, 0, 0]
    )
    assert ["Settings:", "flush.ms=5000", "retention.ms=-1"] in ottla.rows(f"topics describe {name}")
    assert f"Delete {name}, with 5 records? There is no terminal" in ottla(f"topics delete {name}", 7).stderr
    ottla(f"topics delete {name} {name}-slip --yes", 4)
    assert ottla(f"topics list {name} -q").stdout == f"{name}\n"
    assert ottla.json(f"topics delete {name} {name}-slip --yes --if-exists") == [name]
    eventually(lambda: ottla(f"topics describe {name}", None).exit_code == 4)


def test_truncation_keeps_what_it_is_told_to(ottla, name, start_ms):
    def records():
        return ottla.json(f"topics list {name}")[0]["records"]

    assert ottla.rows(f"topics truncate {name} --dry-run")[1:] == [["0", "0", "5", "5", "5"], ["1", "0", "0", "0", "0"]]
    ottla(f"topics truncate {name}", 7)
    ottla(f"topics truncate {name}:2 --yes", 4)
    ottla(f"topics truncate {name}:0 --before-offset 1 --yes")
    assert records() == 4
    ottla(f"topics truncate {name} --before {start_ms + 15 * MINUTE} --yes")
    assert records() == 3
    assert "nothing to delete" in ottla(f"topics truncate {name} --before-offset 0").stderr
    ottla(f"topics truncate {name} --yes")
    assert records() == 0


def test_settings_are_changed_and_shown_with_what_they_override(ottla, name):
    ottla(f"configs alter -t {name} segment.ms=99999 --dry-run")
    ottla(f"configs alter -t {name} max.message.bytes=5000 --delete retention.ms")
    expected = ["max.message.bytes", "5000", "topic", "default:message.max.bytes=1048588"]
    eventually(lambda: [row for row in ottla.rows(f"configs describe -t {name}") if "topic" in row] == [expected])
    assert [one["name"] for one in ottla.json(f"configs describe -t {name} 'flush.*'")] == [
        "flush.messages",
        "flush.ms",
    ]
    assert len(ottla.json(f"configs describe -t {name} --all")) > 20
    assert "INVALID_CONFIG" in ottla(f"configs alter -t {name} retention.ms=soon", 1).stderr
    ottla(f"configs describe -t {name} retension.ms", 4)
    ottla("configs describe --cluster")
    [broker] = ottla.json("cluster status", None)["brokers"]
    assert ottla.json(f"configs describe --broker {broker['broker_id']} log.dirs")[0]["source"] == "static"


def test_lag_is_counted_in_records_and_in_time(ottla, name, start_ms):
    ottla(f"groups reset {name} -t {name} --to-offset 2 --yes")
    earliest_ms = scenes.now_ms()
    [group] = ottla.json(f"groups describe {name}")
    assert [(one["lag"], bool(one["lag_seconds"])) for one in group["partitions"]] == [(3, True), (0, False)]
    assert earliest_ms <= round(group["lag_seconds"] * 1000) + start_ms + 20 * MINUTE <= scenes.now_ms()
    with scenes.member(ottla.bootstrap, name, name, "consumer"):
        [_, row] = ottla.rows(f"groups list --topic {name}")
        assert row[:1] + row[2:5] == [name, "consumer", "1", "3"]
        assert "reader" in ottla(f"groups describe {name}").stdout
        assert "Stop its consumers first" in ottla(f"groups reset {name} --to-earliest --yes", 1).stderr
        assert "Stop its members first" in ottla(f"groups delete {name} --yes", 1).stderr
    assert committed(ottla, name) == [2, 0]


def test_every_form_of_reset_stays_within_the_log(ottla, name, start_ms, tmp_path):
    ottla(f"topics truncate {name} --before-offset 1 --yes")
    assert "no offset for" in ottla(f"groups reset {name} -t {name} --shift-by 1 --yes", 1).stderr
    ottla(f"groups reset {name} --to-earliest --yes", 4)
    assert "no group" in ottla(f"groups reset {name} -t {name}:0 --to-offset 3", 7).stderr
    ottla(f"groups reset {name} -t {name}:0 --to-offset 3 --yes")
    forms = {
        "--to-earliest": 1,
        "--to-latest": 5,
        "--to-current": 3,
        "--to-offset 0": 1,
        "--to-offset 9": 5,
        "--shift-by 0": 3,
        "--shift-by -1": 2,
        "--shift-by -9": 1,
        "--shift-by 9": 5,
        f"--to-datetime {start_ms + 15 * MINUTE}": 2,
        "--to-datetime now": 5,
        "--to-datetime 2001-01-01": 1,
        "--by-duration PT15M": 4,
        "--by-duration 9999999w": 1,
    }
    planned = {form: ottla(f"groups reset {name} {form} --export").stdout for form in forms}
    assert planned == {form: f"{name},0,{offset}\n" for form, offset in forms.items()}
    assert "9 is outside the log" in ottla(f"groups reset {name} --to-offset 9 --dry-run").stdout
    (file := tmp_path / "offsets.csv").write_text(f"{name};0;4\r\n{name};7;9\r\n", "utf-8-sig")
    ottla(f"groups reset {name} --from-file {file} --yes", 4)
    assert committed(ottla, name) == [3]
    file.write_text(f"{name};0;4\r\n{name};1;9\r\n", "utf-8-sig")
    ottla(f"groups reset {name} --from-file {file} --yes")
    assert committed(ottla, name) == [4, 0]


def test_a_group_loses_its_offsets_for_a_topic_and_is_deleted(ottla, name):
    group = f"{name}\x1b[2J\n"
    with Admin(ottla.bootstrap) as admin:
        admin.alter_group_offsets(group, {TopicPartition(name, 0): 0})
    assert ottla(f"groups list -q -t {name} --state empty").stdout == f"{name}\\x1b[2J\\n\n"
    for line in (f"groups list -t {name}", f"groups describe '{group}'", f"doctor -g '{group}' --json"):
        assert "\x1b[2J" not in ottla(line, None, color=True).output
    ottla(f"groups delete '{group}' -t other --yes", 4)
    ottla(f"groups delete '{group}' -t {name} --yes")
    assert committed(ottla, f"'{group}'") == []
    ottla(f"groups delete '{group}'", 7)
    ottla(f"groups delete '{group}' --yes")
    ottla(f"groups describe '{group}'", 4)


def test_an_open_transaction_is_listed_diagnosed_and_aborted(ottla, name):
    scenes.open_transaction(ottla.bootstrap, name, name)
    [_, row] = ottla.rows(f"transactions list -t {name}")
    assert (row[:2], row[-1]) == ([name, "Ongoing"], f"{name}-0")
    assert ottla.json(f"transactions list --hanging -t {name}") == []
    [finding] = [one for one in ottla.json(f"doctor -t {name}", None) if one["code"] == "open-transaction"]
    assert f"ottla transactions abort {name}" in finding["remedy"]
    ottla(f"transactions abort {name}", 7)
    ottla(f"transactions abort {name}-slip --yes", 4)
    ottla(f"transactions abort {name} --yes")
    eventually(lambda: ottla.json(f"transactions list -t {name}") == [])
    assert name in ottla("transactions list --all").stdout
    assert "nothing to abort" in ottla(f"transactions abort {name}").stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("topics alter t", "nothing to change"),
        ("topics alter t -c a=1 --delete-config a", "named twice"),
        ("topics create t -c retention", "KEY=VALUE"),
        ("topics truncate t --before now --before-offset 1", "not both"),
        ("topics truncate t:x", "no list of numbers"),
        ("topics truncate t:", "no list of numbers"),
        ("configs describe", "pass one of"),
        ("configs alter --broker 0 --cluster a=1", "pass one of"),
        ("groups reset g", "say where to"),
        ("groups reset g --to-latest --shift-by 0", "say where to"),
        ("groups reset g --by-duration 5", "is no duration"),
        ("transactions abort x --hanging", "either"),
        ("cluster drain 1 --throttle 50", "Give a unit"),
    ],
)
def test_a_wrong_command_line_says_what_is_wrong(ottla_address, line, cause):
    assert cause in Operator(ottla_address)(line, 2).stderr

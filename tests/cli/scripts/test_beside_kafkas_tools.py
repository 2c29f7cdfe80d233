"""Kafka's own tool and our script, on the same state of one cluster, print the same lines."""

import base64
import re
from datetime import timedelta, timezone

import pytest

from ottla import Admin, TopicPartition
from ottla.client.admin.descriptions import CommittedOffset
from ottla.testing import Cluster
from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.driver import Driver
from tests.ecosystem.tools import CLASSES
from tests.support import scenes
from tests.support.scripting import COMMITTED, Scripts, written_at

pytestmark = pytest.mark.slow

# Java's traces and log, the runner's own exit, and the warnings that we word otherwise.
NOISE = re.compile(r"\tat |\t\.\.\. |null$|ToolRunner|Caused by|\S+ main (ERROR|WARN)|WARN: No action|Warning: ")
LISTED_OPTIONS = re.compile(r"(?<=options: )\[.*")


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """Far from UTC, to show how Kafka takes a time that has no zone."""
    with Driver(["env", "TZ=Pacific/Auckland", *PROGRAMS["tools"]()], tmp_path_factory.mktemp("tools")) as driver:
        yield driver


@pytest.fixture
def bootstrap(ottla_address):
    return ottla_address


class Pair:
    def __init__(self, driver, bootstrap):
        self._driver, self._bootstrap, self.ours = driver, bootstrap, Scripts(bootstrap)

    def kafkas(self, line):
        tool, *arguments = line.split()
        code, *encoded = self._driver.call(CLASSES[tool], "--bootstrap-server", self._bootstrap, *arguments)
        return int(code), base64.b64decode("".join(encoded)).decode()

    def agree(self, line, undo=lambda: None):
        """`undo` runs between the two. Returns the lines."""
        code, output = self.kafkas(line)
        undo()
        ours = self.ours(line, code)
        assert lines(ours.stdout + ours.stderr) == lines(output), line
        return lines(output)

    def agree_on_refusal(self, line):
        """Our first line is one of Kafka's. Its tool for groups exits with 0 after some of these."""
        ours = self.ours(line, 1)
        first = (ours.stdout or ours.stderr).strip().splitlines()[0]
        assert options_sorted(first) in [options_sorted(each) for each in lines(self.kafkas(line)[1])], line


def options_sorted(line):
    """Kafka lists them from a `Set.of`, whose order each JVM draws at random as it starts."""
    return LISTED_OPTIONS.sub(lambda found: ", ".join(sorted(found[0].split(", "))), line)


def lines(output):
    """Kafka prints rows, and a topic's settings, in the order of a hash table."""
    kept = (line.rstrip(" ") for line in output.splitlines() if not NOISE.match(line))
    parts = (line.partition("\tConfigs: ") for line in kept if line)
    return sorted(head + title + ",".join(sorted(configs.split(","))) for head, title, configs in parts)


@pytest.fixture
def both(tools, bootstrap):
    return Pair(tools, bootstrap)


RESETS = [
    "--to-earliest",
    "--to-latest",
    "--to-current",
    *(f"--to-offset {offset}" for offset in (-3, 0, 7, 10, 99)),
    *(f"--shift-by {shift}" for shift in (-99, -2, 0, 3, 99)),
    *(f"--by-duration {duration}" for duration in ("PT0S", "PT25H", "P1DT10H30M0.5S", "P365D", "-PT1H")),
    f"--to-datetime {written_at(6)}",
    f"--to-datetime {written_at(6)}Z",
    f"--to-datetime {written_at(4, timezone(timedelta(hours=11)))}+11:00",
    "--to-datetime 1999-01-01T00:00:00.000",
    "--to-datetime 2999-01-01T00:00:00.000",
]


def test_every_reset_gives_kafkas_offsets(both, admin, topic, group):
    places = [TopicPartition(topic, number) for number in (0, 1)]
    outcomes = []

    def record_and_undo():
        outcomes.append([one.offset for one in admin.list_group_offsets([group])[group].values()])
        admin.alter_group_offsets(group, {places[0]: COMMITTED, places[1]: 50})

    record_and_undo()
    for form in RESETS:
        reset = f"consumer-groups --reset-offsets --group {group} {form}"
        assert both.agree(f"{reset} --topic {topic}:1 --export")
        both.agree(f"{reset} --topic {topic} --dry-run")
        both.agree(f"{reset} --all-topics --execute", record_and_undo)
        record_and_undo()
        assert outcomes[-1] == outcomes[-2], form
    assert len({tuple(outcome) for outcome in outcomes}) >= 8
    both.agree(f"consumer-groups --reset-offsets --group {group}-new --topic {topic} --to-current --dry-run")
    both.agree(f"consumer-groups --reset-offsets --group {group}-new --all-topics --to-latest --dry-run")


@pytest.mark.parametrize("several", [False, True])
def test_each_reads_the_file_that_the_other_exports(both, topic, group, tmp_path, several):
    reset = f"consumer-groups --reset-offsets --group {group}" + several * f" --group {group},with-a-comma"
    export, file = f"{reset} --topic {topic} --to-offset 7 --dry-run --export", tmp_path / "offsets.csv"
    for text in (both.kafkas(export)[1], both.ours(export).stdout):
        file.write_text(text)
        rows = both.agree(f"{reset} --from-file {file} --execute")[1:]
        assert [row.split()[-1] for row in rows] == ["7"] * (4 if several else 2)
    file.write_text(f"{group},{topic},0,0\n{group},{topic},1,99\n")
    both.agree(f"consumer-groups --reset-offsets --group {group} --from-file {file} --topic {topic}:0 --dry-run")


def test_groups_are_shown_and_deleted_alike(both, bootstrap, admin, topic, group):
    def commit():
        admin.alter_group_offsets(
            group, {TopicPartition(topic, 0): CommittedOffset(50, 0), TopicPartition(topic, 1): 5}
        )

    commit()
    old, new = f"{group}-classic-and-long", f"{group}-new"
    with (
        scenes.member(bootstrap, old, topic, **{"group.instance.id": "an-instance-with-a-long-name"}),
        scenes.member(bootstrap, new, topic, "consumer"),
    ):
        for view in ("", "--offsets --verbose", "--members", "--members --verbose", "--state", "--state --verbose"):
            both.agree(f"consumer-groups --describe --group {group} --group {old} --group {new} {view}")
        for view in ("", topic, "--state", "--type", "--state stable --type consumer,classic", "--state dead"):
            both.agree(f"consumer-groups --list {view}")
        both.agree("consumer-groups --describe --all-groups")
        both.agree(f"consumer-groups --reset-offsets --group nobody --topic {topic} --to-latest --export")
        for flags in ("--delete", f"--delete-offsets --topic {topic}", "--reset-offsets --all-topics --to-latest"):
            line = f"consumer-groups --group {new} {flags}"
            assert lines(both.ours(line, 1).stdout) == lines(both.kafkas(line)[1])
    both.agree(f"consumer-groups --delete-offsets --group {group} --topic {topic}", commit)
    both.agree(f"consumer-groups --delete-offsets --group nobody --topic {topic}")
    commit()
    both.agree(f"consumer-groups --delete --group {group} --group nobody", commit)
    commit()
    both.agree(f"consumer-groups --delete --group {group}", commit)


def test_topics_and_settings_are_shown_and_changed_alike(tools):
    with Cluster(3) as cluster, Admin(cluster.address(1)) as admin:
        both = Pair(tools, cluster.address(1))
        create = "topics --create --topic a.b --replica-assignment 1:2:3,3:2:1 --config cleanup.policy=compact,delete"
        both.agree(create, lambda: admin.delete_topic("a.b"))
        both.agree(f"{create} --if-not-exists")
        cluster.create_topic("lost", 1, [3])
        cluster.create_topic("moving", 1, [1, 2])
        admin.alter_group_offsets("g", {TopicPartition("lost", 0): 0})
        for flags in (
            "--alter --topic lost --add-config flush.ms=9,cleanup.policy=[compact,delete]",
            "--alter --topic lost --delete-config flush.ms",
            "--alter --broker 2 --add-config leader.replication.throttled.rate=6000000",
            "--alter --broker-defaults --add-config log.retention.ms=500000",
            "--alter --group only-settings --add-config consumer.session.timeout.ms=50000",
            *(f"--describe --entity-type {kind}" for kind in ("topics", "brokers", "groups")),
            *(f"--describe {one} --all" for one in ("--topic lost", "--broker 1", "--broker-defaults", "--group g")),
            *(f"--describe {one}" for one in ("--topic nowhere", "--broker 7", "--group nobody", "--broker 2")),
        ):
            assert both.agree(f"configs {flags}")
        cluster.stop(3)
        admin.reassign(TopicPartition("moving", 0), [1, 3])
        for flags in (
            "--list",
            "--list lost --exclude-internal",
            "--list --topic a.*,lost",
            "--describe",
            "--describe lost --topics-with-overrides",
            *(f"--describe --{kind}-partitions" for kind in ("under-replicated", "under-min-isr", "at-min-isr")),
            "--describe --unavailable-partitions",
        ):
            assert both.agree(f"topics {flags}")


def test_mistakes_get_kafkas_words(both, topic):
    for line in (
        f"topics --create --topic {topic}",
        f"topics --alter --topic {topic} --partitions 2",
        "topics --create",
        "topics --list --if-exists",
        "topics --list --topic (",
        "topics --delete --topic nowhere",
        "topics --create --topic t --partitions 0",
        "topics --create --topic t --config a",
        "topics --create --topic t --replica-assignment 1,1:2",
        "configs --describe",
        "configs --alter --topic t",
        "configs --alter --topic t --add-config a",
        "configs --alter --entity-type topics --add-config a=b",
        "consumer-groups --group g",
        "consumer-groups --describe",
        "consumer-groups --delete-offsets",
        "consumer-groups --describe --group g --members --state",
        "consumer-groups --reset-offsets --group g --to-latest --execute",
    ):
        both.agree_on_refusal(line)

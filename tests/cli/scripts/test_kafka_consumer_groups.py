"""`kafka-consumer-groups.sh`, against Ottla and against Apache Kafka."""

import time
from datetime import timedelta, timezone

import pytest

from ottla import Admin, TopicPartition
from tests.support import scenes
from tests.support.scripting import COMMITTED, END, START, Scripts, written_at


def committed(admin, group):
    return [one.offset for one in admin.list_group_offsets([group])[group].values()]


@pytest.fixture
def far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "FAR-12")
        time.tzset()
        yield
    time.tzset()


def test_an_idle_group_is_listed_described_and_deleted(sh, admin, topic, group):
    assert [group] in sh(f"consumer-groups --new-consumer --list {topic}").rows
    assert [group, "Classic", "Empty"] in sh("consumer-groups --list --state empty,stable --type").rows
    assert group not in sh("consumer-groups --list --state Stable").stdout
    assert group not in sh("consumer-groups --list --type consumer").stdout
    described = sh(f"consumer-groups --describe --group {group} --offsets --timeout 60000")
    assert described.stderr == f"\nConsumer group '{group}' has no active members.\n"
    assert described.rows[1:] == [[group, topic, number, "5", "10", "5", "-", "-", "-"] for number in "01"]
    assert sh(f"consumer-groups --describe {topic} --group {group}").stdout == described.stdout

    deleted = sh(f"consumer-groups --delete-offsets --group {group} --topic {topic}:0,7", 1)
    assert [row[:3] for row in deleted.rows[2:]] == [[topic, "0", "Successful"], [topic, "7", "Error:"]]
    assert committed(admin, group) == [COMMITTED]
    assert "Request succeeded" in sh(f"consumer-groups --delete-offsets --group {group} --topic {topic}:0").stdout
    assert f"('{group}') was successful." in sh(f"consumer-groups --delete --group {group}").stdout
    assert "GroupIdNotFoundException" in sh(f"consumer-groups --delete --group {group}").stdout
    assert f"group '{group}' does not exist." in sh(f"consumer-groups --describe --group {group}").stdout


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_live_group_is_described_and_left_alone(sh, bootstrap, admin, topic, group, protocol):
    def described(flags):
        titles, *rows = sh(f"consumer-groups --describe --group {group} {flags}").rows
        return dict(zip(titles, rows[0], strict=True))

    with scenes.member(bootstrap, group, topic, protocol, **{"group.instance.id": "first"}) as member:
        assert {"CONSUMER-ID": member.memberid(), "LEADER-EPOCH": "-"}.items() < described("--verbose").items()
        assert {"GROUP-INSTANCE-ID": "first", "#PARTITIONS": "2"}.items() < described("--members").items()
        assert described("--members --verbose")["CURRENT-ASSIGNMENT"] == f"{topic}:0,1"
        assert described("--state")["#MEMBERS"] == "1"
        assert described("--state --verbose")["GROUP-EPOCH"].isdecimal() == (protocol == "consumer")

        reset = f"consumer-groups --reset-offsets --group {group} --all-topics --to-earliest --execute"
        assert f"can only be reset if the group '{group}' is inactive" in sh(reset, 1).stdout
        assert sh(f"{reset} --export", 1).stdout == "\n"
        assert "GroupNotEmptyException" in sh(f"consumer-groups --delete --group {group}", 1).stdout
        assert (
            "actively subscribed" in sh(f"consumer-groups --delete-offsets --group {group} --topic {topic}", 1).stdout
        )
    assert committed(admin, group) == [COMMITTED] * 2


def test_every_reset_is_shown_and_then_carried_out(sh, admin, topic, group, far_from_utc):
    forms = {
        "--to-current": COMMITTED,
        "--shift-by -2": 3,
        "--shift-by -2 ": START,
        "--shift-by 99": END,
        "--to-offset 7": 7,
        "--to-offset -1": START,
        "--to-latest": END,
        "--to-earliest": START,
        f"--to-datetime {written_at(6)}": 6,
        f"--to-datetime {written_at(4, timezone(timedelta(hours=-11)))}-11:00": 4,
        "--to-datetime 2999-01-01": END,
        "--by-duration P1DT1H": 8,
        "--by-duration -PT1H": END,
    }
    for form, offset in forms.items():
        reset, before = f"consumer-groups --reset-offsets --group {group} {form}", committed(admin, group)
        shown = sh(f"{reset} --topic {topic}")
        assert shown.rows[1:] == [[group, topic, number, str(offset)] for number in "01"], form
        assert "--execute option is missing" in shown.stderr
        assert committed(admin, group) == before
        assert sh(f"{reset} --all-topics --execute").stdout == shown.stdout
        assert committed(admin, group) == [offset] * 2


def test_an_export_is_read_back_as_a_spreadsheet_saves_it(sh, admin, topic, group, tmp_path):
    reset, file = f"consumer-groups --reset-offsets --group {group}", tmp_path / "offsets.csv"
    exported = sh(f"{reset} --all-topics --to-current --dry-run --export").stdout
    assert exported == f"{topic},0,5\n{topic},1,5\n\n"
    sh(f"{reset} --topic {topic}:1 --to-latest --execute")
    file.write_text(exported + f"{topic},2,x\n")
    assert f"{file}, line 4: 'x' is no offset" in sh(f"{reset} --from-file {file} --execute", 1).stderr
    assert committed(admin, group) == [COMMITTED, END]
    file.write_text(exported.replace(",", ";"), encoding="utf-8-sig", newline="\r\n")
    assert "names no groups" in sh(f"{reset} --group other --from-file {file} --execute", 1).stderr
    sh(f"{reset} --from-file {file} --execute")
    assert committed(admin, group) == [COMMITTED] * 2


def test_all_groups_are_planned_before_any_is_reset(kafka_broker, tmp_path):
    sh, file = Scripts(kafka_broker.bootstrap_servers), tmp_path / "all.csv"
    kafka_broker.create_topic("t", 2)
    scenes.write(kafka_broker.bootstrap_servers, "t", [scenes.now_ms()] * 3)
    reset, odd = "consumer-groups --reset-offsets --all-groups", 'z,"\x1b[2J'
    with Admin(kafka_broker.bootstrap_servers) as admin:
        admin.alter_group_offsets("a", {TopicPartition("t", 0): 1})
        assert sh(f"{reset} --all-topics --to-current --export").stdout == "a,t,0,1\n\n"
        admin.alter_group_offsets(odd, {TopicPartition("t", 1): 0})
        assert "\x1b" not in "".join(sh("consumer-groups --describe --all-groups")[1:])
        file.write_text(sh(f"{reset} --topic t:0 --to-latest --export").stdout)
        assert "no offset for t-0" in sh(f"{reset} --topic t:0 --shift-by 1 --execute", 1).stderr
        assert committed(admin, "a") == [1]
        sh(f"{reset} --from-file {file} --execute")
        assert (committed(admin, "a"), committed(admin, odd)) == ([3], [3, 0])
        unlisted = sh(f"consumer-groups --reset-offsets --group b --from-file {file}", 1)
        assert "No reset plan for group b found." in unlisted.stdout
        assert "has no offsets" in sh("consumer-groups --reset-offsets --group b --all-topics --to-latest").stderr
        sh("consumer-groups --delete --all-groups")
        assert not admin.list_groups()


def test_a_partition_without_a_leader_is_shown_but_not_reset(kafka_cluster):
    sh = Scripts(kafka_cluster.address(1))
    kafka_cluster.create_topic("t", 1, [3])
    reset = "consumer-groups --reset-offsets --group g --topic t --to-latest --execute"
    sh(reset)
    kafka_cluster.stop(3)
    assert sh("consumer-groups --describe --group g").rows[1][:6] == ["g", "t", "0", "0", "-", "-"]
    assert 'The partitions "t-0" have no leader' in sh(reset, 1).stderr


def test_a_coordinator_that_is_not_ready_is_waited_for(kafka_broker):
    sh = Scripts(kafka_broker.bootstrap_servers)
    kafka_broker.create_topic("t")
    for flags in ("--reset-offsets --topic t --to-latest --execute", "--describe"):
        fault = kafka_broker.fail_next("FindCoordinator", "COORDINATOR_NOT_AVAILABLE", times=2)
        assert sh(f"consumer-groups --group g {flags}").rows[1][:4] == ["g", "t", "0", "0"]
        assert fault.hits == 2


def test_a_pattern_is_checked_without_a_cluster():
    assert Scripts()("consumer-groups --validate-regex a.*").stdout == "The regular expression `a.*` is valid.\n"
    assert "`a(` is invalid: missing )" in Scripts()("consumer-groups --validate-regex a(", 1).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--describe", "takes one of these options: [all-groups], [group]"),
        ("--describe --group g --members --state", "takes at most one of these options"),
        ("--describe --group g --state stable", "does not take a value for [state]"),
        ("--list --state asleep", "Invalid state list 'asleep'"),
        ("--delete --group g --all-groups", "can't be used with"),
        ("--delete --group g --dry-run", "can't be used with"),
        ("--delete --group g --topic t", "does not support topic-specific"),
        ("--delete-offsets --group g", "takes the following options"),
        ("--reset-offsets --group g --to-latest", "One of the reset scopes"),
        ("--reset-offsets --group g --all-topics", "requires one of the following scenarios"),
        ("--reset-offsets --group g --all-topics --to-latest --shift-by 1", "can't be used with"),
        ("--reset-offsets --group g --all-topics --to-latest --dry-run --execute", "only accepts one of"),
        ("--reset-offsets --group g --all-topics --to-datetime 01/02/2025", "is no time"),
        ("--reset-offsets --group g --all-topics --by-duration 5", "is no duration"),
        ("--reset-offsets --group g --topic t:x --to-latest", "is no list of numbers"),
        ("--reset-offsets --group g --topic nowhere --to-latest", "UNKNOWN_TOPIC_OR_PARTITION"),
        ("--reset-offsets --group g --from-file /dev/null", "holds no offsets"),
    ],
)
def test_a_mistake_is_refused(ottla_address, flags, message):
    assert message in Scripts(ottla_address)(f"consumer-groups {flags}", 1).stderr

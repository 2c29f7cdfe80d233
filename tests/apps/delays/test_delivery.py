"""What a user of delayed records sees, on a test cluster whose clock is moved."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from ottla import Admin, Consumer, Producer, TopicPartition
from ottla.apps.dead_letters import read_dead_letter
from ottla.client.producer.partitioners import by_crc32, by_murmur2
from ottla.testing import Cluster
from tests.support.operating import Operator
from tests.support.waiting import wait_until

HOUR_MS = 3_600_000


def values(cluster, topic):
    return [record.value for record in cluster.records(topic, committed_only=True)]


def write(producer, topic, value, at_ms, key=None, partition=None, **more):
    """As a client that knows only the convention."""
    headers = {"ottla-deliver-at": str(at_ms), **{name.replace("_", "-"): text for name, text in more.items()}}
    return producer.send(f"ottla.delayed.{topic}", value, key=key, partition=partition, headers=headers).result()


def dead_letters(cluster, topic):
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    with Consumer(cluster.bootstrap_servers, f"ottla.delayed.{topic}-dlt", **options) as consumer:
        return [read_dead_letter(record) for record in consumer.read_to_end()]


def test_a_record_arrives_when_it_is_due_with_its_key_and_headers(cluster, producer, topic):
    headers = [(b"trace", b"1"), (b"trace", None)]
    producer.send(topic, b"v", key=b"k", headers=headers, delay=timedelta(minutes=30), delay_id="a").result()
    cluster.advance_clock(minutes=25)
    assert values(cluster, topic) == []
    cluster.advance_clock(minutes=5)
    (record,) = cluster.records(topic, committed_only=True)
    assert (record.key, record.value, list(record.headers)) == (b"k", b"v", [(b"trace", b"1"), (b"trace", None)])
    assert record.timestamp > cluster.now_ms() - 5 * 60_000


def test_a_short_delay_passes_by_itself(cluster, producer, topic):
    due_ms = cluster.now_ms() + 200
    producer.send(topic, None, key=b"k", deliver_at=datetime.fromtimestamp(due_ms / 1000, UTC))
    (record,) = cluster.records(topic, committed_only=True, at_least=1)
    assert record.value is None
    assert record.timestamp >= due_ms


def test_records_arrive_by_due_time_and_then_as_sent(cluster, producer, topic):
    now_ms = cluster.now_ms()
    for value, hours in ((b"year", 8760), (b"c", 3), (b"a", 1), (b"b1", 2), (b"b2", 2), (b"b3", 2)):
        producer.send(topic, value, deliver_at=now_ms + hours * HOUR_MS, delay_id="id" if value == b"b2" else None)
    producer.flush()
    cluster.advance_clock(hours=5)
    assert values(cluster, topic) == [b"a", b"b1", b"b2", b"b3", b"c"]


def test_cancelling_takes_every_earlier_record_with_the_id_from_every_partition(cluster, producer, topic):
    cluster.create_topic(topic, 3)
    for number in range(12):
        producer.send(topic, b"old", key=b"%d" % number, delay=600, delay_id="x")
    producer.send(topic, b"other", delay=600, delay_id="y").result()
    cluster.advance_clock(seconds=1)
    producer.send(topic, b"old", delay=600, delay_id="x")
    producer.cancel_delayed(topic, "x")
    producer.send(topic, b"new", delay=600, delay_id="x").result()
    cluster.advance_clock(hours=1)
    assert sorted(values(cluster, topic)) == [b"new", b"other"]


def test_an_aborted_transaction_neither_schedules_nor_cancels(cluster, producer, topic):
    producer.send(topic, b"kept", delay=600, delay_id="x").result()
    with Producer(cluster.bootstrap_servers, transactional_id=topic) as writer:
        writer.begin_transaction()
        writer.cancel_delayed(topic, "x")
        writer.send(topic, b"aborted", delay=600).result()
        writer.abort_transaction()
        with writer.transaction():
            writer.send(topic, b"committed", delay=900)
    cluster.advance_clock(hours=1)
    assert values(cluster, topic) == [b"kept", b"committed"]


def by_length(topic, key, count):
    assert not topic.startswith("ottla.")
    return len(key) % count


@pytest.mark.parametrize("partitioner", ["murmur2", "crc32", by_length])
def test_a_record_lands_where_a_direct_send_does(cluster, admin, topic, partitioner):
    cluster.create_topic(topic, 7)
    with Producer(cluster.bootstrap_servers, partitioner=partitioner) as producer:
        for key in (b"k" * size for size in range(1, 20)):
            producer.send(topic, b"direct", key=key)
            producer.send(topic, b"delayed", key=key, delay=600)
        producer.send(topic, b"chosen", key=b"k", partition=6, delay=600)
    cluster.advance_clock(hours=1)
    records = cluster.records(topic, committed_only=True)
    places = {
        kind: {one.key: one.partition for one in records if one.value == kind} for kind in (b"direct", b"delayed")
    }
    assert places[b"delayed"] == places[b"direct"]
    assert [one.partition for one in records if one.value == b"chosen"] == [6]


@pytest.mark.parametrize(("count", "partitioner"), [(1, by_murmur2), (3, by_crc32)])
def test_a_foreign_record_lands_where_its_client_would_send_it(cluster, producer, topic, count, partitioner):
    cluster.create_topic(topic, 3)
    cluster.create_topic(f"ottla.delayed.{topic}", count)
    keys = [b"%d" % number for number in range(20)]
    for key in keys:
        write(producer, topic, b"", 0, key, partitioner(topic, key, count))
    found = {one.key: one.partition for one in cluster.records(topic, committed_only=True, at_least=20)}
    assert found == {key: partitioner(topic, key, 3) for key in keys}


def test_a_record_due_in_a_year_outlives_retention_and_keeps_no_other_on_disk(cluster, admin, producer, topic):
    cluster.create_topic(f"ottla.delayed.{topic}", retention_ms=7 * 24 * HOUR_MS)  # As Apache Kafka would make it.
    write(producer, topic, b"year", cluster.now_ms() + 365 * 24 * HOUR_MS)
    for _ in range(3):
        for _ in range(50):
            write(producer, topic, b"soon", cluster.now_ms() + HOUR_MS)
        cluster.advance_clock(days=10)
    for _ in range(4):  # Each write closes a segment, and the round after it cleans.
        write(producer, topic, b"soon", 0)
        cluster.advance_clock(days=10)
    cluster.advance_clock(hours=1)
    place = TopicPartition(f"ottla.delayed.{topic}", 0)
    assert admin.list_offsets([place], "earliest") == {place: 155}
    assert admin.describe_configs([place.topic])[place.topic]["retention.ms"].value == "-1"
    assert len(cluster.records(f"ottla.pending.{topic}")) < 20
    cluster.restart()
    cluster.advance_clock(days=300)
    assert values(cluster, topic)[-1] == b"year"


def test_malformed_records_are_dead_lettered_with_the_reason_and_hold_nothing_up(cluster, admin, producer, topic):
    cluster.create_topic(topic, 1, cleanup_policy="compact", max_message_bytes=1000)
    producer.send(f"ottla.delayed.{topic}", b"bare", headers={"mine": "1"}).result()
    write(producer, topic, b"words", "tomorrow")
    due_ms = cluster.now_ms() + HOUR_MS
    write(producer, topic, b"first", due_ms, b"a")
    write(producer, topic, b"keyless", due_ms)
    write(producer, topic, b"x" * 2000, due_ms, b"b")
    write(producer, topic, b"astray", due_ms, b"c", ottla_partition="4")
    write(producer, topic, b"last", due_ms, b"d")
    cluster.advance_clock(hours=1)
    assert values(cluster, topic) == [b"first", b"last"]
    letters = {one.record.value[:7]: one for one in dead_letters(cluster, topic)}
    reasons = {b"bare": "no header", b"words": "b'tomorrow'", b"keyless": "INVALID_RECORD"}
    reasons |= {b"xxxxxxx": "MESSAGE_TOO_LARGE", b"astray": "partition 4"}
    assert {value: reasons[value] in one.message for value, one in letters.items()} == dict.fromkeys(reasons, True)
    assert (letters[b"bare"].record.header("mine"), letters[b"words"].origin.offset) == (b"1", 1)
    assert len(Operator(cluster.bootstrap_servers).json(f"dlt list ottla.delayed.{topic}")) == 5
    cluster.advance_clock(hours=1)
    assert [name for name in admin.list_topics() if "-dlt" in name] == [f"ottla.delayed.{topic}-dlt"]


def test_a_writer_cannot_have_the_scheduler_write_to_a_state_topic(cluster, producer, topic):
    producer.send(topic, b"v", delay=6000).result()
    write(producer, f"ottla.pending.{topic}", b"forged", 0, b"7")
    cluster.advance_clock(seconds=1)
    assert "belongs to the scheduler" in dead_letters(cluster, f"ottla.pending.{topic}")[0].message
    assert b"forged" not in values(cluster, f"ottla.pending.{topic}")


def test_a_missing_topic_keeps_its_records_and_holds_up_no_other():
    with Cluster(auto_create_topics_enable=False) as cluster, Producer(cluster.bootstrap_servers) as producer:
        cluster.create_topic("ottla.delayed.missing")
        cluster.create_topic("present")
        for value in (b"1", b"2"):
            producer.send("missing", value, delay=600)
        producer.send("present", b"3", delay=900).result()
        cluster.advance_clock(hours=1)
        assert values(cluster, "present") == [b"3"]
        cluster.create_topic("missing")
        cluster.advance_clock(ms=0)
        assert values(cluster, "missing") == [b"1", b"2"]


def test_a_delayed_topic_that_is_made_again_is_read_from_its_start(cluster, admin, producer, topic):
    for _ in range(3):
        write(producer, topic, b"before", cluster.now_ms() + HOUR_MS)
    cluster.advance_clock(seconds=1)
    admin.delete_topic(f"ottla.delayed.{topic}")
    cluster.create_topic(f"ottla.delayed.{topic}")
    with Producer(cluster.bootstrap_servers) as other:
        write(other, topic, b"after", 0)
    cluster.records(topic, committed_only=True, at_least=1)
    cluster.advance_clock(hours=3)
    assert values(cluster, topic) == [b"after"] + [b"before"] * 3


@pytest.mark.parametrize("api", ["Produce", "EndTxn"])
def test_a_lost_answer_repeats_nothing(cluster, producer, topic, api):
    producer.send(topic, b"v", delay=600).result()
    cluster.advance_clock(seconds=1)
    fault = cluster.drop_next_reply(api, times=2, client_id="ottla-scheduler")
    cluster.advance_clock(hours=1)
    assert (values(cluster, topic), fault.hits) == ([b"v"], 2)


def test_a_fenced_worker_replays_what_its_rival_did(cluster, admin, producer, topic):
    for value in (b"taken", b"left"):
        producer.send(topic, value, delay=600).result()
    cluster.advance_clock(seconds=1)
    with (
        Producer(cluster.bootstrap_servers, transactional_id=f"ottla.scheduler.{topic}.0") as rival,
        rival.transaction(),
    ):
        rival.send(topic, b"taken")
        rival.send(f"ottla.pending.{topic}", None, key=b"0")
    cluster.advance_clock(minutes=11)
    assert values(cluster, topic) == [b"taken", b"left"]


def test_state_of_a_newer_format_is_refused_and_left_alone(cluster, producer, topic):
    cluster.create_topic(f"ottla.pending.{topic}", cleanup_policy="compact")
    producer.send(f"ottla.pending.{topic}", b"\x02anything", key=b"0").result()
    producer.send(topic, b"v", delay=0).result()
    cluster.advance_clock(hours=1)
    assert values(cluster, topic) == []
    assert "format 2, and this release knows format 1" in Operator(cluster.bootstrap_servers)("delayed list", 1).stderr


def test_the_command_lists_and_cancels_whether_or_not_a_scheduler_has_read_the_records(cluster, producer, topic):
    with Cluster(delay_scheduler_enable=False) as idle, Producer(idle.bootstrap_servers) as other:
        for one, writer in ((cluster, producer), (idle, other)):
            one.create_topic(topic, 2)
            for name, delay in (("late", 9000), ("soon", 3000), ("gone\x1b", 6000)):
                writer.send(topic, b"v", key=name.encode(), headers={"h": "1"}, delay=delay, delay_id=name).result()
            one.advance_clock(seconds=1)
            ottla = Operator(one.bootstrap_servers)
            assert [row[-4] for row in ottla.rows("delayed list")[-3:]] == ["soon", "gone\\x1b", "late"]
            assert "Cancelled 1 record" in ottla(f"delayed cancel {topic} gone\x1b").stderr
            assert "is pending with the id 'never'" in ottla(f"delayed cancel {topic} never", 4).stderr
            (listed,) = ottla.json(f"delayed list {topic} -n 1")
            assert (listed["count"], [(r["delay_id"], r["headers"]) for r in listed["records"]]) == (
                2,
                [("soon", [["h", "1"]])],
            )
            assert ottla.json(f"delayed list {topic} --id late")[0]["count"] == 1
            ottla("delayed list unheard-of", 4)
        write(other, "foreign", b"v", 0)  # The broker makes its delayed topic.
        idle.advance_clock(days=30)
        assert values(idle, topic) == []
        assert [one["count"] for one in ottla.json("delayed list")] == [1, 2]


def test_records_survive_the_loss_of_any_broker():
    with Cluster(3) as cluster, Producer(cluster.bootstrap_servers) as producer:
        for broker in cluster.brokers:
            producer.send("t", b"%d" % broker, delay=600).result()
            cluster.advance_clock(seconds=1)
            cluster.kill(broker)
            cluster.advance_clock(minutes=10)
            assert values(cluster, "t") == [b"%d" % one for one in range(1, broker + 1)]
            cluster.restart(broker)
        wait_until(lambda: cluster.isr("ottla.pending.t") == [1, 2, 3], "three replicas of the state")


@pytest.mark.parametrize("has_room", [True, False])
def test_a_record_that_unpacks_to_too_much_keeps_its_content_as_a_dead_letter(cluster, admin, topic, has_room):
    value = b"0123456789" * 900_000 + Random(0).randbytes(50_000)
    if not has_room:
        admin.create_topic(f"ottla.delayed.{topic}-dlt", 1, configs={"max.message.bytes": "20000"})
    with Producer(cluster.bootstrap_servers, compression_type="zstd", max_request_size=16 << 20) as producer:
        write(producer, topic, value, 0, key=b"k")
        write(producer, topic, b"next", 0)
    cluster.advance_clock(seconds=1)
    assert values(cluster, topic) == [b"next"]
    (letter,) = dead_letters(cluster, topic)
    assert letter.record.value == (value if has_room else None)
    assert ("unpacks to about" if has_room else "content is dropped") in letter.message


@pytest.mark.slow
def test_a_partition_without_a_leader_holds_up_only_its_own_records():
    with Cluster(3) as cluster, Admin(cluster.bootstrap_servers) as admin:
        admin.create_topic("t", 2, 1)
        admin.create_topic("ottla.delayed.t", 1, 3)
        doomed = cluster.leader("t", 0)
        with Producer(cluster.bootstrap_servers, linger_ms=0) as producer:
            for number in range(6):
                where = {"ottla_partition": str(number % 2), "ottla_id": str(number)}
                write(producer, "t", b"%d" % number, cluster.now_ms() + HOUR_MS + number, **where)
            cluster.advance_clock(seconds=1)
            cluster.stop(doomed)
            cluster.advance_clock(hours=2)
            with Consumer(cluster.bootstrap_servers, isolation_level="read_committed") as consumer:
                consumer.assign({TopicPartition("t", 1): 0})
                found = []
                wait_until(lambda: found.extend(consumer.poll(0.1)) or len(found) == 3, "the other partition's records")
            assert [record.value for record in found] == [b"1", b"3", b"5"]
            producer.cancel_delayed("t", "2")
            write(producer, "t", b"6", cluster.now_ms(), ottla_partition="0")
        cluster.restart(doomed)
        records = cluster.records("t", committed_only=True, at_least=6)
        assert [record.value for record in records if record.partition == 0] == [b"0", b"4", b"6"]

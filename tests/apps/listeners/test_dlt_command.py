"""`ottla dlt`: listing dead letters, and sending each back once."""

import struct

import pytest

from ottla import ConsumerRecord, Producer, TopicPartition
from ottla.apps.dead_letters import failure_headers
from ottla.cli.exits import Exit
from ottla.operations import dead_letters
from ottla.operations.redrive_marks import MARKS_TOPIC
from tests.support.operating import Operator
from tests.support.waiting import wait_until


def bury(site, values, group="billing", error=None, partition=1):
    for offset, value in enumerate(values):
        record = ConsumerRecord(site.topic, partition, offset, 0, 0, b"k", value, [(b"trace", b"t")])
        headers = failure_headers(record, error or ValueError("bad"), group)
        site.producer.send(site.dlt, value, key=b"k", headers=headers)
    site.producer.flush()


@pytest.fixture
def ottla(site):
    site.create(2)
    site.create(topic=site.dlt)
    return Operator(site.servers)


def test_redriven_record_is_handled_once_and_only_by_the_group_that_failed(any_site):
    site, ottla, app, billed, shipped, is_mended = any_site, Operator(any_site.servers), any_site.app(), [], [], False
    site.create(2)
    site.fill(["a", "b"], partition=1, headers={"trace": "t"})
    site.listener(app)(lambda value: billed.append(value) if is_mended else 1 / 0)
    site.listener(app, group_id=site.out)(shipped.append)
    with app:
        site.wait_for_commit(2)
        rows = ottla.rows(f"dlt list {site.topic}")
        assert [row[0] for row in rows] == ["LETTER", "1:0", "1:1"]
        assert rows[2][2:7] == ["waiting", site.group, f"{site.topic}-1@1", "-", "ZeroDivisionError:"]
        is_mended = True
        ottla(f"dlt redrive {site.topic}", Exit.NOT_CONFIRMED)
        assert ottla(f"dlt redrive {site.topic} --yes").stdout == f"Sent 2 records to {site.topic}.\n"
        assert ottla.json(f"dlt redrive {site.dlt} --yes") == {"sent": {}, "unaddressed": 0}
        site.wait_for_commit(5)
        site.wait_for_commit(5, site.out)
    assert billed == shipped == [b"a", b"b"]
    assert list(site.read(site.topic)[-1].headers) == [(b"trace", b"t"), (b"ottla-redriven-for", site.group.encode())]
    assert [letter["is_redriven"] for letter in ottla.json(f"dlt list {site.topic} --all")] == [True, True]


def test_redrives_of_parts_add_up_to_each_letter_once(site, ottla):
    bury(site, [b"0", b"1", b"2"])
    bury(site, [b"3", b"4"], group="shipping", error=TimeoutError("Too slow"), partition=7)
    bury(site, [b"5"], group=None)
    for options, sent in (("--letter 0:1", 1), ("--error 'too SLOW' -n 1", 1), ("-g billing", 2), ("", 2)):
        assert ottla.json(f"dlt redrive {site.topic} --yes {options}")["sent"] == {site.topic: sent}
    assert sorted(record.value for record in site.wait_for(site.topic, 6)) == [b"0", b"1", b"2", b"3", b"4", b"5"]
    assert [site.dlt, "0", "6"] in [row[:3] for row in ottla.rows("dlt list")]
    assert ottla.json(f"dlt redrive {site.topic} --yes --all -n 1")["sent"] == {site.topic: 1}


def test_redrive_that_was_cut_short_goes_on_where_it_stopped(site, ottla, shared_cluster, monkeypatch):
    monkeypatch.setattr(dead_letters, "_TRANSACTION_LETTERS", 2)
    bury(site, values := [b"%d" % number for number in range(5)])
    with shared_cluster.delay_next("EndTxn", ms=1), shared_cluster.fail_next("EndTxn", "PRODUCER_FENCED"):
        assert "after this one had sent 2" in ottla(f"dlt redrive {site.topic} --yes", 1).stderr
    assert ottla.json(f"dlt redrive {site.topic} --yes")["sent"] == {site.topic: 3}
    assert [record.value for record in site.wait_for(site.topic, 5)] == values


def test_marks_last_as_long_as_their_letters(site, ottla):
    def marks():
        latest = {record.key: record.value for record in site.read(MARKS_TOPIC)}
        return [value for key, value in latest.items() if value and key.startswith(site.dlt.encode())]

    site.fill([b""] * 4095, topic=site.dlt)
    bury(site, [b"a", b"b", b"c"])
    ottla(f"dlt redrive {site.topic} --yes -g billing -n 2")
    wait_until(lambda: len(marks()) == 2, "a page of marks on each side of offset 4096")
    site.admin.delete_records({TopicPartition(site.dlt, 0): 4096})
    assert ottla.json(f"dlt redrive {site.topic} --yes")["sent"] == {site.topic: 1}
    wait_until(lambda: len(marks()) == 1, "the first page to go")
    site.admin.delete_topic(site.dlt)
    site.create(topic=site.dlt)
    site.producer = site.enter_context(Producer(site.servers))
    site.fill([b""] * 4096, topic=site.dlt)
    bury(site, [b"d"])
    assert len(ottla.json(f"dlt list {site.topic} -g billing")) == 1


def test_letters_of_springs_retryable_topics_and_of_strangers_are_read(site, ottla):
    springs = {"kafka_original-topic": site.topic, "kafka_original-partition": struct.pack(">i", 1)}
    site.fill(["spring"], topic=site.dlt, headers=springs | {"retry_topic-attempts": struct.pack(">i", 4)})
    site.fill([b"\xff\x1b[2J"], topic=site.dlt, headers={"kafka_dlt-original-offset": "17", "a": None})
    shown = ottla(f"dlt list {site.topic} --verbose").stdout
    assert "\\xff\\x1b[2J" in shown
    assert "--to" in ottla(f"dlt redrive {site.topic} --yes", 1).stderr
    (returned,) = site.wait_for(site.topic, 1)
    assert (returned.partition, returned.value, list(returned.headers)) == (1, b"spring", [])
    ottla(f"dlt redrive {site.topic} --yes --to {site.out}", Exit.NOT_FOUND)
    assert ottla.json(f"dlt redrive {site.topic} --yes --to {site.topic}")["sent"] == {site.topic: 1}


def test_mistakes_are_reported(site, ottla):
    ottla(f"dlt list {site.out}", Exit.NOT_FOUND)
    ottla("dlt list --group billing", Exit.USAGE)
    ottla(f"dlt list {site.topic} --letter 17", Exit.USAGE)
    site.create(topic=site.out)
    site.fill(["no letter"], topic=site.out)
    assert "No such dead letter" in ottla(f"dlt redrive {site.out} --to {site.topic} --yes").stderr

"""A business key is handled once within its window, whoever owns the partition."""

import asyncio
import time

import pytest

import ottla
from ottla.apps.listeners.duplicates import seen_topic
from tests.support.waiting import wait_until

HOUR_MS = 3_600_000


def deduplicating(site, handler, **options):
    app = site.app()
    site.listener(app, **{"dedupe_by": lambda value: value[:1] or None, "dedupe_window": 3600} | options)(handler)
    return app


@pytest.mark.parametrize("exactly_once", [False, True])
def test_keys_are_remembered_by_the_next_owner(any_site, exactly_once):
    site, seen = any_site, []
    site.create()
    for values, total in ((["a1", "b1", "a2", "", ""], 5), (["b2", "c1", "a3"], 8)):
        site.fill(values)
        with deduplicating(site, seen.append, exactly_once=exactly_once):
            site.wait_for_commit(total)
    assert seen == [b"a1", b"b1", b"", b"", b"c1"]


@pytest.mark.parametrize("batch", [None, 100])
def test_window_is_measured_by_the_records_own_time(site, batch):
    seen, start_ms = [], int(time.time() * 1000) - 50 * HOUR_MS
    site.create()
    for value, after_ms in (("a1", 0), ("a2", HOUR_MS), ("a3", HOUR_MS + 1), ("a4", 2 * HOUR_MS)):
        site.fill([value], timestamp=start_ms + after_ms)
    with deduplicating(site, seen.extend if batch else seen.append, batch=batch):
        site.wait_for_commit(4)
    assert seen == [b"a1", b"a3"]


def test_duplicate_waits_for_its_twin_and_takes_over_if_that_fails(site):
    calls = []
    site.create()
    site.fill(["a-bad", "a-good", "a-late", "b1", "b2"])

    async def work(value: str):
        calls.append(value)
        await asyncio.sleep(0)
        assert value != "a-bad"

    with deduplicating(site, work, order=None, concurrency=2, retries=[0.01]):
        site.wait_for_commit(5)
    assert [call for call in calls if call < "b"] == ["a-bad", "a-bad", "a-good"]
    assert [call for call in calls if call > "b"] == ["b1"]
    assert [letter.value for letter in site.read(site.dlt)] == [b"a-bad"]


def test_rejected_record_is_not_remembered(site):
    seen = []
    site.create()

    def work(value: str, ack: ottla.Acknowledgement):
        seen.append(value)
        ack.reject(ValueError()) if value == "a1" else ack.acknowledge()

    with deduplicating(site, work):
        for total, value in enumerate(["a1", "a2", "a3"], 1):
            site.fill([value])
            site.wait_for_commit(total)
    assert seen == ["a1", "a2"]


def test_memory_is_bounded_and_says_so(site, caplog):
    seen = []
    site.create()
    for values, total in (("abcab", 5), ("abc", 8)):
        site.fill(values)
        with deduplicating(site, seen.append, dedupe_max_keys=2):
            site.wait_for_commit(total)
    assert b"".join(seen) == b"abcab" + b"c"
    assert "Raise dedupe_max_keys" in caplog.text


def test_new_partition_gets_a_memory_too(site):
    seen = []
    site.create()
    site.fill(["a1"])
    with deduplicating(site, seen.append):
        site.wait_for_commit(1)
    site.admin.create_partitions(site.topic, 2)
    site.fill(["a2", "a3"], partition=1)
    with deduplicating(site, seen.append):
        site.wait_for_commit(3)
    assert seen == [b"a1", b"a2"]


def test_record_whose_key_cannot_be_found_is_a_dead_letter(site):
    site.create()
    site.fill(["x"])
    with deduplicating(site, print, dedupe_by=lambda value: value.id):
        (letter,) = wait_until(lambda: site.read(site.dlt), "the letter")
    assert letter.header("kafka_dlt-exception-fqcn") == b"AttributeError"


def test_note_of_a_newer_format_is_refused(site):
    site.create()
    site.create(topic=(name := seen_topic(site.group, site.topic)))
    site.fill([b"\x02" + bytes(8)], key=lambda _: "k", topic=name)
    with pytest.raises(ottla.ListenerFailed, match="Upgrade Ottla"):
        asyncio.run(deduplicating(site, print).serve())


def test_any_group_has_a_legal_topic_of_its_own():
    names = {seen_topic(group, "orders") for group in ("a b", "a_b", "a/b", "é" * 300, "é" * 301)}
    assert len(names) == 5
    assert all(name.isascii() and len(name) <= 249 and not {" ", "/"} & set(name) for name in names)

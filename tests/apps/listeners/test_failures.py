"""A record that fails is retried in place or through topics, and then becomes a dead letter as Spring writes them."""

import asyncio
import struct
import sys
import threading
import time

import pytest

import ottla
from ottla.apps.dead_letters import read_dead_letter
from tests.apps.listeners.site import Site
from tests.support.waiting import wait_until


class Declined(Exception):
    pass


def test_retries_keep_a_keys_order_while_other_keys_go_on(site):
    app, calls = site.app(), []
    site.create()
    site.fill(["a1", "a2", "b1"], key=lambda value: value[0])

    @site.listener(app, order="key", retries=[0.01] * 3000)
    async def work(value: str):
        calls.append(value)
        assert value != "a1" or ("b1" in calls and calls.count("a1") > 2)

    with app:
        site.wait_for_commit(3)
    assert calls[-2:] == ["a1", "a2"]
    assert calls.count("a2") == calls.count("b1") == 1
    assert site.dlt not in site.admin.list_topics()


def test_dead_letter_has_springs_name_partition_and_headers(any_site):
    site, app, times = any_site, any_site.app(), []
    site.create(3, retention_ms=-1)  # Or a round of retention could take such old records.
    site.fill([[1], [2]], key=lambda _: "k", partition=2, timestamp=1_900_000_000_000 // 2, headers={"trace": "t"})

    @site.listener(app, retries=[0.02, 0.04], batch=False)
    def work(numbers: list[int]):
        if numbers.pop() == 2:  # Each attempt gets a new object.
            times.append(time.monotonic())
            raise Declined("no funds") from KeyError()

    with app:
        site.wait_for_commit(2)
    assert len(times) == 3
    assert times[2] - times[0] >= 0.055
    (letter,) = site.read(site.dlt)
    headers = {name.decode(): value for name, value in letter.headers}
    assert (letter.partition, letter.key, letter.value) == (2, b"k", b"[2]")
    assert b'raise Declined("no funds")' in headers.pop("kafka_dlt-exception-stacktrace")
    assert headers == {
        "trace": b"t",
        "kafka_dlt-exception-fqcn": f"{__name__}.Declined".encode(),
        "kafka_dlt-exception-cause-fqcn": b"KeyError",
        "kafka_dlt-exception-message": b"no funds",
        "kafka_dlt-original-topic": site.topic.encode(),
        "kafka_dlt-original-partition": struct.pack(">i", 2),
        "kafka_dlt-original-offset": struct.pack(">q", 1),
        "kafka_dlt-original-timestamp": struct.pack(">q", 950_000_000_000),
        "kafka_dlt-original-timestamp-type": b"CreateTime",
        "kafka_dlt-original-consumer-group": site.group.encode(),
    }


def test_undecodable_and_hopeless_records_skip_every_retry(site):
    app, calls = site.app(), []
    site.create()
    site.fill([b"\xff{", '"text"', None, 13, 1], key=lambda _: 0)
    site.fill([2], key=lambda _: "no number")

    @site.listener(app, order=None, retries=[3600], retry_topics=[3600], never_retry=Declined, dead_letter=site.out)
    async def work(record: ottla.ConsumerRecord[int, int]):
        calls.append(record.value)
        if record.value == 13:
            raise Declined

    with app:
        site.wait_for_commit(6)
    letters = site.read(site.out)
    assert calls == [None, 13, 1]
    assert [letter.value for letter in letters] == [b"\xff{", b'"text"', b"13", b"2"]
    assert [bool(letter.header("kafka_dlt-key-exception-fqcn")) for letter in letters] == [False, False, False, True]
    assert read_dead_letter(letters[1]).message == "Expected `int`, got `str`"


def test_only_the_records_at_fault_in_a_batch_become_dead_letters(site):
    app, stored = site.app(), []
    site.create()
    site.fill([1, 2, "x", 13, 4])

    @site.listener(app, retries=[0])
    def store(numbers: list[int]):
        assert 13 not in numbers
        stored.extend(numbers)

    with app:
        site.wait_for_commit(5)
    assert stored == [1, 2, 4]
    assert [letter.value for letter in site.read(site.dlt)] == [b"x", b"13"]


def test_retry_topics_delay_a_record_without_holding_up_the_rest(any_site):
    site, app, calls = any_site, any_site.app(), []
    site.create(2)
    site.fill(["never", "twice", "fine"], partition=1)

    @site.listener(app, order=None, retry_topics=[0.05, 0.1, 0.1])
    async def work(value: str):
        calls.append((value, time.time()))
        if value == "never" or (value == "twice" and [name for name, _ in calls].count(value) < 3):
            raise Declined

    with app:
        (letter,) = site.wait_for(site.dlt, 1)
    assert [name for name, _ in calls[:3]] == ["never", "twice", "fine"]
    assert sorted(name for name, _ in calls) == ["fine", *["never"] * 4, *["twice"] * 3]
    times = [at for name, at in calls if name == "never"]
    assert all(times[n + 1] - times[n] >= delay for n, delay in enumerate([0.05, 0.1, 0.1]))
    first, *_ = site.read(f"{site.topic}-retry-50")
    assert first.header("retry_topic-attempts") == struct.pack(">i", 2)
    assert int.from_bytes(first.header("retry_topic-backoff-timestamp")) >= times[0] * 1000 + 50
    assert len(site.read(f"{site.topic}-retry-100")) == 3
    origin = read_dead_letter(letter).origin
    assert (origin.topic, origin.partition, origin.offset, letter.partition) == (site.topic, 1, 0, 1)
    assert len({name for name, _ in letter.headers}) == len(letter.headers)


def test_group_passes_over_the_retries_of_another(site):
    app, failing, passing = site.app(), [], []
    site.create()
    site.fill([1])
    site.listener(app, order=None, retry_topics=[0])(lambda value: failing.append(value) or 1 / 0)
    site.listener(app, order=None, retry_topics=[0], group_id=site.out)(passing.append)
    retry = ottla.TopicPartition(f"{site.topic}-retry-0", 0)

    def has_passed():
        offsets = site.admin.list_group_offsets([site.out])[site.out]
        return retry in offsets and offsets[retry].offset == 1 and passing

    with app:
        site.wait_for(site.dlt, 1)
        wait_until(has_passed, "the other group to read the retry topic")
    assert (failing, passing) == ([b"1", b"1"], [b"1"])


def test_record_at_the_topics_size_limit_still_fits_its_dead_letter_topic(site):
    app = site.app()
    site.create(max_message_bytes=2_000)
    site.fill([bytes(1_900)])

    @site.listener(app)
    def work(value):
        raise Declined("\udcff😀" * 100_000)

    with app:
        (letter,) = site.wait_for(site.dlt, 1)
    assert letter.value == bytes(1_900)
    assert all(value.decode() for name, value in letter.headers if b"exception" in name)


@pytest.mark.parametrize("exactly_once", [False, True])
def test_record_whose_output_is_refused_becomes_a_dead_letter(site, exactly_once):
    app = site.app()
    site.create()
    site.create(topic=site.out, max_message_bytes=1_000)
    site.fill([1, 50_000, 2, 17 << 20, 3])

    @site.listener(app, exactly_once=exactly_once)
    async def work(size: int, out: ottla.Outbox):
        out.send(site.out, bytes(size))

    with app:
        site.wait_for_commit(5)
    assert [len(record.value) for record in site.wait_for(site.out, 3)] == [1, 2, 3]
    assert sorted(int(letter.value) for letter in site.wait_for(site.dlt, 2)) == [50_000, 17 << 20]


@pytest.mark.parametrize("exactly_once", [False, True])
@pytest.mark.parametrize("fault", [{"key": None}, {"timestamp": 2**50}], ids=["key", "timestamp"])
def test_outputs_that_shared_a_batch_with_a_refused_one_are_stored(site, exactly_once, fault):
    app = site.app(linger_ms=20)
    site.create()
    site.create(topic=site.out, cleanup_policy="compact")
    site.fill(range(10))

    @site.listener(app, exactly_once=exactly_once)
    async def work(number: int, out: ottla.Outbox):
        out.send(site.out, number, **{"key": number} | (fault if number == 4 else {}))

    with app:
        site.wait_for_commit(10)
    assert [int(letter.value) for letter in site.wait_for(site.dlt, 1)] == [4]
    assert sorted(int(record.value) for record in site.wait_for(site.out, 9)) == [0, 1, 2, 3, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("exactly_once", [False, True])
def test_batch_that_is_tried_singly_loses_only_the_record_whose_output_is_refused(site, exactly_once):
    app = site.app()
    site.create()
    site.create(topic=site.out, cleanup_policy="compact")
    site.fill(range(5))

    @site.listener(app, exactly_once=exactly_once, retries=[])
    async def work(numbers: list[int], out: ottla.Outbox):
        (number,) = numbers
        out.send(site.out, number, key=None if number == 2 else number)

    with app:
        site.wait_for_commit(5)
    assert [int(letter.value) for letter in site.wait_for(site.dlt, 1)] == [2]
    assert [int(record.value) for record in site.wait_for(site.out, 4)] == [0, 1, 3, 4]


@pytest.mark.parametrize("exactly_once", [False, True])
def test_dead_letter_that_is_refused_stops_the_app_before_its_record(site, exactly_once):
    app = site.app()
    site.create()
    site.create(topic=site.dlt, max_message_bytes=100)
    site.fill([1, 0, 1])

    @site.listener(app, exactly_once=exactly_once)
    async def work(number: int):
        return 1 / number

    with pytest.raises(ottla.ListenerFailed, match=r"max\.message\.bytes"):
        asyncio.run(app.serve())
    assert site.committed() == 1


@pytest.mark.parametrize(
    ("fail", "options", "message"),
    [(lambda: 1 / 0, {"dead_letter": False}, "offset 1 of .*ZeroDivisionError"), (sys.exit, {}, "SystemExit")],
)
def test_failure_that_stops_the_app_leaves_its_record_uncommitted(site, fail, options, message):
    app, seen = site.app(), []
    site.create()
    site.fill(range(3))
    site.listener(app, **options)(lambda value: fail() if value == b"1" else seen.append(value))
    site.listener(app, group_id=site.out)(lambda value: None)
    with pytest.raises(ottla.ListenerFailed, match=message):
        asyncio.run(app.serve())
    assert (seen, site.committed()) == ([b"0"], 1)


def test_handler_whose_own_task_is_cancelled_has_failed(site):
    app = site.app()
    site.create()
    site.fill([1])

    @site.listener(app)
    async def work(value):
        inner = asyncio.ensure_future(asyncio.Event().wait())
        inner.cancel()
        await inner

    with app:
        (letter,) = site.wait_for(site.dlt, 1)
    assert read_dead_letter(letter).exception == "asyncio.exceptions.CancelledError"


@pytest.mark.parametrize("exactly_once", [False, True])
def test_dead_letter_topic_that_is_deleted_is_made_again(site, exactly_once, monkeypatch):
    monkeypatch.setattr("ottla.apps.listeners.routing._TRUST_MS", 0)
    app = site.app()
    site.create(2)
    site.listener(app, exactly_once=exactly_once)(lambda value: 1 / 0)
    with app:
        for total, value in enumerate([b"first", b"second"], 1):
            site.fill([value], partition=1)
            site.wait_for_commit(total)
            assert [(letter.partition, letter.value) for letter in site.wait_for(site.dlt, 1)] == [(1, value)]
            site.admin.delete_topic(site.dlt)


@pytest.mark.slow
def test_outage_of_the_brokers_makes_no_dead_letter_and_stops_nothing(kafka_broker, caplog):
    with Site(kafka_broker.bootstrap_servers) as site:
        app, gate, entered = site.app(default_api_timeout_ms=1000), threading.Event(), threading.Event()
        site.create()
        site.fill([0, 1])

        @site.listener(app)
        def work(number: int, out: ottla.Outbox):
            entered.set()
            gate.wait()
            out.send(site.out, 1 // number)

        with app:
            entered.wait(60)
            kafka_broker.kill()
            gate.set()
            wait_until(lambda: "is waiting to set up topic" in caplog.text, "a timeout")
            kafka_broker.restart()
            site.wait_for_commit(2)
        assert [record.value for topic in (site.out, site.dlt) for record in site.read(topic)] == [b"1", b"0"]

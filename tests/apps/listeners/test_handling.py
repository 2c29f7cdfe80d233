"""Handlers of each kind get their records, in the promised order, and only what has finished is committed."""

import asyncio
import dataclasses
import threading

import pytest

import ottla
from tests.support.waiting import wait_until


@dataclasses.dataclass
class Order:
    id: int
    customer: str = ""


def test_blocking_handler_gets_decoded_values_and_they_are_committed(any_site):
    site, app, seen = any_site, any_site.app(), []
    site.create()
    site.fill(Order(number) for number in range(20))

    @site.listener(app)
    def charge(order: Order):
        seen.append(order)

    with app:
        site.wait_for_commit(20)
    assert seen == [Order(number) for number in range(20)]


async def test_app_runs_in_another_programs_loop_and_goes_on_after_a_restart(site, runner):
    app, seen = site.app(), asyncio.Queue()
    site.create()

    @site.listener(app, commit_interval=3600)
    async def charge(record: ottla.ConsumerRecord[str, Order]):
        seen.put_nowait((record.key, record.value, record.header("trace"), asyncio.get_running_loop()))

    for number in (1, 2):
        site.fill([Order(number)], key=lambda _: "ann", headers={"trace": "t"})
        async with app:
            assert await seen.get() == ("ann", Order(number), b"t", asyncio.get_running_loop())
        assert site.committed() == number


def test_batch_handler_gets_lists_of_one_partition(site):
    app, batches = site.app(), []
    site.create(2)
    for partition in (0, 1):
        site.fill(range(25), partition=partition)

    @site.listener(app, batch=10, concurrency=4)
    async def store(records: list[ottla.ConsumerRecord[bytes, int]]):
        batches.append(records)

    with app:
        site.wait_for_commit(50)
    assert max(map(len, batches)) == 10
    for partition in (0, 1):
        own = [record.value for batch in batches if batch[0].partition == partition for record in batch]
        assert own == list(range(25))


@pytest.mark.parametrize(("order", "expected"), [("partition", 2), ("key", 6), (None, 8)])
def test_order_sets_how_many_handlers_run_at_once(site, order, expected):
    app, gate, running, peak, seen = site.app(), asyncio.Event(), set(), [], {}
    site.create(2)
    for partition in (0, 1):
        site.fill(range(30), key=lambda number: number % 3, partition=partition)

    @site.listener(app, concurrency=8, order=order)
    async def work(record: ottla.ConsumerRecord[int, int]):
        running.add(place := (record.partition, record.offset))
        peak.append(len(running))
        if len(running) == expected:
            gate.set()
        await gate.wait()
        for _ in range(record.value * 7 % 5):
            await asyncio.sleep(0)
        seen.setdefault((record.partition, record.key if order == "key" else None), []).append(record.value)
        running.remove(place)

    with app:
        site.wait_for_commit(60)
    assert max(peak) == expected
    assert sum(map(len, seen.values())) == 60
    assert all(values == sorted(values) for values in seen.values()) == (order is not None)


def test_blocking_handlers_run_side_by_side(site):
    app, barrier = site.app(), threading.Barrier(5, timeout=30)
    site.create()
    site.fill(range(10))
    site.listener(app, concurrency=5, order=None, dead_letter=False)(lambda value: barrier.wait())
    with app:
        site.wait_for_commit(10)


def test_stuck_record_holds_the_commit_and_the_fetching_but_no_other_partition(site):
    app, gate, seen = site.app(), threading.Event(), {0: [], 1: []}
    site.create(2)
    site.fill(range(300), partition=0)

    @site.listener(app, concurrency=4, order=None, max_pending=20)
    def work(record: ottla.ConsumerRecord[bytes, int]):
        if (record.partition, record.value) == (0, 5):
            gate.wait()
        seen[record.partition].append(record.value)

    with app:
        wait_until(lambda: len(seen[0]) >= 14, "the records behind the stuck one")
        site.fill(range(300), partition=1)
        site.wait_for_commit(305)
        assert site.committed() == 305
        assert len(seen[0]) <= 5 + 10 + 20  # Its share, and one poll.
        gate.set()
        site.wait_for_commit(600)
    assert sorted(seen[0]) == list(range(300))


def test_large_records_are_bounded_by_their_bytes(site):
    app, acks = site.app(max_poll_records=1, drain_timeout=0), []
    site.create(2)
    site.fill([bytes(10_000)] * 20, partition=0)

    @site.listener(app, max_pending_bytes=100_000)
    async def work(value: bytes, ack: ottla.Acknowledgement):
        acks.append(ack) if len(value) > 100 else ack.acknowledge()

    with app:
        site.fill(range(50), partition=1)
        site.wait_for_commit(50)
        assert len(acks) == 5


def test_slow_handler_is_not_evicted(site):
    app, seen = site.app(max_poll_interval_ms=300), []
    site.create()
    site.fill(range(3))

    @site.listener(app, max_pending=1)
    async def work(number: int):
        seen.append(number)
        await asyncio.sleep(0.6 if number == 0 else 0)  # The time is what is tested.

    with app:
        site.wait_for_commit(3)
    assert seen == [0, 1, 2]


def test_manual_acknowledgement_commits_only_the_acknowledged_prefix(site):
    app, acks = site.app(), []
    site.create()
    site.fill(range(4))

    @site.listener(app)
    def work(number: int, ack: ottla.Acknowledgement):
        acks.append(ack)

    with app:
        wait_until(lambda: len(acks) == 4, "every record, though none is acknowledged")
        acks[3].acknowledge()
        acks[2].reject(ValueError("no stock"))
        acks[0].acknowledge()
        (letter,) = site.wait_for(site.dlt, 1)
        site.wait_for_commit(1)
        assert site.committed() == 1
        acks[1].acknowledge()
        acks[1].reject(ValueError("too late to count"))
    assert site.committed() == 4
    assert [record.value for record in site.read(site.dlt)] == [b"2"]
    assert letter.header("kafka_dlt-exception-message") == b"no stock"
    acks[0].acknowledge()  # After the app's end, it does nothing.


def test_explicit_partitions_start_where_told_until_they_have_a_commit(any_site):
    site, app, seen = any_site, any_site.app(), []
    site.create(4)
    for partition in range(4):
        site.fill(range(5), partition=partition)

    @site.listener(app, partitions={0: 3, 1: "earliest", 2: "latest"}, auto_offset_reset="none")
    def work(record: ottla.ConsumerRecord):
        seen.append((record.partition, record.offset))

    with app:
        site.wait_for_commit(15)
    assert sorted(seen) == [(0, 3), (0, 4), *((1, offset) for offset in range(5))]
    seen.clear()
    for partition in range(4):
        site.fill([5], partition=partition)
    with app:
        site.wait_for_commit(18)
    assert sorted(seen) == [(0, 5), (1, 5), (2, 5)]


def test_listener_without_a_group_reads_everything_at_each_start(site):
    app, seen = site.app(), []
    site.create(2)
    site.fill(range(4), key=str)
    site.listener(app, group_id=None)(seen.append)
    for total in (4, 8):
        with app:
            wait_until(lambda total=total: len(seen) == total, "the records")
    assert sorted(seen) == sorted([b"0", b"1", b"2", b"3"] * 2)


def test_listener_waits_for_its_topic(site):
    app, seen = site.app(), []
    site.listener(app, order=None, retry_topics=[1])(seen.append)
    with app:
        site.create()
        site.fill(["late"])
        wait_until(lambda: seen == [b"late"], "the record")


def test_outbox_is_sent_only_by_a_call_that_returns(site):
    app, boxes = site.app(), []
    site.create()
    site.create(topic=site.out)
    site.fill([1])

    @site.listener(app, retries=[0])
    def work(number: int, out: ottla.Outbox):
        boxes.append(out)
        out.send(site.out, Order(len(boxes)), key="k", headers={"h": "v"})
        assert len(boxes) == 2

    with app:
        site.wait_for_commit(1)
        (sent,) = site.read(site.out)
    assert (sent.key, sent.value, sent.header("h")) == (b"k", b'{"id":2,"customer":""}', b"v")
    with pytest.raises(ottla.InvalidUse, match="Send before returning"):
        boxes[1].send(site.out, "late")


@pytest.mark.parametrize("exactly_once", [False, True])
def test_outbox_can_delay_a_record(site, exactly_once):
    app = site.app()
    site.create()
    site.create(topic=site.out)
    site.fill([3600, '"soon"'])

    @site.listener(app, exactly_once=exactly_once)
    def work(delay: int | str, out: ottla.Outbox):
        out.send(site.out, "later", delay=delay, delay_id="order-1")

    with app:
        site.wait_for_commit(2)
    (pending,) = site.wait_for(f"ottla.delayed.{site.out}", 1)
    assert (pending.value, pending.header("ottla-id"), site.read(site.out)) == (b"later", b"order-1", [])
    assert [letter.value for letter in site.wait_for(site.dlt, 1)] == [b'"soon"']

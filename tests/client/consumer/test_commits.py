"""A commit never passes what the caller was handed."""

import asyncio
import itertools
import signal
import threading

import pytest

from ottla import CommitFailed, InvalidUse, Position
from tests.client.consumer.scene import numbers, poll_until, read, values
from tests.support.waiting import wait_until


def test_closing_commits_what_was_polled_and_not_what_was_prefetched(scene, protocol):
    scene.create(1, numbers(10))
    with scene.member(group_protocol=protocol, max_poll_records=3) as consumer:
        assert values(read(consumer, 3)) == numbers(3)
    assert (scene.committed(), scene.member_count()) == ({0: 3}, 0)
    assert values(read(scene.member(group_protocol=protocol), 7)) == numbers(10)[3:]


def test_an_iteration_that_is_left_commits_record_by_record(scene):
    scene.create(1, numbers(10))
    with scene.member() as consumer:
        assert values(itertools.islice(consumer, 2)) == [b"0", b"1"]
        assert values(itertools.islice(consumer, 2)) == [b"2", b"3"]
    assert scene.committed() == {0: 4}


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("way_out", ["with", "finally", "on_revoked"])
def test_the_record_whose_handler_failed_is_not_committed(scene, failure, way_out):
    scene.create(1, numbers(10))
    by_hand = {"enable_auto_commit": False, "on_revoked": lambda _: consumer.commit()}
    consumer = scene.member(**by_hand if way_out == "on_revoked" else {})

    def handle():
        try:
            for record in consumer:
                if record.offset == 4:
                    raise failure
        finally:
            if way_out == "finally":
                consumer.close()

    with pytest.raises(failure), consumer:
        handle()
    assert scene.committed() == {0: 4}


def test_a_close_without_a_limit_still_commits_and_leaves_after_ctrl_c(scene):
    scene.create(1, numbers(4))
    read(consumer := scene.member(max_poll_records=2), 4)
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        consumer.close(None)
    assert (scene.committed(), scene.member_count()) == ({0: 2}, 0)


def test_a_failure_after_a_commit_does_not_take_it_back(scene):
    scene.create(1, numbers(4))
    consumer = scene.member(max_poll_records=2)
    read(consumer, 2)
    consumer.commit()
    consumer.__exit__(ValueError, ValueError(), None)
    assert scene.committed() == {0: 2}


def test_automatic_commits_leave_out_the_records_in_hand(scene):
    scene.create(1, numbers(6))
    consumer = scene.member(max_poll_records=2, auto_commit_interval_ms=5)
    read(consumer, 4)
    assert wait_until(lambda: scene.committed().get(0), "a commit") == 2
    consumer.poll()
    assert wait_until(lambda: (offset := scene.committed()[0]) > 2 and offset, "the next commit") == 4


@pytest.mark.parametrize("style", ["poll", "iterate"])
def test_ctrl_c_at_any_moment_loses_no_record_between_the_consumer_and_the_caller(own_scene, style):
    """A real signal, many times over. It does not raise in this test's own lines, which could drop a record too."""
    count, interruptions, is_reading = 30_000, 0, False
    own_scene.create()
    own_scene.write(numbers(count), batch_size=1000)
    consumer = own_scene.consumer(max_poll_records=7, max_partition_fetch_bytes=2000)
    consumer.position(own_scene.first)

    def interrupt(_, frame):
        if is_reading and frame.f_globals["__name__"].startswith("ottla.client."):
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.0001, 0.0001)
    try:
        while interruptions < 20:
            consumer.seek(own_scene.first, 0)
            got, is_reading = [], True
            while len(got) < count:
                try:
                    for record in consumer.poll(5) if style == "poll" else itertools.islice(consumer, count - len(got)):
                        got.append(record.offset)
                except KeyboardInterrupt:
                    interruptions += 1
            is_reading = False
            assert got == list(range(count))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # Discards one still on its way, which would end the process.
        signal.signal(signal.SIGVTALRM, before)


def test_a_cancelled_poll_takes_nothing(scene):
    scene.create(1, numbers(200))

    async def main():
        got, cancelled = [], 0
        async with scene.async_member(max_poll_records=3) as consumer:
            pauses = itertools.cycle(range(5))
            while len(got) < 100:
                poll = asyncio.create_task(consumer.poll())
                for _ in range(next(pauses)):
                    await asyncio.sleep(0)
                poll.cancel()
                await asyncio.wait([poll])
                cancelled += poll.cancelled()
                got += [] if poll.cancelled() else poll.result()
        return got, cancelled

    got, cancelled = asyncio.run(main())
    assert cancelled > 10
    assert (values(got), scene.committed()) == (numbers(102), {0: 102})


def test_a_cancelled_handler_leaves_its_record_uncommitted(scene):
    scene.create(1, numbers(10))

    async def main():
        async with scene.async_member() as consumer:
            async for record in consumer:
                if record.offset == 6:
                    asyncio.current_task().cancel()
                    await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert scene.committed() == {0: 6}


def test_explicit_commits_carry_metadata_and_stay_within_what_was_handed_out(scene, protocol):
    scene.create(1, numbers(10))
    consumer = scene.member(group_protocol=protocol, enable_auto_commit=False, max_poll_records=5)
    consumer.commit(read(consumer, 5)[1])
    assert consumer.committed() == {scene.first: Position(2, 0)}
    consumer.commit({scene.first: Position(3, metadata="naïve")})
    assert consumer.committed() == {scene.first: Position(3, -1, "naïve")}
    with pytest.raises(InvalidUse, match="is past 5"):
        consumer.commit({scene.first: 6})
    with pytest.raises(CommitFailed, match="not assigned"):
        consumer.commit({scene.second: 0})
    consumer.close()
    assert scene.committed() == {0: 3}


def test_commits_that_do_not_wait_keep_their_order_and_report_on_the_callers_thread(scene):
    scene.create(1, numbers(10))
    consumer, reports = scene.member(enable_auto_commit=False), []

    def report(offsets, error):
        reports.append((offsets[scene.first].offset, error, threading.current_thread()))

    for record in read(consumer, 10)[:9]:
        consumer.commit_async(record, report)
    consumer.commit()
    assert reports == [(offset, None, threading.current_thread()) for offset in range(1, 10)]
    assert scene.committed() == {0: 10}


def test_a_refused_commit_reaches_its_callback_or_else_the_log(scene, caplog):
    scene.create()
    consumer, errors = scene.member(enable_auto_commit=False), []
    too_long = {scene.first: consumer.position(scene.first)._replace(metadata="x" * 5000)}
    consumer.commit_async(too_long, lambda _, error: errors.append(error))
    poll_until(lambda _: errors, consumer)
    assert "OFFSET_METADATA_TOO_LARGE" in str(errors[0])
    assert "commit failed" not in caplog.text
    consumer.commit_async(too_long)
    consumer.close()
    assert "A commit failed" in caplog.text


def test_an_assigned_consumer_keeps_its_offsets_in_a_group_that_it_does_not_join(scene):
    scene.create(2, [b"a", b"b"])
    consumer = scene.member((), max_poll_records=1)
    consumer.assign([scene.first])
    read(consumer, 1)
    consumer.assign([scene.second])
    assert (scene.committed(), scene.member_count()) == ({0: 1}, 0)
    consumer.assign([scene.first])
    assert values(read(consumer, 1)) == [b"b"]


def test_rewind_goes_to_the_commit_or_else_to_where_reading_began(scene):
    scene.create(1, numbers(10))
    consumer = scene.member(enable_auto_commit=False, on_assigned=lambda places: consumer.seek(places[0], 2))
    read(consumer, 8)
    consumer.rewind()
    consumer.commit(read(consumer, 8)[3])
    consumer.rewind()
    assert consumer.positions() == {scene.first: Position(6, 0)}
    assert values(read(consumer, 4)) == numbers(10)[6:]


def test_a_transaction_takes_over_the_commits(scene, protocol):
    scene.create(1, numbers(4))
    consumer = scene.member(group_protocol=protocol, max_poll_records=2)
    with scene.producer(transactional_id=scene.topic) as producer:
        read(consumer, 2)
        with producer.transaction(consumer):
            pass
    assert consumer.committed()[scene.first].offset == 2
    read(consumer, 2)
    consumer.close()
    assert scene.committed() == {0: 2}

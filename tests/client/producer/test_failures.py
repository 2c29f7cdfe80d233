"""A record is delivered once, or its failure is reported truly."""

import asyncio
import math
import socket
import sys
import threading

import pytest

from ottla import Admin, AsyncProducer, ClientError, InvalidUse, NotDelivered, OutcomeUnknown, Producer, TimedOut
from ottla.broker.handlers import produce
from ottla.client.producer import sender
from ottla.protocol.messages.produce import ProduceResponse
from ottla.testing import Cluster
from tests.support.brokers import ThreadBroker
from tests.support.waiting import wait_until


def values(cluster, topic):
    return [record.value for record in cluster.records(topic)]


def test_a_write_whose_reply_was_lost_is_stored_once(cluster, topic, options):
    fault = cluster.drop_next_reply("Produce", times=3, client_id=topic)
    with Producer(**options, batch_size=1) as producer:
        sent = [producer.send(topic, b"%d" % n) for n in range(10)]
    assert not fault.is_active
    assert [each.result().offset for each in sent] == list(range(10))
    assert values(cluster, topic) == [b"%d" % n for n in range(10)]


@pytest.mark.parametrize("ending", ["flush", "close", "__exit__"])
def test_a_failure_that_nobody_looked_at_is_raised_once(cluster, topic, options, ending):
    cluster.fail_next("Produce", "INVALID_RECORD", client_id=topic)
    with Producer(**options, linger_ms=60_000) as producer:
        for _ in range(3):
            producer.send(topic, b"a")
        producer.send(topic, b"heard of", on_delivery=lambda _: None)
        with pytest.raises(NotDelivered, match=r"3 records have failed unnoticed.*INVALID_RECORD"):
            getattr(producer, ending)(*[None] * 3 * (ending == "__exit__"))


def test_a_failure_that_was_looked_at_is_not_raised_again_and_holds_up_no_other(cluster, topic, options):
    cluster.fail_next("Produce", "INVALID_RECORD", client_id=topic)
    with Producer(**options, batch_size=1) as producer:
        refused, _ = producer.send(topic, b"a"), producer.send(topic, b"b")
        with pytest.raises(NotDelivered, match="INVALID_RECORD"):
            refused.result()
    assert values(cluster, topic) == [b"b"]


def test_the_blocks_own_exception_wins_and_the_failure_is_logged(cluster, topic, options, caplog):
    def work():
        with Producer(**options) as producer:
            producer.send(topic, b"a")
            raise KeyError

    cluster.fail_next("Produce", "INVALID_RECORD", client_id=topic)
    with pytest.raises(KeyError):
        work()
    assert "1 record has failed unnoticed" in caplog.text


def test_a_callback_that_fails_is_logged_and_has_not_looked(cluster, topic, options, caplog):
    async def never_awaited(delivery):
        pass

    cluster.fail_next("Produce", "INVALID_RECORD", client_id=topic)
    with Producer(**options, linger_ms=60_000) as producer:
        producer.send(topic, b"a", on_delivery=lambda _: producer.flush())
        producer.send(topic, b"b", on_delivery=never_awaited)
        producer.send(topic, b"c", on_delivery=sys.exit)
        with pytest.raises(NotDelivered, match="3 records"):
            producer.flush()
    assert "cannot wait for the Producer" in caplog.text
    assert "cannot be a coroutine function" in caplog.text


@pytest.mark.parametrize(
    ("error", "kind"), [("NOT_ENOUGH_REPLICAS", NotDelivered), ("NOT_ENOUGH_REPLICAS_AFTER_APPEND", OutcomeUnknown)]
)
def test_retries_run_out_with_what_is_known_of_the_record(cluster, topic, options, error, kind):
    with Producer(**options, retries=2) as producer:
        cluster.fail_next("Produce", error, times=2, client_id=topic)
        assert producer.send(topic, b"a").result().offset == 0
        cluster.fail_next("Produce", error, times=3, client_id=topic)
        with pytest.raises(kind, match=r"retries \(2\) are used up"):
            producer.send(topic, b"b").result()
        assert producer.send(topic, b"c").result().offset == 1


def test_the_delivery_timeout_ends_the_retries(cluster, topic, options):
    with (
        cluster.fail_next("Produce", "NOT_ENOUGH_REPLICAS", times=None, client_id=topic),
        Producer(**options, delivery_timeout_ms=50) as producer,
        pytest.raises((NotDelivered, OutcomeUnknown), match=r"delivery_timeout_ms \(50\) has passed"),
    ):
        producer.send(topic, b"a").result()


def test_waits_end_in_time_and_closing_tells_what_was_in_flight_from_what_was_not(cluster, topic, options):
    cluster.drop_next_reply("Produce", silent=True, client_id=topic)
    producer = Producer(**options, batch_size=1, buffer_memory=1000, max_block_ms=50)
    wait_until(lambda: _finds(producer, topic), "the topic")
    in_flight, queued = producer.send(topic, bytes(300)), producer.send(topic, bytes(300))
    cluster.records(topic, at_least=1)
    with pytest.raises(NotDelivered, match=r"found the buffer full for max_block_ms \(50\)"):
        producer.send(topic, bytes(300))
    with pytest.raises(TimedOut, match="still on its way"):
        in_flight.result(0.01)
    with pytest.raises(TimedOut, match="2 of the records are still on their way"):
        producer.flush(0.01)
    with pytest.raises(OutcomeUnknown, match="2 records have failed unnoticed"):
        producer.close(0)
    assert (type(in_flight.exception()), type(queued.exception())) == (OutcomeUnknown, NotDelivered)
    with pytest.raises(InvalidUse, match="has been closed"):
        producer.send(topic, b"late")


def _finds(producer, topic):
    try:
        return producer.partitions_for(topic)
    except TimedOut as error:
        return None if "answered" in str(error) else pytest.fail(str(error))


def test_a_producer_that_may_not_block_learns_its_topic_in_the_background(cluster, topic, options):
    with Producer(**options, max_block_ms=0) as producer:
        assert wait_until(lambda: _finds(producer, topic), "the topic") == [0]


def test_nobody_listening_is_said_with_the_address():
    def refusal():
        with pytest.raises(NotDelivered) as caught:
            producer.send("t", b"a")
        return f"cannot connect to {address}" in str(caught.value) and str(caught.value)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Producer(address := f"127.0.0.1:{deaf.getsockname()[1]}", max_block_ms=50) as producer:
            assert "connection refused. Start a broker there" in wait_until(refusal, "the refusal")


def test_an_advertised_address_that_cannot_be_reached_is_logged_with_both_addresses(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(sender, "SILENCE_MS", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        advertised = f"127.0.0.1:{deaf.getsockname()[1]}"
        with ThreadBroker(tmp_path, {"advertised.listeners": f"PLAINTEXT://{advertised}"}) as broker:
            producer = Producer(bootstrap := f"127.0.0.1:{broker.port}", retry_backoff_ms=5)
            producer.send("t", b"a")
            wait_until(lambda: "are held up" in caplog.text, "the warning")
            with pytest.raises(NotDelivered, match=f"cannot connect to {advertised}.*{bootstrap} advertises"):
                producer.close(0)


def test_a_leader_hint_spares_the_back_off_and_a_crash_loses_nothing():
    with Cluster(brokers=3) as cluster:
        cluster.create_topic("t", 1, 3)
        slow = {"retry_backoff_ms": 600_000, "retry_backoff_max_ms": 600_000}
        with Producer(cluster.bootstrap_servers, **slow) as producer:
            producer.send("t", b"0").result()
            cluster.move_leader("t")
            assert producer.send("t", b"1").result(60).offset == 1
        with Producer(cluster.bootstrap_servers, batch_size=1, retry_backoff_ms=5) as producer:
            for number in range(2, 200):
                producer.send("t", b"%d" % number)
                if number == 100:
                    cluster.kill(cluster.leader("t"))
        assert values(cluster, "t") == [b"%d" % number for number in range(200)]


def test_a_throttled_producer_holds_its_next_request_back(cluster, topic, options, monkeypatch):
    monkeypatch.setattr(produce, "ProduceResponse", lambda responses, *_, **__: ProduceResponse(responses, 600_000))
    producer = Producer(**options, delivery_timeout_ms=60_000, linger_ms=0)
    producer.send(topic, b"a").result()
    assert producer.throttle_time_ms == 600_000
    held = producer.send(topic, b"b")
    with pytest.raises(NotDelivered):
        producer.close(0.1)
    assert isinstance(held.exception(), NotDelivered)
    assert values(cluster, topic) == [b"a"]


@pytest.mark.parametrize("before", ["acknowledged", "unanswered"])
def test_a_topic_that_was_deleted_and_made_again_takes_the_records_in_order(cluster, topic, options, before):
    options |= {"allow_auto_create_topics": False}  # Or a retry could create the topic before the admin does.
    with Admin(cluster.bootstrap_servers) as admin, Producer(**options, batch_size=1) as producer:
        producer.send(topic, b"old").result()
        if before == "unanswered":
            outage = cluster.fail_next("Produce", "REQUEST_TIMED_OUT", times=None, client_id=topic)
            producer.send(topic, b"0")
            wait_until(lambda: outage.hits, "an attempt with no clear outcome")
        admin.delete_topic(topic)
        if before == "unanswered":
            outage.cancel()  # First, since an unclear attempt on the new topic would rightly leave the outcome unknown.
        admin.create_topic(topic, 1)
        for number in range(before == "unanswered", 8):
            producer.send(topic, b"%d" % number)
    assert values(cluster, topic) == [b"%d" % number for number in range(8)]


def test_a_record_for_a_topic_that_was_deleted_is_known_not_to_be_stored(cluster, topic, options):
    def expire_between_attempts():
        [queue] = producer._core._backlog.busy()
        if queue.obstacle and not queue.batches[0].is_in_flight:
            queue.expire(math.inf)
        return sent.done()

    with Admin(cluster.bootstrap_servers) as admin, Producer(**options, allow_auto_create_topics=False) as producer:
        producer.partitions_for(topic)
        admin.delete_topic(topic)
        sent = producer.send(topic, b"a")
        wait_until(lambda: producer._bridge.call(expire_between_attempts), "the broker's refusal")
        with pytest.raises(NotDelivered, match=r"delivery_timeout_ms.*UNKNOWN_TOPIC"):
            sent.result()


@pytest.mark.parametrize("step", ["_send", "_get_producer_id"])
def test_a_fault_in_the_sender_itself_fails_what_waits_and_what_follows(topic, options, step, monkeypatch, caplog):
    monkeypatch.setattr(sender.Sender, step, lambda *_: 1 / 0)
    with Producer(**options) as producer:
        failure = producer.send(topic, b"a").exception(60)
        assert (type(failure), type(failure.__cause__)) == (NotDelivered, ZeroDivisionError)
        with pytest.raises(ClientError, match=r"the producer has failed with ZeroDivisionError.*Make a new one"):
            producer.send(topic, b"b")
    assert "Traceback" in caplog.text


def test_a_topic_that_was_forgotten_takes_records_as_new_ones(cluster, topic, options):
    with Producer(**options, metadata_max_idle_ms=1, linger_ms=0) as producer:
        for value in (b"a", b"b"):
            producer.send(topic, value).result()
            wait_until(lambda: producer.flush() or topic not in producer._accumulator.routes, "the sweep")
    assert values(cluster, topic) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"value": "text"}, "the value is str.*value_serializer=str"),
        ({"key": 7}, 'the key is int.*key_serializer="json"'),
        ({"topic": "a b"}, "'a b' cannot name a topic"),
        ({"topic": b"t"}, "name is a str, not bytes"),
        ({"partition": -1}, "partition is -1"),
        ({"timestamp": 1.5}, "timestamp is 1.5"),
        ({"headers": {"n": 7}}, "the headers cannot be sent"),
        ({"headers": ["ab"]}, "the headers cannot be sent"),
        ({"on_delivery": 3}, "cannot be called"),
        ({"value": bytes(2 << 20)}, "raise max_request_size"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_record_is_refused_with_its_remedy_and_spoils_no_other(cluster, topic, options, arguments, message):
    with Producer(**options) as producer:
        producer.send(topic, bytearray(b"a"))
        with pytest.raises((InvalidUse, NotDelivered), match=message):
            producer.send(**{"topic": topic, "value": b"x"} | arguments)
        producer.send(topic, memoryview(b"b"))
    assert values(cluster, topic) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"acks": 1, "enable_idempotence": True}, "enable_idempotence needs"),
        ({"acks": 0, "transactional_id": "t"}, "transactional_id needs idempotence"),
        ({"interceptors": [print]}, "ProducerInterceptor"),
    ],
)
def test_options_that_cannot_work_are_refused_and_leave_no_thread(options, message):
    before = set(threading.enumerate())
    with pytest.raises(InvalidUse, match=message):
        Producer("127.0.0.1:1", **options)
    assert not [thread for thread in set(threading.enumerate()) - before if "Producer" in thread.name]


def test_a_wait_that_would_stop_the_loop_is_refused(cluster, topic, options):
    async def run():
        async with AsyncProducer(**options) as producer:
            with pytest.raises(InvalidUse, match="Await the delivery"):
                (await producer.send(topic, b"a")).result()
        with Producer(**options) as blocking:
            return (await blocking.send(topic, b"b")).offset

    assert asyncio.run(run()) == 1

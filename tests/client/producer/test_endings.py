"""What happens to a producer that is not closed: at exit, on Ctrl-C, across a fork, and when it is dropped."""

import asyncio
import signal
import subprocess
import sys
import textwrap

import pytest

from ottla import AsyncProducer, Producer
from tests.support.waiting import wait_until


def start(cluster, topic, program, **options):
    """The producer lingers, so only a flush sends its records."""
    options = {"client_id": topic, "linger_ms": 600_000} | options
    servers = cluster.bootstrap_servers.replace("127.0.0.1", "localhost")
    opening = f"import ottla, os, sys\ntopic = {topic!r}\nmake = lambda: ottla.Producer({servers!r}, **{options!r})\n"
    command = [sys.executable, "-c", opening + textwrap.dedent(program)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def values(cluster, topic, count):
    return [record.value for record in cluster.records(topic, at_least=count)]


def test_records_are_flushed_at_exit_and_failures_are_logged(cluster, topic):
    program = """
        sys.modules["uvloop"] = None  # asyncio's own loop looks names up in a pool, which has shut down by then.
        import socket
        look_up = socket.getaddrinfo
        socket.getaddrinfo = lambda _, *rest: look_up("127.0.0.1", *rest)
        __import__("asyncio").base_events._ipaddr_info = lambda *_: None  # As if the broker advertised a name.
        first, second = make(), make()
        first.send(topic, b"a")
        second.send(topic, b"a")
    """
    cluster.fail_next("Produce", "INVALID_RECORD", client_id=topic)
    _, errors = start(cluster, topic, program).communicate(timeout=100)
    assert errors.startswith("1 record has failed unnoticed")
    assert values(cluster, topic, 1) == [b"a"]


def test_a_forked_child_is_refused_sends_nothing_twice_and_flushes_its_own(cluster, topic):
    program = """
        import multiprocessing
        def child():
            global own
            for use in (lambda: producer.send(topic, b"x"), producer.flush, sent.result):
                try:
                    use()
                except ottla.InvalidUse as error:
                    print("fork" in str(error))
            producer.close()
            (own := make()).send(topic, b"child")
        producer = make()
        sent = producer.send(topic, b"parent")
        (process := multiprocessing.get_context("fork").Process(target=child)).start()
        process.join()
    """
    assert start(cluster, topic, program).communicate(timeout=100)[0].split() == ["True"] * 3
    assert values(cluster, topic, 2) == [b"child", b"parent"]


@pytest.mark.slow
@pytest.mark.parametrize("wait", ["producer.flush()", "sent.result()"])
def test_ctrl_c_ends_a_wait_and_the_loss_is_reported(cluster, topic, wait):
    program = f"""
        __import__("signal").signal(2, __import__("signal").default_int_handler)
        with make() as producer:
            sent = producer.send(topic, b"a")
            print("waiting", flush=True)
            {wait}
    """
    cluster.drop_next_reply("Produce", silent=True, client_id=topic)
    process = start(cluster, topic, program, linger_ms=0, request_timeout_ms=600_000)
    process.stdout.readline()
    values(cluster, topic, 1)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert "may or may not be in" in errors
    assert errors.endswith("KeyboardInterrupt\n")


def test_a_producer_that_is_dropped_delivers_and_ends_its_thread(cluster, topic, options):
    producer = Producer(**options, linger_ms=600_000)
    sent, thread = producer.send(topic, b"a"), producer._bridge._thread
    del producer
    assert sent.result(60).offset == 0
    wait_until(lambda: not thread.is_alive(), "the thread's end")


@pytest.mark.parametrize("linger_ms", [0, 600_000])
def test_records_are_delivered_when_the_loop_ends_under_an_open_producer(cluster, topic, options, linger_ms):
    async def forgetful():
        await AsyncProducer(**options, linger_ms=linger_ms).send(topic, b"a")

    asyncio.run(forgetful())
    assert values(cluster, topic, 0) == [b"a"]

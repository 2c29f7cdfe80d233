"""The thread that lets a blocking client share the async one's code."""

import asyncio
import signal
import threading

import pytest

from ottla.client.bridge import Bridge, in_caller
from ottla.client.errors import InvalidUse


@pytest.fixture
def bridge():
    bridge = Bridge("client")
    yield bridge
    bridge.close()


def test_callback_runs_on_the_waiting_thread_and_may_call_the_client(bridge):
    def callback():
        return threading.current_thread(), bridge.call(lambda: threading.current_thread().name)

    assert bridge.run(lambda: in_caller(callback)) == (threading.current_thread(), "ottla-client")


def test_error_of_a_callback_reaches_the_caller(bridge):
    with pytest.raises(ZeroDivisionError):
        bridge.run(lambda: in_caller(lambda: 1 / 0))


def test_waiting_on_the_loops_own_thread_is_refused(bridge):
    with pytest.raises(InvalidUse, match="own thread"):
        bridge.call(lambda: bridge.call(print))


def test_ctrl_c_ends_the_wait_and_cancels_the_work(bridge):
    cancelled = threading.Event()

    async def work():
        try:
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            bridge.run(work)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cancelled.wait(10)


def test_closing_releases_a_waiting_caller_and_refuses_later_ones(bridge):
    async def work():
        bridge.close()
        await asyncio.Event().wait()

    with pytest.raises(InvalidUse, match="closed while"):
        bridge.run(work)
    with pytest.raises(InvalidUse, match="has been closed"):
        bridge.call(print)


@pytest.mark.parametrize("is_on_own_thread", [False, True])
def test_an_abandoned_client_says_its_farewell_on_whichever_thread_it_is_collected(bridge, is_on_own_thread):
    said = []

    async def farewell():
        await asyncio.sleep(0.001)
        said.append(True)

    if is_on_own_thread:
        bridge.post(lambda: bridge.abandon(farewell))
    else:
        bridge.abandon(farewell)
    bridge._thread.join(60)
    bridge.abandon(farewell)
    assert (said, bridge.is_open) == ([True], False)

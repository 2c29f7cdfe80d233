"""Calls to another broker, behind others that it does not answer."""

import asyncio
from types import SimpleNamespace

from ottla.net.channel import ChannelClosed
from ottla.protocol import apis
from ottla.replication import peers


def test_calls_that_queued_behind_a_silent_broker_fail_without_a_timeout_of_their_own(monkeypatch):
    now, attempts = SimpleNamespace(ms=0), []

    async def time_out(context, broker_id):
        attempts.append(broker_id)
        await asyncio.sleep(0)
        now.ms = 2000
        raise ChannelClosed("no answer")

    async def call_many():
        pool = peers.Peers(SimpleNamespace(clock=SimpleNamespace(monotonic_ms=lambda: now.ms)))
        return await asyncio.gather(*(pool.call(2, apis.END_TXN, None, 1) for _ in range(100)), return_exceptions=True)

    monkeypatch.setattr(peers, "connect_to_peer", time_out)
    assert {type(outcome) for outcome in asyncio.run(call_many())} == {ChannelClosed}
    assert len(attempts) == peers._CHANNELS_PER_PEER

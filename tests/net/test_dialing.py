"""What is said when a connection cannot be made."""

import asyncio
from types import SimpleNamespace

import pytest

from ottla.host import Clock
from ottla.net.channel import Channel, ChannelClosed
from ottla.net.dialing import PLAINTEXT, Dialer


@pytest.mark.parametrize(("name", "address"), [("::1", "[::1]:9092"), ("broker", "broker:9092")])
def test_an_error_spells_the_address_as_it_is_given(name, address):
    async def refuse(*_):
        raise ConnectionRefusedError

    async def dial_both_ways():
        way = (SimpleNamespace(clock=Clock(), network=SimpleNamespace(connect=refuse)), name, 9092, "test", 60_000)
        return await asyncio.gather(Channel.open(*way), Dialer(*way, PLAINTEXT).open(), return_exceptions=True)

    errors = [(type(error), str(error)) for error in asyncio.run(dial_both_ways())]
    assert errors == [(ChannelClosed, f"cannot connect to {address}: connection refused")] * 2

"""Connections from this broker to another."""

import asyncio

from ottla.net.channel import Channel, ChannelClosed
from ottla.net.dialing import PLAINTEXT, Dialer
from ottla.protocol.api import Api, Request, Response
from ottla.replication.context import Context

_CONNECT_TIMEOUT_MS = 2000
_CHANNELS_PER_PEER = 32


async def connect_to_peer(context: Context, broker_id: int) -> Channel:
    listener = context.config.listener
    if (endpoint := context.image.brokers[broker_id].endpoints.get(listener)) is None:
        raise ChannelClosed(f"broker {broker_id} has no listener {listener} (inter.broker.listener.name)")
    name = endpoint.host or "127.0.0.1"  # Only brokers that share a machine may advertise nothing.
    way = (context.host, name, endpoint.port, f"ottla-broker-{context.broker_id}", _CONNECT_TIMEOUT_MS)
    if (security := context.config.security) == PLAINTEXT:  # Brokers need not ask for each other's versions.
        return await Channel.open(*way)
    channel, _ = await Dialer(*way, security).open()
    return channel


class Peers:
    """Calls that may take a while. Each has a connection to itself, as a broker answers one request after another."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: dict[int, list[Channel]] = {}
        self._places: dict[int, asyncio.Semaphore] = {}

    async def call(self, broker_id: int, api: Api[Request, Response], request: Request, timeout_ms: int) -> Response:
        """Raises ChannelClosed if there is no answer in time."""
        if broker_id not in self._idle:
            self._idle[broker_id], self._places[broker_id] = [], asyncio.Semaphore(_CHANNELS_PER_PEER)
        idle, clock = self._idle[broker_id], self._context.clock
        asked_ms = clock.monotonic_ms()
        async with self._places[broker_id]:
            # Behind a silent broker each call would wait out its own timeout, long after the leader has changed.
            if clock.monotonic_ms() - asked_ms > _CONNECT_TIMEOUT_MS / 2:
                raise ChannelClosed(f"broker {broker_id} has too many calls unanswered")
            while idle and idle[-1].is_closed:
                idle.pop()
            channel = idle.pop() if idle else await connect_to_peer(self._context, broker_id)
            try:
                response = await channel.call(api, request, api.max_version, timeout_ms)
            except BaseException:
                channel.close()
                raise
            idle.append(channel)
            return response

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

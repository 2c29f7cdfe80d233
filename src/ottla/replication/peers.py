"""Connections from this broker to another."""

from ottla.net.channel import Channel, ChannelClosed
from ottla.replication.context import Context

_CONNECT_TIMEOUT_MS = 2000


async def connect_to_peer(context: Context, broker_id: int) -> Channel:
    listener = context.config.listener
    if (endpoint := context.image.brokers[broker_id].endpoints.get(listener)) is None:
        raise ChannelClosed(f"broker {broker_id} has no listener {listener} (inter.broker.listener.name)")
    name = endpoint.host or "127.0.0.1"  # Only brokers that share a machine may advertise nothing.
    return await Channel.open(
        context.host, name, endpoint.port, f"ottla-broker-{context.broker_id}", _CONNECT_TIMEOUT_MS
    )

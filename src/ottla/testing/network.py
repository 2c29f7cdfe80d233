"""Real sockets, with a tap in each connection that a broker accepts."""

import asyncio
from typing import Any

from ottla.host.disk import File
from ottla.host.network import ProtocolFactory, Server, SystemNetwork
from ottla.net.tls.layer import TlsLayer
from ottla.testing.tap import Scene, Tap


class TappedNetwork(SystemNetwork):
    """Outgoing connections need no tap: each ends at another broker's."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    async def listen(self, host: str, port: int, factory: ProtocolFactory, *more: Any, **options: Any) -> Server:
        def tapped() -> asyncio.BaseProtocol:
            if not isinstance(protocol := factory(), asyncio.BufferedProtocol):
                return protocol  # The metrics port, which speaks HTTP.
            if isinstance(protocol, TlsLayer):
                protocol.set_protocol(Tap(self._scene, protocol.get_protocol()))  # Where the frames are in the clear.
                return protocol
            return Tap(self._scene, protocol)

        return await super().listen(host, port, tapped, *more, **options)

    def send_file(self, transport: asyncio.Transport, file: File, position: int, size: int) -> int:
        return 0  # The broker then writes the bytes instead, where the tap sees them.

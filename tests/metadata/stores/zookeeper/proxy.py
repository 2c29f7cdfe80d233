"""Stands between a store and ZooKeeper, and loses what a test tells it to."""

import asyncio
import contextlib

from tests.support.processes import HOST

_MULTI = (14).to_bytes(4)


class Proxy:
    def __init__(self, port):
        self._port = port
        self._links = {}  # Each connection's task, and its two ends.
        self._doomed = None
        self._is_cut = False
        self.losses = 0

    async def start(self):
        self._server = await asyncio.start_server(self._serve, HOST, 0)
        self.address = f"{HOST}:{self._server.sockets[0].getsockname()[1]}"

    async def close(self):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._links)

    def lose(self, what, of_multi_with):
        """Ends the connection in place of the "request" or the "reply" of the next multi that holds these bytes."""
        self._doomed = (what, of_multi_with)

    def cut(self):
        """Ends every connection, and each new one until `mend`. The sessions linger, as after `kill -9`."""
        self._is_cut = True
        for link in self._links.values():
            link.close()

    def mend(self):
        self._is_cut = False

    def freeze(self):
        """The connections of the moment stay open and carry nothing more, as to a machine that has lost its power."""
        for link in self._links.values():
            link.is_frozen = True

    async def _serve(self, from_client, to_client):
        self._links[asyncio.current_task()] = link = _Link(to_client)
        from_server, link.to_server = await asyncio.open_connection(HOST, self._port)
        if self._is_cut:
            link.close()
        await asyncio.gather(
            link.carry(from_client, link.to_server, self._is_request_lost),
            link.carry(from_server, to_client, self._is_reply_lost),
        )
        del self._links[asyncio.current_task()]

    def _is_request_lost(self, link, frame):
        """After the first, each frame begins with the request's number and its type."""
        if self._doomed is None or frame[4:8] != _MULTI or self._doomed[1] not in frame:
            return False
        (what, _), self._doomed, link.doomed_number = self._doomed, None, frame[:4]
        self.losses += what == "request"
        return what == "request"

    def _is_reply_lost(self, link, frame):
        self.losses += frame[:4] == link.doomed_number
        return frame[:4] == link.doomed_number


class _Link:
    def __init__(self, to_client):
        self.to_client, self.to_server = to_client, None
        self.doomed_number = None
        self.is_frozen = False

    async def carry(self, source, sink, is_lost):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size = await source.readexactly(4)
                if is_lost(self, frame := await source.readexactly(int.from_bytes(size))):
                    break
                if not self.is_frozen:
                    sink.write(size + frame)
        self.close()

    def close(self):
        for end in filter(None, (self.to_client, self.to_server)):
            end.close()

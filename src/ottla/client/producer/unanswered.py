"""Writes with acks=0. They get no answer, so a question behind them shows when the broker has read them.

Without that, a slow broker would let the socket's buffer grow without bound, and closing would discard what it holds.
"""

import asyncio
import contextlib
from collections.abc import Callable

from ottla.client.connection import Connection
from ottla.client.errors import Unreachable
from ottla.net.channel import ChannelClosed
from ottla.protocol import apis
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse
from ottla.protocol.messages.produce import ProduceRequest

_BYTES_BETWEEN_QUESTIONS = 1 << 20


class Unanswered:
    def __init__(self, on_answer: Callable[[], None]) -> None:
        self._on_answer = on_answer
        self._unasked_bytes: dict[Connection, int] = {}

    def send(self, connection: Connection, request: ProduceRequest, size_bytes: int) -> None:
        try:
            connection.channel.send(apis.PRODUCE, request, connection.version(apis.PRODUCE))
        except ChannelClosed as error:
            raise Unreachable(str(error)) from error
        if connection not in self._unasked_bytes:
            self._unasked_bytes = {key: size for key, size in self._unasked_bytes.items() if not key.channel.is_closed}
        self._unasked_bytes[connection] = self._unasked_bytes.get(connection, 0) + size_bytes
        if self._unasked_bytes[connection] >= _BYTES_BETWEEN_QUESTIONS:
            self._ask(connection)

    async def drain(self) -> None:
        if answers := [answer for connection in self._unasked_bytes if (answer := self._ask(connection))]:
            await asyncio.wait(answers)

    def _ask(self, connection: Connection) -> asyncio.Future[MetadataResponse] | None:
        self._unasked_bytes[connection] = 0
        with contextlib.suppress(Unreachable):
            answer = connection.start(apis.METADATA, MetadataRequest([], False))
            answer.add_done_callback(self._hear)
            return answer
        return None

    def _hear(self, answer: asyncio.Future[MetadataResponse]) -> None:
        answer.exception()  # With acks=0, a broken connection is nobody's failure.
        self._on_answer()

"""An outgoing connection to a broker: requests out, and their responses back in the same order."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Self, cast

from ottla.errors import OttlaError
from ottla.host import Host, Timer
from ottla.net.frames import FrameBuffer
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.ids import format_address
from ottla.protocol.primitives import MalformedMessage

_MAX_RESPONSE_BYTES = 256 << 20
_TLS_ALERT = b"\x15\x03"


class ChannelClosed(OttlaError):
    """The connection failed or timed out. A request that was in flight may or may not have been carried out."""


class Rejected(ChannelClosed):
    """One side will not have the other, and trying again does not help. The message says what would."""


class LoginRefused(Rejected):
    pass


class Untrusted(Rejected):
    """Either side's certificate."""


class WrongProtocol(Rejected):
    pass


class Awaited(NamedTuple):
    api: Api[Any, Any]
    version: int
    correlation_id: int
    deadline_ms: float
    borrows: bool
    response: asyncio.Future[Any]


class Channel(asyncio.BufferedProtocol):
    """The caller bounds how many requests it has in flight."""

    def __init__(self, host: Host, address: str, client_id: str) -> None:
        self._clock, self._network = host.clock, host.network
        self._client_id = client_id
        self.address = address
        self._frames = FrameBuffer(_MAX_RESPONSE_BYTES)
        self._in_flight: deque[Awaited] = deque()
        self._correlation_id = 0
        self._corked: list[bytes] | None = None
        self._transport: asyncio.Transport | None = None
        self._timer: Timer | None = None
        self._timer_due_ms = math.inf
        self._closed_because: str | None = None
        # What is known of how it went, for telling a mismatch of protocols from a broker that is away.
        self._first_bytes = self._frames.space()[: len(_TLS_ALERT)]
        self.answered = 0
        self.was_lost = False  # Not by a timeout or by `close`.
        self.failure: Exception | None = None

    @classmethod
    async def open(cls, host: Host, name: str, port: int, client_id: str, timeout_ms: float) -> Self:
        channel = cls(host, format_address(name, port), client_id)
        await channel.connect(name, port, timeout_ms)
        return channel

    async def connect(
        self, name: str, port: int, timeout_ms: float, layer: Callable[[], asyncio.BaseProtocol] | None = None
    ) -> None:
        """`layer` makes a protocol that stands between the socket and this channel."""
        try:
            async with self._clock.timeout(timeout_ms):
                await self._network.connect(name, port, layer or (lambda: self))
        except BaseException as error:
            self.close()
            if isinstance(error, ConnectionRefusedError):  # asyncio's own text does not say so.
                raise ChannelClosed(f"cannot connect to {self.address}: connection refused") from error
            if isinstance(error, OSError | UnicodeError):  # A timeout is an OSError too.
                raise ChannelClosed(f"cannot connect to {self.address}: {str(error) or 'no answer'}") from error
            raise

    @property
    def was_sent_tls_alert(self) -> bool:
        return not self.answered and self._first_bytes == _TLS_ALERT

    @property
    def is_closed(self) -> bool:
        return self._closed_because is not None

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def call(
        self, api: Api[Request, Response], request: Request, version: int, timeout_ms: float, *, borrow: bool = False
    ) -> asyncio.Future[Response]:
        """Sends at once. No answer in time closes the channel, as all that follows would be late too.

        With `borrow`, the response's records are a view of the receive buffer, good until the next call.
        """
        frame = self._frame(api, request, version)
        response: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        deadline_ms = self._clock.monotonic_ms() + timeout_ms
        self._transmit(frame, Awaited(api, version, self._correlation_id, deadline_ms, borrow, response))
        return response

    def send(self, api: Api[Request, Response], request: Request, version: int) -> None:
        """For a request that gets no response."""
        self._transmit(self._frame(api, request, version), None)

    def _frame(self, api: Api[Request, Response], request: Request, version: int) -> bytes:
        if self._transport is None or self._transport.is_closing():
            self.close("the broker closed it")
            raise self._error()
        self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        return api.frame_request(request, version, self._correlation_id, self._client_id)

    def _transmit(self, frame: bytes, awaited: Awaited | None) -> None:
        if awaited is not None:
            self._in_flight.append(awaited)
            if awaited.deadline_ms < self._timer_due_ms:
                self._set_timer(awaited.deadline_ms)
        if self._corked is not None:
            self._corked.append(frame)
        elif self._transport is not None and not self._transport.is_closing():
            self._transport.write(frame)

    def cork(self) -> None:
        """Holds requests back until `uncork`, which sends them in one write."""
        if self._corked is None:
            self._corked = []

    def uncork(self) -> None:
        frames, self._corked = self._corked, None
        if frames and self._transport is not None and not self._transport.is_closing():
            self._transport.writelines(frames)

    def close(self, reason: str = "it is no longer needed") -> None:
        if self.is_closed:
            return
        self._closed_because = reason
        self._set_timer(math.inf)
        if self._transport is not None:
            self._transport.abort()
        while self._in_flight:
            if not (response := self._in_flight.popleft().response).done():
                response.set_exception(self._error())

    def _error(self) -> ChannelClosed:
        return ChannelClosed(f"the connection to {self.address} has ended: {self._closed_because}")

    def _set_timer(self, due_ms: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due_ms = due_ms
        delay_ms = max(due_ms - self._clock.monotonic_ms(), 1)
        self._timer = None if due_ms == math.inf else self._clock.call_later(delay_ms, self._check_deadlines)

    def _check_deadlines(self) -> None:
        due_ms = min((request.deadline_ms for request in self._in_flight), default=math.inf)
        if due_ms <= self._clock.monotonic_ms():
            self.close("a request was not answered in time")
        else:
            self._set_timer(due_ms)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.is_closed:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.was_lost, self.failure = not self.is_closed, exc
        self.close(str(exc or "the broker closed it"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._frames.space()

    def buffer_updated(self, nbytes: int) -> None:
        self._frames.filled(nbytes)
        try:
            while (frame := self._frames.peek()) is not None:
                self._frames.consume(frame)
                if not self._in_flight:
                    raise MalformedMessage("it answers a request that was not sent")
                request = self._in_flight[0]
                answered, response = request.api.parse_response(
                    frame if request.borrows else bytes(frame), request.version
                )
                if answered != request.correlation_id:
                    raise MalformedMessage("it answers another request")
                self.answered += 1
                if not self._in_flight.popleft().response.done():
                    request.response.set_result(response)
        except MalformedMessage as error:
            self.close(f"what it sent is not the Kafka protocol ({error})")

"""Stands in one connection to a broker, sees the frames that pass, and does to them what the faults say.

The client's transport takes it for the broker's protocol, and the broker takes its `_Return` for that transport.
Requests go on in order: one that is held up holds up those behind it, as it would in a real socket.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from ottla.metadata.image import ClusterImage
from ottla.net.frames import FrameBuffer
from ottla.protocol import apis
from ottla.protocol.api import INT32
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from ottla.protocol.messages.produce import ProduceRequest
from ottla.protocol.primitives import MalformedMessage
from ottla.testing.clock import Calendar
from ottla.testing.faults import CLIENTS, Delay, DropReply, Faults, Links
from ottla.testing.refusals import is_about_fetch_session, refuse
from ottla.testing.requests import Request, recognize
from ottla.testing.timestamps import move_timestamps

_PEER = re.compile(r"ottla-broker-(\d+)")  # The client id under which one broker calls another.
_MAX_HELD_BYTES = 1 << 20


class Scene(NamedTuple):
    """What the taps of one broker share."""

    broker_id: int
    faults: Faults
    links: Links
    calendar: Calendar
    image: Callable[[], ClusterImage]
    max_request_bytes: int
    taps: dict["Tap", None]


class Tap(asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(self, scene: Scene, broker: asyncio.BufferedProtocol) -> None:
        self._scene, self._broker = scene, broker
        self._requests = FrameBuffer(scene.max_request_bytes)
        self._origin: int | None = None  # A broker's id or CLIENTS, once the first request has told.
        self._delay: asyncio.TimerHandle | None = None
        self._has_been_delayed = False  # Of the first request in the buffer.
        self._refusal: bytes | None = None  # It waits for the replies before it.
        self._doom: DropReply | None = None  # For the reply to the last request that was passed on.
        self._unanswered = 0
        self._replies: deque[bytes] = deque()  # Pieces that wait for a silent link. No new request adds to them.
        self._reply_prefix = b""  # What has come of the next reply's length.
        self._reply_left_bytes = 0
        self._is_reading = self._broker_is_reading = True
        self._client_is_done = self._broker_knows_that = False
        self._is_full = False

    # What the client's transport calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._scene.taps[self] = None
        self._broker.connection_made(cast(asyncio.Transport, _Return(self, self._transport)))

    def connection_lost(self, exc: Exception | None) -> None:
        self._scene.taps.pop(self, None)
        if self._delay is not None:
            self._delay.cancel()
        self._broker.connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._requests.space()

    def buffer_updated(self, nbytes: int) -> None:
        self._requests.filled(nbytes)
        self.proceed()

    def eof_received(self) -> bool:
        """A request that is held up still arrives after its client has given up, as a real one can."""
        self._client_is_done = True
        self.proceed()
        return True

    def pause_writing(self) -> None:
        self._is_full = True
        self._broker.pause_writing()

    def resume_writing(self) -> None:
        self._is_full = False
        self._broker.resume_writing()
        asyncio.get_running_loop().call_soon(self.proceed)

    # Requests.

    def abort(self) -> None:
        self._transport.abort()

    def proceed(self) -> None:
        """Does all that can be done now. Every event comes through here, a change of the links too."""
        try:
            while self._is_open() and self._step():
                pass
            is_held = self._refusal is not None or self._requests.peek() is not None
        except MalformedMessage:
            self._transport.close()  # As the broker would.
            return
        if self._transport.is_closing():
            return
        if not self._client_is_done:
            self._set_reading(self._broker_is_reading and not (is_held and len(self._requests) > _MAX_HELD_BYTES))
        elif not (self._broker_knows_that or (is_held and self._doom is None)):
            self._broker_knows_that = True
            self._broker.eof_received()

    def _is_open(self) -> bool:
        if self._origin is not None and self._scene.links.is_cut(self._origin, self._scene.broker_id):
            if not self._is_silent():
                self.abort()
            return False
        return not self._transport.is_closing()

    def _is_silent(self) -> bool:
        return self._origin is not None and self._scene.links.is_silent(self._origin, self._scene.broker_id)

    def _step(self) -> bool:
        if self._replies:
            self._transport.write(self._replies.popleft())
        elif self._doom is not None:
            if not (self._unanswered or self._doom.is_silent):
                self._transport.close()  # Replies go in order, so a connection cannot outlive a missing one.
            return False
        elif self._refusal is not None:
            if self._unanswered or self._is_full:
                return False
            refusal, self._refusal = self._refusal, None
            if refusal:
                self._transport.write(refusal)
            else:
                self._transport.close()
        elif self._delay is not None or (frame := self._requests.peek()) is None:
            return False
        else:
            self._take(frame)
        return True

    def _take(self, frame: memoryview) -> None:
        request = recognize(frame)
        if self._origin is None:
            peer = request and _PEER.fullmatch(request.client_id)
            self._origin = int(peer[1]) if peer else CLIENTS
            return  # Its link may be cut.
        produce = cast(ProduceRequest, request.read()) if request and request.api is apis.PRODUCE else None
        has_reply = produce is None or produce.acks != 0
        is_fair_game = self._origin == CLIENTS and not self._has_been_delayed
        if request and is_fair_game:
            self._strike(request, has_reply)
        self._has_been_delayed = self._delay is not None
        if self._has_been_delayed:
            return
        self._requests.consume(frame)
        if self._refusal is None:
            if produce and self._scene.calendar.ahead_ms:
                move_timestamps(produce, int(self._scene.calendar.ahead_ms))
            self._unanswered += has_reply
            self._pass_on(memoryview(INT32.pack(len(frame)) + frame))

    def _strike(self, request: Request, has_reply: bool) -> None:
        scene = self._scene
        for fault, effect in scene.faults.fitting(request.api.key, scene.broker_id, request.client_id):
            if isinstance(effect, Delay):
                self._delay = asyncio.get_running_loop().call_later(effect.ms / 1000, self._end_delay)
            elif isinstance(effect, DropReply):
                if not has_reply:
                    continue
                self._doom = effect
            elif not has_reply:
                self._refusal = b""  # Hanging up is how Kafka tells a producer with acks=0.
            elif self._end_fetch_session(request, effect.code):
                return
            elif response := refuse(request.api, request.version, request.read(), effect.code, scene.image()):
                is_oldest = request.api is apis.API_VERSIONS and effect.code == ErrorCode.UNSUPPORTED_VERSION
                self._refusal = request.reply(response, 0 if is_oldest else request.version)  # KIP-511.
            else:
                continue
            scene.faults.count_hit(fault, scene.broker_id, request.client_id)
            return

    def _end_fetch_session(self, request: Request, code: int) -> bool:
        """A fetch in a session names only what has changed. This makes the client send one that names everything."""
        fetch = request.read()
        if not isinstance(fetch, FetchRequest) or fetch.session_epoch <= 0 or is_about_fetch_session(code):
            return False
        self._refusal = request.reply(FetchResponse(error_code=ErrorCode.FETCH_SESSION_ID_NOT_FOUND), request.version)
        return True

    def _end_delay(self) -> None:
        self._delay = None
        self.proceed()

    def _pass_on(self, data: memoryview) -> None:
        while data and not self._transport.is_closing():
            space = memoryview(self._broker.get_buffer(len(data)))
            count = min(len(space), len(data))
            space[:count], data = data[:count], data[count:]
            self._broker.buffer_updated(count)

    def _set_reading(self, is_wanted: bool) -> None:
        if is_wanted != self._is_reading:
            self._is_reading = is_wanted
            (self._transport.resume_reading if is_wanted else self._transport.pause_reading)()

    # What the broker calls, through `_Return`. It is in the middle of something, so `proceed` waits a turn.

    def broker_reads(self, is_reading: bool) -> None:
        self._broker_is_reading = is_reading
        asyncio.get_running_loop().call_soon(self.proceed)

    def broker_writes(self, data: bytes) -> None:
        """The bytes may end anywhere in a reply."""
        position = kept_bytes = 0
        while position < len(data):
            is_doomed = self._doom is not None and self._unanswered == 1
            if len(self._reply_prefix) < INT32.size:
                piece = data[position : position + INT32.size - len(self._reply_prefix)]
                self._reply_prefix, position = self._reply_prefix + piece, position + len(piece)
                self._reply_left_bytes = int.from_bytes(self._reply_prefix)
            else:
                count = min(self._reply_left_bytes, len(data) - position)
                self._reply_left_bytes, position = self._reply_left_bytes - count, position + count
            if len(self._reply_prefix) == INT32.size and not self._reply_left_bytes:
                self._reply_prefix, self._unanswered = b"", self._unanswered - 1
            if not is_doomed:
                kept_bytes = position
        if self._replies or self._is_silent():
            self._replies.append(data[:kept_bytes])
        elif kept_bytes:
            self._transport.write(data[:kept_bytes])
        if self._doom is not None or self._refusal is not None:
            asyncio.get_running_loop().call_soon(self.proceed)


class _Return:
    """The client's transport, as the broker sees it."""

    def __init__(self, tap: Tap, transport: asyncio.Transport) -> None:
        self._tap, self._transport = tap, transport
        self.write = tap.broker_writes

    def pause_reading(self) -> None:
        self._tap.broker_reads(False)

    def resume_reading(self) -> None:
        self._tap.broker_reads(True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

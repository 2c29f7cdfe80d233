"""One client's connection: requests in, replies out in the same order, and a bound on what waits in between.

A request is served only when those before it have been answered, so it sees their effects. The exception is a
produce behind produces that have appended and only await acknowledgement: it appends at once.
"""

import asyncio
import contextlib
import logging
import ssl
from collections import deque
from collections.abc import Coroutine
from typing import Any, cast

import msgspec

from ottla.broker.dispatch import Exchange, exchange_for
from ottla.broker.handlers.sasl_authenticate import handle_bare
from ottla.broker.repeated_produce import RepeatedProduce
from ottla.broker.security.gate import Gate
from ottla.broker.security.login import Login
from ottla.broker.security.rules import Rules
from ottla.broker.services import Call, HangUp, LastWord, Services
from ottla.host.agenda import Agenda, Promise
from ottla.net.frames import FrameBuffer
from ottla.net.outbox import Outbox
from ottla.protocol.api import REQUEST_HEADER
from ottla.protocol.apis import PRODUCE, SASL_AUTHENTICATE
from ottla.protocol.messages.fetch import FetchResponse
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Message
from ottla.storage.errors import DiskFailure

logger = logging.getLogger(__name__)

MAX_PARKED_REPLIES = 256
# A connection that is held up goes on reading this much, so that it notices when the client leaves.
MAX_UNSERVED_BYTES = 64 * 1024
# One read can bring thousands of small requests that each cost milliseconds. After this many, others get a turn.
MAX_REQUESTS_PER_TURN = 64
_HEADER_BYTES = REQUEST_HEADER.size
_PRODUCE_KEY = PRODUCE.key.to_bytes(2)


class _Parked(msgspec.Struct):
    exchange: Exchange
    correlation_id: int
    response: asyncio.Future[Any] | Promise[Any]


class Connection(asyncio.BufferedProtocol):
    _transport: asyncio.Transport
    _outbox: Outbox
    login: Login

    def __init__(self, services: Services, gate: Gate, open_connections: dict["Connection", None]) -> None:
        self._services = services
        self._agenda = services.tasks.agenda
        self._gate, self._listener = gate, gate.listener
        self._open_connections = open_connections
        self._client_host = self._dialled_host = ""
        self._frames = FrameBuffer(services.settings.socket_request_max_bytes)
        self._repeated = RepeatedProduce(services)
        self._repeated_under: Rules | None = None  # The ACLs that allowed what the shortcut has learnt.
        self._parked: deque[_Parked] = deque()
        self._may_pipeline = False  # Everything parked is a produce that has appended.
        self._is_reading = True
        self._awaits_turn = False
        self._client_is_done = False
        self._is_closed = False
        self.was_active = True  # Cleared by the idle sweep.
        self.idle_since_ms = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._outbox = Outbox(self._transport, self._services.host.network)
        self._client_host, self._dialled_host = (
            (transport.get_extra_info(end) or ("",))[0].removeprefix("::ffff:") for end in ("peername", "sockname")
        )
        self.login = Login(self._services, self._gate, self._client_host, transport.get_extra_info("ssl_object"))
        if len(self._open_connections) >= self._services.settings.max_connections:
            logger.warning("refusing a connection from %s: max.connections is reached", self._client_host)
            self.abort()
        else:
            self._open_connections[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, ssl.SSLError):
            cause = getattr(exc, "verify_message", None) or (exc.reason or "").lower().replace("_", " ")
            self.login.note_failure(f"TLS failed: {'it does not speak TLS' if 'version number' in cause else cause}")
        self._open_connections.pop(self, None)
        self._drop_parked()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._frames.space()

    def buffer_updated(self, nbytes: int) -> None:
        self._frames.filled(nbytes)
        self._proceed()

    def eof_received(self) -> bool:
        """Requests that have arrived are still served: an acks=0 producer may send and leave."""
        self._client_is_done = True
        self._proceed()
        return True

    def pause_writing(self) -> None:
        self._outbox.is_full = True

    def resume_writing(self) -> None:
        self._outbox.is_full = False
        asyncio.get_running_loop().call_soon(self._proceed)  # The transport may be calling from inside a write.

    def shrink(self) -> None:
        self._frames.shrink()

    def abort(self) -> None:
        self._drop_parked()
        self._transport.abort()

    def _drop_parked(self) -> None:
        self._is_closed = True
        while self._parked:
            response = self._parked.popleft().response
            if not isinstance(response, asyncio.Task):  # A task may be halfway through a change, so it runs on.
                response.cancel()

    def _proceed(self, _: object = None) -> None:
        """Does all that can be done now. Every event comes through here."""
        if self._is_closed:
            return
        self.was_active = True
        try:
            if self._parked or self._outbox.has_backlog:
                self._send_finished()
            if self._frames:
                self._agenda.attend(self._serve_arrived)  # Readers get new records before the writer gets its reply.
            self._outbox.flush()
            if self._frames or self._client_is_done or not self._is_reading:
                self._pace_reading()
        except (MalformedMessage, HangUp, OSError) as error:
            if error.args:
                logger.info("closing the connection from %s: %s", self._client_host, error)
            self._close()
        except (DiskFailure, AssertionError) as error:
            self._services.tasks.fail(error)
            self.abort()
        except Exception:
            logger.exception("closing the connection from %s after a fault in the broker", self._client_host)
            self.abort()

    def _close(self) -> None:
        """Replies that are ready still go out."""
        self._drop_parked()
        with contextlib.suppress(OSError):
            self._outbox.flush()
        self._transport.close()

    def _send_finished(self) -> None:
        parked = self._parked
        while parked and parked[0].response.done():
            first = parked.popleft()
            exchange, correlation_id, response = first.exchange, first.correlation_id, first.response
            if response.cancelled():
                raise HangUp("the broker is stopping")
            result = response.result()
            if isinstance(result, Exception):
                if isinstance(result, LastWord):
                    last = exchange.response.frame(result.response, b"", correlation_id, exchange.response_tags)
                    self._outbox.add(last)
                raise result
            if type(result) is bytes:
                self._outbox.add([result])
            elif result is not None:
                self._outbox.add(exchange.response.frame(result, b"", correlation_id, exchange.response_tags))
        if self._outbox.has_backlog:
            self._outbox.flush()

    def _serve_arrived(self) -> None:
        frames, outbox, parked = self._frames, self._outbox, self._parked
        served = 0
        while (frame := frames.peek()) is not None:
            if outbox.is_full:
                break
            if parked and not (self._may_pipeline and frame[:2] == _PRODUCE_KEY and len(parked) < MAX_PARKED_REPLIES):
                break
            if served == MAX_REQUESTS_PER_TURN:
                if not self._awaits_turn:  # Or each read during a backlog would add a share to every later turn.
                    self._awaits_turn = True
                    asyncio.get_running_loop().call_soon(self._take_turn)
                break
            served += 1
            frames.consume(frame)
            self._serve(frame)

    def _take_turn(self) -> None:
        self._awaits_turn = False
        self._proceed()

    def _pace_reading(self) -> None:
        frames, parked = self._frames, self._parked
        if self._is_closed:
            return
        is_served = frames.peek() is None
        # Garbage need not arrive whole to be recognised.
        if is_served and len(frames) >= 4 + REQUEST_HEADER.size and not (parked or self.login.awaits_bare_token):
            exchange_for(*REQUEST_HEADER.unpack_from(frames.beginning())[:2])
        if self._client_is_done:
            if is_served and self._outbox.is_empty and not (parked and isinstance(parked[-1].response, asyncio.Task)):
                self._close()
            elif parked and parked[0].exchange.is_fetch and not parked[0].response.done():
                parked[0].response.cancel()  # No long poll for a client that has left.
                parked[0].response = _ready(self._agenda, FetchResponse())
                self._agenda.add(self._proceed)
        elif self._is_reading != (is_served or len(frames) < MAX_UNSERVED_BYTES):
            self._is_reading = not self._is_reading
            (self._transport.resume_reading if self._is_reading else self._transport.pause_reading)()

    def _admit(self, frame: memoryview) -> bool:
        """False if the frame is not a request, and has been dealt with."""
        login = self.login
        if login.awaits_bare_token:
            trade = self._services.tasks.spawn(_contained(handle_bare(login, bytes(frame))))
            trade.add_done_callback(self._proceed)
            self._may_pipeline = False
            self._parked.append(_Parked(exchange_for(SASL_AUTHENTICATE.key, 0), 0, trade))
            return False
        login.admit(int.from_bytes(frame[:2]))
        if login.access is not None and (rules := login.access.authorizer.rules) is not self._repeated_under:
            self._repeated, self._repeated_under = RepeatedProduce(self._services), rules
        return True

    def _serve(self, frame: memoryview) -> None:
        login = self.login
        if login.is_watched and not self._admit(frame):
            return
        if len(frame) < _HEADER_BYTES:
            raise MalformedMessage("a request is shorter than its header")
        key, version, correlation_id, client_id_bytes = REQUEST_HEADER.unpack_from(frame)
        answer: Any = self._repeated.serve(frame, version, correlation_id) if key == PRODUCE.key else None
        if type(answer) is bytes and not self._parked:
            self._outbox.add([answer])
            return
        exchange = exchange_for(key, version)
        if answer is None:
            position = _HEADER_BYTES + max(client_id_bytes, 0)
            try:
                request = exchange.request.read(frame, position, exchange.has_request_tags)
            except MalformedMessage as error:
                raise MalformedMessage(f"a request cannot be read: {error}") from error
            client_id = str(frame[_HEADER_BYTES:position], "utf-8", "replace")
            call = Call(version, client_id, self._listener, self._client_host, self._dialled_host, login)
            handle = exchange.handle if login.access is None else exchange.guard_and_handle
            answer = handle(self._services, call, request)
            if key == PRODUCE.key:
                self._repeated.learn(call, request)
        if isinstance(answer, (Message, bytes)):
            if not self._parked:
                self._outbox.add(exchange.response.frame(answer, b"", correlation_id, exchange.response_tags))
                return
            answer = _ready(self._agenda, answer)
        elif answer is None:
            return
        elif isinstance(answer, Promise):
            self._may_pipeline, answer.listener = key == PRODUCE.key, self._proceed
        else:
            self._may_pipeline = False
            answer = answer if isinstance(answer, asyncio.Future) else self._services.tasks.spawn(_contained(answer))
            answer.add_done_callback(self._proceed)
        self._parked.append(_Parked(exchange, correlation_id, answer))


def _ready(agenda: Agenda, response: object) -> Promise[object]:
    promise: Promise[object] = Promise(agenda)
    promise.set_result(response)
    return promise


async def _contained(handling: Coroutine[Any, Any, Message | bytes | None]) -> Message | bytes | Exception | None:
    """A task's failure stops the broker. Most of a handler's should only close its connection."""
    try:
        return await handling
    except (DiskFailure, AssertionError):
        raise
    except Exception as error:
        return error

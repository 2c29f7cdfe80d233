# cython: boundscheck=True, wraparound=True, nonecheck=True
"""One client's connection: requests in, replies out in the same order, and a bound on what waits in between.

A request is served only when those before it have been answered, so it sees their effects. The exception is a
produce behind produces that have appended and only await acknowledgement: it appends at once. A client that
is past its quota is answered, and then muted: its next request waits for the throttle time (KIP-219).
"""

import asyncio
import contextlib
import functools
import logging
import ssl
from collections import deque
from collections.abc import Coroutine
from typing import Any, cast

import msgspec

from ottla.broker.dispatch import Exchange, exchange_for
from ottla.broker.door import Door
from ottla.broker.guards.permission import amended
from ottla.broker.handlers.sasl_authenticate import handle_bare
from ottla.broker.memory import Share
from ottla.broker.quotas import Charge
from ottla.broker.repeated_produce import RepeatedProduce
from ottla.broker.security.gate import Gate
from ottla.broker.security.login import Login
from ottla.broker.security.rules import Rules
from ottla.broker.services import Call, HangUp, LastWord, Services
from ottla.host.agenda import Agenda, Promise
from ottla.net.frames import OWN_BYTES, FrameBuffer
from ottla.net.outbox import Outbox
from ottla.protocol.api import REQUEST_HEADER
from ottla.protocol.apis import FETCH, PRODUCE, SASL_AUTHENTICATE
from ottla.protocol.messages.client_quotas import CONSUMER_BYTE_RATE, PRODUCER_BYTE_RATE
from ottla.protocol.messages.fetch import FetchResponse
from ottla.protocol.messages.produce import ProduceResponse
from ottla.protocol.operations import Operation, ResourceType
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Message
from ottla.storage.errors import DiskFailure

logger = logging.getLogger(__name__)

MAX_PARKED_REPLIES = 256
# A connection that is held up goes on reading this much, so that it notices when the client leaves.
MAX_UNSERVED_BYTES = 64 * 1024
# One read can bring thousands of small requests that each cost milliseconds. After this many, others get a turn.
MAX_REQUESTS_PER_TURN = 64
_REQUESTS_PER_TURN = MAX_REQUESTS_PER_TURN  # As a C integer.
_HEADER_BYTES = REQUEST_HEADER.size
_PRODUCE, _PRODUCE_KEY = PRODUCE.key, PRODUCE.key.to_bytes(2)
_QUOTA_KEYS = {PRODUCE.key: PRODUCER_BYTE_RATE, FETCH.key: CONSUMER_BYTE_RATE}


class _Parked(msgspec.Struct):
    exchange: Exchange
    correlation_id: int
    response: asyncio.Future[Any] | Promise[Any]
    is_mute: bool = False  # Not a reply, but the time for which the next request is held back.
    began_s: float | None = None  # By the meter, if there is one.


class Connection:
    def __init__(self, services: Services, gate: Gate, door: Door) -> None:
        self._services = services
        self._agenda = services.tasks.agenda
        self._meter = services.request_meter
        self._gate, self._listener = gate, gate.listener
        self._door = door
        self._guest_past = ""  # The limit despite which it was let in, in case it is a broker.
        self._client_host = self._dialled_host = ""
        self._share = Share(services.memory, self)
        self._frames = FrameBuffer(services.settings.socket_request_max_bytes, self._share)
        self._max_elements = services.settings.socket_request_max_elements
        self._repeated = RepeatedProduce(services)
        self._repeated_under: Rules | None = None  # The ACLs that allowed what the shortcut has learnt.
        self._parked: deque[_Parked] = deque()
        self._may_pipeline = False  # Everything parked is a produce that has appended.
        self._is_reading = True
        self._has_reserved = False  # Memory for a request, which others may be waiting for.
        self._needs_pacing = False  # Even with nothing in the buffer.
        self._awaits_turn = False
        self._client_is_done = False
        self._is_closed = False
        self.was_active = True  # Cleared by the idle sweep.
        self.opened_ms = self.idle_since_ms = services.host.clock.monotonic_ms()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = cast(asyncio.Transport, transport)
        self._outbox: Outbox = Outbox(self._transport, self._services.host.network)
        self._client_host, self._dialled_host = (
            (transport.get_extra_info(end) or ("",))[0].removeprefix("::ffff:") for end in ("peername", "sockname")
        )
        settings, tls = self._services.settings, transport.get_extra_info("ssl_object")
        if self._gate.mechanisms:
            self._frames.allow(min(settings.sasl_server_max_receive_size, settings.socket_request_max_bytes))
        on_entry = functools.partial(self._frames.allow, settings.socket_request_max_bytes)
        self.login: Login = Login(self._services, self._gate, self._client_host, tls, on_entry)
        self._guest_past = self._door.enter(self, self._listener, self._client_host, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, ssl.SSLError):
            cause = getattr(exc, "verify_message", None) or (exc.reason or "").lower().replace("_", " ")
            self.login.note_failure(f"TLS failed: {'it does not speak TLS' if 'version number' in cause else cause}")
        self._let_go()
        self._frames.close()
        del self._share.holder  # A cycle would keep the connection until a collection.

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._frames.space()

    def buffer_updated(self, nbytes: int) -> None:
        self._frames.filled(nbytes)
        self._proceed()

    def eof_received(self) -> bool:
        """Requests that have arrived are still served: an acks=0 producer may send and leave."""
        self._client_is_done = self._needs_pacing = True
        self._proceed()
        return True

    def pause_writing(self) -> None:
        self._outbox.is_full = True
        self._share.note_unsent(self._outbox.held_bytes())

    def resume_writing(self) -> None:
        self._outbox.is_full = False
        asyncio.get_running_loop().call_soon(self._write_on)  # The transport may be calling from inside a write.

    def _write_on(self) -> None:
        self._proceed()
        if not self._outbox.is_full:
            self._share.note_unsent(0)

    @property
    def moved_bytes(self) -> int:
        return self._frames.received_bytes + self._outbox.sent_bytes - self._transport.get_write_buffer_size()

    def shrink(self) -> None:
        """A produce that waits for a worker has a copy of its batch, for which the buffer goes on being counted."""
        if not any(one.exchange.is_produce and isinstance(one.response, asyncio.Task) for one in self._parked):
            self._frames.shrink()

    def wake(self) -> None:
        asyncio.get_running_loop().call_soon(self._proceed)

    def expel(self, cause: str) -> None:
        self._door.log.warn("closing a connection from %s: %s", self._client_host, cause)
        self.abort()

    def abort(self) -> None:
        self._let_go()
        self._transport.abort()

    def _let_go(self) -> None:
        self._drop_parked()
        self._door.leave(self)
        self._outbox.close()
        self._share.close()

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
            if self._frames or self._needs_pacing:
                self._pace_reading()
        except (MalformedMessage, HangUp, OSError) as error:
            if error.args:
                self._door.log.warn("closing a connection from %s: %s", self._client_host, str(error))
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
            if first.began_s is not None and self._meter is not None:
                self._meter.answered(exchange.key, first.began_s)
            layout = exchange.response
            if isinstance(result, Exception):
                if isinstance(result, LastWord):
                    self._outbox.add(layout.frame(result.response, b"", correlation_id, exchange.response_tags))
                raise result
            if type(result) is bytes:
                self._outbox.add([result])
            elif result is not None:
                self._outbox.add(layout.frame(result, b"", correlation_id, exchange.response_tags))
        if self._outbox.has_backlog:
            self._outbox.flush()

    def _serve_arrived(self) -> None:
        frames, outbox, parked = self._frames, self._outbox, self._parked
        served, meter = 0, self._meter
        if meter is not None:
            meter.begin()
        while (frame := frames.peek()) is not None:
            if outbox.is_full:
                break
            if parked and not (self._may_pipeline and frame[:2] == _PRODUCE_KEY and len(parked) < MAX_PARKED_REPLIES):
                break
            if served == _REQUESTS_PER_TURN:
                if not self._awaits_turn:  # Or each read during a backlog would add a share to every later turn.
                    self._awaits_turn = True
                    asyncio.get_running_loop().call_soon(self._take_turn)
                break
            served += 1
            frames.consume(frame)
            self._serve(frame)
        if meter is not None:
            meter.end(served)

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
            if is_served and self._outbox.is_empty and not any(isinstance(p.response, asyncio.Task) for p in parked):
                self._close()
            elif parked and parked[0].exchange.is_fetch and not parked[0].response.done():
                parked[0].response.cancel()  # No long poll for a client that has left.
                parked[0].response = _ready(self._agenda, FetchResponse())
                self._agenda.add(self._proceed)
            return
        if self._is_reading != self._may_read(is_served):
            self._is_reading = not self._is_reading
            (self._transport.resume_reading if self._is_reading else self._transport.pause_reading)()
        self._needs_pacing = self._has_reserved or not self._is_reading

    def _may_read(self, is_served: bool) -> bool:
        frames, held = self._frames, len(self._frames)
        if held < OWN_BYTES:
            if self._has_reserved and self._services.memory.is_short:
                self.shrink()
            self._has_reserved = self._has_reserved and bool(self._parked)
            return True
        if not is_served or (self._parked and self._parked[-1].is_mute):
            return held < MAX_UNSERVED_BYTES and not self._services.memory.is_short
        self._has_reserved = True
        return self._share.reserve(frames.wanted)

    def _admit(self, frame: memoryview) -> bool:
        """False if the frame has been dealt with."""
        login = self.login
        if login.awaits_bare_token:
            trade = self._services.tasks.spawn(_contained(handle_bare(login, bytes(frame))))
            trade.add_done_callback(self._proceed)
            began_s = None
            if self._meter is not None:
                self._meter.note(SASL_AUTHENTICATE.key)
                began_s = self._meter.defer()
            self._may_pipeline = False
            self._parked.append(_Parked(exchange_for(SASL_AUTHENTICATE.key, 0), 0, trade, False, began_s))
            return False
        login.admit(key := int.from_bytes(frame[:2]))
        if self._guest_past:
            self._check_guest(frame)
        if login.access is not None and (rules := login.access.authorizer.rules) is not self._repeated_under:
            self._repeated, self._repeated_under = RepeatedProduce(self._services), rules
        return not (self._services.meters.quotas and key in _QUOTA_KEYS and self._serve_metered(frame, key))

    def _check_guest(self, frame: memoryview) -> None:
        access = self.login.access
        may_be_broker = access is None or access.may(Operation.CLUSTER_ACTION, ResourceType.CLUSTER)
        if not (may_be_broker and _client_id_in(frame).startswith("ottla-broker-")):
            raise HangUp(self._guest_past)
        if self.login.principal is not None:
            self._door.confirm(self)

    def _serve_metered(self, frame: memoryview, key: int) -> bool:
        """False if it is to be served like any other: no quota applies, or it is a produce that is within its own."""
        user = (self.login.principal or "").removeprefix("User:")
        if (charge := self._services.meters.charge(_QUOTA_KEYS[key], user, _client_id_in(frame))) is None:
            return False
        if key == _PRODUCE:
            charge.take(len(frame))
            if not charge.throttle_ms:
                return False
        self._serve(frame, charge)
        if charge.throttle_ms:
            self._mute(charge.throttle_ms)
        else:
            charge.on_throttle = self._mute
        return True

    def _mute(self, throttle_ms: int) -> None:
        timer = self._services.host.clock.call_later(throttle_ms, lambda: pause.deliver(None))
        pause: Promise[None] = Promise(self._agenda, timer.cancel)
        self._may_pipeline, pause.listener = False, self._proceed
        self._parked.append(_Parked(exchange_for(_PRODUCE, PRODUCE.max_version), 0, pause, is_mute=True))

    def _serve(self, frame: memoryview, charge: Charge | None = None) -> None:
        login = self.login
        if login.is_watched and charge is None and not self._admit(frame):
            return
        if len(frame) < _HEADER_BYTES:
            raise MalformedMessage("a request is shorter than its header")
        key, version, correlation_id, client_id_bytes = REQUEST_HEADER.unpack_from(frame)
        answer: Any = (
            self._repeated.serve(frame, version, correlation_id) if key == _PRODUCE and charge is None else None
        )
        if type(answer) is bytes and not self._parked:
            self._outbox.add([answer])
            return
        exchange = exchange_for(key, version)
        if self._meter is not None:
            self._meter.note(key)
        if answer is None:
            position, layout = _HEADER_BYTES + max(client_id_bytes, 0), exchange.request
            # An element takes at least a byte, so a short request is within any limit.
            limit = self._max_elements if len(frame) <= self._max_elements else self._services.element_limit.of(key)
            try:
                request = layout.read(frame, position, exchange.has_request_tags, limit)
            except MalformedMessage as error:
                raise MalformedMessage(f"a request cannot be read: {error}") from error
            client_id = str(frame[_HEADER_BYTES:position], "utf-8", "replace")
            call = Call(version, client_id, self._listener, self._client_host, self._dialled_host, login, charge)
            handle = exchange.handle if login.access is None else exchange.guard_and_handle
            answer = handle(self._services, call, request)
            if key == _PRODUCE:
                if charge is None:
                    self._repeated.learn(call, request)
                else:
                    answer = amended(self._services, answer, functools.partial(_tell_throttle, charge.throttle_ms))
        if isinstance(answer, (Message, bytes)):
            if not self._parked:
                layout = exchange.response
                self._outbox.add(layout.frame(answer, b"", correlation_id, exchange.response_tags))
                return
            answer = _ready(self._agenda, answer)
        elif answer is None:
            return
        elif isinstance(answer, Promise):
            self._may_pipeline, answer.listener = key == _PRODUCE, self._proceed
        else:
            self._may_pipeline = False
            answer = answer if isinstance(answer, asyncio.Future) else self._services.tasks.spawn(_contained(answer))
            answer.add_done_callback(self._proceed)
        began_s = None if self._meter is None else self._meter.defer()
        self._parked.append(_Parked(exchange, correlation_id, answer, False, began_s))


class ConnectionProtocol(Connection, asyncio.BufferedProtocol):
    """asyncio goes by this base, which a compiled class cannot have."""

    __slots__ = ()


def _client_id_in(frame: memoryview) -> str:
    size = int.from_bytes(frame[_HEADER_BYTES - 2 : _HEADER_BYTES], signed=True)
    return str(frame[_HEADER_BYTES : _HEADER_BYTES + max(size, 0)], "utf-8", "replace")


def _tell_throttle(throttle_ms: int, response: ProduceResponse | None) -> None:
    if response is not None:
        response.throttle_time_ms = throttle_ms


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

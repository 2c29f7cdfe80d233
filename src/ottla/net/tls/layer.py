"""TLS between a connection and its protocol: a protocol to the one, and a transport to the other.

asyncio has such a layer, but only over real sockets. It also keeps 256 KiB for each idle connection, drops what a
client sent before it left, and fails a handshake without telling the peer why.
"""

import asyncio
import ssl
from typing import Any, cast

SCRATCH_BYTES = 64 * 1024
_PIECE_BYTES = 64 * 1024  # OpenSSL's buffers never shrink, so they are given no more than this at a time.
_MAX_HANDSHAKE_BYTES = 256 * 1024  # Room for a long chain of certificates.
# For a client that spoke in the clear, to which OpenSSL says nothing. Kafka sends an alert, and clients know it.
_PROTOCOL_ALERT = b"\x15\x03\x03\x00\x02\x02\x46"


class TlsLayer(asyncio.BufferedProtocol, asyncio.Transport):
    """The protocol is connected at once, and what it writes waits for the handshake. A failure loses its connection.

    `scratch` is in use only during a read, so the connections of one loop may share it. A client gives `server_name`.
    """

    _wire: asyncio.Transport

    def __init__(
        self,
        protocol: asyncio.BufferedProtocol,
        context: ssl.SSLContext,
        scratch: memoryview,
        server_name: str | None = None,
    ) -> None:
        super().__init__()
        self._protocol, self._scratch = protocol, scratch
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._early: list[bytes] | None = []  # None once the handshake is done.
        self._handshake_bytes = 0
        self._has_ended = False
        self._failure: ssl.SSLError | None = None

    def get_protocol(self) -> asyncio.BufferedProtocol:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = cast(asyncio.BufferedProtocol, protocol)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        self._protocol.connection_made(self)
        self.buffer_updated(0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(self._failure or exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        if self._has_ended or self._wire.is_closing():
            return
        self._incoming.write(self._scratch[:nbytes])
        try:
            if self._early is not None:
                if self._handshake_bytes > _MAX_HANDSHAKE_BYTES:
                    raise _oversized_handshake()
                self._handshake_bytes += nbytes
                self._tls.do_handshake()
                early, self._early = self._early, None
                self.write(b"".join(early))
            while self._has_input() and not (self._has_ended or self._wire.is_closing()):
                self._pass_on()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            if not self.eof_received():
                self.close()
        except ssl.SSLError as error:
            self._fail(error)
        if self._outgoing.pending and not self._wire.is_closing():
            self._wire.write(self._outgoing.read())

    def _has_input(self) -> bool:
        return bool(self._incoming.pending or self._tls.pending())

    def _pass_on(self) -> None:
        space, filled = memoryview(self._protocol.get_buffer(-1)), 0
        try:
            while filled < len(space) and self._has_input():
                if not (count := cast(int, self._tls.read(len(space) - filled, cast(Any, space[filled:])))):
                    raise ssl.SSLZeroReturnError
                filled += count
        finally:
            if filled:
                self._protocol.buffer_updated(filled)

    def _fail(self, error: ssl.SSLError) -> None:
        self._failure = self._failure or error
        if not self._wire.is_closing():
            self._wire.write(self._outgoing.read() or (_PROTOCOL_ALERT if self._tls.server_side else b""))
            self._wire.close()

    def eof_received(self) -> bool:
        """Frames have lengths, so an end without TLS's own notice cuts nothing short unseen."""
        if self._has_ended:
            return True
        self._has_ended = True
        return self._early is None and bool(self._protocol.eof_received())

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._early is not None:
            self._early.append(bytes(data))
            return
        pieces, view = [], memoryview(data)
        try:
            for start in range(0, len(view), _PIECE_BYTES):
                self._tls.write(view[start : start + _PIECE_BYTES])
                pieces.append(self._outgoing.read())
        except ssl.SSLError as error:
            self._fail(error)
        if pieces and not self._wire.is_closing():
            self._wire.write(b"".join(pieces))

    def close(self) -> None:
        if self._early is None and not self._wire.is_closing():
            try:
                self._tls.unwrap()
            except ssl.SSLError:  # It would wait for the peer's notice. Ours has been written.
                self._wire.write(self._outgoing.read())
        self._wire.close()

    def abort(self) -> None:
        self._wire.abort()

    def is_closing(self) -> bool:
        return self._wire.is_closing()

    def pause_reading(self) -> None:
        self._wire.pause_reading()

    def resume_reading(self) -> None:
        self._wire.resume_reading()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._wire.set_write_buffer_limits(high, low)

    def get_write_buffer_size(self) -> int:
        return self._wire.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        """Never the socket: whatever was written to it directly would not be encrypted."""
        if name == "ssl_object":
            return self._tls
        if name == "wire":
            return self._wire
        return default if name == "socket" else self._wire.get_extra_info(name, default)


def _oversized_handshake() -> ssl.SSLError:
    error = ssl.SSLError(f"the handshake is longer than {_MAX_HANDSHAKE_BYTES} bytes")
    error.reason = "HANDSHAKE_TOO_LONG"
    return error

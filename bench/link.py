"""A blocking connection that costs the load generator little, so that the broker is what gets measured."""

import mmap
import socket
import ssl
import struct
from typing import Self

from ottla.protocol.api import Api, Request, Response
from ottla.protocol.errors import ErrorCode
from tests.support.processes import HOST

CLIENT_ID = "bench"
BUFFER_BYTES = 4 << 20  # More than the largest reply.
_LENGTH = struct.Struct(">i")


class BrokerError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"the broker answered {ErrorCode(code).name}")


def check(error_code: int) -> None:
    if error_code:
        raise BrokerError(error_code)


class Link:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self._socket = socket.create_connection((HOST, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The kernel's timeout, as Python's costs a poll before every call.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", 60, 0))
        if tls:
            self._socket = tls.wrap_socket(self._socket, server_hostname=HOST)
        self._buffer = memoryview(mmap.mmap(-1, BUFFER_BYTES))  # Costs nothing until it is used.
        self._start = self._end = 0
        self.send, self.fileno = self._socket.sendall, self._socket.fileno

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    @property
    def has_read_ahead(self) -> bool:
        """Whether a reply has begun in the buffer, where `select` does not see it."""
        return self._start < self._end

    def call(self, api: Api[Request, Response], version: int, request: Request) -> Response:
        """For setting up. The timed loops send prepared bytes, and pick what they need out of each reply."""
        self.send(api.frame_request(request, version, 0, CLIENT_ID))
        return api.parse_response(self.receive(), version)[1]

    def receive(self) -> memoryview:
        """The next reply, which is valid until the next call."""
        if self._start == self._end:
            self._start = self._end = 0
        self._fill_to(self._start + 4)
        start = self._start + 4
        self._start = start + _LENGTH.unpack_from(self._buffer, self._start)[0]
        self._fill_to(self._start)
        return self._buffer[start : self._start]

    def _fill_to(self, end: int) -> None:
        while self._end < end:
            count = self._socket.recv_into(self._buffer[self._end :])
            if not count:
                raise ConnectionError("the broker closed the connection")
            self._end += count

"""What one API is, and how its requests and responses are framed."""

import struct
from typing import Generic, TypeVar

import msgspec

from ottla.protocol import codec
from ottla.protocol.primitives import MalformedMessage, read_tags
from ottla.protocol.schema import Message

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)

# API key, version, correlation id, length of the client id (an int16 even in flexible versions).
REQUEST_HEADER = struct.Struct(">hhih")
INT32 = struct.Struct(">i")

API_VERSIONS_KEY = 18


class Api(msgspec.Struct, Generic[Request, Response], frozen=True):
    key: int
    request: type[Request]
    response: type[Response]
    min_version: int
    max_version: int
    first_flexible_version: int

    @property
    def name(self) -> str:
        return self.request.__name__.removesuffix("Request")

    @property
    def versions(self) -> range:
        return range(self.min_version, self.max_version + 1)

    def is_flexible(self, version: int) -> bool:
        return version >= self.first_flexible_version

    def has_response_tags(self, version: int) -> bool:
        """A client reads the ApiVersions header before it knows any version, so that header never changed."""
        return self.is_flexible(version) and self.key != API_VERSIONS_KEY

    def request_reader(self, version: int) -> codec.Reader:
        return codec.reader(self.request, version, self.is_flexible(version))

    def response_writer(self, version: int) -> codec.Writer:
        return codec.writer(self.response, version, self.is_flexible(version))

    def frame_request(self, request: Request, version: int, correlation_id: int, client_id: str) -> bytes:
        """A request as it is sent, length prefix included."""
        name, flexible = client_id.encode(), self.is_flexible(version)
        header = REQUEST_HEADER.pack(self.key, version, correlation_id, len(name)) + name + b"\0" * flexible
        parts = codec.writer(self.request, version, flexible)(request, [b"", header])
        parts[0] = INT32.pack(sum(map(len, parts)))
        return b"".join(parts)

    def parse_response(self, frame: bytes | memoryview, version: int) -> tuple[int, Response]:
        """The correlation id and the response in a frame, given without its length prefix."""
        try:
            (correlation_id,) = INT32.unpack_from(frame)
            position = read_tags(memoryview(frame), 4)[1] if self.has_response_tags(version) else 4
        except codec.READ_ERRORS as error:
            raise MalformedMessage(f"not a response header: {error}") from error
        return correlation_id, codec.decode(self.response, version, self.is_flexible(version), frame, position)

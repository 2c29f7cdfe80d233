"""What one API is, and how its requests and responses are framed."""

import struct
from typing import Generic, TypeVar

import msgspec

from ottla.protocol import codec
from ottla.protocol.layout import Layout
from ottla.protocol.schema import Message

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)

# API key, version, correlation id, length of the client id (an int16 even in flexible versions).
REQUEST_HEADER = struct.Struct(">hhih")
_KEY_AND_VERSION = struct.Struct(">hh")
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

    def request_layout(self, version: int) -> Layout:
        return codec.layout_of(self.request, version, version >= self.first_flexible_version)

    def response_layout(self, version: int) -> Layout:
        return codec.layout_of(self.response, version, version >= self.first_flexible_version)

    def frame_request(self, request: Request, version: int, correlation_id: int, client_id: str) -> bytes:
        """A request as it is sent, length prefix included."""
        name, flexible = client_id.encode(), version >= self.first_flexible_version
        before, after = _KEY_AND_VERSION.pack(self.key, version), len(name).to_bytes(2) + name + b"\0" * flexible
        return b"".join(self.request_layout(version).frame(request, before, correlation_id, after))

    def parse_response(self, frame: bytes | memoryview, version: int) -> tuple[int, Response]:
        """The correlation id and the response in a frame, given without its length prefix."""
        flexible = version >= self.first_flexible_version
        response = codec.decode(self.response, version, flexible, frame, INT32.size, self.has_response_tags(version))
        return INT32.unpack_from(frame)[0], response

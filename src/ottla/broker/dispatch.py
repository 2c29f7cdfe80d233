"""From a request's key and version to the functions that read it, answer it and write the answer."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import msgspec

from ottla.broker.handlers import api_versions
from ottla.broker.routes import ROUTES
from ottla.broker.services import Call, Services
from ottla.protocol import apis, codec
from ottla.protocol.primitives import MalformedMessage

_RESPONSE_HEADER = struct.Struct(">ii")  # The length of the rest; the correlation id.


class Exchange(msgspec.Struct, frozen=True):
    """One version of one API."""

    read: codec.Reader
    handle: Callable[[Services, Call, Any], Any]
    write: codec.Writer
    has_request_tags: bool
    response_tags: bytes
    is_fetch: bool

    def frame(self, correlation_id: int, response: Any) -> bytes:
        body = b"".join(self.write(response, [self.response_tags]))
        return _RESPONSE_HEADER.pack(len(body) + 4, correlation_id) + body

    def frame_parts(self, correlation_id: int, response: Any) -> list[Any]:
        """For a response with stretches of files in it."""
        parts = self.write(response, [b"", self.response_tags])
        parts[0] = _RESPONSE_HEADER.pack(sum(map(len, parts)) + 4, correlation_id)
        return parts


@functools.lru_cache(maxsize=1024)
def exchange_for(key: int, version: int) -> Exchange:
    if (route := ROUTES.get(key)) is None:
        raise MalformedMessage(f"API {key} is not served")
    api = route.api
    if version not in api.versions:
        if api is not apis.API_VERSIONS:
            raise MalformedMessage(f"{api.name} version {version} is not served")
        # The body cannot be read, and the answer is in the one layout that every client knows (KIP-511).
        write = api.response_writer(0)
        return Exchange(lambda frame, position: None, api_versions.refuse_version, write, False, b"", False)
    return Exchange(
        api.request_reader(version),
        route.handle,
        api.response_writer(version),
        has_request_tags=api.is_flexible(version),
        response_tags=b"\0" if api.has_response_tags(version) else b"",
        is_fetch=api is apis.FETCH,
    )

"""A request as a tap sees it: known by its header, and read or answered only when a fault needs that."""

from typing import Any, NamedTuple

from ottla.broker.routes import ROUTES
from ottla.protocol.api import REQUEST_HEADER, Api
from ottla.protocol.schema import Message


class Request(NamedTuple):
    api: Api[Any, Any]
    version: int
    correlation_id: int
    client_id: str
    frame: memoryview
    body_position: int

    def read(self) -> Message:
        layout = self.api.request_layout(self.version)
        message: Message = layout.read(self.frame, self.body_position, self.api.is_flexible(self.version))
        return message

    def reply(self, response: Message, version: int) -> bytes:
        tags = b"\0" * self.api.has_response_tags(version)
        return b"".join(self.api.response_layout(version).frame(response, b"", self.correlation_id, tags))


def recognize(frame: memoryview) -> Request | None:
    """None for what the broker does not serve, which is left to the broker to refuse."""
    if len(frame) < REQUEST_HEADER.size:
        return None
    key, version, correlation_id, client_id_bytes = REQUEST_HEADER.unpack_from(frame)
    if key not in ROUTES or version not in (api := ROUTES[key].api).versions:
        return None
    position = REQUEST_HEADER.size + max(client_id_bytes, 0)
    client_id = str(frame[REQUEST_HEADER.size : position], "utf-8", "replace")
    return Request(api, version, correlation_id, client_id, frame, position)

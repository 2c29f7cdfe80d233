"""From a request's key and version to what reads it, answers it and writes the answer."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec

from ottla.broker.guards.permission import guarded
from ottla.broker.handlers import api_versions
from ottla.broker.routes import ROUTES
from ottla.broker.services import Call, Services
from ottla.protocol import apis
from ottla.protocol.codec import layout_of
from ottla.protocol.layout import Layout
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Message


class Exchange(msgspec.Struct, frozen=True):
    """One version of one API."""

    key: int
    request: Layout
    handle: Callable[[Services, Call, Any], Any]
    guard_and_handle: Callable[[Services, Call, Any], Any]  # For a principal that ACLs restrict.
    response: Layout
    has_request_tags: bool = False
    response_tags: bytes = b""
    is_fetch: bool = False
    is_produce: bool = False


@functools.lru_cache(maxsize=1024)
def exchange_for(key: int, version: int) -> Exchange:
    if (route := ROUTES.get(key)) is None:
        raise MalformedMessage(f"API {key} is not served")
    api = route.api
    if version not in api.versions:
        if api is not apis.API_VERSIONS:
            raise MalformedMessage(f"{api.name} version {version} is not served")
        # The body cannot be read, and the answer is in the one layout that every client knows (KIP-511).
        refuse = api_versions.refuse_version
        return Exchange(key, layout_of(Message, 0, False), refuse, refuse, api.response_layout(0))
    return Exchange(
        key,
        api.request_layout(version),
        route.handle,
        guarded(route.permission, route.handle),
        api.response_layout(version),
        has_request_tags=api.is_flexible(version),
        response_tags=b"\0" if api.has_response_tags(version) else b"",
        is_fetch=api is apis.FETCH,
        is_produce=api is apis.PRODUCE,
    )

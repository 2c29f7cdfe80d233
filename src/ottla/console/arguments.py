"""Turns a request's path, query and body into the typed record that a view or an action takes."""

import functools
import re
import typing
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request

from ottla.console.failures import Refusal
from ottla.console.routes import Handler

MAX_BODY_BYTES = 8 << 20

_WORDS = {"int": "a whole number", "str": "text", "bool": "true or false", "array": "a list", "object": "an object"}


def read_arguments(handler: Handler, request: Request, body: dict[str, Any] | None = None) -> Any:
    """A form sends its empty fields too, and they count as not given."""
    query = {name: value for name, value in request.query_params.items() if value}
    path = {name: value for name, value in request.path_params.items() if name != "cluster"}
    try:
        return msgspec.convert(query | (body or {}) | path, _wanted(handler), strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(_explained(str(error))) from None


@functools.cache
def _wanted(handler: Handler) -> Any:
    return list(typing.get_type_hints(handler).values())[1]


def _explained(error: str) -> str:
    cause, _, place = error.partition(" - at `$.")
    name = re.sub(r"[`].*", "", place).replace("_", " ") or "request"
    if found := re.match(r"Object (missing required|contains unknown) field `(.*)`", cause, re.S):
        is_missing = found[1].startswith("missing")
        return (
            f"The {found[2]} is missing. Give one."
            if is_missing
            else f"{found[2]!r} is not known here. Check its name."
        )
    if found := re.match(r"Expected `(\w+)[^`]*`(?: ([<>])= (\d+))?", cause):
        bound = f" of at {'least' if found[2] == '>' else 'most'} {found[3]}" if found[2] else ""
        return f"The {name} must be {_WORDS.get(found[1], found[1])}{bound}."
    return f"The {name} cannot be {cause.removeprefix('Invalid enum value ')}. See docs/console-api.md for the choices."


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            if len(body) + len(chunk) > max_bytes:
                raise Refusal(f"A request here may have up to {max_bytes:,} bytes. Send less.", "too-large")
            body += chunk
    except ClientDisconnect:
        raise Refusal("The request ended early. Send it again.") from None
    return bytes(body)


async def read_json(request: Request) -> dict[str, Any]:
    try:
        return msgspec.json.decode(await read_body(request) or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(f"The body must be a JSON object: {error}.") from None

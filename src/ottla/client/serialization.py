"""How keys and values become bytes and come back. None stays None in both directions, as a tombstone needs."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_origin

import msgspec

from ottla.client.errors import InvalidUse

T = TypeVar("T")

# `bytes` and `str` (UTF-8) stand for themselves. Any other type is JSON that msgspec checks against that type.
Serializer = type[T] | Callable[[T], bytes] | Literal["json"]
Deserializer = type[T] | Callable[[bytes], T] | Literal["json"]

# The choices that a properties file can make. Java's classes go by the start of their last name.
_BY_NAME: dict[str, Any] = {"bytes": bytes, "bytearray": bytes, "str": str, "string": str, "json": Any}


def encoder(serializer: Serializer[T] | str, option: str) -> Callable[[T], bytes] | None:
    """None if there is nothing to do."""
    kind = _named(serializer, option) if isinstance(serializer, str) else serializer
    if kind is bytes:
        return None
    if kind is str:
        return _encode_text
    if not _is_type(kind):
        return _checked(kind, option)
    encode = msgspec.json.Encoder().encode
    if kind is Any:
        return encode
    return lambda value: encode(msgspec.convert(value, kind))


def decoder(deserializer: Deserializer[T] | str, option: str) -> Callable[[bytes], Any] | None:
    """None if there is nothing to do."""
    kind = _named(deserializer, option) if isinstance(deserializer, str) else deserializer
    if kind is bytes:
        return None
    if kind is str:
        return bytes.decode
    if not _is_type(kind):
        return _checked(kind, option)
    try:
        return msgspec.json.Decoder(kind).decode
    except TypeError as error:
        raise InvalidUse(f"{option} cannot be read from JSON: {error}. Pass a function instead.") from None


def _named(name: str, option: str) -> Any:
    short = name.rpartition(".")[2].lower().removesuffix("deserializer").removesuffix("serializer")
    if short not in _BY_NAME:
        raise InvalidUse(f"{option}={name!r} is not known. Use bytes, str or json, or pass a type or a function.")
    return _BY_NAME[short]


def _is_type(kind: object) -> bool:
    return isinstance(kind, type) or get_origin(kind) is not None


def _checked(function: Any, option: str) -> Callable[[Any], Any]:
    if not callable(function):
        raise InvalidUse(f'{option}={function!r} cannot be used. Pass bytes, str, "json", a type or a function.')
    checked: Callable[[Any], Any] = function
    return checked


def _encode_text(value: Any) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected str, got {type(value).__name__}")
    return value.encode()

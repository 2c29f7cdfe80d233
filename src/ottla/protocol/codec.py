"""Turns messages into bytes and back, with code generated for each version on first use."""

import functools
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from ottla.protocol.generate import generate_reader, generate_writer
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Message

M = TypeVar("M", bound=Message)

Reader = Callable[[memoryview, int], Any]
Writer = Callable[[Any, list[Any]], list[Any]]

# What a reader raises for bad bytes. Hot paths call readers directly and catch these once.
READ_ERRORS = (MalformedMessage, struct.error, IndexError)


@functools.cache
def reader(message: type[Message], version: int, flexible: bool) -> Reader:
    """A function of a frame and a position in it. Like Kafka, it ignores bytes after the message."""
    generated: Reader = generate_reader(message, version, flexible)
    return generated


@functools.cache
def writer(message: type[Message], version: int, flexible: bool) -> Writer:
    """A function that appends a message's parts to a list and returns the list."""
    generated: Writer = generate_writer(message, version, flexible)
    return generated


def decode(message: type[M], version: int, flexible: bool, data: bytes | memoryview, position: int = 0) -> M:
    try:
        decoded: M = reader(message, version, flexible)(memoryview(data), position)
    except READ_ERRORS as error:
        raise MalformedMessage(f"not a {message.__name__} of version {version}: {error}") from error
    return decoded


def encode(message: Message, version: int, flexible: bool) -> bytes:
    return b"".join(writer(type(message), version, flexible)(message, []))

"""Turns messages into bytes and back, by a layout that is worked out for each version on first use."""

import functools
import struct
from typing import TypeVar

from ottla.protocol.layout import FORMS, Layout
from ottla.protocol.primitives import MalformedMessage
from ottla.protocol.schema import Kind, Message, Shape, fields_of

M = TypeVar("M", bound=Message)

# What reading a header or a message raises for bad bytes.
READ_ERRORS = (MalformedMessage, struct.error)


@functools.cache
def layout_of(message: type[Message], version: int, flexible: bool) -> Layout:
    return _lay_out(Shape(Kind.STRUCT, struct=message), version, flexible)


def _lay_out(shape: Shape, version: int, flexible: bool) -> Layout:
    layout = Layout(FORMS[shape.kind.name], flexible, shape.optional, shape.nullable)
    if shape.element is not None:
        layout.element = _lay_out(shape.element, version, flexible)
    if shape.struct is None:
        return layout
    layout.type = shape.struct
    for index, field in enumerate(fields_of(shape.struct, version)):
        layout.defaults.append(field.default)
        if isinstance(field.default, list | Message) and (not field.present or field.tag is not None):
            layout.factories.append((index, type(field.default)))  # Such a default is empty, or blank.
        if field.present:
            member = _lay_out(field.shape, version, flexible)
            member.name, member.index, member.default = field.name, index, field.default
            if field.tag is None:
                layout.fields.append(member)
            else:
                member.tag = field.tag
                layout.tagged.append(member)
    layout.tagged.sort(key=lambda member: member.tag)
    return layout


def decode(
    message: type[M],
    version: int,
    flexible: bool,
    data: bytes | memoryview,
    position: int = 0,
    after_tags: bool = False,
) -> M:
    try:
        decoded: M = layout_of(message, version, flexible).read(data, position, after_tags)
    except MalformedMessage as error:
        raise MalformedMessage(f"not a {message.__name__} of version {version}: {error}") from error
    return decoded


def encode(message: Message, version: int, flexible: bool) -> bytes:
    return layout_of(type(message), version, flexible).write(message)

"""The vocabulary in which messages are declared, and what a declaration means for one version.

    class Example(Message):
        name: Annotated[str, until(12)] = ""
        topic_id: Annotated[Uuid, since(13)] = NO_UUID
        rack: Annotated[str | None, since(12), tag(0)] = None

Every field has a default: it is what a reader sees in versions that lack the field.
"""

import enum
import types
import typing
from typing import Annotated, Any, NamedTuple

import msgspec


class Message(msgspec.Struct, gc=False):
    """A request, a response, an internal record, or a structure inside one."""


class Kind(enum.Enum):
    BOOL = enum.auto()
    INT8 = enum.auto()
    INT16 = enum.auto()
    INT32 = enum.auto()
    INT64 = enum.auto()
    FLOAT64 = enum.auto()
    UUID = enum.auto()
    STRING = enum.auto()
    BYTES = enum.auto()
    RECORDS = enum.auto()
    ARRAY = enum.auto()
    STRUCT = enum.auto()


class Sized(typing.Protocol):
    """Record batches on their way out: bytes, or a stretch of a file that the codec passes on untouched."""

    def __len__(self) -> int: ...


Int8 = Annotated[int, Kind.INT8]
Int16 = Annotated[int, Kind.INT16]
Int32 = Annotated[int, Kind.INT32]
Int64 = Annotated[int, Kind.INT64]
Float64 = Annotated[float, Kind.FLOAT64]
Uuid = Annotated[bytes, Kind.UUID]
# Read as a view of the frame, not a copy.
Records = Annotated[Sized | None, Kind.RECORDS]

NO_UUID = bytes(16)
# The authorized-operations fields' value when the client did not ask.
NOT_ASKED = -(2**31)


class _Mark(NamedTuple):
    meaning: str
    value: int


def since(version: int) -> _Mark:
    """The first version that has the field."""
    return _Mark("since", version)


def until(version: int) -> _Mark:
    """The last version that has the field."""
    return _Mark("until", version)


def null_since(version: int) -> _Mark:
    """The first version in which an `X | None` field may be null. Earlier ones carry None as empty."""
    return _Mark("null_since", version)


def tag(number: int) -> _Mark:
    """Makes a tagged field (KIP-482), which is sent only when it differs from its default."""
    return _Mark("tag", number)


class Shape(NamedTuple):
    """A value's layout in one version."""

    kind: Kind
    optional: bool = False  # The Python value may be None.
    nullable: bool = False  # The wire value may be null.
    element: "Shape | None" = None
    struct: type[Message] | None = None


class Field(NamedTuple):
    name: str
    shape: Shape
    default: Any
    present: bool
    tag: int | None


def fields_of(message: type[Message], version: int) -> list[Field]:
    """Every declared field, as `version` has it."""
    hints = typing.get_type_hints(message, include_extras=True)
    blank = message()
    fields = []
    for name in message.__struct_fields__:
        marks = dict(mark for mark in getattr(hints[name], "__metadata__", ()) if isinstance(mark, _Mark))
        shape = _shape_of(hints[name])
        default = getattr(blank, name)
        # A tagged structure that defaults to None is simply left out, so it has no mark for null.
        is_left_out = shape.kind is Kind.STRUCT and "tag" in marks and default is None
        if is_left_out or version < marks.get("null_since", 0):
            shape = shape._replace(nullable=False)
        present = marks.get("since", 0) <= version <= marks.get("until", version)
        fields.append(Field(name, shape, default, present, marks.get("tag")))
    return fields


def _shape_of(hint: Any) -> Shape:
    kind = next((mark for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, Kind)), None)
    if typing.get_origin(hint) is Annotated:
        hint = hint.__origin__
    optional = typing.get_origin(hint) in (typing.Union, types.UnionType)
    if optional:
        hint = typing.get_args(hint)[0]
    if kind is not None:
        return Shape(kind, optional, optional)
    if typing.get_origin(hint) is list:
        return Shape(Kind.ARRAY, optional, optional, element=_shape_of(typing.get_args(hint)[0]))
    if issubclass(hint, Message):
        return Shape(Kind.STRUCT, optional, optional, struct=hint)
    return Shape({bool: Kind.BOOL, str: Kind.STRING, bytes: Kind.BYTES}[hint], optional, optional)

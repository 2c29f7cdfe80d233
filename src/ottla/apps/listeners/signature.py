"""Reads from a handler's annotations how its records are decoded, and what else it is to be given."""

import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec
import msgspec.inspect

from ottla.apps.dead_letters import RawRecord
from ottla.apps.listeners.arguments import Acknowledgement, Outbox
from ottla.client.errors import InvalidUse
from ottla.client.records import ConsumerRecord
from ottla.client.serialization import decoder

Decode = Callable[[bytes], Any] | None

DEFAULT_BATCH = 500
_BY_NAME = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD)
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Undecodable(Exception):
    """Carries a deserializer's error to the dead-letter topic."""

    def __init__(self, error: Exception, is_key: bool) -> None:
        self.error, self.is_key = error, is_key


class Signature(NamedTuple):
    is_async: bool
    batch: int  # The most records in a call, or 0 if the handler takes one record and not a list.
    takes_records: bool  # Rather than their values.
    takes_null: bool
    decode_key: Decode
    decode_value: Decode
    outbox: str | None  # The parameters' names.
    acknowledgement: str | None

    def decode(self, record: RawRecord) -> Any:
        """What the handler is given for this record."""
        key: Any = record.key
        value: Any = record.value
        is_key = True
        try:
            if self.decode_key and key is not None:
                key = self.decode_key(key)
            is_key = False
            if value is None and not self.takes_null:
                raise ValueError("the value is null. To be given tombstones, add `| None` to the annotation.")
            if self.decode_value and value is not None:
                value = self.decode_value(value)
        except Exception as error:
            raise Undecodable(error, is_key) from None
        return msgspec.structs.replace(record, key=key, value=value) if self.takes_records else value


def read_signature(
    handler: Callable[..., object], batch: int | bool | None, key_deserializer: Any, value_deserializer: Any
) -> Signature:
    function = _function_of(handler)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidUse("a generator's body would never run. To send records, take an ottla.Outbox.")
    parameters = list(inspect.signature(handler).parameters.values())
    hints = {parameter.name: _resolved(parameter, function) for parameter in parameters}
    if not parameters or parameters[0].kind in _BY_NAME or hints[parameters[0].name] in (Outbox, Acknowledgement):
        raise InvalidUse("its first parameter must be for the record, as in `def charge(order: Order)`.")
    extras = _extras(parameters[1:], hints)
    kind, size = _batching(hints[parameters[0].name], batch)
    takes_records = (get_origin(kind) or kind) is ConsumerRecord
    key_kind, value_kind = (get_args(kind) or (bytes, bytes)) if takes_records else (bytes, kind)
    if key_deserializer is not None and not takes_records:
        raise InvalidUse("key_deserializer is of no use to a handler of values. Annotate it with ConsumerRecord.")
    return Signature(
        is_async=inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__),
        batch=size,
        takes_records=takes_records,
        takes_null=takes_records or value_kind in (Any, object, inspect.Parameter.empty) or _is_optional(value_kind),
        decode_key=_decoder(key_kind, key_deserializer, "key_deserializer"),
        decode_value=_decoder(value_kind, value_deserializer, "value_deserializer"),
        outbox=extras.get(Outbox),
        acknowledgement=extras.get(Acknowledgement),
    )


def _function_of(handler: Any) -> Any:
    if not callable(handler) or isinstance(handler, type):
        raise InvalidUse(f"{handler!r} is no function. Put @app.listener(...) above a def.")
    while isinstance(handler, functools.partial):
        handler = handler.func
    return inspect.unwrap(handler if inspect.isroutine(handler) else type(handler).__call__)


def _resolved(parameter: inspect.Parameter, function: Any) -> Any:
    """One at a time, since only a type checker may know the types of the parameters that have defaults."""
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return typing.get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        if parameter.default is not inspect.Parameter.empty:
            return Any
        raise InvalidUse(
            f"the annotation of `{parameter.name}` cannot be read: {error}. Define or import its type above the "
            "handler, at the top level of the module."
        ) from None


def _extras(parameters: list[inspect.Parameter], hints: dict[str, Any]) -> dict[type, str]:
    extras: dict[type, str] = {}
    for parameter in parameters:
        kind = hints[parameter.name]
        if kind in (Outbox, Acknowledgement) and kind not in extras and parameter.kind != parameter.POSITIONAL_ONLY:
            extras[kind] = parameter.name
        elif parameter.default is parameter.empty and parameter.kind not in _VARIADIC:
            raise InvalidUse(
                f"there is nothing to pass as `{parameter.name}`. After the record, a handler can take one "
                "ottla.Outbox and one ottla.Acknowledgement. For keys and headers, make the first a ConsumerRecord."
            )
    return extras


def _batching(kind: Any, batch: int | bool | None) -> tuple[Any, int]:
    """The annotation of one record, and the size of a batch."""
    is_list = (get_origin(kind) or kind) in (list, Sequence)
    if batch is False or (batch is None and not is_list):
        return kind, 0
    if not (batch is None or (isinstance(batch, int) and batch > 0)):
        raise InvalidUse(f"batch={batch!r} is no size. Pass the most records for one call, or False.")
    if not is_list and kind is not inspect.Parameter.empty:
        raise InvalidUse("with batch, the handler is given a list. Annotate it like `orders: list[Order]`.")
    size = DEFAULT_BATCH if batch is None or batch is True else batch
    return next(iter(get_args(kind)), inspect.Parameter.empty), size


def _is_optional(kind: Any) -> bool:
    if get_origin(kind) is Annotated:
        return _is_optional(get_args(kind)[0])
    return get_origin(kind) in (typing.Union, types.UnionType) and type(None) in get_args(kind)


def _decoder(kind: Any, deserializer: Any, option: str) -> Decode:
    if deserializer is not None:
        return decoder(deserializer, option)
    bare = kind
    if _is_optional(kind) and get_origin(kind) is not Annotated:
        bare = functools.reduce(operator.or_, (part for part in get_args(kind) if part is not type(None)))
    while hasattr(bare, "__supertype__"):  # A NewType.
        bare = bare.__supertype__
    if bare in (bytes, inspect.Parameter.empty):
        return None
    if bare is str:
        return bytes.decode
    if validate := getattr(bare, "model_validate_json", None):  # A pydantic model.
        return typing.cast(Decode, validate)
    try:
        if bare is not object and isinstance(msgspec.inspect.type_info(bare), msgspec.inspect.CustomType):
            raise TypeError("it is no dataclass, msgspec.Struct, TypedDict, NamedTuple or pydantic model")
        return msgspec.json.Decoder(Any if bare is object else kind).decode
    except (TypeError, NameError) as error:
        raise InvalidUse(f"{kind!r} cannot be read from JSON: {error}. Pass a function as {option}.") from None

"""Turns what a caller passed, and its properties file, into a checked config."""

import asyncio
import functools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ottla.client.config import ClientConfig
from ottla.client.errors import InvalidUse
from ottla.client.security import check_unknown_entry
from ottla.host import Host, system_host
from ottla.textfiles.entry import Entry, SettingsError, shown
from ottla.textfiles.properties import read_properties

Config = TypeVar("Config", bound=ClientConfig)
Servers = str | Sequence[str] | None

logger = logging.getLogger("ottla.client")

_SECRET_WORDS = ("password", "jaas", "_key")


def resolve(kind: type[Config], servers: Servers, options: Mapping[str, object]) -> Config:
    """Keywords win over the file that `config_file` names."""
    given, types = dict(options), _types(kind)
    file = given.pop("config_file", None)
    if servers is not None:
        is_list = isinstance(servers, list | tuple) and all(isinstance(server, str) for server in servers)
        given["bootstrap_servers"] = ",".join(servers) if is_list else servers
    values = {} if file is None else _from_file(Path(str(file)), kind)
    values |= {name: _from_keyword(name, value, types) for name, value in given.items()}
    if "bootstrap_servers" not in values:
        raise InvalidUse('no broker was named. Pass one, like "localhost:9092", or set bootstrap.servers in the file.')
    config = kind(**values)
    _ = config.security  # A mistake there shows now, and not at the first connection.
    return config


def running_host(client: object, host: Host | None) -> Host:
    """The simulator's host, or else the real machine."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        name = type(client).__name__
        raise InvalidUse(
            f"an {name} must be made inside a running event loop. "
            f"Make it in a coroutine, or use {name.removeprefix('Async')}."
        ) from None
    return host or system_host()


@functools.cache
def _types(kind: type[ClientConfig]) -> Mapping[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _from_keyword(name: str, value: object, types: Mapping[str, Any]) -> Any:
    if name not in types:
        likely = _likely(name, types)
        advice = f"Did you mean {likely}?" if likely else "See docs/client-options.md."
        raise InvalidUse(f"this client has no option {shown(name)}. {advice}")
    try:
        return msgspec.convert(os.fspath(value) if isinstance(value, os.PathLike) else value, types[name])
    except msgspec.ValidationError as error:
        raise InvalidUse(f"{name}={_visible(name, repr(value))}: {_cause(error, types[name])}") from None


def _from_file(file: Path, kind: type[ClientConfig]) -> dict[str, Any]:
    warnings: list[str] = []
    try:
        entries = read_properties(file, warnings)
    except SettingsError as error:
        raise InvalidUse(str(error)) from None
    for warning in warnings:
        logger.warning("%s", warning)
    return from_entries(kind, entries)


def from_entries(kind: type[ClientConfig], entries: Iterable[Entry]) -> dict[str, Any]:
    """One file often serves several kinds of client, so only a key that looks like a slip of the pen is reported."""
    types, values, warnings = _types(kind), {}, []
    for entry in entries:
        if (name := entry.key.replace(".", "_")) in types:
            values[name] = _from_entry(name, entry, types[name])
            continue
        check_unknown_entry(entry, likely := _likely(name, types, cutoff=0.9))
        if likely:
            warnings.append(entry.locate(f"{shown(entry.key)} is ignored. Did you mean {likely.replace('_', '.')}?"))
    for warning in warnings:
        logger.warning("%s", warning)
    return values


def _from_entry(name: str, entry: Entry, wanted: Any) -> Any:
    """Java reads a choice in either case, and a list with commas."""
    errors = []
    for reading in (entry.value, entry.value.lower(), entry.value.upper(), entry.items()):
        try:
            return msgspec.convert(reading, wanted, strict=False)
        except msgspec.ValidationError as error:
            errors.append(error)
    raise InvalidUse(entry.locate(f"{entry.key}={_visible(name, entry.value)}: {_cause(errors[0], wanted)}"))


def _likely(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name.replace(".", "_").lower(), list(known), 1, cutoff)), None)


def _visible(name: str, text: str) -> str:
    return "[hidden]" if any(word in name for word in _SECRET_WORDS) else shown(text)


def _cause(error: msgspec.ValidationError, wanted: Any) -> str:
    import msgspec.inspect

    info = msgspec.inspect.type_info(wanted)
    if isinstance(info := getattr(info, "type", info), msgspec.inspect.LiteralType):
        return f"it must be one of {', '.join(map(str, info.values))}."
    return str(error).replace("Expected", "it must be", 1).replace("`", "") + "."

"""Rewrites the tables of docs/client-options.md from the clients' declarations: `python -m tools.client_reference`."""

import inspect
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from ottla.client.config import ClientConfig
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.errors import ClientError
from ottla.client.producer.config import ProducerConfig
from tools.pages import table, with_tables

PAGE = Path(__file__).parent.parent / "docs" / "client-options.md"


def refreshed(page: str) -> str:
    shared = set(ClientConfig.__struct_fields__)
    tables = {
        "every client": _options(ClientConfig, set()),
        "producer": _options(ProducerConfig, shared),
        "consumer": _options(ConsumerConfig, shared),
        "errors": table(("error", "a kind of", "meaning"), _errors(ClientError)),
    }
    return with_tables(page, tables)


def _options(config: type[ClientConfig], left_out: set[str]) -> str:
    rows = [
        (f"`{field.name}`", _default(field.default), _meaning(msgspec.inspect.type_info(field.type)))
        for field in msgspec.structs.fields(config)
        if field.name not in left_out
    ]
    return table(("option", "default", "meaning"), rows)


def _default(value: object) -> str:
    if value in (msgspec.NODEFAULT, None, "", ()):
        return ""
    return f"`{','.join(value) if isinstance(value, tuple) else value}`"


def _meaning(info: Any) -> str:
    description = info.extra_json_schema["description"]
    if isinstance(info.type, msgspec.inspect.LiteralType):
        choices = [f"`{value}`" if value != "" else "empty" for value in info.type.values]
        if not all(choice in description for choice in choices):
            return f"{description} One of {', '.join(choices)}."
    return str(description)


def _errors(parent: type[Exception]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for error in parent.__subclasses__():
        if error.__module__ == ClientError.__module__:
            meaning = " ".join(inspect.cleandoc(error.__dict__["__doc__"]).split())
            rows += [(f"`{error.__name__}`", f"`{parent.__name__}`", meaning), *_errors(error)]
    return rows


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")

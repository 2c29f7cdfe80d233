"""The properties that the scripts take, from files and from repeated flags."""

from pathlib import Path
from typing import Any

from ottla.cli.output import note
from ottla.cli.scripts.flags import Given
from ottla.client.config import ClientConfig
from ottla.client.options import from_entries
from ottla.textfiles.entry import Entry
from ottla.textfiles.properties import read_properties


def file_properties(name: str | None) -> dict[str, str]:
    return {} if name is None else {entry.key: entry.value for entry in read_properties(Path(name), [])}


def plugin_properties(given: Given, plugin: str) -> dict[str, str]:
    """Of the "reader" or the "formatter". The flags win over the file."""
    in_file = file_properties(given.value(f"{plugin}-config"))
    return in_file | given.pairs("property") | given.pairs(f"{plugin}-property")


def is_true(properties: dict[str, str], key: str, default: bool = False) -> bool:
    """As in Java, whatever is not true is false. That is seldom meant, so it gets a warning."""
    text = properties.get(key, str(default)).strip().lower()
    if text not in ("true", "false"):
        note(f"Warning: {key}={text} counts as false. Write true or false.")
    return text == "true"


def client_options(kind: type[ClientConfig], given: Given, older_flag: str) -> dict[str, Any]:
    """Those of --command-property, as a client's keywords. The scripts only ever handle bytes."""
    entries = [
        Entry(key, value, f"--{flag}")
        for flag in (older_flag, "command-property")
        for key, value in given.pairs(flag).items()
        if not key.endswith("serializer")
    ]
    return from_entries(kind, entries)

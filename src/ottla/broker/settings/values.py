"""Converts a setting's value between text and its declared type, checking its range."""

import re

from ottla.broker.settings.facts import Facts, Kind
from ottla.textfiles.entry import Entry, SettingsError

Value = bool | int | float | str | tuple[str, ...] | None


def parse_value(entry: Entry, facts: Facts) -> Value:
    text = entry.value.strip()
    match facts.kind:
        case Kind.BOOLEAN:
            if text.lower() not in ("true", "false"):
                raise _bad_value(entry, facts, "it is neither true nor false")
            return text.lower() == "true"
        case Kind.STRING:
            if facts.choices and text not in facts.choices:
                raise _bad_value(entry, facts, "there is no such choice")
            return text
        case Kind.PASSWORD:
            return text or None
        case Kind.LIST:
            items = tuple(dict.fromkeys(item.strip() for item in text.split(","))) if text else ()
            if "" in items:
                raise _bad_value(entry, facts, "the list has an empty item")
            if facts.choices and not set(items) <= set(facts.choices):
                raise _bad_value(entry, facts, "there is no such choice")
            return items
        case Kind.DOUBLE:
            # The patterns are stricter than float() and int(), which take "nan", "1_000" and any script's digits.
            if not re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
                raise _bad_value(entry, facts, "it is not a number")
            number = float(text)
        case Kind.SHORT | Kind.INT | Kind.LONG:
            if not re.fullmatch(r"[+-]?[0-9]{1,100}", text):
                raise _bad_value(entry, facts, "it is not a whole number in plain digits")
            number = int(text)
    low, high = _bounds(facts)
    if number != facts.also and not low <= number <= high:
        raise _bad_value(entry, facts, "it is too small" if number < low else f"it is larger than {high}")
    return number


def format_value(value: object) -> str | None:
    """As Kafka writes it, and as `parse_value` reads it back."""
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value)


def allowed_values(facts: Facts) -> str:
    """The range in words, to follow "Use"."""
    if facts.kind is Kind.BOOLEAN:
        return "true or false"
    if facts.kind is Kind.PASSWORD:
        return "secret text"
    if facts.kind is Kind.STRING:
        return f"one of {', '.join(choice or 'empty' for choice in facts.choices)}" if facts.choices else "text"
    if facts.kind is Kind.LIST:
        return f"a list of {', '.join(facts.choices)}" if facts.choices else "a list"
    words = "a number" if facts.kind is Kind.DOUBLE else "a whole number"
    if facts.low is not None:
        words += f" from {facts.low}"
    if facts.high is not None:
        words += f" to {facts.high}"
    return words if facts.also is None else f"{words}, or {facts.also}"


def _bounds(facts: Facts) -> tuple[int, int]:
    limit = 1 << {Kind.SHORT: 15, Kind.INT: 31}.get(facts.kind, 63)
    return (-limit if facts.low is None else facts.low, limit - 1 if facts.high is None else facts.high)


def _bad_value(entry: Entry, facts: Facts, cause: str) -> SettingsError:
    check_plain(entry)
    return entry.error(cause if entry.value.strip() else "the value is empty", f"Use {allowed_values(facts)}")


def check_plain(entry: Entry) -> None:
    """Refuses the habits of other file formats, which a properties file would take as part of the value."""
    if re.search(r"\s(#|;|//)", entry.value):
        raise entry.error("a comment after a value is read as part of it", "Move the comment to a line of its own")
    if entry.value.startswith(('"', "'", "\u201c", "\u2018")):
        raise entry.error("quotation marks are read as part of the value", "Remove them")
    if "${" in entry.value:
        raise entry.error("Ottla does not expand ${...}", "Write the value itself, or pass it with --override")

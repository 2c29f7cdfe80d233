"""The templates' filters: numbers, times and bytes as people read them. Each returns plain text, never markup."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from ottla.console.payloads import Payload
from ottla.operations.quantities import counted, format_duration, format_size

NONE = "\N{EN DASH}"

# Control characters, and those that turn the direction of the text after them or cannot be seen.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(:)?|(-?[0-9][0-9.eE+-]*|true|false|null)|[^"0-9tfn-]+')
_MAX_COLOURED = 64 << 10
_MAX_DEPTH = 64  # Each level indents every line within it.
_HEX_WIDTH = 16
_PREVIEW_CHARACTERS = 240


def number(value: float | None) -> str:
    return NONE if value is None else f"{value:,.0f}" if isinstance(value, float) else f"{value:,}"


def compact(value: float | None) -> str:
    if value is None:
        return NONE
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= limit * 0.9995:
            return f"{value / limit:,.3g}{suffix}" if value < 1e12 else f"{value / limit:,.0f}{suffix}"
    return f"{value:.0f}" if value >= 10 or not value else f"{value:.1f}".removesuffix(".0") if value >= 0.1 else "<0.1"


def size(size_bytes: float | None) -> str:
    return NONE if size_bytes is None else format_size(size_bytes).replace(".0 ", " ")


def seconds(value: float | None) -> str:
    return NONE if value is None else re.sub(r"([a-z])([0-9])", r"\1 \2", format_duration(value * 1000))


def percent(share: float | None, signed: bool = False) -> str:
    return NONE if share is None else f"{share:+.0%}" if signed and round(share * 100) else f"{abs(share):.0%}"


def moment(at_ms: int | None, with_ms: bool = False) -> str:
    """In the console's time zone, in which times are typed too. A producer may have put any number here."""
    if at_ms is None or at_ms < 0:
        return NONE
    try:
        text = f"{datetime.fromtimestamp(at_ms // 1000):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return str(at_ms)
    return f"{text}.{at_ms % 1000:03}" if with_ms else text


def setting_hint(value: str | None, name: str) -> str:
    """Like `7d` for a retention.ms of 604800000."""
    if value == str(2**63 - 1) or (value == "-1" and name.endswith(("retention.ms", "retention.bytes"))):
        return "no limit"
    if not (value and re.fullmatch("[0-9]{4,18}", value)):
        return ""
    return seconds(int(value) / 1000) if name.endswith(".ms") else size(int(value)) if name.endswith("bytes") else ""


def visible(text: object) -> str:
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def sentence(text: str) -> list[str]:
    """A message with a capital letter, cut at its backticks: every second part is a command."""
    first = text.split(" ", 1)[0]
    text = visible(text[:1].upper() + text[1:] if first in ("a", "cannot", "group", "no", "the", "topic") else text)
    return text.split("`") if text.count("`") % 2 == 0 else [text]


def preview(part: Payload, form: str = "text") -> str:
    if part.encoding == "base64" or form == "hex":
        return part.raw[: _PREVIEW_CHARACTERS // 3].hex(" ")
    return visible(" ".join(part.data[: 4 * _PREVIEW_CHARACTERS].split())[:_PREVIEW_CHARACTERS])


def tokens(part: Payload, form: str = "json") -> list[tuple[str, str]]:
    """The pieces of a payload in one of the three views, each with the name of its colour or none."""
    if form == "hex" or (form == "json" and part.encoding == "base64"):
        return list(_hex_dump(part.raw))
    if form == "json" and (pretty := _pretty(part.data)):
        return list(_json_tokens(pretty)) if len(pretty) <= _MAX_COLOURED else [("", visible(pretty))]
    return [("", visible(part.raw.decode(errors="backslashreplace").replace("\r\n", "\n")))]


def _pretty(text: str) -> str | None:
    """Numbers and repeated keys stay as they were written."""
    depth = 0
    for bracket in re.findall(r"[][{}]", text):
        if (depth := depth + (1 if bracket in "[{" else -1)) > _MAX_DEPTH:
            return None
    try:
        return msgspec.json.format(text)
    except (msgspec.DecodeError, RecursionError):
        return None


def _json_tokens(text: str) -> Iterator[tuple[str, str]]:
    for found in _TOKEN.finditer(text):
        if found[2]:
            yield from (("name", visible(found[1])), ("", ":"))
        else:
            yield "string" if found[1] else "literal" if found[3] else "", visible(found[0])


def _hex_dump(data: bytes) -> Iterator[tuple[str, str]]:
    for start in range(0, len(data), _HEX_WIDTH):
        row = data[start : start + _HEX_WIDTH]
        yield "place", f"{start:06x}  "
        yield "", f"{row.hex(' '):{3 * _HEX_WIDTH + 1}}"
        yield "string", "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row) + "\n"


def by_topic(places: Any) -> list[tuple[str, str]]:
    """Partitions as each topic's name and its numbers."""
    grouped: dict[str, list[str]] = {}
    for place in places:
        grouped.setdefault(place.topic, []).append(str(place.partition))
    return [(topic, ", ".join(each)) for topic, each in grouped.items()]


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


FILTERS: dict[str, Callable[..., Any]] = {
    one.__name__: one
    for one in (
        as_json,
        by_topic,
        compact,
        counted,
        moment,
        number,
        percent,
        preview,
        seconds,
        sentence,
        setting_hint,
        size,
        tokens,
        visible,
    )
}

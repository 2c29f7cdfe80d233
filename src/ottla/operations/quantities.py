"""Durations, times and sizes: read as people type them, and written as people read them."""

import re
from datetime import UTC, datetime, time, timedelta

from ottla.errors import OttlaError

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_TIME_UNITS = {
    name: size
    for size, names in {
        1: "ms msec msecs millisecond milliseconds",
        _SECOND: "s sec secs second seconds",
        _MINUTE: "m min mins minute minutes",
        _HOUR: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,9})?"
_TERM = rf"({_NUMBER}) *([a-z]+)[ ,]*"
_ISO_DURATION = rf"p((?:{_NUMBER}[wd])*)(?:t((?:{_NUMBER}[hms])+))?"
_DATE_AND_HOUR = r"20[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9][0-2][0-9]([0-5][0-9]){0,2}"  # Like 202503010930.
_LONGEST = 2**63 - 1


class BadQuantity(OttlaError):
    """Text that is no duration, time or size."""


def parse_duration_ms(text: str) -> int:
    """Like 90s, 1h30m, "2 days" or PT15M. A bare number is refused, since its unit would be a guess."""
    spelled = text.strip().lower()
    if iso := re.fullmatch(_ISO_DURATION, spelled):
        spelled = "".join(iso.groups(""))
    terms = re.findall(_TERM, spelled) if re.fullmatch(f"(?:{_TERM})+", spelled) else []
    total = sum(float(number) * _TIME_UNITS.get(unit, _LONGEST) for number, unit in terms)
    if spelled != "0" and (not terms or total >= _LONGEST or any(unit not in _TIME_UNITS for _, unit in terms)):
        raise BadQuantity(f"{text!r} is no duration. Write a number and a unit, like 500ms, 30s, 1h30m or 7d.")
    return round(total)


def parse_time_ms(text: str, now: datetime | None = None) -> int:
    """Since 1970. A time without a zone is local."""
    try:
        moment_ms = round(_moment(" ".join(text.lower().split()), now or datetime.now()).timestamp() * 1000)
    except (ValueError, OverflowError, OSError, BadQuantity):
        raise BadQuantity(
            f"{text!r} is no time. Write it like 2025-03-01T09:30, 2025-03-01T09:30Z, 09:30, '2h ago', "
            "or as milliseconds since 1970."
        ) from None
    return max(moment_ms, 0)  # Brokers take negative times for commands.


def _moment(text: str, now: datetime) -> datetime:
    midnight = datetime.combine(now.date(), time(), now.tzinfo)
    if named := {"now": now, "today": midnight, "yesterday": midnight - timedelta(days=1)}.get(text):
        return named
    if ago := re.fullmatch(r"-(.+)|(.+) ago", text):
        return datetime.fromtimestamp(now.timestamp() - parse_duration_ms(ago[1] or ago[2]) / 1000)
    if re.fullmatch(_DATE_AND_HOUR, text):
        raise ValueError("it could as well be counted from 1970")
    if re.fullmatch(r"0|[0-9]{9,13}", text):  # In seconds, 12 digits are past the year 5000.
        return datetime.fromtimestamp(int(text) / (1000 if len(text) >= 12 else 1))
    if text.isdecimal() and len(text) != 8:
        raise ValueError("it has too many digits, or too few")
    text = re.sub(r" ?(z|utc|gmt)$", "Z", text).upper()
    if re.match(r"[0-9]{1,2}:", text):
        clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
        return datetime.combine(now.date(), clock, clock.tzinfo or now.tzinfo)
    return datetime.fromisoformat(re.sub(r" (?=[-+])", "", text))


def parse_size_bytes(text: str) -> int:
    """Like 4096, 10MB (powers of 1000), or 10MiB and 10M (powers of 1024). A rate may end in /s."""
    if found := re.fullmatch(rf"({_NUMBER}) *(?:([kmgt])(i?b?)|b)?(?:/s)?", text.strip().lower()):
        power = " kmgt".index(found[2] or " ")
        size: int = round(float(found[1]) * (1000 if found[3] == "b" else 1024) ** power)
        if size < _LONGEST:
            return size
    raise BadQuantity(f"{text!r} is no size. Write it like 4096, 512KiB or 10MB.")


def format_duration(duration_ms: float) -> str:
    """Its two largest units."""
    rest = round(duration_ms)
    if rest < _SECOND:
        return f"{rest}ms" if rest else "0s"
    parts: list[str] = []
    for size, unit in ((_DAY, "d"), (_HOUR, "h"), (_MINUTE, "m"), (_SECOND, "s")):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def format_utc(at_ms: int) -> str:
    """A producer may have put any number in a record, and one that is no date stays a number."""
    try:
        return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%dT%H:%M:%S}.{at_ms % 1000:03}Z"
    except (ValueError, OverflowError, OSError):
        return str(at_ms)


def format_size(size_bytes: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while size_bytes >= 1024 and len(units) > 1:
        size_bytes, units = size_bytes / 1024, units[1:]
    return f"{size_bytes:.{0 if units[0] == 'B' else 1}f} {units[0]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""What the doctor has found, and what to do about it."""

from collections.abc import Iterable
from typing import Literal

import msgspec

# An "info" is no fault, but may explain why nothing is read.
Severity = Literal["error", "warning", "info"]

_MAX_NAMED = 5


class Finding(msgspec.Struct, frozen=True):
    severity: Severity
    code: str  # For programs: it stays when the wording changes.
    problem: str
    remedy: str
    topic: str | None = None
    group: str | None = None


def some(things: Iterable[object]) -> str:
    """The first few, with the user's own before Kafka's internal ones."""
    names = sorted(map(str, things), key=lambda name: name.startswith("__"))
    rest = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f"Did you mean {likely!r}? " for likely in difflib.get_close_matches(name, list(known), 1, 0.7))

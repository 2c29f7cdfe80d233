"""The regular expressions that clients send, in RE2's syntax as in Kafka. Matching is linear, unlike with `re`."""

from typing import Any

from ottla.protocol.errors import ErrorCode, Refusal

MAX_PATTERN_LENGTH = 4096
# RE2 expands counted repeats and Unicode classes before it counts its memory, at up to 0.2 ms for each.
MAX_EXPANSIONS = 64
_EXPANDING = ("{", r"\p", r"\P")
# It holds about 5,000 instructions, which bounds the work for each byte matched. RE2 caches 128 patterns.
_MAX_MEMORY_BYTES = 64 * 1024


class Pattern:
    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def fullmatch(self, text: str) -> bool:
        return self._compiled.fullmatch(text.encode()) is not None


def compile_pattern(text: str) -> Pattern:
    """Raises Refusal for a pattern that is malformed, or too large to compile without holding up the broker."""
    import re2  # Most brokers never meet a pattern.

    if len(text) > MAX_PATTERN_LENGTH:
        raise _invalid(text, f"it is longer than {MAX_PATTERN_LENGTH} characters")
    if sum(map(text.count, _EXPANDING)) > MAX_EXPANSIONS:
        raise _invalid(text, f"it has more than {MAX_EXPANSIONS} counted repeats and Unicode classes")
    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = _MAX_MEMORY_BYTES, True, False
    try:
        return Pattern(re2.compile(text.encode(), options))
    except re2.error as error:
        (reason,) = error.args
        raise _invalid(text, reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from error


def _invalid(text: str, reason: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_REGULAR_EXPRESSION, f"`{text}` is not a valid regular expression: {reason}.")

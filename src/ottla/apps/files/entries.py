"""Cuts the bytes at a file's position into entries. It keeps no state: what is not ready is read again later."""

import enum
import re
from typing import NamedTuple

_HOLE = bytes(64)


class Ending(enum.Enum):
    """What comes after the bytes."""

    MORE = enum.auto()  # There is more, or may soon be.
    PAUSE = enum.auto()  # The writer has rested, so its last whole lines end an entry.
    END = enum.auto()  # Nothing, ever: the last line needs no line end.


class Cut(NamedTuple):
    entries: list[bytes]
    size: int  # Of the bytes that were used up.
    is_piece: bool = False  # The one entry is a piece of a line that is too long.
    is_broken: bool = False  # An entry of several lines was too long, and was cut between two of them.


def window_bytes(max_bytes: int) -> int:
    """How much `cut` must be given, where there is that much, to be sure of making progress."""
    return max(2 * max_bytes + 4, 1 << 20)


def cut(data: bytes, ending: Ending, max_bytes: int, start: re.Pattern[bytes] | None, is_mid_line: bool) -> Cut:
    if data.startswith(_HOLE):  # What a writer without O_APPEND leaves at the start of a truncated file.
        return Cut([], len(data) - len(data.lstrip(b"\0")))
    lines = data.split(b"\n")
    rest = lines.pop()
    is_closed = ending is not Ending.MORE
    if rest and (ending is Ending.END or len(rest) > max_bytes):
        lines.append(rest)
    if not lines:
        return Cut([], 0)
    if len(lines[0]) > max_bytes:
        return Cut([data[:max_bytes]], max_bytes, is_piece=True)
    if is_mid_line:
        return Cut([lines[0].removesuffix(b"\r")], min(len(lines[0]) + 1, len(data)), is_piece=True)
    if max(map(len, lines)) > max_bytes:
        lines, is_closed = lines[: next(index for index, line in enumerate(lines) if len(line) > max_bytes)], True
    plain = [line.removesuffix(b"\r") for line in lines] if b"\r" in data else lines
    entries, used, is_broken = (plain, len(lines), False) if start is None else _join(lines, plain, start, max_bytes)
    if is_closed and used < len(lines):
        entries, used = [*entries, b"\n".join(plain[used:])], len(lines)
    return Cut(entries, min(sum(map(len, lines[:used])) + used, len(data)), is_broken=is_broken)


def _join(
    lines: list[bytes], plain: list[bytes], start: re.Pattern[bytes], max_bytes: int
) -> tuple[list[bytes], int, bool]:
    """Every entry but the last, which may go on; how many lines they hold; and whether one had to be broken."""
    starts = list(map(bool, map(start.search, plain)))
    if all(starts):
        return plain[:-1], len(plain) - 1, False
    entries, first, size, is_broken = [], 0, len(lines[0]), False
    for index in range(1, len(lines)):
        size += 1 + len(lines[index])
        if starts[index] or size > max_bytes:
            entries.append(plain[first] if index == first + 1 else b"\n".join(plain[first:index]))
            first, size, is_broken = index, len(lines[index]), is_broken or not starts[index]
    return entries, first, is_broken

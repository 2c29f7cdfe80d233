"""Reads a command line as Kafka's tools do.

A flag has one dash or two, and may be cut short while no other starts so. Its value follows `=` or is the next word,
whatever that looks like, as in `--shift-by -5`. Words that belong to no flag are set aside.
"""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ottla.errors import OttlaError


class BadFlags(OttlaError):
    """A command line that the script cannot follow."""


class Flag(NamedTuple):
    name: str  # Without its dashes.
    help: str
    value: str = ""  # What the help calls its value, if it takes one. In [brackets], the value may be left out.


class Given:
    """The flags of one command line. Asking about a flag that the script does not have is a KeyError."""

    def __init__(self, names: Iterable[str], found: Sequence[tuple[str, str | None]], strays: Sequence[str]) -> None:
        self.in_order, self.strays = found, strays
        self._values: dict[str, list[str | None]] = {name: [] for name in names}
        for name, value in found:
            self._values[name].append(value)

    def has(self, *names: str) -> bool:
        """Any of them."""
        return bool(self.among(*names))

    def among(self, *names: str) -> list[str]:
        """Those of them that were given."""
        return [name for name in names if self._values[name]]

    def values(self, name: str) -> list[str]:
        """Of a flag that may be repeated."""
        return [value for value in self._values[name] if value is not None]

    def value(self, name: str) -> str | None:
        if len(values := self.values(name)) > 1:
            raise BadFlags(f"Found multiple arguments for option {name}, but you asked for only one")
        return values[0] if values else None

    def required(self, name: str) -> str:
        if (value := self.value(name)) is None:
            raise BadFlags(f'Missing required argument "[{name}]"')
        return value

    def integer(self, name: str, least: int = -(2**63), most: int = 2**63 - 1) -> int | None:
        if (text := self.value(name)) is None:
            return None
        if not re.fullmatch(r"[-+]?[0-9]{1,30}", text):
            raise BadFlags(f"Cannot parse argument '{text}' of option {name}: it must be a whole number.")
        if not least <= int(text) <= most:
            raise BadFlags(f"--{name} is {text}, but it must be from {least} to {most}.")
        return int(text)

    def pairs(self, name: str) -> dict[str, str]:
        """Of a flag like `--property key=value`. The last for a key wins, and a bare key has an empty value."""
        return {key: value for key, _, value in (text.partition("=") for text in self.values(name))}

    def one_of(self, *names: str) -> str | None:
        """The one that was given, of flags that exclude each other."""
        if len(found := self.among(*names)) > 1:
            self.refuse(*found)
        return found[0] if found else None

    def action(self, *names: str) -> str:
        """The one of them that says what to do."""
        if len(found := self.among(*names)) != 1:
            raise BadFlags(f"Command must include exactly one action: {', '.join(f'--{name}' for name in names)}")
        return found[0]

    def refuse(self, name: str, *others: str) -> None:
        """Fails if the flag was given with any of the others."""
        if self.has(name) and (clashing := self.among(*others)):
            raise BadFlags(f'Option "[{name}]" can\'t be used with option "[{clashing[0]}]"')


def parse(flags: Sequence[Flag], arguments: Sequence[str]) -> Given:
    by_name = {flag.name: flag for flag in flags}
    found: list[tuple[str, str | None]] = []
    strays: list[str] = []
    words = deque(arguments)
    while words:
        word = words.popleft()
        if word == "--":
            strays += words
            break
        if not _is_flag(word):
            strays.append(word)
            continue
        spelled, equals, attached = word.removeprefix("-").removeprefix("-").partition("=")
        flag = by_name.get(spelled) or _completed(spelled, by_name)
        found.append((flag.name, _value(flag, attached if equals else None, words)))
    return Given(by_name, found, strays)


def _value(flag: Flag, attached: str | None, words: deque[str]) -> str | None:
    if not flag.value:
        if attached not in (None, "true"):  # Kafka would take `--execute=false` for `--execute`.
            raise BadFlags(f"--{flag.name} takes no value. Give it alone, or leave it out.")
        return None
    if attached is not None:
        return attached
    if flag.value.startswith("["):
        return words.popleft() if words and not _is_flag(words[0]) else None
    if not words:
        raise BadFlags(f"Option {flag.name} requires an argument")
    return words.popleft()


def _is_flag(word: str) -> bool:
    """Web pages turn two hyphens into a dash, and such a flag must not be passed over as a stray word."""
    if word[:1] in ("\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"):
        raise BadFlags(f"{word} starts with a typographic dash. Type two hyphens in its place: --{word[1:]}")
    return word.startswith("-") and word != "-"


def _completed(spelled: str, by_name: Mapping[str, Flag]) -> Flag:
    fitting = sorted(name for name in by_name if spelled and name.startswith(spelled))
    if len(fitting) == 1:
        return by_name[fitting[0]]
    import difflib

    likely = fitting or difflib.get_close_matches(spelled, by_name, 1)
    advice = f". Did you mean {' or '.join(f'--{name}' for name in likely)}?" if likely else ""
    raise BadFlags(f"{spelled} is not a recognized option{advice}")

"""What every script does around its own work: the help, the version, errors and the exit code."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ottla.cli.exits import Failure, without_traceback
from ottla.cli.output import note, say
from ottla.cli.scripts.flags import BadFlags, Flag, Given, parse

_UNIVERSAL = (Flag("help", "Print this help."), Flag("version", "Print Ottla's version."))
_HELP_COLUMN, _HELP_WIDTH = 42, 110


class Script(NamedTuple):
    purpose: str
    flags: Sequence[Flag]
    work: Callable[[Given], int | None]

    def __call__(self, arguments: list[str], home: Path) -> int:
        """As with Kafka, every failure is 1, and so is the help. Ctrl-C and a closed pipe raise SystemExit."""
        try:
            with without_traceback():
                return self._follow(arguments)
        except Failure as failure:
            failure.show()
            return 1

    def _follow(self, arguments: list[str]) -> int:
        try:
            given = parse(self.flags, arguments)
            if not arguments or given.has("help"):
                self._print_help()
                return 1
            if given.has("version"):
                from ottla.cli.version import version_line

                say(version_line())
                return 0
            for word in given.strays:
                word = "..." if "password" in " ".join(arguments).lower() else word  # It may be a part of one.
                note(f"Warning: '{word}' follows no option that takes it, and is ignored.")
            return self.work(given) or 0
        except BadFlags as mistake:
            note(str(mistake))
            note("Run the script with --help to see its options.")
            return 1

    def _print_help(self) -> None:
        note(self.purpose)
        for left, right in (("Option", "Description"), ("------", "-----------")):
            note(left.ljust(_HELP_COLUMN) + right)
        for flag in sorted(self.flags):
            left = f"--{flag.name} {flag.value}"
            for line in textwrap.wrap(flag.help, _HELP_WIDTH - _HELP_COLUMN, break_on_hyphens=False):
                note(f"{left:{_HELP_COLUMN - 1}} {line}")
                left = ""


def script(purpose: str, *flags: Flag) -> Callable[[Callable[[Given], int | None]], Script]:
    """Makes a script's `main` of a function, which returns the exit code or None, or raises an OttlaError."""
    return lambda work: Script(purpose, (*flags, *_UNIVERSAL), work)

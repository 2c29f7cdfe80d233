"""The options that several of these commands have. It is cheap to import."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ottla.cli.completing import topic_names
from ottla.cli.values import SELECTION, TIME, Parsed

if TYPE_CHECKING:
    from ottla.operations.reading import Point, Start

Command = TypeVar("Command", bound=Callable[..., Any])

_ESCAPES = {b"t": b"\t", b"n": b"\n", b"r": b"\r", b"0": b"\0", b"\\": b"\\"}


def _separator(text: str) -> bytes:
    if not text:
        raise ValueError("a separator cannot be empty. Write one like : or '\\t'.")
    return re.sub(rb"\\([tnr0\\])", lambda found: _ESCAPES[found[1]], os.fsencode(text))


BYTES = Parsed("text", os.fsencode)  # Exactly what the shell passed.
SEPARATOR = Parsed("text", _separator)
NATURAL = click.IntRange(0, 2**63 - 1)
PARTITION = click.IntRange(0, 2**31 - 1)

topic_argument = click.argument("topic", shell_complete=topic_names)
selection_argument = click.argument("selection", metavar="TOPIC[:N,N]", type=SELECTION, shell_complete=topic_names)
files_argument = click.argument(
    "files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False, allow_dash=True)
)
acks_option = click.option(
    "--acks", type=click.Choice(["all", "1", "0"]), help="Who must have a record before it counts.  [default: all]"
)
compression_option = click.option(
    "-z", "--compression", type=click.Choice(["none", "gzip", "snappy", "lz4", "zstd"]), help="[default: none]"
)


def producer_options(compression: str | None, acks: str | None = None) -> dict[str, Any]:
    """Those that were given. The others are left to the properties file."""
    given = {"compression_type": compression, "acks": int(acks) if acks in ("0", "1") else acks}
    return {name: value for name, value in given.items() if value is not None}


def range_options(command: Command) -> Command:
    """Pass their values to `chosen_range`."""
    for option in (
        click.option("--uncommitted", is_flag=True, help="Include the records of aborted and open transactions."),
        click.option("--until", type=TIME, help="Stop before each partition's first record of this time or later."),
        click.option("--last", type=NATURAL, metavar="N", help="Start at the newest N records of all partitions."),
        click.option("--since", type=TIME, help="Start at this time, like 09:30 or '2h ago'."),
        click.option("--offset", type=NATURAL, metavar="N", help="Start at this offset in each partition."),
    ):
        command = option(command)
    return command


def chosen_range(
    offset: int | None, since: int | None, last: int | None, until: int | None, edges: tuple[Point, ...] = ()
) -> tuple[Start, Point]:
    from ottla.operations.reading import AtOffset, AtTime, Last

    kinds: list[tuple[Callable[[int], Start], int | None]] = [(AtOffset, offset), (AtTime, since), (Last, last)]
    starts = [*edges, *(kind(value) for kind, value in kinds if value is not None)]
    if len(starts) > 1:
        raise click.UsageError("several options say where to start. Keep one of them.")
    if since is not None and until is not None and until < since:
        raise click.UsageError("--until is earlier than --since. Swap them.")
    return starts[0] if starts else "beginning", "end" if until is None else AtTime(until)

"""`ottla consume`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from ottla.cli.completing import group_names
from ottla.cli.output import note
from ottla.cli.records.options import BYTES, NATURAL, SEPARATOR, chosen_range, range_options, selection_argument
from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION, Parsed

if TYPE_CHECKING:
    from ottla.operations.reading import Point

_COLUMNS = ("timestamp", "partition", "offset", "headers", "key", "value")


def _columns(text: str) -> tuple[str, ...]:
    names = tuple(text.lower().replace(",", " ").split())
    if names != ("all",) and not (names and set(names) <= set(_COLUMNS)):
        raise ValueError(f"{text!r} is no list of columns. Choose from {','.join(_COLUMNS)}, or write all.")
    return _COLUMNS if names == ("all",) else names


@click.command()
@selection_argument
@click.option("--from-beginning", is_flag=True, help="Start at the oldest record. This is the default.")
@click.option("--from-end", is_flag=True, help="Start after the newest record, and follow.")
@range_options
@click.option("-f", "--follow", is_flag=True, help="Wait for new records instead of stopping at the end.")
@click.option("--idle-timeout", type=DURATION, help="Follow until no record has come for this long.")
@click.option("-n", "--max-records", type=NATURAL, metavar="N", help="Stop after this many.")
@click.option("-g", "--group", shell_complete=group_names, help="Go on from this group's offsets, and commit them.")
@click.option(
    "-s",
    "--show",
    type=Parsed("columns", _columns),
    help=f"Some of {','.join(_COLUMNS)}, or all.  [default: value]",
)
@click.option("--separator", type=SEPARATOR, help="What stands between the columns.  [default: a tab]")
@click.option("--null", type=BYTES, help="What stands for a null.  [default: null]")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each record, as `export` does.")
@click.option("--no-decode", is_flag=True, help="Leave the records of Kafka's own topics as they are.")
@connects
def consume(
    target: Target,
    selection: tuple[str, tuple[int, ...] | None],
    from_beginning: bool,
    from_end: bool,
    offset: int | None,
    since: int | None,
    last: int | None,
    until: int | None,
    uncommitted: bool,
    follow: bool,
    idle_timeout: int | None,
    max_records: int | None,
    group: str | None,
    show: tuple[str, ...] | None,
    separator: bytes | None,
    null: bytes | None,
    as_json: bool,
    no_decode: bool,
) -> None:
    """Print a topic's records, up to its present end or following it.

    A pipe gets their bytes as they are, and a terminal gets control characters as escapes.

    \b
    Examples:
      ottla consume orders
      ottla consume orders --last 10 --follow --show timestamp,key,value
      ottla consume orders:2 --offset 1500 --max-records 1 --json
      ottla consume orders --group audit >> audit.log
      ottla consume __consumer_offsets --since '10m ago'
    """
    from ottla.cli.records.layouts import Layout, json_layout, text_layout
    from ottla.cli.records.outlet import standard_outlet
    from ottla.cli.records.showing import Request, show_records
    from ottla.cli.stopping import terminable
    from ottla.operations.internal_records import OFFSETS_TOPIC, TRANSACTIONS_TOPIC

    edges: dict[Point, bool] = {"beginning": from_beginning, "end": from_end}
    start, stop = chosen_range(offset, since, last, until, tuple(edge for edge in edges if edges[edge]))
    follows = follow or from_end or idle_timeout is not None
    if follows and until is not None:
        raise click.UsageError("--until stops at the present end at the latest, so it cannot follow. Keep one of them.")
    if group is not None and (not group or start not in edges):
        raise click.UsageError(
            "--group needs a name, and starts at that group's offsets. To move those, use `ottla groups reset`."
        )
    if as_json and (show or separator or null is not None):
        raise click.UsageError("--json always has every field. Leave out --show, --separator and --null.")
    request = Request(*selection, start, stop, uncommitted, group, follows, idle_timeout, max_records)
    decodes = request.topic in (OFFSETS_TOPIC, TRANSACTIONS_TOPIC) and not no_decode
    outlet = standard_outlet()

    def layout_for(partition_counts: Mapping[str, int]) -> Layout:
        if as_json:
            return json_layout(outlet, partition_counts, decodes)
        names = show or (("key", "value") if decodes else ("value",))
        return text_layout(outlet, names, separator or b"\t", b"null" if null is None else null, decodes)

    with terminable():
        count = show_records(target, request, outlet, layout_for)
    if outlet.is_terminal and not (count or follows or max_records == 0):
        note(f"There are no records {f'that {group} has not read' if group else 'to show'}. To wait for some, add -f.")

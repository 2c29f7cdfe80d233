"""`ottla export`."""

import contextlib

import click

from ottla.cli.output import note
from ottla.cli.records.options import chosen_range, range_options, selection_argument
from ottla.cli.target import Target, connects
from ottla.operations.quantities import counted


@click.command()
@selection_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(readable=False, allow_dash=True),
    default="-",
    metavar="FILE",
    help="A file, which is replaced only once the export is whole.  [default: standard output]",
)
@range_options
@connects
def export(
    target: Target,
    selection: tuple[str, tuple[int, ...] | None],
    output: str,
    offset: int | None,
    since: int | None,
    last: int | None,
    until: int | None,
    uncommitted: bool,
) -> None:
    """Write a topic's records as JSON Lines, for `ottla import`.

    \b
    Examples:
      ottla export orders --output orders.jsonl
      ottla export orders:0,3 --since yesterday --until today | gzip > orders.jsonl.gz
    """
    from ottla.cli.records.layouts import export_layout
    from ottla.cli.records.outlet import file_outlet, standard_outlet
    from ottla.cli.records.showing import Request, show_records
    from ottla.cli.stopping import terminable

    request = Request(*selection, *chosen_range(offset, since, last, until), uncommitted)
    opened = contextlib.nullcontext(standard_outlet()) if output == "-" else file_outlet(output)
    with terminable(), opened as outlet, export_layout(outlet) as layout_for:
        count = show_records(target, request, outlet, layout_for)
    note(f"Exported {counted(count, 'record')} of {request.topic}.")

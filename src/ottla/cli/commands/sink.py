"""`ottla sink`."""

import click

from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION, SIZE


@click.command()
@click.argument("topic")
@click.argument("folder", type=click.Path(file_okay=False))
@click.option("--roll-size", type=SIZE, default="128MiB", show_default=True, help="Finish a file at this size.")
@click.option(
    "--roll-time", type=DURATION, default="1h", show_default=True, help="Or this long after its first record."
)
@click.option("--json", "as_json", is_flag=True, help="Write whole records as `export` does, and not values as lines.")
@click.option("--once", is_flag=True, help="Write what is there, finish the files, and stop.")
@connects
def sink(target: Target, topic: str, folder: str, roll_size: int, roll_time: int, as_json: bool, once: bool) -> None:
    """Write a topic to files, each record exactly once.

    A file is hidden while it grows. Once it has its name, it never changes and may be taken away.

    \b
    Examples:
      ottla sink logs archive --roll-time 10m
      ottla sink orders archive --json --once
    """
    from ottla.apps.files.shelf import Rolling
    from ottla.apps.files.sink import LINES, Format, run
    from ottla.cli.output import note
    from ottla.cli.records.export_format import exported
    from ottla.cli.services import running_as_service
    from ottla.operations.quantities import counted

    form = Format(".jsonl", lambda record: exported(record, None) + b"\n") if as_json else LINES
    target.reach()
    with running_as_service(until_stopped=not once):
        count = run(topic, folder, form, Rolling(roll_size, roll_time / 1000), once, target.options())
        note(f"Wrote {counted(count, 'record')}.")

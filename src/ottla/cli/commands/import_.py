"""`ottla import`."""

import click

from ottla.cli.records.options import compression_option, files_argument, producer_options, topic_argument
from ottla.cli.target import Target, connects


@click.command("import")
@topic_argument
@files_argument
@click.option("--repartition", is_flag=True, help="Choose partitions by key, whatever the lines say.")
@click.option("--new-timestamps", is_flag=True, help="Give the records the present time.")
@click.option("--dry-run", is_flag=True, help="Only check the lines.")
@compression_option
@connects
def import_(
    target: Target,
    topic: str,
    files: tuple[str, ...],
    repartition: bool,
    new_timestamps: bool,
    dry_run: bool,
    compression: str | None,
) -> None:
    """Add the records of an export to a topic.

    They keep their partitions and timestamps. Every line is checked before anything is written. A topic that does not
    exist is created, with as many partitions as the exported one had.

    \b
    Examples:
      ottla import orders orders.jsonl
      ottla export orders -b old:9092 | ottla import orders -b new:9092
    """
    from ottla.cli.records.export_format import Importer
    from ottla.cli.records.loading import import_lines
    from ottla.cli.stopping import terminable

    read = Importer(keeps_partitions=not repartition, keeps_timestamps=not new_timestamps)
    with terminable():
        import_lines(target, topic, files, read, producer_options(compression), dry_run)

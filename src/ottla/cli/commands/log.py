"""`ottla log`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ottla.cli.confirming import yes_option
from ottla.cli.exits import Exit
from ottla.cli.output import json_option
from ottla.cli.platforms import refuse_windows

if TYPE_CHECKING:
    from ottla.cli.logtools.places import Partition

_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(True, path_type=Path))


def _partitions(paths: tuple[Path, ...]) -> list["Partition"]:
    refuse_windows("this command")
    from ottla.cli.logtools.places import find_partitions

    return [partition for path in paths for partition in find_partitions(path)]


@click.group()
def log() -> None:
    """Read, check and repair segment files, Ottla's or Apache Kafka's.

    A PATH is a .log file, a partition's folder or a data folder. No broker is needed.

    \b
    Examples:
      ottla log dump ottla-data/orders-0
      ottla log verify ottla-data
    """


@log.command()
@_paths
@click.option("--from-offset", type=click.IntRange(0), default=0, metavar="N", help="Start at this offset.")
@click.option("--to-offset", type=click.IntRange(0), metavar="N", help="End with this offset.")
@click.option("--batches", is_flag=True, help="Show the batches without their records.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each batch.")
def dump(paths: tuple[Path, ...], from_offset: int, to_offset: int | None, batches: bool, as_json: bool) -> None:
    """Show batches and their records.

    Transaction markers and the internal topics are decoded. It reads on past damage, and then exits with 5.

    \b
    Examples:
      ottla log dump ottla-data/orders-0 --from-offset 100 --to-offset 110
      ottla log dump ottla-data/__consumer_offsets-*
      ottla log dump 00000000000000000000.log --batches --json
    """
    if to_offset is not None and to_offset < from_offset:
        raise click.UsageError("--to-offset is below --from-offset.")
    partitions = _partitions(paths)
    from ottla.cli.logtools import dump

    selection = dump.Selection(from_offset, 2**63 if to_offset is None else to_offset, not batches)
    if not dump.dump(partitions, selection, as_json):
        sys.stdout.flush()
        sys.exit(Exit.UNHEALTHY.value)


@log.command()
@_paths
@json_option
def verify(paths: tuple[Path, ...], as_json: bool) -> None:
    """Check every batch's CRC and offset, and that none is missing.

    It changes nothing, and may run beside a broker. It exits with 5 if it finds damage.

    \b
    Examples:
      ottla log verify ottla-data
      ottla log verify /var/lib/kafka/orders-0 --json
    """
    partitions = _partitions(paths)
    from ottla.cli.logtools import checking

    if not checking.verify(partitions, as_json):
        sys.exit(Exit.UNHEALTHY.value)


@log.command()
@_paths
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@yes_option
@json_option
def repair(paths: tuple[Path, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Cut the damage out, so that the broker opens the partition again.

    Stop the broker first. Sound batches keep their offsets, and what is cut is kept in a .cut file beside its segment.
    If another broker has a sound replica, move the damaged folder away instead: then nothing is lost.

    \b
    Examples:
      ottla log repair ottla-data --dry-run
      ottla log repair ottla-data/orders-0
    """
    partitions = _partitions(paths)
    from ottla.cli.logtools import checking

    checking.repair(partitions, dry_run, yes, as_json)

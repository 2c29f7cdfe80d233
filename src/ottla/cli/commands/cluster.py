"""`ottla cluster`: several brokers on one machine, a process each, under a supervisor."""

import contextlib
import sys
from collections.abc import Iterator

import click

from ottla.cli.cluster import MAX_BROKERS
from ottla.errors import OttlaError

NOT_RUNNING = 3  # What an init script's `status` exits with.

_data_dir = click.option(
    "--data-dir", default="./ottla-data", show_default=True, metavar="DIR", help="Where the cluster's data lives."
)


@contextlib.contextmanager
def _without_traceback(data_dir: str) -> Iterator[None]:
    if sys.platform == "win32":
        raise click.ClickException("the broker needs Linux or macOS. On Windows, run it in WSL.")
    try:
        yield
    except OttlaError as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:  # Nobody reads the output any more, which click passes over in silence.
        raise
    except OSError as error:
        raise click.ClickException(
            f"cannot use {error.filename or data_dir}: {error.strerror}. Mend that, or pass another --data-dir."
        ) from error


@click.group()
def cluster() -> None:
    """Run several brokers on this machine."""


@cluster.command()
@click.option(
    "--brokers", type=click.IntRange(1, MAX_BROKERS), metavar="N", help="How many.  [default: as last time, or 3]"
)
@_data_dir
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="The brokers listen on N, N+1, ...  [default: as last time, or 9092]",
)
@click.option("--override", "overrides", multiple=True, metavar="KEY=VALUE", help="A setting for every broker.")
@click.option("--detach", is_flag=True, help="Return once the cluster is ready, and leave it running.")
def up(brokers: int | None, data_dir: str, port: int | None, overrides: tuple[str, ...], detach: bool) -> None:
    """Start the cluster, and restart any broker that dies.

    It runs until Ctrl-C, SIGTERM or `ottla cluster down`. On a cluster that is running, it starts the brokers that
    are missing and returns. A folder made by `ottla serve` grows into a cluster, with its data.

    \b
    Examples:
      ottla cluster up
      ottla cluster up --brokers 5 --port 19092 --detach
      ottla cluster up --override num.partitions=6
    """
    with _without_traceback(data_dir):
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.launch import bring_up
        from ottla.cli.cluster.plan import Wishes

        bring_up(ClusterFolder(data_dir), Wishes(brokers, port, overrides), detach)


@cluster.command()
@_data_dir
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(data_dir: str, as_json: bool) -> None:
    """Show the brokers, and the partitions that lack replicas.

    It exits with 0 if the cluster is running, and with 3 if it is not.
    """
    with _without_traceback(data_dir):
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.report import as_json_text, as_text
        from ottla.cli.cluster.survey import survey

        found = survey(ClusterFolder(data_dir))
    click.echo(as_json_text(found) if as_json else as_text(found))
    if not found.running:
        sys.exit(NOT_RUNNING)


@cluster.command()
@_data_dir
def down(data_dir: str) -> None:
    """Stop every broker cleanly. The data stays."""
    with _without_traceback(data_dir):
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.launch import bring_down

        bring_down(ClusterFolder(data_dir))


@cluster.command(hidden=True)
@_data_dir
def supervise(data_dir: str) -> None:
    """What `up --detach` leaves running."""
    from ottla.cli.cluster.detached import supervise_detached
    from ottla.cli.cluster.folder import ClusterFolder

    supervise_detached(ClusterFolder(data_dir))

"""`ottla serve`."""

import gc
from pathlib import Path

import click

from ottla.cli.platforms import refuse_windows


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--data-dir", metavar="DIR", help="Where the data lives.  [default: ./ottla-data]")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free port.  [default: 9092]")
@click.option("--override", "overrides", multiple=True, metavar="KEY=VALUE", help="A setting that wins over the rest.")
@click.option(
    "--health-file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Touch this file each second while the broker serves.",
)
@click.option("--supervised", is_flag=True, hidden=True, help="Stop when standard input closes.")
def serve(
    file: Path | None,
    data_dir: str | None,
    port: int | None,
    overrides: tuple[str, ...],
    health_file: Path | None,
    supervised: bool,
) -> None:
    """Run one broker until Ctrl-C or SIGTERM.

    FILE is a Kafka server.properties. None is needed. Variables such as KAFKA_NUM_PARTITIONS win over FILE, and
    options win over both. The web console starts with it, on 127.0.0.1:9000.

    \b
    Examples:
      ottla serve
      ottla serve --port 19092 --override num.partitions=3
      ottla serve --override metrics.port=9404 --override console.enabled=false
      ottla serve config/server.properties
      KAFKA_CREATE_TOPICS=orders:6:1 ottla serve
    """
    refuse_windows()
    gc.disable()  # Imports make no garbage worth looking for, and the search is a fifteenth of the start.
    from ottla.cli.process import Extras, serve_until_stopped

    gc.freeze()
    gc.enable()
    serve_until_stopped(file, overrides, data_dir, port, Extras(health_file=health_file, is_supervised=supervised))

"""`ottla serve`."""

import sys
from pathlib import Path

import click

from ottla.errors import OttlaError


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--data-dir", metavar="DIR", help="Where the data lives.  [default: ./ottla-data]")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="0 takes any free port.  [default: 9092]")
@click.option("--override", "overrides", multiple=True, metavar="KEY=VALUE", help="A setting that wins over FILE's.")
@click.option("--supervised", is_flag=True, hidden=True, help="Stop when standard input closes.")
def serve(
    file: Path | None, data_dir: str | None, port: int | None, overrides: tuple[str, ...], supervised: bool
) -> None:
    """Run one broker until Ctrl-C or SIGTERM.

    FILE is a Kafka server.properties. None is needed.

    \b
    Examples:
      ottla serve
      ottla serve --port 19092 --override num.partitions=3
      ottla serve config/server.properties
    """
    if sys.platform == "win32":
        raise click.ClickException("the broker needs Linux or macOS. On Windows, run it in WSL.")
    from ottla.cli.process import serve_until_stopped

    try:
        serve_until_stopped(file, overrides, data_dir, port, supervised)
    except OttlaError as error:
        raise click.ClickException(str(error)) from error

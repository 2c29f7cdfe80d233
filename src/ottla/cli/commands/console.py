"""`ottla console`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ottla.cli.output import note, say
from ottla.cli.target import DEFAULT_SERVERS
from ottla.cli.values import DURATION

if TYPE_CHECKING:
    from ottla.console.config import ConsoleConfig

PASSWORD_VARIABLE = "OTTLA_CONSOLE_PASSWORD"

_MIN_INTERVAL_MS = 100


@click.command()
@click.option(
    "-b",
    "--bootstrap-server",
    "servers",
    multiple=True,
    envvar="OTTLA_BOOTSTRAP_SERVERS",
    show_envvar=True,
    metavar="[NAME=]HOST:PORT",
    help=f"A cluster's brokers, with commas. Repeat it for each cluster.  [default: {DEFAULT_SERVERS}]",
)
@click.option(
    "--command-config",
    "files",
    multiple=True,
    envvar="OTTLA_COMMAND_CONFIG",
    show_envvar=True,
    type=click.Path(readable=False),
    metavar="[NAME=]FILE",
    help="A cluster's client properties file.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs a password.")
@click.option("--port", type=click.IntRange(0, 65535), default=9000, show_default=True, help="0 takes any free one.")
@click.option("--password-file", type=click.Path(path_type=Path), metavar="FILE", help=f"Or set {PASSWORD_VARIABLE}.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name under which browsers reach the console.")
@click.option("--read-only", is_flag=True, help="Show everything, and change nothing.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the charts are kept.  [default: ~/.local/state/ottla/console]",
)
@click.option(
    "--interval", type=DURATION, default="2s", show_default=True, help="Between samples while a page is open."
)
@click.option("--zookeeper", multiple=True, metavar="[NAME=]CONNECT", help="For the metadata tree.")
@click.option("--metadata-db", multiple=True, metavar="[NAME=]FILE", help="The same for a cluster without ZooKeeper.")
@click.option(
    "--zookeeper-settings",
    multiple=True,
    metavar="[NAME=]FILE",
    help="A broker's file, for a ZooKeeper that needs a password or TLS.",
)
def console(
    servers: tuple[str, ...],
    files: tuple[str, ...],
    host: str,
    port: int,
    password_file: Path | None,
    allow_host: tuple[str, ...],
    read_only: bool,
    state_dir: Path | None,
    interval: int,
    zookeeper: tuple[str, ...],
    metadata_db: tuple[str, ...],
    zookeeper_settings: tuple[str, ...],
) -> None:
    """Serve the web console for one cluster or several, Apache Kafka's too.

    It acts with the credentials in each cluster's properties file, and runs until Ctrl-C.

    \b
    Examples:
      ottla console -b kafka1:9092
      ottla console -b test=kafka1:9092 -b live=kafka7:9093 --command-config live=live.properties --read-only
    """
    from ottla.cli.console_clusters import clusters_of
    from ottla.console.config import ConsoleConfig

    if interval < _MIN_INTERVAL_MS:
        raise click.BadParameter(f"it must be at least {_MIN_INTERVAL_MS}ms.", param_hint="--interval")
    state_home = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    config = ConsoleConfig(
        clusters_of(servers, files, zookeeper, metadata_db, zookeeper_settings),
        host,
        port,
        _password(password_file),
        read_only,
        str(state_dir or state_home / "ottla" / "console"),
        allow_host,
        interval,
        max(interval, ConsoleConfig(()).idle_interval_ms),
    )
    _run(config)


def _password(file: Path | None) -> str | None:
    from ottla.textfiles.lines import read_lines

    if file is None:
        return os.environ.get(PASSWORD_VARIABLE) or None
    lines = [line for line in read_lines(file, "a file with the password")[0] if line]
    if len(lines) != 1:
        raise click.UsageError(f"{file} must hold the password on one line, and nothing else.")
    return lines[0]


def _run(config: ConsoleConfig) -> None:
    import asyncio
    import logging
    import signal

    from ottla.console.server import serve

    def announce(address: str) -> None:
        say(f"The console is at {address}")
        note("Press Ctrl-C to stop it.")

    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        await serve(config, stop, announce)

    config.check()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("ottla.console").setLevel(logging.INFO)
    asyncio.run(run())

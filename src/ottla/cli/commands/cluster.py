"""`ottla cluster`: several brokers, on this machine under a supervisor or on others over ssh."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import click

from ottla.cli import cluster_health, cluster_moves
from ottla.cli.cluster import MAX_BROKERS
from ottla.cli.exits import Exit, Failure
from ottla.cli.output import json_option, print_json
from ottla.cli.platforms import refuse_windows
from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION

if TYPE_CHECKING:
    from ottla.cli.cluster.remote.fleet import Fleet

Command = TypeVar("Command", bound=Callable[..., None])

_data_dir = click.option(
    "--data-dir", default="./ottla-data", show_default=True, metavar="DIR", help="Where the cluster's data lives."
)


def _hosts_options(command: Command) -> Command:
    file = click.Path(dir_okay=False, path_type=Path)
    for option in (
        click.option("--remote-ottla", metavar="PATH", help="With --hosts: the command there.  [default: ottla]"),
        click.option("--ssh-config", type=file, metavar="FILE", help="With --hosts: in place of ~/.ssh/config."),
        click.option("--hosts", type=file, metavar="FILE", help="Act over ssh, on the brokers that FILE lists."),
    ):
        command = option(command)
    return command


class _Remote(NamedTuple):
    hosts: Path | None
    ssh_config: Path | None
    remote_ottla: str | None

    def fleet(self, data_dir: str, port: int | None = None, overrides: tuple[str, ...] = ()) -> "Fleet | None":
        """None for the cluster on this machine."""
        if self.hosts is None:
            if self.ssh_config or self.remote_ottla:
                raise click.UsageError("--ssh-config and --remote-ottla need --hosts.")
            return None
        from ottla.cli.cluster.remote.fleet import Fleet
        from ottla.cli.cluster.remote.hosts import read_hosts
        from ottla.cli.cluster.remote.ssh import Ssh

        machines = read_hosts(self.hosts)
        source = click.get_current_context().get_parameter_source("data_dir")
        if all(machine.file for machine in machines) and (port or source is not click.core.ParameterSource.DEFAULT):
            raise click.UsageError("--data-dir and --port are for hosts without a settings file, and each has one.")
        return Fleet(machines, Ssh(self.ssh_config, self.remote_ottla or "ottla"), data_dir, port, overrides)


@contextlib.contextmanager
def _naming_the_folder(data_dir: str) -> Iterator[None]:
    refuse_windows()
    try:
        yield
    except BrokenPipeError:  # It is not about the folder.
        raise
    except OSError as error:
        raise Failure(
            f"cannot use {error.filename or data_dir}: {error.strerror}. Mend that, or pass another --data-dir."
        ) from error


@click.group(commands=cluster_moves.COMMANDS)
def cluster() -> None:
    """Run several brokers, here or over ssh, and move their replicas."""


@cluster.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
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
@_hosts_options
def up(
    file: Path | None,
    brokers: int | None,
    data_dir: str,
    port: int | None,
    overrides: tuple[str, ...],
    detach: bool,
    hosts: Path | None,
    ssh_config: Path | None,
    remote_ottla: str | None,
) -> None:
    """Start the cluster, and restart any broker that dies.

    It runs until Ctrl-C, SIGTERM or `ottla cluster down`. On a cluster that is running, it starts the brokers that
    are missing and returns. A folder made by `ottla serve` grows into a cluster, with its data.

    FILE has settings for every broker, and is remembered. Passwords belong there: anyone can read a command line.

    One web console starts with it, on 127.0.0.1:9000. With metrics.port=N, the brokers' metrics are on N, N+1, ...

    With --hosts it starts a broker for each line of the file, `[user@]host[:port] [settings file]`, and returns.
    Nothing restarts those if they die.

    \b
    Examples:
      ottla cluster up
      ottla cluster up --brokers 5 --port 19092 --detach
      ottla cluster up --override num.partitions=6
      ottla cluster up secure.properties
      ottla cluster up --hosts hosts.txt --override zookeeper.connect=zk1:2181
    """
    if hosts and (brokers or file):
        given = "--brokers" if brokers else "FILE"
        raise click.UsageError(f"{given} does not go with --hosts, whose file has a line for each broker.")
    with _naming_the_folder(data_dir):
        if fleet := _Remote(hosts, ssh_config, remote_ottla).fleet(data_dir, port, overrides):
            fleet.up()
            return
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.launch import bring_up
        from ottla.cli.cluster.plan import Wishes

        bring_up(
            ClusterFolder(data_dir), Wishes(brokers, port, overrides, str(file.absolute()) if file else None), detach
        )


@cluster.command()
@_data_dir
@json_option
@connects
def status(target: Target, data_dir: str, as_json: bool) -> None:
    """Show the brokers, and the partitions that lack replicas.

    It looks at the cluster in --data-dir, unless an option or the environment names one by its address. It exits with
    3 if the cluster is not running, and with 5 if one that is named by its address has a problem.

    \b
    Examples:
      ottla cluster status
      ottla cluster status --data-dir /var/lib/ottla --json
      ottla cluster status -b kafka1:9092
    """
    if cluster_health.is_meant(target):
        cluster_health.show(target, as_json)
        return
    with _naming_the_folder(data_dir):
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.report import print_status
        from ottla.cli.cluster.survey import survey

        found = survey(ClusterFolder(data_dir))
    (print_json if as_json else print_status)(found)
    if not found.running:
        sys.exit(Exit.UNREACHABLE.value)


@cluster.command()
@_data_dir
@_hosts_options
def down(data_dir: str, hosts: Path | None, ssh_config: Path | None, remote_ottla: str | None) -> None:
    """Stop every broker cleanly. The data stays.

    \b
    Examples:
      ottla cluster down
      ottla cluster down --hosts hosts.txt
    """
    with _naming_the_folder(data_dir):
        if fleet := _Remote(hosts, ssh_config, remote_ottla).fleet(data_dir):
            fleet.down()
            return
        from ottla.cli.cluster.folder import ClusterFolder
        from ottla.cli.cluster.launch import bring_down

        bring_down(ClusterFolder(data_dir))


@cluster.command()
@_data_dir
@click.option(
    "--timeout",
    "timeout_ms",
    type=DURATION,
    default="10m",
    show_default=True,
    help="How long the replicas may take to get in sync, each time.",
)
@_hosts_options
def restart(
    data_dir: str, timeout_ms: int, hosts: Path | None, ssh_config: Path | None, remote_ottla: str | None
) -> None:
    """Restart the brokers one at a time, without an outage.

    It starts any that are stopped, and before each step waits until every replica is in sync. Each broker keeps the
    options that it was started with, and reads its settings file again.

    \b
    Examples:
      ottla cluster restart
      ottla cluster restart --hosts hosts.txt
    """
    with _naming_the_folder(data_dir):
        if fleet := _Remote(hosts, ssh_config, remote_ottla).fleet(data_dir):
            fleet.restart(timeout_ms / 1000)
            return
        from ottla.cli.cluster import launch
        from ottla.cli.cluster.folder import ClusterFolder

        launch.restart(ClusterFolder(data_dir), timeout_ms / 1000)


@cluster.command(hidden=True)
def agent() -> None:
    """What --hosts runs on each host."""
    from ottla.cli.cluster.remote.agent import answer_order

    answer_order()


@cluster.command(hidden=True)
@_data_dir
def supervise(data_dir: str) -> None:
    """What `up --detach` leaves running."""
    from ottla.cli.cluster.detached import supervise_detached
    from ottla.cli.cluster.folder import ClusterFolder

    supervise_detached(ClusterFolder(data_dir))

"""The cluster that a command talks to: the options that name it, and the way there."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from ottla.cli.values import DURATION

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin

T = TypeVar("T")

DEFAULT_SERVERS = "localhost:9092"
DEFAULT_TIMEOUT_MS = 15_000
_MAX_TIMEOUT_MS = 2**31 - 1


class Target(NamedTuple):
    servers: str | None = None
    config_file: str | None = None
    timeout_ms: int | None = None

    def options(self, **defaults: Any) -> dict[str, Any]:
        """The keywords for any client, as in `Consumer(**target.options(auto_offset_reset="earliest"))`.

        The command line wins over the properties file, and that over the `defaults`.
        """
        defaults = {"bootstrap_servers": DEFAULT_SERVERS, **_patience(DEFAULT_TIMEOUT_MS), **defaults}
        in_file = self._keys_in_file()
        options = {name: value for name, value in defaults.items() if name not in in_file}
        if self.config_file:
            options["config_file"] = self.config_file
        if self.servers:
            options["bootstrap_servers"] = self.servers
        return options if self.timeout_ms is None else options | _patience(self.timeout_ms)

    def run(self, work: Callable[[AsyncAdmin], Awaitable[T]]) -> T:
        """Runs `work` with an admin client. Where nothing listens, it fails at once. A signal cancels the work."""
        from ottla.cli.stopping import run_terminable
        from ottla.client.admin.asynchronous import AsyncAdmin

        async def connected() -> T:
            async with AsyncAdmin(**self.options()) as admin:
                await admin.ping()
                return await work(admin)

        return run_terminable(connected())

    def reach(self) -> None:
        """Fails at once where nothing listens. A producer or a consumer would wait for a broker to come."""
        self.run(lambda admin: admin.ping())

    def _keys_in_file(self) -> set[str]:
        if not self.config_file:
            return set()
        from pathlib import Path

        from ottla.textfiles.properties import read_properties

        return {entry.key.replace(".", "_") for entry in read_properties(Path(self.config_file), [])}


def _patience(timeout_ms: int) -> dict[str, int]:
    """Connecting gets a third, which leaves time to try another broker."""
    timeout_ms = min(max(timeout_ms, 3), _MAX_TIMEOUT_MS)
    return {"default_api_timeout_ms": timeout_ms, "socket_connection_setup_timeout_ms": timeout_ms // 3}


def not_empty(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    """A script's unset variable must not stand for the default, such as another cluster."""
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty. Give it a value, or leave it out.")
    return value


def connects(command: Callable[..., T]) -> Callable[..., T]:
    """Gives a command the options that name a cluster, and passes it their values as `target`."""

    @click.option(
        "-b",
        "--bootstrap-server",
        envvar="OTTLA_BOOTSTRAP_SERVERS",
        show_envvar=True,
        callback=not_empty,
        metavar="HOST:PORT",
        help=f"Brokers to ask, with commas.  [default: {DEFAULT_SERVERS}]",
    )
    @click.option(
        "--command-config",
        envvar="OTTLA_COMMAND_CONFIG",
        show_envvar=True,
        type=click.Path(readable=False),
        callback=not_empty,
        metavar="FILE",
        help="A client properties file.",
    )
    @click.option(
        "--api-timeout",
        envvar="OTTLA_API_TIMEOUT",
        show_envvar=True,
        type=DURATION,
        help=f"How long to wait for the cluster at each step.  [default: {DEFAULT_TIMEOUT_MS // 1000}s]",
    )
    @functools.wraps(command)
    def with_target(
        *arguments: Any, bootstrap_server: str | None, command_config: str | None, api_timeout: int | None, **rest: Any
    ) -> T:
        return command(*arguments, target=Target(bootstrap_server, command_config, api_timeout), **rest)

    return with_target

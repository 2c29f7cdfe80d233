"""The console that starts with a broker or a cluster: whether it does, where it listens, and as whom it acts."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ottla.broker.settings import Listener, Settings
from ottla.console.config import ClusterConfig, ConsoleConfig, ConsoleError, StoreConfig, console_url, is_loopback
from ottla.metadata.stores.sqlite import FILE_NAME
from ottla.protocol.ids import format_address
from ottla.textfiles.properties import read_properties

OFF_VARIABLE = "OTTLA_NO_CONSOLE"
PASSWORD_VARIABLE = "OTTLA_CONSOLE_PASSWORD"
STATE_FOLDER = "console"

Log = Callable[[str, str], None]


def wants_console(settings: Settings, by_default: bool = True) -> bool:
    if "console.enabled" in settings.given_keys:
        return settings.console_enabled
    return by_default and os.environ.get(OFF_VARIABLE, "") in ("", "0")


def check_console(settings: Settings) -> None:
    """Raises for a mistake in the console's settings, so that it shows before anything has started."""
    if not _password(settings) and not is_loopback(settings.console_host):
        raise ConsoleError(
            f"console.host={settings.console_host}: the console will not listen there without a password, since anyone "
            f"who reaches it could read and delete records. Set console.password or {PASSWORD_VARIABLE}, or remove "
            "console.host."
        )
    _client_options(settings, [settings.listeners])


@contextlib.contextmanager
def console_beside(
    settings: Settings, brokers: Sequence[Sequence[Listener]], home: str, log: Log
) -> Iterator[str | None]:
    """Gives the console's URL, or None having logged why there is none. `brokers` has each one's bound listeners."""
    if (options := _client_options(settings, brokers)) is None:
        level = "WARNING" if "console.enabled" in settings.given_keys else "INFO"
        log(level, "no console: on a cluster with TLS, logins or ACLs, it needs a console.client.config of its own")
        yield None
        return
    host = settings.console_host.strip("[]") or "0.0.0.0"
    try:
        port = _free_port(host, settings.console_port)
    except (OSError, UnicodeError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        cause = "the port is in use. Set console.port" if is_taken else f"{error}. Check console.host and console.port"
        log("WARNING", f"no console: it cannot listen on {format_address(host, settings.console_port)}: {cause}")
        yield None
        return
    config = ConsoleConfig(
        (ClusterConfig("local", options, _store(settings) if _is_open(settings) else None),),
        host,
        port,
        _password(settings),
        settings.console_read_only,
        os.path.join(os.path.abspath(home), STATE_FOLDER),
        settings.console_allowed_hosts,
    )
    url = console_url(host, port)
    from ottla.cli.companion import Companion

    with Companion("console", "ottla.cli.console_child", config, log):
        log("INFO", f"the console is at {url}")
        yield url


@contextlib.asynccontextmanager
async def console_beside_broker(settings: Settings, bound: Sequence[Listener]) -> AsyncIterator[None]:
    """The loop goes on while the console starts and stops."""

    def log(level: str, line: str) -> None:
        logging.getLogger("ottla").log(logging.getLevelNamesMapping()[level], "%s", line)

    running = contextlib.ExitStack()
    try:
        await asyncio.to_thread(running.enter_context, console_beside(settings, [bound], settings.log_dirs[0], log))
        yield
    finally:
        await asyncio.to_thread(running.close)


def _password(settings: Settings) -> str | None:
    return settings.console_password or os.environ.get(PASSWORD_VARIABLE) or None


def _is_open(settings: Settings) -> bool:
    """Whether any client may do anything. Only then may the console read the store, which knows no ACLs."""
    return not settings.authorizer_class_name and all(one.protocol == "PLAINTEXT" for one in settings.listeners)


def _client_options(settings: Settings, brokers: Sequence[Sequence[Listener]]) -> dict[str, Any] | None:
    """None if the console would need credentials, and has none. It never gets the broker's."""
    if settings.console_client_config is None:
        return {"bootstrap_servers": _bootstrap(settings, brokers, "PLAINTEXT")} if _is_open(settings) else None
    file = Path(settings.console_client_config).expanduser().absolute()
    given = {entry.key: entry.value.strip() for entry in read_properties(file, [])}
    if given.get("bootstrap.servers"):
        return {"config_file": str(file)}
    protocol = given.get("security.protocol", "PLAINTEXT").upper()
    if not (bootstrap := _bootstrap(settings, brokers, protocol)):
        raise ConsoleError(
            f"console.client.config: {file} is for {protocol}, and this broker has no such listener. "
            f"Set security.protocol={settings.listeners[0].protocol} in that file."
        )
    return {"config_file": str(file), "bootstrap_servers": bootstrap}


def _bootstrap(settings: Settings, brokers: Sequence[Sequence[Listener]], protocol: str) -> str:
    """Each broker's listener with that protocol, that between brokers for choice, as it is advertised."""
    advertised, addresses = {one.name: one for one in settings.advertised_listeners}, []
    for listeners in brokers:
        if fitting := [one for one in listeners if one.protocol == protocol]:
            bound = max(fitting, key=lambda one: one.name == settings.inter_broker_listener_name)
            shown = advertised.get(bound.name, bound)
            host = next((one.host for one in (shown, bound) if not one.is_wildcard), "localhost")
            addresses.append(format_address(host, shown.port or bound.port))
    return ",".join(addresses)


def _store(settings: Settings) -> StoreConfig | None:
    if settings.zookeeper_connect:
        is_protected = settings.zookeeper_digest_username or settings.zookeeper_ssl_client_enable
        return None if is_protected else StoreConfig(zookeeper_connect=settings.zookeeper_connect)
    paths = [settings.metadata_store_path, *(os.path.join(folder, FILE_NAME) for folder in settings.log_dirs)]
    return next((StoreConfig(sqlite_path=os.path.abspath(one)) for one in paths if one and os.path.exists(one)), None)


def _free_port(host: str, port: int) -> int:
    """Trying it here spares a process that could only fail, and tells the address without waiting for one."""
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])

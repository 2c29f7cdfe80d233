"""Listens, and runs the console until it is told to stop."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import Callable, Iterator

import uvicorn

from ottla.console.app import Console
from ottla.console.config import ConsoleConfig, ConsoleError, PortTaken, console_url

_GRACE_S = 1
_MAX_CONNECTIONS = 500
_MAX_HEAD_BYTES = 256 << 10  # A search's address has an offset for each partition.


def listen(config: ConsoleConfig) -> socket.socket:
    """Raises PortTaken, or another ConsoleError."""
    config.check()
    host = config.host.strip("[]")
    try:
        return socket.create_server((host, config.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        start = f"the console cannot listen on {config.host}:{config.port}"
        if error.errno == errno.EADDRINUSE:
            raise PortTaken(f"{start}: the port is in use. Stop what holds it, or choose another port.") from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "that name is not known"
        raise ConsoleError(f"{start}: {cause}. Choose an address of this machine, and a port above 1023.") from None


async def serve(config: ConsoleConfig, stop: asyncio.Event, on_ready: Callable[[str], None] = lambda _: None) -> None:
    """Runs until `stop` is set, and then saves the history. `on_ready` gets the console's URL.

    It handles no signals, and waits for no cluster. Raises as `listen` does, or InvalidUse for a client's option.
    """
    with listen(config) as listener:
        console = Console(config)
        options = uvicorn.Config(
            console.app,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            http="h11",
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
            ws="none",
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_S,
        )
        server = _Server(options)
        async with console.running():
            serving = asyncio.create_task(server.serve([listener]))
            serving.add_done_callback(lambda _: stop.set())
            try:
                on_ready(console_url(*listener.getsockname()[:2]))
                await stop.wait()
            finally:
                server.should_exit = True
                await serving


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

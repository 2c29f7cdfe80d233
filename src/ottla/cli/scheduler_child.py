"""The scheduler as a broker's companion process."""

import asyncio
import os
import signal
from typing import Any

import msgspec

from ottla.cli.companion import run_companion
from ottla.host import system_host
from ottla.host.network import ProtocolFactory, SystemNetwork

_LOOK_INTERVAL_MS = 30_000  # The broker signals when there is something to see.


class Orders(msgspec.Struct):
    options: dict[str, Any]
    advertised: tuple[str, int]
    local: tuple[str, int]
    session_timeouts_ms: tuple[int, int]  # The least and the most that the broker allows.
    creates_targets: bool
    scratch_folder: str


class _ShortCut(SystemNetwork):
    """Reaches its own broker directly. In a container, the advertised port may exist only outside."""

    def __init__(self, orders: Orders) -> None:
        self._routes = {orders.advertised: orders.local}

    async def connect(self, host: str, port: int, factory: ProtocolFactory) -> None:
        await super().connect(*self._routes.get((host, port), (host, port)), factory)


async def _schedule(orders: Orders, stop: asyncio.Event) -> None:
    os.environ.setdefault("SQLITE_TMPDIR", orders.scratch_folder)  # SQLite reads it as it is loaded.
    from ottla.apps.delays.scheduler import SESSION_TIMEOUT_MS, Scheduler

    least_ms, most_ms = orders.session_timeouts_ms
    scheduler = Scheduler(
        orders.options,
        session_timeout_ms=min(max(SESSION_TIMEOUT_MS, least_ms), most_ms),
        look_interval_ms=_LOOK_INTERVAL_MS,
        creates_targets=orders.creates_targets,
        host=msgspec.structs.replace(system_host(), network=_ShortCut(orders)),
    )
    asyncio.get_running_loop().add_signal_handler(signal.SIGURG, scheduler.look_again)
    await scheduler.run(stop)


if __name__ == "__main__":
    run_companion(Orders, _schedule)

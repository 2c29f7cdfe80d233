"""Tells whatever runs a broker that it serves: systemd by a message, and a container's health check by a file."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from ottla.broker.services import Services
from ottla.errors import OttlaError

_TOUCH_INTERVAL_MS = 1000


def tell_systemd(state: str) -> None:
    """For a unit with `Type=notify`; see sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)


@contextlib.asynccontextmanager
async def showing_health(broker: Services, file: Path) -> AsyncIterator[None]:
    """The file is fresh while the loop turns and the broker is not fenced. Checking it takes no port or password."""
    is_ending = False

    async def keep_touching() -> None:
        while True:
            await broker.host.clock.sleep(_TOUCH_INTERVAL_MS)
            if broker.image.is_active(broker.settings.broker_id):
                with contextlib.suppress(OSError):
                    await broker.host.workers.run(touch)

    def touch() -> None:
        if not is_ending:
            file.touch()

    try:
        touch()
    except OSError as error:
        raise OttlaError(f"cannot write {file}: {error.strerror}. Pass another --health-file.") from None
    touching = broker.tasks.spawn(keep_touching())
    try:
        yield
    finally:
        is_ending = True
        touching.cancel()
        await asyncio.wait([touching])
        with contextlib.suppress(OSError):
            os.utime(file, (0, 0))  # Not removed: it may be a file that was named by mistake.

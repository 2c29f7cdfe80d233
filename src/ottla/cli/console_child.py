"""The console as a companion of a broker or a supervisor. As a program, this module is that process."""

import asyncio
import contextlib
import logging
import os

from ottla.cli.companion import run_companion
from ottla.console.config import ConsoleConfig, ConsoleError
from ottla.errors import OttlaError

_NICENESS = 10


async def _serve(config: ConsoleConfig, stop: asyncio.Event) -> None:
    from ottla.console.server import serve

    try:
        await serve(config, stop)
    except OttlaError as error:  # Another try would end the same way.
        logging.log(logging.WARNING if isinstance(error, ConsoleError) else logging.ERROR, "%s", error)


if __name__ == "__main__":
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)  # Before the web server's imports, which are most of the work.
    run_companion(ConsoleConfig, _serve)

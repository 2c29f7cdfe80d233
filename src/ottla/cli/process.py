"""A broker as a process: its log, limits, event loop and signals."""

import asyncio
import contextlib
import gc
import logging
import os.path
import resource
import signal
from collections.abc import Sequence
from pathlib import Path

from ottla.broker.broker import run_broker
from ottla.broker.settings import Settings, load_settings
from ottla.cli.cluster.member import refuse_cluster_folder, when_parent_ends
from ottla.cli.version import version_line
from ottla.host import system_host
from ottla.host.loop import fastest_loop

logger = logging.getLogger("ottla")


def serve_until_stopped(
    file: Path | None, overrides: Sequence[str], data_dir: str | None, port: int | None, supervised: bool
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    settings, warnings = load_settings(file, overrides=overrides, data_dir=data_dir, port=port)
    for warning in warnings:
        logger.warning("%s", warning)
    refuse_cluster_folder(settings)
    _raise_open_file_limit()
    with asyncio.Runner(loop_factory=fastest_loop) as runner:
        runner.run(_serve(settings, supervised))


async def _serve(settings: Settings, supervised: bool) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    if supervised:
        when_parent_ends(stop.set)
    host = system_host()
    with contextlib.closing(host.workers):
        async with run_broker(settings, host) as broker:
            gc.freeze()  # What start-up made lives for good, and collections need not walk it.
            folders = ", ".join(map(os.path.abspath, settings.log_dirs))
            addresses = ", ".join(broker.addresses)
            logger.info("%s: broker %d ready on %s, data in %s", version_line(), settings.broker_id, addresses, folders)
            endings = [asyncio.ensure_future(stop.wait()), asyncio.ensure_future(broker.wait_for_failure())]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            logger.info("stopping")
    logger.info("stopped cleanly")


def _raise_open_file_limit() -> None:
    """Every connection is a descriptor, and a shell's soft limit can be as low as 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 10_240):  # macOS refuses its own hard limit.
        with contextlib.suppress(ValueError, OSError):
            if wanted > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return

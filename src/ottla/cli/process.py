"""A broker as a process: its log, limits, event loop and signals, and what runs beside it."""

import asyncio
import contextlib
import gc
import logging
import os
import resource
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ottla.broker.broker import Broker, run_broker
from ottla.broker.generated_id import with_broker_id
from ottla.broker.settings import Settings, load_settings
from ottla.broker.settings.environment import read_environment
from ottla.broker.startup_topics import create_possible, keep_creating, read_startup_topics
from ottla.cli.cluster.member import refuse_cluster_folder, when_parent_ends
from ottla.cli.health import showing_health, tell_systemd
from ottla.cli.log_format import reformat_log
from ottla.cli.own_console import check_console, console_beside_broker, wants_console
from ottla.cli.scheduling import scheduling
from ottla.cli.services import log_to
from ottla.cli.stopping import stop_on_signal
from ottla.cli.version import version_line
from ottla.host import system_host
from ottla.host.heap import map_large_buffers
from ottla.host.loop import fastest_loop
from ottla.metadata.topics import TopicPlan

logger = logging.getLogger("ottla")

_ENOUGH_OPEN_FILES = 1024  # For any number of partitions.


class Extras(NamedTuple):
    """What the process does besides serving."""

    topics: Sequence[TopicPlan] = ()
    health_file: Path | None = None
    is_supervised: bool = False
    on_ready: Callable[[], None] = lambda: None
    has_console_by_default: bool = False


def serve_until_stopped(
    file: Path | None, overrides: Sequence[str], data_dir: str | None, port: int | None, extras: Extras
) -> None:
    """`ottla serve`, which alone takes settings from the environment."""
    log_to(logging.StreamHandler())
    loaded = load_settings(file, environ=os.environ, overrides=overrides, data_dir=data_dir, port=port)
    topics = read_startup_topics(os.environ)
    reformat_log(loaded[0].log_format)
    if variables := read_environment(os.environ):
        logger.info("read from the environment: %s", ", ".join(entry.origin for entry in variables))
    serve(prepared(*loaded), extras._replace(topics=topics, has_console_by_default=True))


def prepared(settings: Settings, warnings: Sequence[str]) -> Settings:
    """With the broker's id, which may have to be generated."""
    reformat_log(settings.log_format)
    for warning in warnings:
        logger.warning("%s", warning)
    refuse_cluster_folder(settings)
    _raise_open_file_limit()
    return asyncio.run(_identified(settings))


async def _identified(settings: Settings) -> Settings:
    host = system_host()
    with contextlib.closing(host.workers):
        return await with_broker_id(settings, host)


def serve(settings: Settings, extras: Extras) -> None:
    reformat_log(settings.log_format, broker=settings.broker_id)
    if wants_console(settings, extras.has_console_by_default):
        check_console(settings)
    map_large_buffers()
    with asyncio.Runner(loop_factory=fastest_loop) as runner:
        runner.run(_serve(settings, extras))


async def _serve(settings: Settings, extras: Extras) -> None:
    stop = stop_on_signal()
    if extras.is_supervised:
        when_parent_ends(stop.set)
    host = system_host()
    gc.disable()  # What start-up makes lives for good. With thousands of logs, walking it took a tenth of the time.
    with contextlib.closing(host.workers):
        async with run_broker(settings, host) as broker, contextlib.AsyncExitStack() as companions:
            gc.freeze()
            gc.enable()
            await _start_companions(broker, extras, companions)
            folders = ", ".join(map(os.path.abspath, settings.log_dirs))
            addresses = ", ".join(broker.addresses)
            logger.info("%s: broker %d ready on %s, data in %s", version_line(), settings.broker_id, addresses, folders)
            tell_systemd("READY=1")
            if broker.monitor is not None:
                logger.info("metrics are at %s", broker.monitor.url)
            extras.on_ready()
            if wants_console(settings, extras.has_console_by_default):
                await companions.enter_async_context(console_beside_broker(settings, broker.listeners.bound))
            endings = [asyncio.ensure_future(stop.wait()), asyncio.ensure_future(broker.wait_for_failure())]
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            logger.info("stopping")
            tell_systemd("STOPPING=1")
    logger.info("stopped cleanly")


async def _start_companions(broker: Broker, extras: Extras, companions: contextlib.AsyncExitStack) -> None:
    """Whatever is put on `companions` starts once the broker serves, and ends before it stops."""
    services = broker.services
    if waiting := await create_possible(services, extras.topics):
        companions.callback(services.tasks.spawn(keep_creating(services, waiting)).cancel)
    if services.settings.delay_scheduler_enable:
        await companions.enter_async_context(scheduling(broker))
    if extras.health_file is not None:
        await companions.enter_async_context(showing_health(services, extras.health_file))


def _raise_open_file_limit() -> None:
    """Every connection is a descriptor, and a shell's soft limit can be as low as 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 10_240):  # macOS refuses its own hard limit.
        with contextlib.suppress(ValueError, OSError):
            if wanted > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
                break
    if 0 <= soft < _ENOUGH_OPEN_FILES:
        message = "only %d files may be open, too few for hundreds of partitions. Raise `ulimit -Hn` to %d or more."
        logger.warning(message, soft, _ENOUGH_OPEN_FILES)

"""Runs the scheduler of delayed records beside a broker, for as long as the cluster has a delayed topic."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from ottla.broker.broker import Broker
from ottla.errors import OttlaError
from ottla.protocol.delayed import is_delayed_topic

if TYPE_CHECKING:
    from ottla.cli.companion import Companion

logger = logging.getLogger("ottla")

_CALM_MS = 100  # Between two looks at the topics, however often the metadata changes.


@contextlib.asynccontextmanager
async def scheduling(broker: Broker) -> AsyncIterator[None]:
    watching = broker.services.tasks.spawn(_keep_watch(broker))
    try:
        yield
    finally:
        watching.cancel()
        await asyncio.wait([watching])


async def _keep_watch(broker: Broker) -> None:
    services, has_news = broker.services, asyncio.Event()
    services.view.on_new_image.append(has_news)
    known: list[str] = []
    child: Companion | None = None
    async with contextlib.AsyncExitStack() as running:
        while True:
            has_news.clear()
            await services.view.until_applied()
            topics = list(filter(is_delayed_topic, services.image.topics))
            if known and not topics:
                await running.aclose()
            elif topics and not known:
                if (child := _companion(broker)) is None:
                    return
                await running.enter_async_context(child)
            elif topics != known and child and (pid := child.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGURG)  # Until it listens for that, it ignores it and has yet to look.
            known = topics
            await has_news.wait()
            await services.host.clock.sleep(_CALM_MS)


def _companion(broker: Broker) -> "Companion | None":
    from ottla.cli.companion import Companion
    from ottla.cli.own_client import advertised_address, client_options, local_address

    settings, bound = broker.services.settings, broker.listeners.bound
    try:
        options = client_options(settings, bound)
    except OttlaError as error:
        logger.error("delayed records wait, unless you run `ottla scheduler`: %s", error)
        return None
    orders = {
        "options": options,
        "advertised": advertised_address(settings, bound),
        "local": local_address(settings, bound),
        "session_timeouts_ms": (settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms),
        "creates_targets": not settings.authorizer_class_name,  # A writer may have no right to create the topic.
        "scratch_folder": os.path.abspath(settings.log_dirs[0]),
    }
    logger.info("starting the scheduler of delayed records")
    return Companion("scheduler", "ottla.cli.scheduler_child", orders)

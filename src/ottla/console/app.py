"""The web application: joins the routes, the guard and the watches."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ottla.console.config import ConsoleConfig
from ottla.console.failures import failure_of
from ottla.console.guard import Doorkeeper, Guard
from ottla.console.watch import Watch
from ottla.errors import OttlaError


class Console:
    """Made inside the event loop. A handler finds it as `request.app.state.console`."""

    def __init__(self, config: ConsoleConfig) -> None:
        self.config = config
        self.watches = {cluster.name: Watch(cluster, config) for cluster in config.clusters}
        self.is_stopping = False
        self._door = Doorkeeper(config.password)
        routed = Starlette(routes=[Route("/", self._home)])
        routed.state.console = self
        self.app = Guard(routed, config, self._door, self._refuse)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(watch.run()) for watch in self.watches.values()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _home(self, request: Request) -> Response:
        try:
            health = {name: (await watch.look()).health for name, watch in self.watches.items()}
        except OttlaError as error:
            return self._refuse(request, error)
        return Response(msgspec.json.encode(health), media_type="application/json")

    def _refuse(self, request: Request, error: OttlaError) -> Response:
        failure = failure_of(error)
        return Response(msgspec.json.encode({"error": failure}), failure.status, media_type="application/json")

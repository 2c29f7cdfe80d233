"""The web application: joins the routes, the guard, the watches and the pages."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import parse_qs, urlencode

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ottla.console.arguments import read_arguments, read_body, read_json
from ottla.console.attachment import Attachment
from ottla.console.config import ConsoleConfig
from ottla.console.exporter import scrape
from ottla.console.failures import Failure, Refusal, failure_of
from ottla.console.guard import Doorkeeper, Guard
from ottla.console.pages import Pages
from ottla.console.patience import patience
from ottla.console.routes import ACTIONS, DOWNLOADS, PAGES, Handler, Page
from ottla.console.views.clusters import cluster_rows
from ottla.console.views.downloads import Download
from ottla.console.watch import Watch
from ottla.errors import OttlaError

logger = logging.getLogger("ottla.console")

_MAX_AT_ONCE = 32  # Requests that are being worked on. Each may hold a consumer and its buffers.
_SETTLE_S = 2
_MAX_LOGIN_BYTES = 16 << 10


class Console:
    """Made inside the event loop. A handler finds it as `request.app.state.console`."""

    def __init__(self, config: ConsoleConfig) -> None:
        self.config = config
        self.watches = {cluster.name: Watch(cluster, config) for cluster in config.clusters}
        self._door = Doorkeeper(config.password)
        self._pages = Pages(config, self.watches)
        self._busy = 0
        self._downloads: set[Attachment] = set()
        routed = Starlette(routes=self._routes(), exception_handlers={HTTPException: self._unrouted})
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

    def _routes(self) -> list[BaseRoute]:
        def route(path: str, work: Callable[..., Awaitable[Response]], *given: Any, method: str = "GET") -> Route:
            return Route(path, functools.partial(self._answer, functools.partial(work, *given)), methods=[method])

        page_root, api_root = "/clusters/{cluster}", "/api/clusters/{cluster}"
        return [
            route("/", self._home),
            route("/api/clusters", self._clusters),
            route("/metrics", scrape, self.watches),
            route("/login", self._login_page),
            route("/login", self._login, method="POST"),
            route("/api/logout", self._logout, method="POST"),
            *(route(page_root + page.path, self._page, page) for page in PAGES),
            *(route(api_root + page.path, self._view, page.view) for page in PAGES),
            *(route(api_root + path, self._act, action, method="POST") for path, action in ACTIONS.items()),
            *(route(api_root + path, self._download, view) for path, view in DOWNLOADS.items()),
            Mount("/static", StaticFiles(packages=[("ottla.console", "static")])),
        ]

    async def _answer(self, work: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
        if self._busy + len(self._downloads) >= _MAX_AT_ONCE:
            return self._refuse(request, Refusal("The console has too much to do. Try again in a moment.", "busy"))
        self._busy += 1
        try:
            return await work(request)
        except OttlaError as error:
            return self._refuse(request, error)
        except Exception:
            logger.exception("cannot answer %s %r", request.method, request.scope["path"])
            return self._refuse(request, Refusal("Its log has the details. Please report them.", "internal"))
        finally:
            self._busy -= 1

    def _watch(self, request: Request) -> Watch:
        if watch := self.watches.get(name := request.path_params["cluster"]):
            return watch
        raise Refusal(f"There is no cluster {name!r} here. There is: {', '.join(self.watches)}.", "not-found")

    async def _ask(self, view: Handler, watch: Watch, query: Any) -> Any:
        async with patience():
            await watch.look()
            return await view(watch, query)

    async def _page(self, page: Page, request: Request) -> Response:
        watch, query = self._watch(request), read_arguments(page.view, request)
        try:
            view = await self._ask(page.view, watch, query)
        except OttlaError as error:
            return self._pages.failed_page(request, page, query, failure_of(error))
        return self._pages.page(request, page, query, view)

    async def _view(self, view: Handler, request: Request) -> Response:
        watch = self._watch(request)
        response = _json(await self._ask(view, watch, read_arguments(view, request)))
        if watch.failure and watch.sample:
            response.headers["X-Ottla-Stale-Since"] = str(watch.sample.taken_ms)
        return response

    async def _act(self, action: Handler, request: Request) -> Response:
        if self.config.read_only:
            raise Refusal("This console was started read-only, so it changes nothing.", "read-only")
        watch, change = self._watch(request), read_arguments(action, request, await read_json(request))
        await (watch.recent() if watch.failure else watch.look())
        try:
            outcome = await action(watch, change)
        finally:
            watch.readings.forget()
        logger.info("%s, from %s: %r", watch.name, request.client.host if request.client else "?", outcome.message)
        with contextlib.suppress(TimeoutError):  # So that the next page shows what was done.
            await asyncio.wait_for(watch.recent(), _SETTLE_S)
        return _json(outcome)

    async def _download(self, view: Handler, request: Request) -> Response:
        download: Download = await self._ask(view, self._watch(request), read_arguments(view, request))
        first = await anext(download.chunks)  # A denial shows here, while the status can still say so.
        return Attachment(download, first, self._downloads)

    async def _home(self, request: Request) -> Response:
        if len(self.watches) == 1:
            return RedirectResponse(f"/clusters/{next(iter(self.watches))}")
        return self._pages.plain(request, "clusters", view=await cluster_rows(self.watches), refresh_s=5)

    async def _clusters(self, _: Request) -> Response:
        return _json(await cluster_rows(self.watches))

    async def _login_page(self, request: Request) -> Response:
        return self._pages.plain(request, "login") if self.config.password else RedirectResponse("/")

    async def _login(self, request: Request) -> Response:
        form = parse_qs((await read_body(request, _MAX_LOGIN_BYTES)).decode("latin-1"))
        goal = request.query_params.get("next", "")
        response = RedirectResponse(goal if goal.startswith("/clusters/") else "/", 303)  # Never to another site.
        if self._door.sign_in(request, form.get("password", [""])[0], response):
            return response
        return self._pages.plain(request, "login", 401, error="That is not the password.")

    async def _logout(self, request: Request) -> Response:
        self._door.sign_out(request, response := _json({"message": "Signed out."}))
        return response

    async def _unrouted(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code == 405:
            advice = "Changes are made with POST, and everything else with GET."
            return self._refuse(request, Refusal(f"This address takes no {request.method}. {advice}", "wrong-method"))
        return self._refuse(request, Refusal("There is nothing at this address. Check its spelling.", "not-found"))

    def _refuse(self, request: Request, error: OttlaError) -> Response:
        failure, path = failure_of(error), request.scope["path"]
        is_page = path in ("/", "/login") or path.startswith("/clusters/") or _wants_page(request)
        if failure.code == "unauthenticated" and is_page and not path.startswith("/api/"):
            goal = f"{path}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
            return RedirectResponse(f"/login?{urlencode({'next': goal})}", 303)
        return self._pages.failure(request, failure) if is_page else _failure_json(failure)


def _wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _failure_json(failure: Failure) -> Response:
    response = _json({"error": failure}, failure.status)
    if failure.code == "unauthenticated":
        response.headers["WWW-Authenticate"] = 'Bearer realm="Ottla"'  # Basic works too, but makes browsers prompt.
    return response


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")

"""Renders the templates. Everything that they print is escaped, and none of them marks anything as safe."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

import ottla
from ottla.console import charts, formatting
from ottla.console.config import ConsoleConfig
from ottla.console.failures import Failure
from ottla.console.routes import Page
from ottla.console.views.clusters import state_of
from ottla.console.watch import Watch

# These keep their form on the page when what was typed into it is refused.
_WITH_FORMS = ("records", "reset", "truncation", "plan")


class Pages:
    def __init__(self, config: ConsoleConfig, watches: Mapping[str, Watch]) -> None:
        self._watches = watches
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("ottla.console"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= formatting.FILTERS
        self._templates.globals |= {
            "version": ottla.__version__,
            "read_only": config.read_only,
            "has_password": bool(config.password),
            "watches": watches,
            "state_of": state_of,
            "plot": charts.plot,
            "url": url,
            "now_ms": lambda: time.time_ns() // 1_000_000,
            "zone": lambda: time.strftime("%Z"),
        }

    def page(self, request: Request, page: Page, query: Any, view: Any) -> Response:
        return self.plain(request, page.template, query=query, view=view, refresh_s=page.refresh_s)

    def failed_page(self, request: Request, page: Page, query: Any, failure: Failure) -> Response:
        if page.template in _WITH_FORMS and failure.code == "invalid":
            return self.plain(request, page.template, failure.status, query=query, view=None, error=failure.message)
        return self.failure(request, failure)

    def failure(self, request: Request, failure: Failure) -> Response:
        """One that may pass keeps trying. Whoever has not been let in learns nothing, not even the clusters' names."""
        is_outsider = "app" not in request.scope or request.scope["path"] == "/login"
        refresh_s = 3 if failure.code in ("unavailable", "busy") and not is_outsider else 0
        template = "refused" if is_outsider else "failure"
        return self.plain(request, template, failure.status, failure=failure, refresh_s=refresh_s)

    def plain(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        parts = request.scope["path"].split("/")
        watch = self._watches.get(parts[2]) if parts[1:2] == ["clusters"] and len(parts) > 2 else None
        here, given = quote(request.scope["path"]), dict(request.query_params)
        context = {
            "template": template,
            "watch": watch,
            "section": parts[3] if watch and len(parts) > 3 else "",
            "root": f"/clusters/{watch.name}" if watch else "",
            "api": f"/api/clusters/{watch.name}" if watch else "",
            "given": given,
            "link": lambda path=here, **changes: url(path, **given | changes),
            "refresh_s": 0,
            "error": None,
        }
        return HTMLResponse(self._templates.get_template(f"{template}.html").render(context | values), status)


def url(path: str, /, **query: object) -> str:
    """Leaves out what is None or empty."""
    texts = {name: value if isinstance(value, str) else msgspec.json.encode(value) for name, value in query.items()}
    kept = {name: text for name, text in texts.items() if query[name] is not None and text}
    return f"{path}?{urlencode(kept, safe=':,/')}" if kept else path

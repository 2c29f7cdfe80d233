"""Who gets in: the checks of host, origin and password that come before every page, and the headers that come after."""

import base64
import hmac
import ipaddress
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ottla.console.config import ConsoleConfig, is_loopback
from ottla.console.failures import Refusal

CSRF_HEADER = "X-Ottla-Console"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
SESSION_S = 12 * 3600

_MAX_SESSIONS = 1000
_MAX_GUESSES, _GUESS_WINDOW_S = 10, 60
_MAX_GUESSERS = 1000


class Doorkeeper:
    """Knows the password, and who has given it."""

    def __init__(self, password: str | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._password = password.encode(errors="replace") if password else None
        self._clock = clock
        self._sessions: dict[str, float] = {}  # With when each ends.
        self._guesses: dict[str, deque[float]] = {}  # By address.

    def admits(self, request: Request) -> bool:
        if self._password is None or self._sessions.get(_token(request), float("-inf")) > self._clock():
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                return self._is_right(request, base64.b64decode(given).partition(b":")[2])
            except ValueError:
                return False
        return scheme.lower() == "bearer" and self._is_right(request, given.encode("latin-1"))

    def sign_in(self, request: Request, password: str, response: Response) -> bool:
        if not self._is_right(request, password.encode()):
            return False
        if len(self._sessions) >= _MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        self._sessions[token := secrets.token_urlsafe(32)] = self._clock() + SESSION_S
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(_cookie_name(request), token, SESSION_S, httponly=True, samesite="lax", secure=is_secure)
        return True

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.pop(_token(request), None)
        response.delete_cookie(_cookie_name(request))

    def _is_right(self, request: Request, given: bytes) -> bool:
        address, now_s = request.client.host if request.client else "", self._clock()
        wrong = self._guesses.get(address, deque(maxlen=_MAX_GUESSES))
        if len(wrong) == _MAX_GUESSES and now_s - wrong[0] < _GUESS_WINDOW_S:
            raise Refusal("There have been too many wrong passwords. Try again in a minute.", "busy")
        if self._password is not None and hmac.compare_digest(given, self._password):
            return True
        wrong.append(now_s)
        self._guesses[address] = wrong
        if len(self._guesses) > _MAX_GUESSERS:
            del self._guesses[next(iter(self._guesses))]
        return False


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between ports."""
    return f"ottla_session_{request.scope['server'][1]}"


def _token(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


class Guard:
    """ASGI middleware. `refuse` renders a refusal."""

    def __init__(
        self, app: ASGIApp, config: ConsoleConfig, door: Doorkeeper, refuse: Callable[[Request, Refusal], Response]
    ) -> None:
        self._app, self._door, self._refuse = app, door, refuse
        self._proxies = {_host_name(name) for name in config.allowed_hosts}
        own = () if is_loopback(config.host) else (config.host, socket.gethostname())
        self._names = {"localhost", *self._proxies, *map(_host_name, own)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if scope["path"].startswith("/static/"):
                    headers["Cache-Control"] = "no-cache"  # Kept, and checked by its ETag.
            await send(message)

        request, app = Request(scope), self._app
        try:
            self._check(request)
        except Refusal as refusal:
            app = self._refuse(request, refusal)
        return await app(scope, receive, send_with_headers)

    def _check(self, request: Request) -> None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        # A hostile page can point a name of its own at this machine (DNS rebinding), but not an address.
        if (name := _host_name(host)) not in self._names and not _is_address(name):
            raise Refusal(
                f"This console does not answer to the name {name[:100]!r}. If that is its name, allow it with "
                "--allow-host.",
                "unknown-host",
            )
        if request.method not in ("GET", "HEAD"):
            self._check_origin(request, host, is_form=path == "/login")
        if path != "/login" and not path.startswith("/static/") and not self._door.admits(request):
            raise Refusal("This console needs its password, as in `curl -u :PASSWORD`.", "unauthenticated")

    def _check_origin(self, request: Request, host: str, is_form: bool) -> None:
        """Another site's page cannot add a header without a preflight request, and none is ever granted."""
        origin = request.headers.get("origin", f"//{host}").partition("//")[2]
        is_own = origin.lower() == host.lower() or _host_name(origin) in self._proxies
        if not is_own or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise Refusal("Another site's page cannot make changes here. Use the console's own.", "cross-site")
        if not is_form and CSRF_HEADER not in request.headers:
            raise Refusal(f"A change needs the header `{CSRF_HEADER}: 1`, which no other site can send.", "cross-site")


def _host_name(host: str) -> str:
    """Without the port."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True

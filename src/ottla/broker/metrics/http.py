"""Just enough HTTP for scrapes and probes: one GET on each connection, with a bound on what any client can cost."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple, cast

from ottla.host import Clock, Timer
from ottla.host.tasks import Tasks

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
MAX_HEAD_BYTES = 8192
DEADLINE_MS = 30_000  # For a whole exchange, however slowly the client writes or reads.

_REQUEST_LINE = re.compile(rb"([A-Z]+) (/[^ ?]*)[^ ]* HTTP/1\.[01]\r?")


class Page(NamedTuple):
    status: HTTPStatus
    body: Sequence[bytes]
    content_type: str = "text/plain; charset=utf-8"


def plain(status: HTTPStatus, text: str) -> Page:
    return Page(status, [f"{text}\n".encode()])


class Site:
    def __init__(self, clock: Clock, tasks: Tasks, pages: Mapping[str, Callable[[], Awaitable[Page]]]) -> None:
        self.clock, self.tasks, self._pages = clock, tasks, pages
        self.visits: dict[_Visit, None] = {}  # The oldest first.

    def connect(self) -> asyncio.Protocol:
        return _Visit(self)

    def admit(self, visit: "_Visit") -> None:
        """A newcomer displaces another, so that idle connections cannot keep a probe out. Silent ones go first."""
        if len(self.visits) >= MAX_CONNECTIONS:
            min(self.visits, key=lambda one: one.has_asked).abort()
        self.visits[visit] = None

    def close(self) -> None:
        for visit in list(self.visits):
            visit.abort()

    async def page_for(self, head: bytes) -> Page:
        if len(head) > MAX_HEAD_BYTES:
            return plain(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "The request is too long.")
        if (asked := _REQUEST_LINE.fullmatch(head.partition(b"\n")[0])) is None:
            return plain(HTTPStatus.BAD_REQUEST, "This port speaks plain HTTP, for metrics. Clients use another.")
        if asked[1] not in (b"GET", b"HEAD"):
            return plain(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.")
        if (page := self._pages.get(asked[2].decode("latin-1"))) is None:
            return plain(HTTPStatus.NOT_FOUND, f"There is no such page. Try {', '.join(self._pages)}.")
        try:
            return await page()
        except Exception:  # A task's failure would stop the broker.
            logger.exception("cannot answer a request on the metrics port")
            return plain(HTTPStatus.INTERNAL_SERVER_ERROR, "See the broker's log.")


class _Visit(asyncio.Protocol):
    _transport: asyncio.Transport
    _deadline: Timer

    def __init__(self, site: Site) -> None:
        self._site = site
        self._head = b""
        self._answering: asyncio.Task[None] | None = None

    @property
    def has_asked(self) -> bool:
        return self._answering is not None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._deadline = self._site.clock.call_later(DEADLINE_MS, self.abort)
        self._site.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._site.visits.pop(self, None)
        self._deadline.cancel()
        if self._answering is not None:
            self._answering.cancel()

    def abort(self) -> None:
        self.connection_lost(None)
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if self.has_asked or self not in self._site.visits:
            return
        head = self._head = (self._head + data)[: MAX_HEAD_BYTES + 1]
        is_whole = b"\n\r\n" in head or b"\n\n" in head
        if is_whole or len(head) > MAX_HEAD_BYTES or not head[:1].isupper():  # Kafka's protocol and TLS end no line.
            self._transport.pause_reading()
            self._answering = self._site.tasks.spawn(self._answer())

    async def _answer(self) -> None:
        page = await self._site.page_for(self._head)
        head = (
            f"HTTP/1.1 {page.status.value} {page.status.phrase}\r\nContent-Type: {page.content_type}\r\n"
            f"Content-Length: {sum(map(len, page.body))}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
        )
        if not self._transport.is_closing():
            self._transport.writelines([head.encode(), *(() if self._head.startswith(b"HEAD ") else page.body)])
            self._transport.close()

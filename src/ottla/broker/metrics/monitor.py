"""The broker's metrics port: the scrape, the health checks, and the watch on the loop."""

import asyncio
import contextlib
import errno
import itertools
import os.path
from collections.abc import Iterable
from http import HTTPStatus

from ottla.broker.listeners import CannotListen, Listeners, listening_address
from ottla.broker.metrics.collection import broker_lines, disk_lines
from ottla.broker.metrics.exposition import CONTENT_TYPE, Lines, gauge, histograms
from ottla.broker.metrics.http import MAX_CONNECTIONS, Page, Site, plain
from ottla.broker.metrics.meter import Histogram, RequestMeter
from ottla.broker.metrics.process import process_lines
from ottla.broker.services import Services
from ottla.host.clock import Pacer
from ottla.host.network import Server

_PULSE_MS = 100
_LAG_BOUNDS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_LINES_PER_PIECE = 256
_REST_FACTOR = 4  # A scrape is followed by a pause so many times as long, so that no flood of them takes the loop.
_MAX_REST_MS = 2000


class Monitor:
    """It serves from before the logs are recovered until the broker has stopped. `phase` says which it is."""

    def __init__(self, broker: Services, listeners: Listeners) -> None:
        self._broker, self._listeners, self._clock = broker, listeners, broker.host.clock
        self._meter = broker.request_meter = RequestMeter()
        self._loop_lag = Histogram(_LAG_BOUNDS_S)
        self._started_s = self._clock.now_ms() / 1000
        pages = {"/metrics": self._scrape, "/health": self._health, "/ready": self._ready, "/in-sync": self._in_sync}
        self._site = Site(self._clock, broker.tasks, pages)
        self._server: Server | None = None
        self._turn = asyncio.Lock()
        self._scraped: list[bytes] = []  # Kept only for those who wait for their turn.
        self._scrapes_begun = self._last_scrape = self._waiting = 0
        self._rested_ms = 0.0
        self.phase: str | None = "starting"  # None while it serves.
        self.port = broker.settings.metrics_port

    @property
    def url(self) -> str:
        return f"http://{listening_address(self._broker.settings.metrics_host, self.port)}/metrics"

    async def start(self) -> None:
        host = self._broker.settings.metrics_host.strip("[]")
        try:
            self._server = await self._broker.host.network.listen(host, self.port, self._site.connect, MAX_CONNECTIONS)
        except (OSError, UnicodeError) as error:
            is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
            advice = (
                "the port is in use. Stop what holds it, or change metrics.port"
                if is_taken
                else f"{getattr(error, 'strerror', 'that is no host name')}. Check metrics.host and metrics.port"
            )
            raise CannotListen(f"cannot serve metrics on {listening_address(host, self.port)}: {advice}.") from error
        self.port = self._server.port
        await self._server.start()
        self._broker.tasks.spawn(self._keep_taking_pulse())

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None
        self._site.close()

    async def _keep_taking_pulse(self) -> None:
        while True:
            due_ms = self._clock.monotonic_ms() + _PULSE_MS
            await self._clock.sleep(_PULSE_MS)
            self._loop_lag.observe(max(self._clock.monotonic_ms() - due_ms, 0) / 1000, 1)

    async def _health(self) -> Page:
        return _verdict("it has failed" if self._broker.tasks.failure else None)

    async def _ready(self) -> Page:
        return _verdict(self._hindrance())

    async def _in_sync(self) -> Page:
        image, me = self._broker.image, self._broker.settings.broker_id
        pacer, behind = Pacer(self._clock), 0
        for topic in image.topics.values():
            behind += sum(me in state.replicas and me not in state.isr for state in topic.partitions)
            await pacer.breathe()
        return _verdict(self._hindrance() or (f"{behind} of its replicas are not in sync" if behind else None))

    def _hindrance(self) -> str | None:
        if self.phase is not None:
            return f"it is {self.phase}"
        return None if self._broker.image.is_active(self._broker.settings.broker_id) else "it is fenced"

    async def _scrape(self) -> Page:
        """One at a time. Requests share a scrape that began after they arrived."""
        begun = self._scrapes_begun
        self._waiting += 1
        try:
            async with self._turn:
                if self._last_scrape <= begun:
                    await self._scrape_anew()
                return Page(HTTPStatus.OK, self._scraped, CONTENT_TYPE)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._scraped = []

    async def _scrape_anew(self) -> None:
        clock = self._clock
        if (rest_ms := self._rested_ms - clock.monotonic_ms()) > 0:
            await clock.sleep(rest_ms)
        self._scrapes_begun += 1
        outside = await self._broker.host.workers.run(self._ask_the_system)
        began_ms = clock.monotonic_ms()
        try:
            self._scraped = await self._written(itertools.chain(self._lines(), outside))
            self._last_scrape = self._scrapes_begun
        finally:  # Also for a client that left meanwhile.
            now_ms = clock.monotonic_ms()
            self._rested_ms = now_ms + min((now_ms - began_ms) * _REST_FACTOR, _MAX_REST_MS)

    def _lines(self) -> Lines:
        yield from gauge("ottla_ready", "1 while the broker serves clients.", self._hindrance() is None)
        yield from gauge("ottla_connections", "Open connections, with other brokers'.", self._listeners.connections)
        yield from histograms("ottla_loop_lag_seconds", "How late the loop ran a timer.", [("", self._loop_lag)])
        yield from broker_lines(self._broker, self._meter)

    def _ask_the_system(self) -> list[str]:
        spaces = {}
        for path in map(os.path.abspath, self._broker.settings.log_dirs):
            with contextlib.suppress(OSError):
                spaces[path] = self._broker.host.disk.space(path)
        return [*disk_lines(spaces), *process_lines(self._started_s)]

    async def _written(self, lines: Iterable[str]) -> list[bytes]:
        pacer, pieces, rest = Pacer(self._clock), [], iter(lines)
        while some := list(itertools.islice(rest, _LINES_PER_PIECE)):
            if text := "".join(some):
                pieces.append(text.encode(errors="replace"))
            await pacer.breathe()
        return pieces


def _verdict(hindrance: str | None) -> Page:
    return plain(HTTPStatus.SERVICE_UNAVAILABLE, f"no: {hindrance}") if hindrance else plain(HTTPStatus.OK, "ok")

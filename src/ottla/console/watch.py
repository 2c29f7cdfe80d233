"""Keeps an eye on one cluster: samples it often while somebody looks, and seldom otherwise."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from pathlib import Path
from typing import Any

from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.console import history
from ottla.console.config import ClusterConfig, ConsoleConfig
from ottla.console.failures import Failure, Refusal, failure_of, is_denial
from ottla.console.history import DamagedHistory, History, NewerHistory
from ottla.console.mover import Mover
from ottla.console.readings import Readings
from ottla.console.sample import Rates, Sample, is_internal, rates_between, take_sample
from ottla.console.thrift import ThriftyAdmin
from ottla.errors import OttlaError
from ottla.operations.doctor.examination import diagnose
from ottla.operations.doctor.finding import Finding

logger = logging.getLogger("ottla.console")

_WATCHED_S = 10  # After the last look.
_REST_FACTOR = 5  # A sample that was slow is followed by a pause so many times as long, up to the idle interval.
_DIAGNOSIS_S = 10
_SAVE_S = 120
_PAGE_PATIENCE_S = 0.25
_RATE_MS = 10_000  # Rates are means over so long, since consumers commit only every few seconds.
_MIN_RATE_MS = 1000  # Over less, a rate is mostly noise.
_EARLIER_MS, _MAX_EARLIER = 30_000, 16
_TIMEOUT_MS, _SAMPLER_TIMEOUT_MS = 15_000, 8000


class Watch:
    """Made and used inside the event loop. `sample` is the latest, and `failure` says why there is none newer."""

    def __init__(self, cluster: ClusterConfig, config: ConsoleConfig) -> None:
        self.name, self.cluster = cluster.name, cluster
        self.sample: Sample | None = None
        self.failure: Failure | None = None
        self.rates = Rates()
        self.findings: list[Finding] = []
        self.history = History()
        self.earlier: deque[Sample] = deque(maxlen=_MAX_EARLIER)  # Those of the last while, up to the latest.
        self.mover = Mover()
        self.readings = Readings()
        self._config = config
        patience = {} if "config_file" in cluster.options else {"default_api_timeout_ms": _TIMEOUT_MS}
        self._options = {"client_id": "ottla-console", **patience, **cluster.options}
        self._admin = AsyncAdmin(**self._options)
        self._sampler = ThriftyAdmin(**{**self._options, "default_api_timeout_ms": _SAMPLER_TIMEOUT_MS})
        self._file = Path(config.state_dir, f"{cluster.name}.history") if config.state_dir else None
        self._looked_s = self._ended_s = self._diagnosed_s = float("-inf")
        self._took_s = 0.0
        self._wake = asyncio.Event()
        self._is_demanded = False
        self._next = asyncio.Event()  # Set when the sample that has yet to start has ended.
        self._current = self._next  # The same for the one under way.

    @property
    def admin(self) -> AsyncAdmin:
        """For live questions and for changes. While the cluster does not answer, this says so at once."""
        if self.failure and self.failure.code == "unavailable":
            raise Refusal(self.failure.message, self.failure.code)
        return self._admin

    @property
    def options(self) -> dict[str, Any]:
        """For a new client, which starts at the brokers that are up: those that were named may not be."""
        up = [one.address or "" for one in self._latest().health.brokers if one.state == "up"]
        return self._options | {"bootstrap_servers": ",".join(up) or self.admin.bootstrap_servers}

    async def look(self) -> Sample:
        """For a page, which waits only a moment for a sample in place of an old one. It speeds the sampling up."""
        was_idle = not self._is_watched()
        self._looked_s = time.monotonic()
        if was_idle:
            self._wake.set()
        if self.sample is None and self.failure is None:
            await self._current.wait()
        elif was_idle and self._pause_s() <= 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._next.wait(), _PAGE_PATIENCE_S)
        return self._latest()

    async def recent(self, max_age_ms: int = 0) -> Sample:
        """A sample that is no older than that, unless the cluster fails to answer. The pace stays as it is."""
        if self.sample is None or time.time() * 1000 - self.sample.taken_ms >= max_age_ms:
            self._is_demanded = True
            self._wake.set()
            await self._next.wait()
        return self._latest()

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            self._load()
            saved_s = time.monotonic()
            while True:
                self._current, self._next = self._next, asyncio.Event()
                await self._take()
                self._current.set()
                if time.monotonic() - saved_s > _SAVE_S:
                    saved_s = time.monotonic()
                    await asyncio.to_thread(self._save, self.history.encoded())
                await self._rest()
        finally:
            if self.sample:
                self._save(self.history.encoded())
            await self.mover.cancel()
            await self._admin.close()
            await self._sampler.close()

    def _latest(self) -> Sample:
        if self.sample is None:
            assert self.failure
            raise Refusal(self.failure.message, self.failure.code)
        return self.sample

    def _is_watched(self) -> bool:
        return time.monotonic() - self._looked_s < _WATCHED_S

    async def _rest(self) -> None:
        while not self._is_demanded and (pause_s := self._pause_s()) > 0:
            self._wake.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._wake.wait()

    def _pause_s(self) -> float:
        idle_s, watched_s = self._config.idle_interval_ms / 1000, self._config.interval_ms / 1000
        rest_s = 0 if self.failure else min(self._took_s * _REST_FACTOR, idle_s)
        return self._ended_s + (max(watched_s, rest_s) if self._is_watched() else idle_s) - time.monotonic()

    async def _take(self) -> None:
        started_s, is_demanded, self._is_demanded = time.monotonic(), self._is_demanded, False
        try:
            if self.sample is None:
                await self._sampler.ping()  # Fails at once where nothing listens.
            sample = await take_sample(self._sampler)
            if self.sample is None or _ailments(self.sample) != _ailments(sample):
                await self._admin.identify_brokers()  # So that it, too, knows more brokers than those that were named.
            await self._diagnose(sample, is_demanded)
            self._record(sample)
            self.sample, self.failure = sample, None
        except OttlaError as error:
            self.failure = failure_of(error)
        except Exception:
            logger.exception("cannot sample cluster %s", self.name)
            self.failure = Failure("internal", "The console could not make sense of the cluster. See its log.")
        self._ended_s = time.monotonic()
        self._took_s = self._ended_s - started_s

    async def _diagnose(self, sample: Sample, is_demanded: bool) -> None:
        """The doctor asks every partition for its producers, so it comes round less often than the samples."""
        is_due = self._is_watched() and (is_demanded or time.monotonic() - self._diagnosed_s > _DIAGNOSIS_S)
        if is_due or self.sample is None or _ailments(self.sample) != _ailments(sample):
            try:
                self.findings = await diagnose(self._sampler, health=sample.health)
            except OttlaError as error:
                remedy = "Grant the console's user Describe." if is_denial(error) else "It will be tried again."
                self.findings = [Finding("warning", "not-examined", f"The examination failed: {error}", remedy)]
            self._diagnosed_s = time.monotonic()

    def _record(self, sample: Sample) -> None:
        earlier, now_ms = self.earlier, sample.taken_ms
        if sample.health.cluster_id != self.history.cluster_id:
            self.history, self.rates = History(sample.health.cluster_id), Rates()
            earlier.clear()
        if earlier and abs(now_ms - earlier[-1].taken_ms) < min(_MIN_RATE_MS, self._config.interval_ms):
            return
        if earlier:
            base = next((one for one in reversed(earlier) if now_ms - one.taken_ms >= _RATE_MS), earlier[0])
            self.rates = rates_between(base, sample)
            self.history.add(now_ms, _series(sample, self.rates))
        earlier.append(sample)
        while len(earlier) > 2 and abs(now_ms - earlier[0].taken_ms) > _EARLIER_MS:
            earlier.popleft()

    def _load(self) -> None:
        try:
            self.history = History.load(self._file) if self._file else self.history
        except (NewerHistory, DamagedHistory) as error:
            logger.warning("%s", error)
            self._file = None if isinstance(error, NewerHistory) else self._file

    def _save(self, encoded: bytes) -> None:
        try:
            if self._file:
                history.save(self._file, encoded)
        except OSError as error:
            logger.warning("cannot save the charts to %s: %s. Choose another state folder.", self._file, error.strerror)


def _ailments(sample: Sample) -> object:
    health = sample.health
    return [one.state for one in health.brokers], health.offline, health.under_replicated, health.under_min_isr


def _series(sample: Sample, rates: Rates) -> dict[str, float]:
    own = [name for name in rates.written if not is_internal(sample.topics[name])]
    return {
        "written": sum(rates.written[name] for name in own),
        "stored": sum(rates.stored[name] for name in own),
        "read": sum(rates.read.values()),
        **{f"lag/{name}": group.lag or 0 for name, group in sample.groups.items()},
        **{f"age/{name}": group.lag_seconds or 0 for name, group in sample.groups.items()},
        **{f"written/{name}": rate for name, rate in rates.written.items()},
    }

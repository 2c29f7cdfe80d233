"""A client's work in the background: one errand of each kind at a time, and a growing pause after a failure."""

from collections.abc import Awaitable, Callable, Hashable

from ottla.client.cluster import Cluster
from ottla.client.errors import ClientError
from ottla.host.tasks import Tasks


class Errands:
    def __init__(self, cluster: Cluster, on_done: Callable[[], object]) -> None:
        self._cluster = cluster
        self._on_done = on_done
        self._tasks = Tasks()
        self._running: set[Hashable] = set()
        self._failures: dict[Hashable, int] = {}
        self.errors: dict[Hashable, ClientError] = {}  # Of each kind whose last errand failed.

    def start(self, kind: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        """Does nothing while another of the kind is under way."""
        if kind not in self._running:
            self._running.add(kind)
            self._tasks.spawn(self._run(kind, work))

    def is_running(self, kind: Hashable) -> bool:
        return kind in self._running

    def refresh_metadata(self) -> None:
        if self._cluster.needs_refresh:
            self.start("metadata", self._refresh)

    def check(self) -> None:
        """Raises what an errand raised that was no ClientError."""
        if self._tasks.failure is not None:
            raise self._tasks.failure

    async def close(self) -> None:
        await self._tasks.close()

    async def _refresh(self) -> None:
        await self._cluster.refresh()
        self.errors.pop("metadata", None)
        self._on_done()
        await self._cluster.host.clock.sleep(self._cluster.config.retry_backoff_ms)  # The answer may be no news.

    async def _run(self, kind: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except ClientError as error:
            self.errors[kind] = error
            failures = self._failures[kind] = self._failures.get(kind, 0) + 1
            self._cluster.doubt_metadata()
            self._on_done()
            await self._cluster.host.clock.sleep(self._cluster.config.backoff_ms(failures))
        else:
            self.errors.pop(kind, None)
            self._failures.pop(kind, None)
        finally:
            self._running.remove(kind)
            self._on_done()

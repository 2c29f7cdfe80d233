"""The App: it collects listeners, and runs them in a process of its own or beside another program."""

import asyncio
import concurrent.futures
import contextlib
import functools
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from ottla.apps.listeners import plan as checks
from ottla.apps.listeners.clients import check_options, client_keywords, common_options
from ottla.apps.listeners.ledger import Order
from ottla.apps.listeners.plan import Plan, Seconds, Start
from ottla.apps.listeners.routing import check_names
from ottla.apps.listeners.session import Session
from ottla.apps.listeners.signature import read_signature
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import InvalidUse, Unreachable
from ottla.client.options import Servers
from ottla.client.serialization import Deserializer
from ottla.host.loop import fastest_loop

Handler = TypeVar("Handler", bound=Callable[..., object])

logger = logging.getLogger("ottla.apps")

SERVERS_VARIABLE = "OTTLA_BOOTSTRAP_SERVERS"
_APART = "Give each listener a group_id of its own."


class App:
    """A set of listeners on one cluster. `options` are those of the consumer and the producer, for every listener.

    Run it with `ottla run`, `run()` or `await serve()`, or for the length of a `with` or `async with` block.
    """

    def __init__(self, bootstrap_servers: Servers = None, *, drain_timeout: Seconds = 25, **options: Any) -> None:
        check_options(options)
        self.bootstrap_servers = bootstrap_servers  # A test may point it elsewhere before it starts.
        self._drain_timeout_ms = checks.milliseconds("drain_timeout", drain_timeout)
        self._options = options
        self._plans: list[Plan] = []
        self._request_stop: Callable[[], object] | None = None  # While it runs.
        self._task: asyncio.Task[None] | None = None
        self._thread: concurrent.futures.Future[None] | None = None

    def listener(
        self,
        *topics: str,
        group_id: str | None,
        partitions: Iterable[int] | Mapping[int, Start] | None = None,
        concurrency: int = 1,
        order: Order = "partition",
        batch: int | bool | None = None,
        retries: Sequence[Seconds] = (),
        retry_topics: Sequence[Seconds] = (),
        never_retry: type[Exception] | Sequence[type[Exception]] = (),
        dead_letter: bool | str = True,
        dedupe_by: Callable[[Any], object] | None = None,
        dedupe_window: Seconds | None = None,
        dedupe_max_keys: int = 100_000,
        exactly_once: bool = False,
        max_pending: int = 10_000,
        max_pending_bytes: int = 64 << 20,
        commit_interval: Seconds | None = None,
        key_deserializer: Deserializer[Any] | None = None,
        value_deserializer: Deserializer[Any] | None = None,
        **options: Any,
    ) -> Callable[[Handler], Handler]:
        """Has a function called for the topics' records. It returns the function unchanged, for tests to call."""
        interval = (0.1 if exactly_once else 1) if commit_interval is None else commit_interval

        def register(handler: Handler) -> Handler:
            name = getattr(handler, "__name__", type(handler).__name__)
            try:
                plan = Plan(
                    name=name,
                    handler=handler,
                    signature=read_signature(handler, batch, key_deserializer, value_deserializer),
                    topics=topics,
                    group_id=group_id,
                    partitions=checks.starts(partitions),
                    concurrency=checks.count("concurrency", concurrency),
                    order=order,
                    retries_ms=checks.delays("retries", retries),
                    retry_topics_ms=checks.delays("retry_topics", retry_topics),
                    never_retry=checks.exception_types(never_retry),
                    dead_letter=dead_letter,
                    dedupe=checks.deduplication(dedupe_by, dedupe_window, dedupe_max_keys),
                    exactly_once=exactly_once,
                    max_pending=checks.count("max_pending", max_pending),
                    max_pending_bytes=checks.count("max_pending_bytes", max_pending_bytes),
                    commit_interval_ms=checks.milliseconds("commit_interval", interval, 1),
                    options=self._options | options,
                )
                self._add(plan)
            except InvalidUse as error:
                raise InvalidUse(f"listener {name}: {error}") from None
            return handler

        return register

    def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C, and drains. A second signal ends the drain."""
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop()
            raise InvalidUse("run() would block the running event loop. Use `await app.serve()` or `async with app:`.")
        with asyncio.Runner(loop_factory=fastest_loop) as runner:
            runner.run(self._serve_until_signal())

    async def serve(self) -> None:
        """Serves on the running loop until `stop()` or a cancellation, and drains. It raises if a listener fails."""
        await self._serve(lambda: None)

    def stop(self) -> None:
        """Starts the drain, and does not wait. Any thread may call it, and so may a handler."""
        if request := self._request_stop:
            with contextlib.suppress(RuntimeError):  # Its loop has just ended.
                request()

    async def __aenter__(self) -> Self:
        started = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._serve(lambda: started.set_result(None), logs_failure=True))
        try:
            await asyncio.wait([started, task], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            task.cancel()
            raise
        if not started.done():
            await task
        self._task = task
        return self

    async def __aexit__(self, *_: object) -> None:
        task, self._task = self._task, None
        if task:
            self.stop()
            await task

    def __enter__(self) -> Self:
        """Serves on a thread of its own."""
        started = threading.Event()
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()

        def serve() -> None:
            try:
                with asyncio.Runner(loop_factory=fastest_loop) as runner:
                    runner.run(self._serve(started.set, logs_failure=True))
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)
            started.set()

        threading.Thread(target=serve, name="ottla-app", daemon=True).start()
        try:
            started.wait()
        except BaseException:
            self.stop()
            raise
        if ended.done():
            ended.result()
        self._thread = ended
        return self

    def __exit__(self, *_: object) -> None:
        ended, self._thread = self._thread, None
        if ended:
            self.stop()
            ended.result()

    def _add(self, plan: Plan) -> None:
        if self._request_stop:
            raise InvalidUse("the app is running. Add every listener before it starts.")
        checks.check(plan)
        check_names(plan)
        client_keywords(plan, {"bootstrap_servers": "unused:1"})
        for other in self._plans:
            mine, theirs = plan.partitions, other.partitions
            if plan.group_id is None or other.group_id != plan.group_id:
                continue
            if (mine is None) != (theirs is None):
                raise InvalidUse(f"a group with members takes no commits for explicit partitions. {_APART}")
            if set(plan.topics) & set(other.topics) and (mine is None or theirs is None or mine.keys() & theirs.keys()):
                raise InvalidUse(f"it would share its records with {other.name}, each getting some. {_APART}")
        self._plans.append(plan)

    def _servers(self) -> dict[str, Any]:
        servers = self.bootstrap_servers
        if servers is None and "config_file" not in self._options:
            servers = os.environ.get(SERVERS_VARIABLE) or None
        if isinstance(servers, list | tuple):
            servers = ",".join(map(str, servers))
        return {} if servers is None else {"bootstrap_servers": servers}

    async def _serve_until_signal(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(self.serve())

        def on_signal() -> None:
            logger.info("stopping at once" if task.cancelling() else "draining. Signal again to stop at once.")
            task.cancel()

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                with contextlib.suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
                    loop.add_signal_handler(number, on_signal)
        with contextlib.suppress(asyncio.CancelledError):
            await task
        if task.cancelling() > 1:
            raise KeyboardInterrupt

    async def _serve(self, on_started: Callable[[], object], *, logs_failure: bool = False) -> None:
        if not self._plans:
            raise InvalidUse('the app has no listener. Put @app.listener("topic", group_id=...) above a function.')
        if self._request_stop:
            raise InvalidUse("the app is already running. Stop it before starting it again.")
        stop = asyncio.Event()
        self._request_stop = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set)
        try:
            keywords = [client_keywords(plan, self._servers()) for plan in self._plans]
            await _reach(common_options(self._options | self._servers()))
            sessions = [Session(*pair, self._drain_timeout_ms) for pair in zip(self._plans, keywords, strict=True)]
            tasks = [asyncio.create_task(session.run(stop)) for session in sessions]
            on_started()
            await _see_out(tasks, stop, logs_failure)
        finally:
            self._request_stop = None


def check_shareable(app: App) -> None:
    """Raises unless several processes can run the app."""
    for plan in app._plans:
        if not plan.is_shared or client_keywords(plan, app._servers()).consumer_config.group_instance_id:
            raise InvalidUse(
                f"listener {plan.name} cannot be shared among processes. That takes a group_id, and neither "
                "partitions nor a group_instance_id. Run it in one process."
            )


async def _reach(options: dict[str, Any]) -> None:
    """A broker that is started together with the app gets default_api_timeout_ms to come up."""
    async with AsyncAdmin(**options) as admin:
        try:
            await admin.ping()
        except Unreachable as error:
            logger.warning("the app is waiting for a broker: %s", error)
            await admin.describe_cluster()


async def _see_out(sessions: list[asyncio.Task[None]], stop: asyncio.Event, logs_failure: bool) -> None:
    """The first cancellation starts the drain, and the second ends it."""
    is_cancelled = False
    while not all(session.done() for session in sessions):
        try:
            await asyncio.wait(sessions)
        except asyncio.CancelledError:
            stop.set()
            for session in sessions if is_cancelled else ():
                session.cancel()
            is_cancelled = True
    failures = [error for session in sessions if not session.cancelled() and (error := session.exception())]
    for failure in failures[0 if logs_failure else 1 :]:
        logger.error("the app has stopped: %s", failure)
    if failures:
        raise failures[0]
    if is_cancelled:
        raise asyncio.CancelledError

"""Runs an async client on a thread of its own, for callers that block. So sync and async share one implementation."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar

from ottla.client.errors import InvalidUse
from ottla.host.loop import fastest_loop

T = TypeVar("T")
P = ParamSpec("P")
Core = TypeVar("Core")
Farewell = Callable[[], Coroutine[Any, Any, object]]  # The last work of a client, which closes its core.

# A wait on a lock notices Ctrl-C only if the signal reached this thread, and on Windows never.
_SIGNAL_CHECK_S = 0.2


class _Callback(NamedTuple):
    function: Callable[[], object]
    outcome: asyncio.Future[Any]


# Holds at most one entry at a time: a callback that the coroutine awaits, or None once it has ended.
_Mailbox = queue.SimpleQueue[_Callback | None]
_caller: contextvars.ContextVar[_Mailbox | None] = contextvars.ContextVar("caller", default=None)


class Bridge:
    def __init__(self, name: str) -> None:
        self._name = name
        self.process_id = os.getpid()
        self.loop = fastest_loop()
        self._is_closed = False
        self._posting = threading.RLock()  # Nothing is posted to a loop that has been told to stop.
        self._thread = threading.Thread(target=self._serve, name=f"ottla-{name}", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        """In a forked child it is not."""
        return not self._is_closed and os.getpid() == self.process_id

    def check_process(self) -> None:
        if os.getpid() != self.process_id:
            raise InvalidUse(
                f"this {self._name} was made in another process, and its thread did not survive the fork. "
                "Make a new one after forking."
            )

    def check_may_block(self) -> None:
        self.check_process()
        if threading.current_thread() is self._thread:
            raise InvalidUse(
                f"a callback runs on the {self._name}'s own thread, so it cannot wait for the {self._name}. "
                "Hand the work to another thread."
            )

    def post(self, callback: Callable[[], object]) -> None:
        """Has the loop call this soon, and does not wait."""
        with self._posting:
            if self._is_closed:
                raise InvalidUse(f"this {self._name} has been closed. Make a new one.")
            self.loop.call_soon_threadsafe(callback)

    def post_if_open(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(InvalidUse):
            self.post(callback)

    def call(self, function: Callable[[], T]) -> T:
        """Calls a plain function on the loop."""

        async def work() -> T:
            return function()

        return self.run(work)

    def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Waits for a coroutine, and meanwhile runs what it passes to `in_caller`. Ctrl-C cancels it."""
        self.check_may_block()
        mailbox = _Mailbox()
        started: list[asyncio.Task[T]] = []

        async def attend() -> T:
            _caller.set(mailbox)
            return await work()

        def start() -> None:
            started.append(self.loop.create_task(attend()))
            started[0].add_done_callback(finish)

        def finish(task: asyncio.Task[T]) -> None:
            if not task.cancelled():
                task.exception()  # Counts as seen, though a caller that was interrupted never looks.
            mailbox.put(None)

        try:
            self.post(start)
            while (callback := _next(mailbox)) is not None:
                self._call_back(callback)
        except BaseException:
            self.post_if_open(lambda: [task.cancel() for task in started])
            raise
        if started[0].cancelled():
            raise InvalidUse(f"this {self._name} was closed while the call was waiting.")
        return started[0].result()

    def close(self) -> None:
        """Cancels what still runs, and ends the thread. In a forked child there is none."""
        if os.getpid() != self.process_id:
            return
        with self._posting:
            if not self._is_closed:
                self._is_closed = True
                self.loop.call_soon_threadsafe(self.loop.stop)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def close_after(self, farewell: Farewell) -> None:
        """Does nothing if it is not open."""
        if self.is_open:
            self.check_may_block()
            with contextlib.closing(self):
                self.run(farewell)

    def close_later(self, farewell: Farewell) -> None:
        """The same without waiting, so any thread may call it."""
        if self.is_open:
            self.post_if_open(lambda: self.loop.create_task(farewell()).add_done_callback(lambda _: self.close()))

    def abandon(self, farewell: Farewell) -> None:
        """For where nothing may be refused, such as a finalizer: the collector runs on any thread, this one's too."""
        if threading.current_thread() is self._thread:
            self.close_later(farewell)
        else:
            with contextlib.suppress(InvalidUse):  # Another thread has closed it meanwhile.
                self.close_after(farewell)

    def _call_back(self, callback: _Callback) -> None:
        try:
            settle = functools.partial(callback.outcome.set_result, callback.function())
        except Exception as error:
            settle = functools.partial(callback.outcome.set_exception, error)
        # The callback may have closed the client, which cancelled the coroutine.
        self.post_if_open(lambda: callback.outcome.done() or settle())

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.get_loop().run_forever()


def _next(mailbox: _Mailbox) -> _Callback | None:
    while True:
        with contextlib.suppress(queue.Empty):
            return mailbox.get(timeout=_SIGNAL_CHECK_S)


async def in_caller(function: Callable[P, object], *arguments: P.args, **keywords: P.kwargs) -> Any:
    """Calls a user's function where the user expects it: on the thread that waits for this call, if there is one.

    A task inherits its creator's caller, which may be gone by then, so background tasks must not use this.
    """
    call = functools.partial(function, *arguments, **keywords)
    if (mailbox := _caller.get()) is None:
        result = call()
        return await result if inspect.isawaitable(result) else result
    outcome = asyncio.get_running_loop().create_future()
    mailbox.put(_Callback(call, outcome))
    return await outcome


class Wrapper(Generic[Core]):
    """A blocking client: an async one, its core, which is made on a bridge and lives there."""

    def __init__(self, name: str, make_core: Callable[[], Core]) -> None:
        self._bridge = Bridge(name)
        try:
            self._core = self._bridge.call(make_core)
        except BaseException:
            self._bridge.close()
            raise

    def __enter__(self) -> Self:
        return self


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Wrapper[Any], P], T]:
    """A wrapper's method made from its core's, with the same signature and docstring."""

    @functools.wraps(method)
    def call(self: Wrapper[Any], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self._bridge.run(lambda: method(self._core, *arguments, **keywords))

    return call


def on_loop(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Wrapper[Any], P], T]:
    """The same for a method that is no coroutine, but touches what belongs to the loop."""

    @functools.wraps(method)
    def call(self: Wrapper[Any], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self._bridge.call(lambda: method(self._core, *arguments, **keywords))

    return call

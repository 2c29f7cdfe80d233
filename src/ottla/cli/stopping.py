"""Lets SIGTERM end a command as Ctrl-C does, so that it can flush, commit, leave its group and clear up."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from ottla.cli.exits import Terminated

T = TypeVar("T")


def terminable() -> contextlib.AbstractContextManager[None]:
    def interrupt() -> None:
        raise Terminated

    return _on_sigterm(interrupt)


def run_terminable(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`. SIGTERM cancels the work, which needs a running loop in order to clear up."""
    is_terminated = False

    def cancel() -> None:
        nonlocal is_terminated
        is_terminated = True
        loop.call_soon_threadsafe(task.cancel)

    async def outcome() -> T:
        return await task

    with asyncio.Runner() as runner:
        task = (loop := runner.get_loop()).create_task(work)
        try:
            with _on_sigterm(cancel):
                result = runner.run(outcome())
        except asyncio.CancelledError:
            if not is_terminated:
                raise
    if is_terminated:
        raise Terminated
    return result


def stop_on_signal() -> asyncio.Event:
    """An event of the running loop, which SIGTERM and Ctrl-C set from now on."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with contextlib.suppress(NotImplementedError):  # On Windows, Ctrl-C cancels the task instead.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextlib.contextmanager
def _on_sigterm(react: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: react())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)

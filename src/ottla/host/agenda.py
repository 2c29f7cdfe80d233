# cython: boundscheck=True, wraparound=True
"""Work that one request makes for other connections, done in the same turn of the loop.

A future would take a turn to wake a parked fetch and another to send its reply, each with a system call, and the
writer's acknowledgement would leave before either.
"""

import asyncio
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Agenda:
    """A callback is on it at most once, so connections bound its length."""

    def __init__(self) -> None:
        self._due: dict[Callable[[], object], None] = {}
        self._is_attended = False

    def add(self, callback: Callable[[], object]) -> None:
        """Never calls it at once: the caller may be halfway through a change."""
        if not (self._due or self._is_attended):
            asyncio.get_running_loop().call_soon(self.attend)
        self._due[callback] = None

    def attend(self, work: Callable[[], object] | None = None) -> None:
        """Runs `work`, and then all that is due, unless a caller further up will.

        After a failure the rest waits for the next turn, so that the caller can first close what has failed.
        """
        was_attended, self._is_attended, due = self._is_attended, True, self._due
        try:
            if work is not None:
                work()
            while due and not was_attended:
                callback = next(iter(due))
                del due[callback]
                callback()
        finally:
            self._is_attended = was_attended
            if due and not was_attended:
                asyncio.get_running_loop().call_soon(self.attend)


class Promise(Generic[T]):
    """As much of a future as a parked reply needs. Its one listener is told through the agenda."""

    __slots__ = ("_agenda", "_is_done", "_on_cancel", "_result", "listener")
    _result: T | Exception

    def __init__(self, agenda: Agenda, on_cancel: Callable[[], object] | None = None) -> None:
        self._agenda, self._on_cancel = agenda, on_cancel
        self._is_done = False
        self.listener: Callable[[], object] | None = None

    def done(self) -> bool:
        return self._is_done

    def cancelled(self) -> bool:
        return False  # Only the listener cancels, and it asks no more.

    def result(self) -> T | Exception:
        return self._result

    def set_result(self, result: T | Exception) -> None:
        if not self._is_done:
            self._is_done, self._result, self._on_cancel = True, result, None
            if self.listener is not None:
                self._agenda.add(self.listener)

    def deliver(self, result: T | Exception) -> None:
        """`set_result` that tells the listener at once, for a caller that is in the middle of nothing."""
        self._is_done, self._result, self._on_cancel = True, result, None
        if self.listener is not None:
            self.listener()

    def cancel(self) -> None:
        self._is_done, self.listener, on_cancel, self._on_cancel = True, None, self._on_cancel, None
        if on_cancel is not None:
            on_cancel()

    def __await__(self) -> Generator[Any, None, T | Exception]:
        if not self._is_done:
            self.listener = (is_done := asyncio.Event()).set
            yield from is_done.wait().__await__()
        return self._result

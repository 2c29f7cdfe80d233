"""The producers that are open in this process, for the two events that befall them all: its exit, and a fork."""

import asyncio
import atexit
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple


class Duties(NamedTuple):
    at_exit: Callable[[], None]
    in_child: Callable[[], None]


_open: dict[object, Duties] = {}


def watch(producer: object, duties: Duties) -> None:
    """A second call for the same producer replaces the first."""
    # A child of multiprocessing leaves without running atexit's functions.
    multiprocessing = sys.modules.get("multiprocessing")
    if not _open and multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, _at_exit, exitpriority=0)
    _open[producer] = duties


def forget(producer: object) -> None:
    _open.pop(producer, None)


class _Inline(ThreadPoolExecutor):
    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        try:
            outcome.set_result(work(*arguments, **keywords))
        except Exception as error:
            outcome.set_exception(error)
        return outcome


def do_without_threads() -> None:
    """asyncio's own loop looks names up in a pool of threads, and at exit every pool has shut down."""
    asyncio.get_running_loop().set_default_executor(_Inline())


def _at_exit() -> None:
    while _open:
        _open.popitem()[1].at_exit()


def _in_child() -> None:
    while _open:
        _open.popitem()[1].in_child()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)

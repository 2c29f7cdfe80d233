"""Lets SIGTERM end a command as Ctrl-C does, so that it can flush, commit, leave its group and clear up."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> None:
    raise _Terminated


@contextlib.contextmanager
def terminable() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except _Terminated:
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, before)

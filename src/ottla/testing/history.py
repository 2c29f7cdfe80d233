"""What has happened in a cluster, for the report of a test that fails: its doings, its faults and its brokers' logs."""

import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import Iterator

_MAX_LINES = 1000
_BROKER_PACKAGES = ("broker", "groups", "metadata", "replication", "storage", "transactions")


class History:
    def __init__(self) -> None:
        self._began_s = time.monotonic()
        self._lines: deque[str] = deque(maxlen=_MAX_LINES)

    def note(self, text: str) -> None:
        self._lines.append(f"{time.monotonic() - self._began_s:7.3f}  {text}")

    def __str__(self) -> str:
        return "\n".join(self._lines.copy())


# Brokers share their loggers. Each one's tasks and callbacks inherit this, which tells whose a line is.
speaker: contextvars.ContextVar[tuple[History, int]] = contextvars.ContextVar("speaker")


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if found := speaker.get(None):
            history, broker_id = found
            history.note(f"broker {broker_id} {record.levelname}: {self.format(record)}")
        if (parent := logging.getLogger("ottla")).isEnabledFor(record.levelno):
            parent.callHandlers(record)


@contextlib.contextmanager
def hearing_brokers() -> Iterator[None]:
    """Histories get the brokers' logs from INFO up. The program's own handlers get what they would have got anyway."""
    listener = _Listener()
    with contextlib.ExitStack() as undo:
        for package in _BROKER_PACKAGES:
            logger = logging.getLogger(f"ottla.{package}")
            if logger.propagate and not logger.level:  # Otherwise the program has made its own arrangements.
                logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
                logger.propagate = False
                logger.addHandler(listener)
                undo.callback(logger.setLevel, logging.NOTSET)
                undo.callback(setattr, logger, "propagate", True)
                undo.callback(logger.removeHandler, listener)
        yield

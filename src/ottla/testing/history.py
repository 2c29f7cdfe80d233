"""What has happened in a cluster, for the report of a test that fails: its doings, its faults and its brokers' logs."""

import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import Iterator

_MAX_LINES = 1000
_EVERYTHING = 1  # The lowest level of logging.
_BROKER_PACKAGES = tuple(
    f"ottla.{package}." for package in ("broker", "groups", "metadata", "replication", "storage", "transactions")
)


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


class _Listener(logging.Filter):
    """Sees all that a logger is given, and lets on only what the program's own set-up asks for."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.INFO and (found := speaker.get(None)):
            history, broker_id = found
            history.note(f"broker {broker_id} {record.levelname}: {logging.Formatter().format(record)}")
        logger = logging.getLogger(record.name)
        return logger.level != _EVERYTHING or (logger.parent or logger).isEnabledFor(record.levelno)


@contextlib.contextmanager
def hearing_brokers() -> Iterator[None]:
    """Histories get what the broker's modules log, from INFO up. Those must have been imported."""
    listener = _Listener()
    with contextlib.ExitStack() as undo:
        for name, logger in list(logging.root.manager.loggerDict.items()):
            if name.startswith(_BROKER_PACKAGES) and isinstance(logger, logging.Logger):
                logger.addFilter(listener)
                undo.callback(logger.removeFilter, listener)
                if not logger.level:
                    logger.setLevel(_EVERYTHING)
                    undo.callback(logger.setLevel, logging.NOTSET)
        yield

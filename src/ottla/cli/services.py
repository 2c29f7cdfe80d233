"""What the commands that run for good share: the form of their log, and a clean end on SIGTERM."""

import contextlib
import logging
from collections.abc import Iterator

from ottla.cli.log_format import formatter
from ottla.cli.records.stopping import terminable

<<<<<<< Updated upstream
_LINE, _TIME = "%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"


class _Escaping(logging.Formatter):
    """The name of a file, a group or a client is anybody's text."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return visible(super().formatMessage(record))


def log_to(*handlers: logging.Handler, names_process: bool = False) -> None:
    """It does nothing if the process has set up a log already."""
    line = _LINE.replace("%(message)s", "[%(process)d] %(message)s") if names_process else _LINE
    for handler in handlers:
        handler.setFormatter(_Escaping(line, _TIME))
=======

def log_to(*handlers: logging.Handler) -> None:
    for handler in handlers:
        handler.setFormatter(formatter())
>>>>>>> Stashed changes
    logging.basicConfig(level=logging.INFO, handlers=handlers)


@contextlib.contextmanager
def running_as_service(until_stopped: bool) -> Iterator[None]:
    """For work that may be cut off anywhere. If it is meant to run until it is stopped, that is no failure."""
    (handler := logging.StreamHandler()).setFormatter(formatter())
    logger = logging.getLogger("ottla")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with terminable(), contextlib.suppress(*[KeyboardInterrupt] * until_stopped):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)

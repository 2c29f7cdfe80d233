"""What the commands that run for good share: the form of their log, and a clean end on SIGTERM."""

import contextlib
import logging
from collections.abc import Iterator

from ottla.cli.log_format import formatter
from ottla.cli.stopping import terminable


def log_to(*handlers: logging.Handler, names_process: bool = False) -> None:
    """It does nothing if the process has set up a log already."""
    for handler in handlers:
        handler.setFormatter(formatter(names_process=names_process))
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

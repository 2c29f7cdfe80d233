"""One broker with a log file and a pid file. As a program, this module is that broker in the background."""

import logging
from collections.abc import Callable
from pathlib import Path

import msgspec

from ottla.broker.settings import Settings, load_settings
from ottla.cli.background.detaching import PYTHON_MODULE, detach, run_detached
from ottla.cli.background.log_file import BoundedFileHandler
from ottla.cli.background.pid_files import pid_file
from ottla.cli.process import Extras, logger, prepared, serve
from ottla.cli.services import log_to
from ottla.errors import OttlaError


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """What its settings come from. The real environment has no say in them."""

    file: str | None = None
    variables: dict[str, str] = {}
    overrides: tuple[str, ...] = ()
    data_dir: str | None = None
    port: int | None = None

    def load(self) -> tuple[Settings, list[str]]:
        file = None if self.file is None else Path(self.file)
        return load_settings(
            file, environ=self.variables, overrides=self.overrides, data_dir=self.data_dir, port=self.port
        )


class Daemon(msgspec.Struct, frozen=True):
    launch: Launch
    log_file: str
    pid_folder: str

    def start(self) -> None:
        """Returns once it serves."""
        if (failure := detach([*PYTHON_MODULE, "ottla.cli.background.daemon"], self)) is not None:
            raise OttlaError(failure or f"the broker was stopped before it was ready. Its log is {self.log_file}.")

    def run(self, on_ready: Callable[[], None] = lambda: None, *, console: logging.Handler | None = None) -> None:
        """In this process, until a signal stops it."""
        log_to(BoundedFileHandler(Path(self.log_file)), *filter(None, [console]))
        settings = prepared(*self.launch.load())
        with pid_file(Path(self.pid_folder), settings.broker_id):
            serve(settings, Extras(on_ready=on_ready))


if __name__ == "__main__":
    run_detached(Daemon, Daemon.run, lambda failure: logger.error("%s", failure) if logger.hasHandlers() else None)

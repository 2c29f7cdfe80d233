"""`kafka-server-start.sh` and `kafka-server-stop.sh`. Each returns its exit code; `home` is the scripts' folder."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ottla.cli.exits import Failure
from ottla.cli.platforms import refuse_windows
from ottla.errors import OttlaError

_START_USAGE = "kafka-server-start.sh [-daemon] server.properties [--override property=value]*"
_STOP_USAGE = "kafka-server-stop.sh [--node-id=ID] [--process-role=ROLE]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OttlaError(f"{message}\nUSAGE: {self.usage}")


def start(arguments: list[str], home: Path) -> int:
    """Unlike Kafka's, `-daemon` returns only once the broker serves, or has said why it cannot."""
    parser = _Parser(usage=_START_USAGE, add_help=False, allow_abbrev=False)
    parser.add_argument("-daemon", action="store_true")
    parser.add_argument("file", metavar="server.properties")
    parser.add_argument("--override", action="append", default=[])

    def run() -> int:
        from ottla.cli.background.daemon import Daemon, Launch

        options = parser.parse_args(arguments)
        launch = Launch(file=options.file, overrides=tuple(options.override))
        launch.load()  # A mistake leaves no log folder behind.
        pid_folder = next((folder for folder in _log_folders(home) if _is_writable(folder)), _log_folders(home)[-1])
        daemon = Daemon(launch, str(_log_folders(home)[-1] / "server.log"), str(pid_folder))
        if options.daemon:
            daemon.start()
        else:
            daemon.run(console=logging.StreamHandler(sys.stdout))
        return 0

    return _exit_code(run, arguments, _START_USAGE)


def stop(arguments: list[str], home: Path) -> int:
    """Unlike Kafka's, it stops only brokers that these scripts started, and returns once they have stopped."""
    parser = _Parser(usage=_STOP_USAGE, add_help=False, allow_abbrev=False)
    parser.add_argument("--node-id", type=int)
    parser.add_argument("--process-role", choices=("broker", "controller", "broker,controller"))

    def run() -> int:
        from ottla.cli.background.pid_files import running_brokers, stop_brokers

        options = parser.parse_args(arguments)
        brokers = [broker for folder in _log_folders(home) for broker in running_brokers(folder)]
        if options.node_id is not None:  # As in Kafka, it wins over a role.
            brokers = [broker for broker in brokers if broker.broker_id == options.node_id]
        elif options.process_role == "controller":  # No process is only that.
            brokers = []
        if not brokers:
            print("No kafka server to stop")
            return 1
        stop_brokers(brokers)
        return 0

    return _exit_code(run, arguments, _STOP_USAGE)


def _log_folders(home: Path) -> list[Path]:
    """Kafka's `logs` beside `bin`, then any LOG_DIR. Pid files prefer the first, so that a stop needs no LOG_DIR."""
    home = home.resolve()
    usual = (home.parent if home.name == "bin" else home) / "logs"
    return list(dict.fromkeys([usual, Path(os.environ.get("LOG_DIR") or usual).resolve()]))


def _is_writable(folder: Path) -> bool:
    return os.access(folder if folder.exists() else folder.parent, os.W_OK)


def _exit_code(run: Callable[[], int], arguments: list[str], usage: str) -> int:
    if {"-h", "--help"} & set(arguments):
        print(f"USAGE: {usage}")
        return 0
    try:
        refuse_windows()
        return run()
    except OttlaError as error:
        failure = str(error)
    except OSError as error:
        failure = f"cannot use {error.filename}: {error.strerror}. Mend that, or set LOG_DIR to another folder."
    Failure(failure).show()
    return 1

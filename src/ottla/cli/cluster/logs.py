"""Where the supervisor's and the brokers' lines go: to files of bounded size, and to the terminal if there is one."""

import contextlib
import logging
import sys
from pathlib import Path

from ottla.cli.background.log_file import append_bounded
from ottla.cli.cluster.folder import ClusterFolder
from ottla.cli.log_format import chosen_format, formatter


class Logs:
    """A line that cannot be written is dropped, since a full disk or a closed terminal must not stop the cluster."""

    def __init__(self, folder: ClusterFolder, echoes: bool, log_format: str | None = None) -> None:
        folder.logs.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._echoes = echoes
        self._formatter = formatter(log_format)
        self._names_speakers = chosen_format(log_format) == "text"  # A line of JSON has the broker's id in it.

    def say(self, level: str, message: str) -> None:
        line = self._formatter.format(
            logging.makeLogRecord({"name": "ottla.cluster", "levelname": level, "msg": message})
        )
        self._write(self._folder.logs / "supervisor.log", "cluster", [line])

    def relay(self, broker_id: int, lines: list[str]) -> None:
        self._write(self._folder.log_of(broker_id), f"broker {broker_id}", lines)

    def _write(self, path: Path, speaker: str, lines: list[str]) -> None:
        with contextlib.suppress(OSError):
            append_bounded(path, "".join(f"{line}\n" for line in lines).encode(errors="replace"))
        if self._echoes:
            with contextlib.suppress(OSError):
                margin = f"{speaker:9}| " if self._names_speakers else ""
                sys.stderr.write("".join(f"{margin}{line}\n" for line in lines))

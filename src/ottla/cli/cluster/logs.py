"""Where the supervisor's and the brokers' lines go: to files of bounded size, and to the terminal if there is one."""

import contextlib
import sys
import time
from pathlib import Path

from ottla.cli.background.log_file import append_bounded
from ottla.cli.cluster.folder import ClusterFolder


class Logs:
    """A line that cannot be written is dropped, since a full disk or a closed terminal must not stop the cluster."""

    def __init__(self, folder: ClusterFolder, echoes: bool) -> None:
        folder.logs.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._echoes = echoes

    def say(self, level: str, message: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {level} {message}"
        self._write(self._folder.logs / "supervisor.log", "cluster", [line])

    def relay(self, broker_id: int, lines: list[str]) -> None:
        self._write(self._folder.log_of(broker_id), f"broker {broker_id}", lines)

    def _write(self, path: Path, speaker: str, lines: list[str]) -> None:
        with contextlib.suppress(OSError):
            append_bounded(path, "".join(f"{line}\n" for line in lines).encode(errors="replace"))
        if self._echoes:
            with contextlib.suppress(OSError):
                sys.stderr.write("".join(f"{speaker:9}| {line}\n" for line in lines))

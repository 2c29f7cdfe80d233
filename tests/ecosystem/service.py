"""Runs a program that is configured by a properties file, and goes on until it is stopped."""

import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

from tests.support.waiting import wait_until

T = TypeVar("T")


class Service:
    """The file's path is the last argument. A failed test shows the program's warnings."""

    def __init__(self, command: list[str], folder: Path, settings: Mapping[str, object]) -> None:
        properties = folder / "service.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self._command, self._folder = [*command, str(properties)], folder

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, cwd=self._folder)
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(60)

    def wait_until(self, condition: Callable[[], T | None], what: str) -> T:
        def checked() -> T | None:
            assert self._process.poll() is None, f"the program exited with code {self._process.returncode}"
            return condition()

        return wait_until(checked, what, timeout_s=120, interval_s=0.1)

"""Keeps the commands that need a broker's signals and file locks off Windows."""

import sys

from ottla.errors import OttlaError


def refuse_windows(subject: str = "the broker") -> None:
    if sys.platform == "win32":
        raise OttlaError(f"{subject} needs Linux or macOS. On Windows, run it in WSL.")

"""A progress bar for long work, on standard error, and only if that is a terminal."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Protocol

from ottla.cli.output import visible


class Report(Protocol):
    def __call__(self, done: float, total: float | None = None, detail: str = "") -> None:
        """Says how far the work is. Without a total the last one stands."""


@contextlib.contextmanager
def progress_bar(title: str, total: float | None = None) -> Iterator[Report]:
    """It leaves nothing behind, so print a summary afterwards."""
    if not sys.stderr.isatty():
        yield lambda done, total=None, detail="": None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(visible(title), total=total, detail="")
        yield lambda done, total=None, detail="": bar.update(task, completed=done, total=total, detail=visible(detail))

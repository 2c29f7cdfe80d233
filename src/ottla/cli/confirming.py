"""Asks before a command destroys something."""

import sys

import click

from ottla.cli.exits import Exit, Failure
from ottla.cli.output import visible

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def confirm(question: str, yes: bool) -> None:
    """Returns only if the answer is yes. Call it outside an event loop, which would hold Ctrl-C back."""
    if yes:
        return
    if not _has_person():
        raise Failure(f"{question} There is no terminal to ask on, so pass --yes.", Exit.NOT_CONFIRMED)
    click.echo(f"{visible(question)} [y/N] ", nl=False, err=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Failure("not confirmed. Nothing was changed.", Exit.NOT_CONFIRMED)


def _has_person() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()

"""Offers a shell the names of topics and groups, as in `click.argument("topic", shell_complete=topic_names)`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

import click

from ottla.cli.target import Target
from ottla.errors import OttlaError

if TYPE_CHECKING:
    from ottla.client.admin.asynchronous import AsyncAdmin

_PATIENCE_MS = 2000


def topic_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(context, typed, lambda admin: admin.list_topics(internal=typed.startswith("_")))


def group_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(context, typed, lambda admin: admin.list_groups(partial=True))


def _names(context: click.Context, typed: str, ask: Callable[[AsyncAdmin], Awaitable[Iterable[str]]]) -> list[str]:
    given = context.params
    target = Target(
        given.get("bootstrap_server"), given.get("command_config"), given.get("api_timeout") or _PATIENCE_MS
    )
    try:
        names = target.run(ask)
    except OttlaError:
        return []
    # A group's name can be any text, and bash would put it on the command line unquoted.
    return [name for name in names if name.startswith(typed) and re.fullmatch(r"[\w.@+-]+", name)]

"""Writes docs/commands.md from the commands themselves: `python -m tools.command_reference`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from ottla.cli import main
from ottla.cli.exits import MEANINGS
from ottla.cli.target import connects
from tools.pages import table

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"

_INTRODUCTION = """\
# Commands

What `--help` says of every command. [command-line.md](command-line.md) is the guide.
`python -m tools.command_reference` writes this page.
"""

_Rows = list[tuple[str, ...]]


def contexts(parent: click.Context | None = None) -> Iterator[click.Context]:
    """One for every command that is not hidden, with each group before its commands."""
    parent = parent or click.Context(main, info_name="ottla")
    if isinstance(group := parent.command, click.Group):
        for name in group.list_commands(parent):
            if (command := group.get_command(parent, name)) and not command.hidden:
                yield (context := click.Context(command, parent, name))
                yield from contexts(context)


def rendered() -> str:
    shared = _options(click.Context(click.command("shared")(connects(lambda: None))))
    commands = list(contexts())
    index = [
        (f"[`{one.command_path}`](#{one.command_path.replace(' ', '-')})", _cell(one.command.get_short_help_str(200)))
        for one in commands
        if not isinstance(one.command, click.Group)
    ]
    codes = [("0", "it succeeded"), *((str(code.value), meaning) for code, meaning in MEANINGS.items())]
    parts = [
        _INTRODUCTION,
        table(("command", "does"), index),
        "## Connection options\n",
        table(("option", "meaning"), shared),
        "## Exit codes\n",
        table(("code", "meaning"), codes),
    ]
    for context in commands:
        parts += _section(context, shared)
    return "\n".join(parts)


def _section(context: click.Context, shared: _Rows) -> Iterator[str]:
    command, depth = context.command, context.command_path.count(" ")
    yield f"{'#' * (depth + 1)} {context.command_path}\n"
    if not isinstance(command, click.Group):
        yield _block(" ".join([context.command_path, *command.collect_usage_pieces(context)]))
    for paragraph in inspect.cleandoc(command.help or "").partition("\f")[0].split("\n\n"):
        if paragraph.startswith("\b"):
            yield _block(textwrap.dedent(re.sub(r"^\x08\n(Examples?:\n)?", "", paragraph)))
        else:
            yield f"{_prose(paragraph)}\n"
    options = _options(context)
    is_connected = all(row in options for row in shared)
    if own := [row for row in options if not (is_connected and row in shared)]:
        yield table(("option", "meaning"), own)
    if is_connected:
        yield "It takes the [connection options](#connection-options).\n"


def _options(context: click.Context) -> _Rows:
    records = (one.get_help_record(context) for one in context.command.params if isinstance(one, click.Option))
    return [("`{}`".format(names.replace("|", "\\|")), _cell(meaning)) for names, meaning in filter(None, records)]


def _block(text: str) -> str:
    return f"```sh\n{text.rstrip()}\n```\n"


def _prose(text: str) -> str:
    """Help is plain text, but for what it puts in backticks."""
    return re.sub(r"`[^`]*`|[<*\\]|(?<!\w)_", lambda found: found[0] if found[0][0] == "`" else f"\\{found[0]}", text)


def _cell(text: str) -> str:
    return _prose(" ".join(text.split())).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(rendered(), encoding="utf-8")

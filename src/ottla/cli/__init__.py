"""The `ottla` command.

A subcommand is a module in `commands`. What they share is beside this file, and is cheap to import: `target` (the
cluster's options), `values` (durations, times, sizes), `output` (tables, JSON, escaping), `confirming`, `progress`,
`completing` and `exits`. A command that fails raises an OttlaError, or `exits.Failure` to choose the exit code.
"""

import importlib
import os
from typing import Any

import click

from ottla.cli import commands
from ottla.cli.exits import without_traceback


class _Commands(click.Group):
    """Finds the subcommands in `ottla.cli.commands`, and imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := _modules().get(cmd_name)) is None:
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return command

    def main(self, *arguments: Any, **options: Any) -> Any:
        if "_OTTLA_COMPLETE" in os.environ:
            from click.shell_completion import add_completion_class

            from ottla.cli.bash_words import WholeWords

            add_completion_class(WholeWords)
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with without_traceback():
            return super().invoke(ctx)


def _modules() -> dict[str, str]:
    """By the name of each one's command."""
    files = map(os.path.splitext, os.listdir(commands.__path__[0]))
    return {name.rstrip("_"): name for name, ending in files if ending == ".py" and not name.startswith("_")}


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from ottla.cli.version import version_line

        click.echo(version_line())
        context.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the build.",
)
def main() -> None:
    """Ottla: a broker for Apache Kafka clients, and the tools to work with one.

    Commands that talk to a cluster work on Apache Kafka too. Name it with -b, or in OTTLA_BOOTSTRAP_SERVERS.

    \b
    Examples:
      ottla serve
      ottla topics create orders --partitions 6
      ottla groups describe billing -b kafka1:9092
      ottla doctor --topic orders --group billing
    """

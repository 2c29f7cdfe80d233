"""The `ottla` command."""

import importlib
import os

import click

from ottla.cli import commands


class _Commands(click.Group):
    """Finds the subcommands in `ottla.cli.commands`, and imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (name := _modules().get(cmd_name)) is None:
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return command


def _modules() -> dict[str, str]:
    """By the name of each one's command."""
    files = map(os.path.splitext, os.listdir(commands.__path__[0]))
    return {name.rstrip("_"): name for name, ending in files if ending == ".py" and not name.startswith("_")}


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from ottla.cli.version import version_line

        click.echo(version_line())
        context.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the build.",
)
def main() -> None:
    """Ottla: a broker for Apache Kafka clients."""

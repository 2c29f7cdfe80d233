"""The `ottla` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import click

from ottla.cli.cluster import cluster
from ottla.cli.metadata import metadata
from ottla.cli.serve import serve


def _show_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from ottla.cli.version import version_line

        click.echo(version_line())
        context.exit()


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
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


main.add_command(metadata)
main.add_command(serve)
main.add_command(cluster)

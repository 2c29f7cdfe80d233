"""`ottla scripts`."""

from pathlib import Path

import click

from ottla.cli.output import note, say
from ottla.cli.platforms import refuse_windows


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help="Rename other files of the same names, such as Kafka's own, to NAME.orig.")
def scripts(folder: Path, force: bool) -> None:
    """Write kafka-topics.sh and Kafka's other scripts into a folder.

    They take Kafka's flags and print what its tools print, so that runbooks and tutorials work as typed. They run
    this installation of Ottla, and need no Java.

    \b
    Examples:
      ottla scripts bin
      bin/kafka-topics.sh --bootstrap-server localhost:9092 --list
    """
    refuse_windows("a shell script")
    from ottla.cli.scripts.writing import write_scripts

    for path, kept in write_scripts(folder, force=force):
        if kept:
            note(f"The {path.name} that was there is now {kept}.")
        say(str(path))

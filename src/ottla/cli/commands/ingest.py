"""`ottla ingest`."""

import os
import re

import click

from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION, SIZE, Parsed

_MAX_ENTRY_BYTES = 16 << 20


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", text):
        raise ValueError(f"{text!r} cannot name a topic. Use letters, digits, dots, dashes and underscores.")
    return text


def _expression(text: str) -> re.Pattern[bytes]:
    try:
        return re.compile(os.fsencode(text))
    except re.error as error:
        raise ValueError(f"{text!r} is no regular expression: {error}.") from None


def _route(text: str) -> tuple[str, str]:
    pattern, _, topic = text.rpartition("=")
    if not pattern:
        raise ValueError(f"{text!r} is no route. Write it as PATTERN=TOPIC.")
    return pattern, _name(topic.strip())


def _line_route(text: str) -> tuple[re.Pattern[bytes], str]:
    pattern, topic = _route(text)
    return _expression(pattern), topic


@click.command()
@click.argument("globs", nargs=-1, metavar="[GLOB]...")
@click.option("--topic", required=True, type=Parsed("topic", _name), help="Where entries go that no route takes.")
@click.option(
    "--spool",
    "spools",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, writable=True),
    metavar="DIR",
    help="Take finished files from this folder, gzip too.",
)
@click.option("--delete", is_flag=True, help="Remove a spooled file once it is sent, rather than add .COMPLETED.")
@click.option(
    "--route", multiple=True, type=Parsed("regex=topic", _line_route), help="For entries in which REGEX is found."
)
@click.option("--route-file", multiple=True, type=Parsed("glob=topic", _route), help="For the files that match.")
@click.option("--entry-start", type=Parsed("regex", _expression), help="Join other lines to the one before.")
@click.option("--entry-timeout", type=DURATION, default="1s", show_default=True, help="Silence that ends an entry.")
@click.option("--max-entry-size", type=SIZE, default="1000000", show_default=True, help="More is sent in pieces.")
@click.option("--name", type=Parsed("name", _name), help="What its positions are kept under.  [default: HOST-TOPIC]")
@click.option("--once", is_flag=True, help="Send what is there, and stop.")
@connects
def ingest(
    target: Target,
    globs: tuple[str, ...],
    topic: str,
    spools: tuple[str, ...],
    delete: bool,
    route: tuple[tuple[re.Pattern[bytes], str], ...],
    route_file: tuple[tuple[str, str], ...],
    entry_start: re.Pattern[bytes] | None,
    entry_timeout: int,
    max_entry_size: int,
    name: str | None,
    once: bool,
) -> None:
    """Send the lines of files to topics, each exactly once.

    It follows the files that match each GLOB through rotation. Quote a GLOB, so that later files match too.

    \b
    Examples:
      ottla ingest '/var/log/app/app.log*' --topic logs --route 'ERROR|FATAL=errors'
      ottla ingest 'logs/**/*.log' --topic logs --entry-start '^\\d{4}-'
      ottla ingest --spool incoming --topic uploads --once
    """
    if not globs and not spools:
        raise click.UsageError("there is nothing to read. Name files with a GLOB, or a folder with --spool.")
    if folder := next(filter(os.path.isdir, globs), None):
        raise click.UsageError(f"{folder} is a folder. Follow its files with '{folder}/*', or take them with --spool.")
    if not 1 <= max_entry_size <= _MAX_ENTRY_BYTES:
        raise click.UsageError("--max-entry-size must be from 1 byte to 16 MiB.")
    import glob
    import socket

    from ottla.apps.files.ingest import run
    from ottla.apps.files.plan import Plan
    from ottla.cli.output import note
    from ottla.cli.services import running_as_service

    plan = Plan(
        name or re.sub(r"[^A-Za-z0-9._-]", "-", f"{socket.gethostname()}-{topic}")[:230],
        topic,
        [os.path.normpath(os.path.join(glob.escape(os.getcwd()), os.path.expanduser(each))) for each in globs],
        [os.path.abspath(folder) for folder in spools],
        route,
        route_file,
        entry_start,
        entry_timeout / 1000,
        max_entry_size,
        delete,
        once,
    )
    if both := next((folder for folder in plan.spools if plan.follows(os.path.join(folder, "any"))), None):
        raise click.UsageError(f"the files in {both} would be both followed and spooled. Narrow the GLOB.")
    for typed, pattern in zip(globs, plan.patterns, strict=True):
        if next(glob.iglob(pattern, recursive=True), None) is None:
            note(f"No file matches {typed}{'' if once else ' yet'}.")
    target.reach()
    with running_as_service(until_stopped=not once):
        count = run(plan, target.options())
        note(f"Sent {count:,} {'entry' if count == 1 else 'entries'} as {plan.name}.")

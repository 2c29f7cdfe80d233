"""`ottla doctor`."""

import click

from ottla.cli.completing import group_names, topic_names
from ottla.cli.exits import Exit
from ottla.cli.output import json_option, print_json, say, visible
from ottla.cli.target import Target, connects
from ottla.cli.values import DURATION

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}


@click.command()
@click.option("-t", "--topic", metavar="NAME", shell_complete=topic_names, help="The topic that should have records.")
@click.option("-g", "--group", metavar="NAME", shell_complete=group_names, help="The group that should read them.")
@click.option(
    "--watch", "watch_ms", type=DURATION, default="5s", show_default=True, help="How long a rebalance may take."
)
@json_option
@connects
def doctor(target: Target, topic: str | None, group: str | None, watch_ms: int, as_json: bool) -> None:
    """Find out why a consumer sees nothing, or what ails a cluster.

    Each finding comes with its remedy. Run it where the consumer runs, since it tries the brokers' addresses from
    here. It changes nothing, and exits with 5 if it finds an error or a warning.

    \b
    Examples:
      ottla doctor
      ottla doctor --topic orders --group billing
    """
    from ottla.operations.doctor.examination import diagnose

    findings = target.run(lambda admin: diagnose(admin, topic, group, watch_ms=watch_ms))
    if as_json:
        print_json(findings)
    elif not findings:
        say("Nothing is wrong that the brokers can tell of.")
        if topic is None or group is None:
            say("To examine one consumer, pass --topic and --group.")
    for index, finding in enumerate(() if as_json else findings):
        label = click.style(f"{finding.severity.upper():8}", fg=_COLOURS[finding.severity], bold=True)
        click.echo(f"{chr(10) if index else ''}{label}{visible(finding.problem)}")
        say(f"{'':8}{finding.remedy}")
    if any(finding.severity != "info" for finding in findings):
        raise click.exceptions.Exit(Exit.UNHEALTHY.value)

"""`ottla users`."""

from __future__ import annotations

import click

from ottla.cli.confirming import confirm, yes_option
from ottla.cli.exits import Failure, check_results
from ottla.cli.output import json_option, note, print_json, print_table, say
from ottla.cli.target import Target, connects

_MECHANISM = click.Choice(("SCRAM-SHA-256", "SCRAM-SHA-512"), case_sensitive=False)
_password_file = click.option(
    "--password-file", metavar="FILE", help="Holds the password.  [default: a prompt, or standard input]"
)
_ITERATIONS = click.IntRange(4096, 16384)


@click.group()
def users() -> None:
    """Manage the users who log in with a password."""


@users.command("list")
@json_option
@connects
def list_(target: Target, as_json: bool) -> None:
    """List the users, with their mechanisms.

    Those in a broker's JAAS setting, and those who have only a certificate, are not stored and are not listed.

    \b
    Example:
      ottla users list
    """
    found = target.run(lambda admin: admin.describe_users())
    if as_json:
        print_json([{"name": name, "iterations": iterations} for name, iterations in found.items()])
    elif found:
        rows = ((name, list(own), list(own.values())) for name, own in found.items())
        print_table(("USER", "MECHANISMS", "ITERATIONS"), rows)
    else:
        note("There are no users. Add one with `ottla users create NAME`.")


@users.command()
@click.argument("name")
@_password_file
@click.option("--mechanism", type=_MECHANISM, help="Only this one.  [default: both]")
@click.option("--iterations", type=_ITERATIONS, default=4096, show_default=True, metavar="N", help="Of the hash.")
@json_option
@connects
def create(
    target: Target, name: str, password_file: str | None, mechanism: str | None, iterations: int, as_json: bool
) -> None:
    """Create a user. Only a salted hash of the password is sent.

    \b
    Examples:
      ottla users create alice
      ottla users create billing --password-file /run/secrets/billing
    """
    from ottla.cli.passwords import read_password
    from ottla.protocol.errors import ErrorCode

    if name.startswith("User:"):
        raise click.UsageError("a user's name goes without User:, which is for ACLs.")
    existing = target.run(lambda admin: admin.describe_users([name], partial=True))
    check_results(existing, forgiven=ErrorCode.RESOURCE_NOT_FOUND)
    if existing:
        raise Failure(f"user {name!r} exists. To change its password, use `ottla users password`.")
    secret, mechanisms = read_password(name, password_file), [mechanism] if mechanism else None
    target.run(lambda admin: admin.set_password(name, secret, mechanisms, iterations=iterations))
    _report(name, f"Created user {name}.", as_json)


@users.command()
@click.argument("name")
@_password_file
@click.option("--iterations", type=_ITERATIONS, metavar="N", help="Of the hash.  [default: as before]")
@json_option
@connects
def password(target: Target, name: str, password_file: str | None, iterations: int | None, as_json: bool) -> None:
    """Change a user's password, for each mechanism that it has.

    \b
    Examples:
      ottla users password alice
      pass show kafka/alice | ottla users password alice
    """
    from ottla.cli.passwords import read_password

    own = target.run(lambda admin: admin.describe_users([name]))[name]
    secret, count = read_password(name, password_file), iterations or max(own.values())
    target.run(lambda admin: admin.set_password(name, secret, own, iterations=count))
    _report(name, f"Changed the password of {name}.", as_json)


@users.command()
@click.argument("name")
@yes_option
@json_option
@connects
def delete(target: Target, name: str, yes: bool, as_json: bool) -> None:
    """Delete a user.

    Its ACLs stay, and so do its open connections: `ottla acls remove NAME` shuts those out at once.

    \b
    Example:
      ottla users delete alice
    """
    if not yes:
        target.run(lambda admin: admin.describe_users([name]))
    confirm(f"Delete user {name}?", yes)
    target.run(lambda admin: admin.delete_user(name))
    _report(name, f"Deleted user {name}.", as_json)


def _report(name: str, line: str, as_json: bool) -> None:
    if as_json:
        print_json({"name": name})
    else:
        say(line)

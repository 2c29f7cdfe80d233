"""`ottla quotas`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ottla.cli.exits import Exit, Failure
from ottla.cli.output import json_option, note, print_json, print_table, say, size_cell
from ottla.cli.target import Target, connects
from ottla.cli.values import SIZE

if TYPE_CHECKING:
    from ottla.client.admin.quotas import QuotaEntity

_KEYS = ("producer_byte_rate", "consumer_byte_rate")


def _of_an_entity(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--user", metavar="NAME", help="A user, by its name alone.")
    @click.option("--default-user", is_flag=True, help="Each user that has no quota of its own.")
    @click.option("--client-id", metavar="NAME", help="A client id; with a user, that user's only.")
    @click.option("--default-client-id", is_flag=True, help="Each client id that has no quota of its own.")
    @functools.wraps(command)
    def with_entity(
        user: str | None, default_user: bool, client_id: str | None, default_client_id: bool, **rest: Any
    ) -> None:
        from ottla.client.admin.quotas import QuotaEntity

        if (default_user and user is not None) or (default_client_id and client_id is not None):
            raise click.UsageError("pass a name or its --default option, and not both.")
        default = QuotaEntity.DEFAULT
        entity = QuotaEntity(
            default if default_user else user and user.removeprefix("User:"),
            default if default_client_id else client_id,
        )
        if entity == QuotaEntity() or "" in (entity.user, entity.client_id):
            raise click.UsageError("name a --user or a --client-id, or pass --default-user or --default-client-id.")
        command(entity=entity, **rest)

    return with_entity


@click.group()
def quotas() -> None:
    """Limit how fast users and client ids write and read."""


@quotas.command("list")
@json_option
@connects
def list_(target: Target, as_json: bool) -> None:
    """List the quotas. Each is a rate for one broker.

    \b
    Example:
      ottla quotas list
    """
    found = target.run(lambda admin: admin.list_quotas())
    if as_json:
        print_json([{"user": one.user, "client_id": one.client_id, "quotas": rates} for one, rates in found.items()])
    elif found:
        rows = ((one.user, one.client_id, *_cells(rates)) for one, rates in found.items())
        print_table(("USER", "CLIENT-ID", ">PRODUCE", ">FETCH", "OTHERS"), rows)
    else:
        note("There are no quotas. Add one with `ottla quotas set`.")


def _cells(rates: dict[str, float]) -> list[object]:
    others = [f"{key}={value:g}" for key, value in rates.items() if key not in _KEYS]
    return [*(f"{size_cell(int(rates[key]))}/s" if key in rates else None for key in _KEYS), others]


@quotas.command("set")
@_of_an_entity
@click.option("--produce", type=SIZE, help="Bytes a second that it may write to each broker.")
@click.option("--fetch", type=SIZE, help="Bytes a second that it may read from each broker.")
@json_option
@connects
def set_(target: Target, entity: QuotaEntity, produce: int | None, fetch: int | None, as_json: bool) -> None:
    """Set a quota. A client that goes faster is slowed down.

    \b
    Examples:
      ottla quotas set --user alice --produce 10MiB --fetch 50MiB
      ottla quotas set --default-user --produce 1MiB
      ottla quotas set --user alice --client-id backfill --fetch 5MiB
    """
    rates = {key: rate for key, rate in zip(_KEYS, (produce, fetch), strict=True) if rate is not None}
    if not rates or 0 in rates.values():
        raise click.UsageError("pass --produce or --fetch, with a rate above 0. For no limit, use `quotas remove`.")
    target.run(lambda admin: admin.alter_quotas(entity, rates))
    _report("Set", entity, list(rates), as_json)


@quotas.command()
@_of_an_entity
@click.option("--produce", is_flag=True, help="Only the quota for writing.")
@click.option("--fetch", is_flag=True, help="Only the quota for reading.")
@json_option
@connects
def remove(target: Target, entity: QuotaEntity, produce: bool, fetch: bool, as_json: bool) -> None:
    """Remove quotas. Any default then applies.

    \b
    Examples:
      ottla quotas remove --user alice
      ottla quotas remove --default-user --produce
    """
    named = [key for key, is_named in zip(_KEYS, (produce, fetch), strict=True) if is_named]
    own = target.run(lambda admin: admin.list_quotas()).get(entity, {})
    if not (keys := [key for key in own if key in named or not named]):
        raise Failure(f"{entity} has no such quota. See `ottla quotas list`.", Exit.NOT_FOUND)
    target.run(lambda admin: admin.alter_quotas(entity, dict.fromkeys(keys)))
    _report("Removed", entity, keys, as_json)


def _report(verb: str, entity: QuotaEntity, keys: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"user": entity.user, "client_id": entity.client_id, "keys": keys})
    else:
        say(f"{verb} {' and '.join(keys)} of {entity}.")

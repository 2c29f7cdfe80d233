"""What `kafka-configs.sh` does for users and clients: their quotas, and users' SCRAM credentials."""

import re
from collections.abc import Mapping

from ottla.cli.output import say
from ottla.cli.scripts.flags import BadFlags
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.admin.quotas import QuotaEntity
from ottla.client.errors import BrokerError
from ottla.net.sasl.scram import MIN_ITERATIONS, SCRAM_BY_NAME
from ottla.protocol.errors import ErrorCode

# By type of entity, as given: a name, QuotaEntity.DEFAULT, or None for every one.
Names = Mapping[str, str | None]

_CREDENTIAL = re.compile(r"(?:iterations=(-?[0-9]{1,9}),)?password=(.*)", re.DOTALL)
_NOUNS = {"users": "user-principal", "clients": "client-id"}


async def describe(admin: AsyncAdmin, names: Names) -> None:
    for entity, rates in (await admin.list_quotas()).items():
        own = {kind: name for kind, name in (("users", entity.user), ("clients", entity.client_id)) if name}
        if own.keys() == names.keys() and all(names[kind] in (None, name) for kind, name in own.items()):
            values = ", ".join(f"{key}={_as_in_java(rate)}" for key, rate in rates.items())
            say(f"Quota configs for {', '.join(_title(*part) for part in own.items())} are {values}")
    if list(names) == ["users"] and (name := names["users"]) != QuotaEntity.DEFAULT:
        users = await admin.describe_users(None if name is None else [name], partial=True)
        for user, iterations in users.items():
            values = ", ".join(f"{mechanism}=iterations={count}" for mechanism, count in iterations.items())
            say(f"SCRAM credential configs for {_title('users', user)} are {values}")
        for error in users.errors.values():
            if not (isinstance(error, BrokerError) and error.code == ErrorCode.RESOURCE_NOT_FOUND):
                raise error


async def alter(admin: AsyncAdmin, names: Names, changes: Mapping[str, str | None]) -> None:
    entity = QuotaEntity(names.get("users"), names.get("clients"))
    if not changes.keys() & SCRAM_BY_NAME.keys():
        await _alter_quotas(admin, entity, changes)
    elif changes.keys() - SCRAM_BY_NAME.keys():
        raise BadFlags("Cannot alter both quota and SCRAM credential configs simultaneously for 'users'.")
    elif entity.user is None or entity.user == entity.DEFAULT or entity.client_id is not None:
        raise BadFlags("A SCRAM credential is for one user. Name it, without a client or --entity-default.")
    else:
        await _alter_credentials(admin, entity.user, changes)
    kind, name = next(iter(names.items()))
    if name == QuotaEntity.DEFAULT:
        say(f"Completed updating default config for {kind} in the cluster.")
    else:
        say(f"Completed updating config for {kind.removesuffix('s')} {name}.")


async def _alter_quotas(admin: AsyncAdmin, entity: QuotaEntity, changes: Mapping[str, str | None]) -> None:
    rates = {key: None if text is None else _rate(key, text) for key, text in changes.items()}
    deletions = {key for key, rate in rates.items() if rate is None}
    if deletions and (unset := deletions - (await admin.list_quotas()).get(entity, {}).keys()):
        raise BadFlags(f"Invalid config(s): {','.join(sorted(unset))}")
    await admin.alter_quotas(entity, rates)


def _rate(key: str, text: str) -> float:
    """The error does not quote the text, which after a slip in a mechanism's name is a password."""
    try:
        return float(text)
    except ValueError:
        raise BadFlags(f"{key} is neither a quota with a number nor one of {', '.join(SCRAM_BY_NAME)}.") from None


async def _alter_credentials(admin: AsyncAdmin, user: str, changes: Mapping[str, str | None]) -> None:
    additions = {mechanism: _credential(mechanism, text) for mechanism, text in changes.items() if text is not None}
    for mechanism, (password, iterations) in additions.items():
        await admin.set_password(user, password, [mechanism], iterations=iterations)
    if deletions := sorted(changes.keys() - additions.keys()):
        await admin.delete_user(user, deletions)


def _credential(mechanism: str, text: str) -> tuple[str, int]:
    if not (found := _CREDENTIAL.fullmatch(text)):
        raise BadFlags(f"Invalid credential property {mechanism}. Write it as [iterations=8192,password=SECRET].")
    return found[2], MIN_ITERATIONS if found[1] in (None, "-1") else int(found[1])


def _title(kind: str, name: str) -> str:
    return f"the default {_NOUNS[kind]}" if name == QuotaEntity.DEFAULT else f"{_NOUNS[kind]} '{name}'"


def _as_in_java(rate: float) -> str:
    if rate < 10**7:
        return repr(rate)
    digits = str(int(rate))
    return f"{digits[0]}.{digits[1:].rstrip('0') or '0'}E{len(digits) - 1}"

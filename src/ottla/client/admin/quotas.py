"""Lists and changes the quotas of users and client ids."""

from collections.abc import Mapping
from typing import ClassVar

import msgspec

from ottla.client.admin import arguments
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import Results, settle
from ottla.client.admin.routes import to_any, to_controller
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import InvalidUse, check
from ottla.protocol import apis
from ottla.protocol.messages.client_quotas import (
    CLIENT_ID,
    USER,
    AlterClientQuotasRequest,
    DescribeClientQuotasRequest,
    EntityPart,
    QuotaChange,
    QuotasToAlter,
)
from ottla.textfiles.entry import shown


class QuotaEntity(msgspec.Struct, frozen=True):
    """A user, a client id, or the two together. DEFAULT stands for each one that has no quota of its own."""

    DEFAULT: ClassVar[str] = "<default>"

    user: str | None = None
    client_id: str | None = None

    def __str__(self) -> str:
        named = (("user", self.user), ("client id", self.client_id))
        return " with ".join(
            f"the default {noun}" if name == self.DEFAULT else f"{noun} {name}" for noun, name in named if name
        )


Quotas = dict[QuotaEntity, dict[str, float]]


async def find(cluster: Cluster) -> Quotas:
    """Apache Kafka's quotas for IP addresses are left out."""

    async def ask(connection: Connection, asked: list[None]) -> Results[None, Quotas]:
        response = await connection.call(apis.DESCRIBE_CLIENT_QUOTAS, DescribeClientQuotasRequest())
        check(response.error_code, "cannot list the quotas", response.error_message)
        found = {}
        for entry in response.entries or ():
            names = {part.entity_type: part.entity_name or QuotaEntity.DEFAULT for part in entry.entity}
            if names.keys() <= {USER, CLIENT_ID}:
                rates = sorted((one.key, one.value) for one in entry.values)
                found[QuotaEntity(names.get(USER), names.get(CLIENT_ID))] = dict(rates)
        return Results([(None, found)])

    quotas = (await read(cluster, "list the quotas", [None], to_any, ask))[None]
    return dict(sorted(quotas.items(), key=lambda item: (item[0].user or "", item[0].client_id or "")))


async def alter(
    cluster: Cluster, entity: QuotaEntity, changes: Mapping[str, float | None], validate_only: bool
) -> None:
    entry = QuotasToAlter(_parts(entity), [_change(key, value) for key, value in changes.items()])
    request = AlterClientQuotasRequest([entry], validate_only)
    goal = f"change the quotas of {entity}"

    async def ask(connection: Connection, asked: list[QuotaEntity]) -> Results[QuotaEntity, None]:
        results = Results[QuotaEntity, None]()
        for one in (await connection.call(apis.ALTER_CLIENT_QUOTAS, request)).entries:
            settle(results, entity, one.error_code, f"cannot {goal}", one.error_message)
        return results

    await change(cluster, goal, [entity], to_controller, ask)


def _parts(entity: QuotaEntity) -> list[EntityPart]:
    if not isinstance(entity, QuotaEntity) or entity == QuotaEntity() or "" in (entity.user, entity.client_id):
        raise InvalidUse('a quota is for a user or a client id, with a name. Pass one like QuotaEntity(user="alice").')
    return [
        EntityPart(kind, None if name == entity.DEFAULT else arguments.text(name, f"the name of a {kind}"))
        for kind, name in ((USER, entity.user), (CLIENT_ID, entity.client_id))
        if name is not None
    ]


def _change(key: str, value: float | None) -> QuotaChange:
    if value is not None and not (isinstance(value, int | float) and 0 < value <= 2**63):
        raise InvalidUse(f"{shown(repr(value))} cannot be a quota. Pass a number above 0, or None to remove it.")
    return QuotaChange(arguments.text(key, "a quota's name"), float(value or 0), value is None)

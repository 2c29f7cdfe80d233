"""The rules for client quotas: what may have one, what it may be, and which one applies to a client (KIP-546)."""

from collections.abc import Mapping, Sequence

from ottla.metadata.changes import Draft, QuotasChanged
from ottla.metadata.image import DEFAULT_ENTITY, QuotaEntity
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.client_quotas import (
    CLIENT_ID,
    CONSUMER_BYTE_RATE,
    PRODUCER_BYTE_RATE,
    USER,
    EntityPart,
    QuotaChange,
)

MAX_QUOTA_ENTITIES = 50_000
_MAX_NAME_CHARACTERS = 1024
_KEYS = (PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE)

Quotas = Mapping[QuotaEntity, dict[str, int]]


def entity_of(parts: Sequence[EntityPart]) -> QuotaEntity:
    names = {part.entity_type: part.entity_name for part in parts}
    if not names or len(names) < len(parts) or names.keys() - {USER, CLIENT_ID}:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"A quota is for a {USER}, a {CLIENT_ID}, or one of each.")
    if not all(name is None or 0 < len(name) <= _MAX_NAME_CHARACTERS for name in names.values()):
        message = f"A name has 1 to {_MAX_NAME_CHARACTERS} characters. For the default, give none."
        raise Refusal(ErrorCode.INVALID_REQUEST, message)
    return QuotaEntity(*((names[kind] or DEFAULT_ENTITY) if kind in names else None for kind in (USER, CLIENT_ID)))


def parts_of(entity: QuotaEntity) -> list[EntityPart]:
    named = ((CLIENT_ID, entity.client_id), (USER, entity.user))  # In Kafka's order.
    return [EntityPart(kind, name or None) for kind, name in named if name is not None]


def altered_rates(before: dict[str, int], changes: Sequence[QuotaChange]) -> dict[str, int]:
    if len({change.key for change in changes}) < len(changes):
        raise Refusal(ErrorCode.INVALID_REQUEST, "The request changes one quota of this entity more than once.")
    after = dict(before)
    for change in changes:
        if change.remove:
            after.pop(change.key, None)
        elif change.key not in _KEYS:
            message = f"Ottla has no quota {change.key[:100]!r}. It has {' and '.join(_KEYS)}."
            raise Refusal(ErrorCode.INVALID_REQUEST, message)
        elif not (0 < change.value <= 2**63 and change.value.is_integer()):
            message = f"{change.key} is a whole number of bytes a second, above 0, and {change.value:g} is not."
            raise Refusal(ErrorCode.INVALID_REQUEST, message)
        else:
            after[change.key] = min(int(change.value), 2**63 - 1)  # As a float, the greatest int64 rounds up.
    return after


def set_quotas(draft: Draft, quotas: Quotas) -> None:
    """Gives each entity exactly these rates. One with none is forgotten."""
    known = draft.image.quotas
    changed = {entity: rates for entity, rates in quotas.items() if rates != known.get(entity, {})}
    if len(known) + sum(entity not in known for entity in changed) > MAX_QUOTA_ENTITIES:
        message = f"A cluster has quotas for at most {MAX_QUOTA_ENTITIES} entities. Delete some, or use a default."
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)
    if changed:
        draft.add(QuotasChanged(changed))


def quota_for(quotas: Quotas, key: str, user: str, client_id: str) -> tuple[QuotaEntity, int] | None:
    """The rate that applies, and who shares it: a default gives each user, or each client id, a rate of its own."""
    for by_user in (user, DEFAULT_ENTITY, None):
        for by_client_id in (client_id, DEFAULT_ENTITY, None):
            rates = quotas.get((by_user, by_client_id))  # type: ignore[call-overload]  # A plain tuple is built sooner.
            if rates and (rate := rates.get(key)):
                return QuotaEntity(None if by_user is None else user, None if by_client_id is None else client_id), rate
    return None

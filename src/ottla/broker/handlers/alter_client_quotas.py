"""AlterClientQuotas. An entity takes all of its changes or none."""

from collections import Counter

from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.quotas import altered_rates, entity_of, set_quotas
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.client_quotas import (
    CLIENT_ID,
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
    AlteredQuotas,
    QuotasToAlter,
)


async def handle(broker: Services, call: Call, request: AlterClientQuotasRequest) -> AlterClientQuotasResponse:
    for entry in request.entries:
        entry.entity.sort(key=lambda part: part.entity_type != CLIENT_ID)  # As Kafka answers.
    mentions = Counter(map(_identity, request.entries))
    entries = {_identity(entry): entry for entry in request.entries}

    def decide(draft: Draft) -> list[AlteredQuotas]:
        results, quotas = [], {}
        for identity, entry in entries.items():
            try:
                if mentions[identity] > 1:
                    raise Refusal(ErrorCode.INVALID_REQUEST, "The request names this entity more than once.")
                entity = entity_of(entry.entity)
                quotas[entity] = altered_rates(draft.image.quotas.get(entity, {}), entry.ops)
                results.append(AlteredQuotas(entity=entry.entity))
            except Refusal as refusal:
                results.append(AlteredQuotas(refusal.code, str(refusal), entry.entity))
        set_quotas(draft, quotas)
        return results

    try:
        results = await broker.commit(decide, dry_run=request.validate_only)
    except Refusal as refusal:
        results = [AlteredQuotas(refusal.code, str(refusal), entry.entity) for entry in entries.values()]
    return AlterClientQuotasResponse(0, results)


def _identity(entry: QuotasToAlter) -> frozenset[tuple[str, str | None]]:
    return frozenset((part.entity_type, part.entity_name) for part in entry.entity)

"""DescribeClientQuotas: the entities that a filter matches, each with the quotas that were set on it."""

from ottla.broker.services import Call, Services
from ottla.metadata.quotas import parts_of
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.client_quotas import (
    CLIENT_ID,
    MATCH_ANY,
    MATCH_DEFAULT,
    MATCH_EXACT,
    USER,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    DescribedQuotas,
    EntityPart,
    QuotaFilter,
    QuotaValue,
)

_IP = "ip"  # Kafka has quotas for addresses too. Its tools may ask, and find none.


def handle(broker: Services, call: Call, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse:
    try:
        _check(request.components)
    except Refusal as refusal:
        return DescribeClientQuotasResponse(0, refusal.code, str(refusal))
    entries = [
        DescribedQuotas(parts, [QuotaValue(key, float(rate)) for key, rate in rates.items()])
        for entity, rates in broker.image.quotas.items()
        if _matches(request, parts := parts_of(entity))
    ]
    return DescribeClientQuotasResponse(error_message="", entries=entries)


def _check(components: list[QuotaFilter]) -> None:
    kinds = {component.entity_type for component in components}
    if kinds - {USER, CLIENT_ID, _IP}:
        code = ErrorCode.INVALID_REQUEST if "" in kinds else ErrorCode.UNSUPPORTED_VERSION
        raise Refusal(code, f"The types of entity are {USER} and {CLIENT_ID}.")
    if len(kinds) < len(components) or (_IP in kinds and len(kinds) > 1):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"A filter names each type of entity once, and {_IP} only by itself.")
    for component in components:
        if component.match_type not in (MATCH_EXACT, MATCH_DEFAULT, MATCH_ANY):
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no match type {component.match_type}.")
        if (component.match_type == MATCH_EXACT) == (component.match is None):
            raise Refusal(ErrorCode.INVALID_REQUEST, "An exact match takes a name, and the others take none.")


def _matches(request: DescribeClientQuotasRequest, parts: list[EntityPart]) -> bool:
    names = {part.entity_type: part.entity_name for part in parts}
    return not (request.strict and len(names) != len(request.components)) and all(
        one.entity_type in names and (one.match_type == MATCH_ANY or names[one.entity_type] == one.match)
        for one in request.components
    )

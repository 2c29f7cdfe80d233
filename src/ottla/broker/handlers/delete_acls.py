"""DeleteAcls: removes what the valid filters find, in one commit."""

from msgspec.structs import astuple

from ottla.broker.services import Call, Services
from ottla.metadata.acls import check_filter, remove_acls
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.acls import AclFilter, DeleteAclsRequest, DeleteAclsResponse, DeletedAcl, FilterResult


async def handle(broker: Services, call: Call, request: DeleteAclsRequest) -> DeleteAclsResponse:
    response, valid = DeleteAclsResponse(), list[tuple[AclFilter, FilterResult]]()
    for wanted in request.filters:
        response.filter_results.append(result := FilterResult())
        try:
            broker.check_acls_are_on()
            check_filter(wanted)
            valid.append((wanted, result))
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, str(refusal)
    try:
        found = await broker.commit(lambda draft: remove_acls(draft, [wanted for wanted, _ in valid]))
    except Refusal as refusal:
        for _, result in valid:
            result.error_code, result.error_message = refusal.code, str(refusal)
        return response
    for (_, result), acls in zip(valid, found, strict=True):
        result.matching_acls = [DeletedAcl(ErrorCode.NONE, None, *astuple(acl)) for acl in acls]
    return response

"""CreateAcls: stores the valid ones in one commit."""

from msgspec.structs import astuple

from ottla.broker.services import Call, Services
from ottla.metadata.acls import add_acls, check_acl
from ottla.metadata.image import Acl
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.acls import CreateAclsRequest, CreateAclsResponse, CreatedAcl


async def handle(broker: Services, call: Call, request: CreateAclsRequest) -> CreateAclsResponse:
    response, valid = CreateAclsResponse(), list[tuple[Acl, CreatedAcl]]()
    for creation in request.creations:
        response.results.append(result := CreatedAcl())
        try:
            broker.check_acls_are_on()
            check_acl(acl := Acl(*astuple(creation)))
            valid.append((acl, result))
        except Refusal as refusal:
            result.error_code, result.error_message = refusal.code, str(refusal)
    try:
        await broker.commit(lambda draft: add_acls(draft, (acl for acl, _ in valid)))
    except Refusal as refusal:
        for _, result in valid:
            result.error_code, result.error_message = refusal.code, str(refusal)
    return response

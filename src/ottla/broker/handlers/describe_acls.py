"""DescribeAcls."""

from ottla.broker.services import Call, Services
from ottla.metadata.acls import check_filter, find_acls
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.acls import DescribeAclsRequest, DescribeAclsResponse, DescribedAcl, ResourceAcls


def handle(broker: Services, call: Call, request: DescribeAclsRequest) -> DescribeAclsResponse:
    try:
        broker.check_acls_are_on()
        check_filter(request)
    except Refusal as refusal:
        return DescribeAclsResponse(0, refusal.code, str(refusal))
    resources: dict[tuple[int, str, int], list[DescribedAcl]] = {}
    for acl in find_acls(broker.image.acls, request):
        described = DescribedAcl(acl.principal, acl.host, acl.operation, acl.permission_type)
        resources.setdefault((acl.resource_type, acl.resource_name, acl.pattern_type), []).append(described)
    return DescribeAclsResponse(resources=[ResourceAcls(*pattern, acls) for pattern, acls in resources.items()])

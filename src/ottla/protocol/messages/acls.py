"""DescribeAcls, CreateAcls and DeleteAcls. `protocol/operations.py` names the numbers in their fields."""

from ottla.protocol.operations import PatternType
from ottla.protocol.schema import Int8, Int16, Int32, Message


class AclFilter(Message):
    """A null matches anything."""

    resource_type_filter: Int8 = 0
    resource_name_filter: str | None = None
    pattern_type_filter: Int8 = PatternType.LITERAL.value
    principal_filter: str | None = None
    host_filter: str | None = None
    operation: Int8 = 0
    permission_type: Int8 = 0


class DescribeAclsRequest(AclFilter):
    pass


class DescribedAcl(Message):
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class ResourceAcls(Message):
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Int8 = PatternType.LITERAL.value
    acls: list[DescribedAcl] = []


class DescribeAclsResponse(Message):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    resources: list[ResourceAcls] = []


class AclCreation(Message):
    resource_type: Int8 = 0
    resource_name: str = ""
    resource_pattern_type: Int8 = PatternType.LITERAL.value
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class CreateAclsRequest(Message):
    creations: list[AclCreation] = []


class CreatedAcl(Message):
    error_code: Int16 = 0
    error_message: str | None = None


class CreateAclsResponse(Message):
    throttle_time_ms: Int32 = 0
    results: list[CreatedAcl] = []  # In the order of the request.


class DeleteAclsRequest(Message):
    filters: list[AclFilter] = []


class DeletedAcl(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Int8 = PatternType.LITERAL.value
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class FilterResult(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    matching_acls: list[DeletedAcl] = []


class DeleteAclsResponse(Message):
    throttle_time_ms: Int32 = 0
    filter_results: list[FilterResult] = []  # In the order of the request.

"""Guards for the APIs that show and change settings."""

from ottla.broker.guards.permission import DENIED, Verdict, needs, partly
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.alter_configs import AlterConfigsRequest, AlterConfigsResponse
from ottla.protocol.messages.describe_configs import (
    GROUP,
    TOPIC,
    DescribeConfigsRequest,
    DescribeConfigsResponse,
    DescribedResource,
)
from ottla.protocol.messages.incremental_alter_configs import (
    AlteredResource,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest, ListConfigResourcesResponse
from ottla.protocol.operations import Operation, ResourceType

_OWN_ACLS = {TOPIC: ResourceType.TOPIC, GROUP: ResourceType.GROUP}
_ALTERING = "AlterConfigs on the topic or the group; for a broker, on the cluster"


def _check(call: Call, operation: Operation, resource_type: int, name: str) -> ErrorCode:
    if resource_type in _OWN_ACLS:
        return call.access.check(operation, _OWN_ACLS[resource_type], name)
    return call.access.check(operation, ResourceType.CLUSTER)


@needs("DescribeConfigs on the topic or the group; for a broker, on the cluster")
def describe_configs(broker: Services, call: Call, request: DescribeConfigsRequest) -> Verdict[DescribeConfigsResponse]:
    return partly(
        request.resources,
        lambda one: _check(call, Operation.DESCRIBE_CONFIGS, one.resource_type, one.resource_name),
        lambda one, code: DescribedResource(code, DENIED, one.resource_type, one.resource_name),
        DescribeConfigsResponse,
        lambda response: response.results,
    )


@needs(_ALTERING)
def alter_configs(broker: Services, call: Call, request: AlterConfigsRequest) -> Verdict[AlterConfigsResponse]:
    return partly(
        request.resources,
        lambda one: _check(call, Operation.ALTER_CONFIGS, one.resource_type, one.resource_name),
        lambda one, code: AlteredResource(code, DENIED, one.resource_type, one.resource_name),
        AlterConfigsResponse,
        lambda response: response.responses,
    )


@needs(_ALTERING)
def incremental_alter_configs(
    broker: Services, call: Call, request: IncrementalAlterConfigsRequest
) -> Verdict[IncrementalAlterConfigsResponse]:
    return partly(
        request.resources,
        lambda one: _check(call, Operation.ALTER_CONFIGS, one.resource_type, one.resource_name),
        lambda one, code: AlteredResource(code, DENIED, one.resource_type, one.resource_name),
        IncrementalAlterConfigsResponse,
        lambda response: response.responses,
    )


@needs("DescribeConfigs on the cluster")
def list_config_resources(
    broker: Services, call: Call, request: ListConfigResourcesRequest
) -> Verdict[ListConfigResourcesResponse]:
    code = call.access.check(Operation.DESCRIBE_CONFIGS, ResourceType.CLUSTER)
    return ListConfigResourcesResponse(error_code=code) if code else None

"""DescribeCluster. It answers from the newest metadata, so brokers also send it to make each other catch up."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse, DescribedBroker
from ottla.protocol.operations import CLUSTER_OPERATIONS

_BROKERS, _CONTROLLERS = 1, 2


async def handle(broker: Services, call: Call, request: DescribeClusterRequest) -> DescribeClusterResponse:
    if request.endpoint_type != _BROKERS:
        is_known = request.endpoint_type == _CONTROLLERS
        code = ErrorCode.MISMATCHED_ENDPOINT_TYPE if is_known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
        return DescribeClusterResponse(error_code=code, error_message="Ottla has only broker endpoints.")
    await broker.view.refresh()
    image = broker.image
    brokers = [
        DescribedBroker(broker_id, endpoint.host, endpoint.port, registered.rack, registered.is_fenced)
        for broker_id, registered in image.brokers.items()
        if (request.include_fenced_brokers or broker.is_listed(broker_id))
        and (endpoint := broker.endpoint(call, broker_id))
    ]
    response = DescribeClusterResponse(cluster_id=image.cluster_id, controller_id=broker.controller_id, brokers=brokers)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = CLUSTER_OPERATIONS
    return response

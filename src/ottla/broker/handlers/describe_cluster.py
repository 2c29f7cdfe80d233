"""DescribeCluster."""

from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse, DescribedBroker
from ottla.protocol.operations import CLUSTER_OPERATIONS

_BROKERS, _CONTROLLERS = 1, 2


def handle(broker: Services, call: Call, request: DescribeClusterRequest) -> DescribeClusterResponse:
    if request.endpoint_type != _BROKERS:
        is_known = request.endpoint_type == _CONTROLLERS
        code = ErrorCode.MISMATCHED_ENDPOINT_TYPE if is_known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
        return DescribeClusterResponse(error_code=code, error_message="Ottla has only broker endpoints.")
    image = broker.image
    brokers = [
        DescribedBroker(broker_id, endpoint.host, endpoint.port, registered.rack)
        for broker_id, registered in image.brokers.items()
        if (endpoint := broker.endpoint(call, broker_id))
    ]
    response = DescribeClusterResponse(cluster_id=image.cluster_id, controller_id=image.controller_id, brokers=brokers)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = CLUSTER_OPERATIONS
    return response

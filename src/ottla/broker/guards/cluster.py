"""Guards for the APIs that concern the cluster as a whole: its brokers, its replicas, ACLs, users and quotas."""

from collections.abc import Callable
from typing import Any

from ottla.broker.guards.permission import DENIED, Permission, Verdict, needs
from ottla.broker.services import Call, Services
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import acls, client_quotas, scram_credentials
from ottla.protocol.messages import alter_partition_reassignments as moves
from ottla.protocol.messages import elect_leaders as elections
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest, DescribeClusterResponse
from ottla.protocol.messages.describe_log_dirs import DescribeLogDirsResponse
from ottla.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsResponse
from ottla.protocol.operations import Operation, ResourceType
from ottla.protocol.schema import NOT_ASKED, Message

_CODE = ErrorCode.CLUSTER_AUTHORIZATION_FAILED
_Refuse = Callable[[Any], Message]


def _on_the_cluster(operation: Operation) -> Callable[[_Refuse], Permission]:
    """For a function that turns a request into its refusal."""

    def permission(refuse: _Refuse) -> Permission:
        def guard(broker: Services, call: Call, request: Message) -> Message | None:
            return refuse(request) if call.access.check(operation, ResourceType.CLUSTER) else None

        return Permission(f"{operation.name.title().replace('_', '')} on the cluster", guard)

    return permission


def cluster_operations(call: Call, field: int) -> int:
    """An authorized-operations field as this client is to see it."""
    if field == NOT_ASKED:
        return field
    may_know = call.access.may(Operation.DESCRIBE, ResourceType.CLUSTER)
    return call.access.operations(field, ResourceType.CLUSTER) if may_know else 0


@needs("A login")
def describe_cluster(broker: Services, call: Call, request: DescribeClusterRequest) -> Verdict[DescribeClusterResponse]:
    def amend(response: DescribeClusterResponse) -> None:
        response.cluster_authorized_operations = cluster_operations(call, response.cluster_authorized_operations)

    return amend


@_on_the_cluster(Operation.DESCRIBE)
def describe_log_dirs(request: Message) -> Message:
    return DescribeLogDirsResponse(error_code=_CODE)


@_on_the_cluster(Operation.ALTER)
def elect_leaders(request: elections.ElectLeadersRequest) -> Message:
    topics = [
        elections.TopicElections(topic.topic, [elections.PartitionElection(index, _CODE) for index in topic.partitions])
        for topic in request.topic_partitions or ()
    ]
    return elections.ElectLeadersResponse(0, _CODE, topics)


@_on_the_cluster(Operation.ALTER)
def alter_partition_reassignments(request: moves.AlterPartitionReassignmentsRequest) -> Message:
    topics = [
        moves.ReassignedTopic(
            topic.name, [moves.ReassignedPartition(one.partition_index, _CODE) for one in topic.partitions]
        )
        for topic in request.topics
    ]
    return moves.AlterPartitionReassignmentsResponse(error_code=_CODE, error_message=DENIED, responses=topics)


@_on_the_cluster(Operation.DESCRIBE)
def list_partition_reassignments(request: Message) -> Message:
    return ListPartitionReassignmentsResponse(0, _CODE, DENIED)


@_on_the_cluster(Operation.DESCRIBE)
def describe_acls(request: Message) -> Message:
    return acls.DescribeAclsResponse(0, _CODE, DENIED)


@_on_the_cluster(Operation.ALTER)
def create_acls(request: acls.CreateAclsRequest) -> Message:
    return acls.CreateAclsResponse(0, [acls.CreatedAcl(_CODE, DENIED) for _ in request.creations])


@_on_the_cluster(Operation.ALTER)
def delete_acls(request: acls.DeleteAclsRequest) -> Message:
    return acls.DeleteAclsResponse(0, [acls.FilterResult(_CODE, DENIED) for _ in request.filters])


@_on_the_cluster(Operation.DESCRIBE_CONFIGS)
def describe_client_quotas(request: Message) -> Message:
    return client_quotas.DescribeClientQuotasResponse(0, _CODE, DENIED)


@_on_the_cluster(Operation.ALTER_CONFIGS)
def alter_client_quotas(request: client_quotas.AlterClientQuotasRequest) -> Message:
    entries = [client_quotas.AlteredQuotas(_CODE, DENIED, entry.entity) for entry in request.entries]
    return client_quotas.AlterClientQuotasResponse(0, entries)


@_on_the_cluster(Operation.DESCRIBE)
def describe_user_scram_credentials(request: scram_credentials.DescribeUserScramCredentialsRequest) -> Message:
    users = [scram_credentials.DescribedUser(user.name, _CODE, DENIED) for user in request.users or ()]
    return scram_credentials.DescribeUserScramCredentialsResponse(0, _CODE, DENIED, users)


@_on_the_cluster(Operation.ALTER)
def alter_user_scram_credentials(request: scram_credentials.AlterUserScramCredentialsRequest) -> Message:
    names = {one.name for one in request.deletions} | {one.name for one in request.upsertions}
    users = [scram_credentials.AlteredUser(name, _CODE, DENIED) for name in sorted(names)]
    return scram_credentials.AlterUserScramCredentialsResponse(0, users)

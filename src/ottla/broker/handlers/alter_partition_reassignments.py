"""AlterPartitionReassignments."""

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.metadata.changes import Draft
from ottla.metadata.image import Brokers
from ottla.metadata.moves import Verdicts, reassign
from ottla.metadata.topics import existing_topic
from ottla.protocol.errors import Refusal
from ottla.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    ReassignedPartition,
    ReassignedTopic,
)


async def handle(
    broker: Services, call: Call, request: AlterPartitionReassignmentsRequest
) -> AlterPartitionReassignmentsResponse:
    may_change_factor = request.allow_replication_factor_change
    targets: dict[str, dict[int, Brokers | None]] = {}  # Of a partition that is named twice, the last counts.
    for topic in request.topics:
        targets.setdefault(topic.name, {}).update(
            (one.partition_index, None if one.replicas is None else tuple(one.replicas)) for one in topic.partitions
        )

    def move(draft: Draft, name: str) -> Verdicts:
        return reassign(draft, existing_topic(draft.image, name), targets[name], may_change_factor=may_change_factor)

    response = AlterPartitionReassignmentsResponse(allow_replication_factor_change=may_change_factor)
    for name, outcome in await commit_each(broker, targets, lambda name: name, move, timeout_ms=request.timeout_ms):
        verdicts = dict.fromkeys(targets[name], outcome) if isinstance(outcome, Refusal) else outcome
        partitions = [
            ReassignedPartition(number, verdict.code, str(verdict)) if verdict else ReassignedPartition(number)
            for number, verdict in verdicts.items()
        ]
        response.responses.append(ReassignedTopic(name, partitions))
    return response

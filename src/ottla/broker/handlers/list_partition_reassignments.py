"""ListPartitionReassignments. Topics and partitions that do not exist are left out, like those at rest."""

from ottla.broker.services import Call, Services
from ottla.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    MovingPartition,
    MovingTopic,
)


def handle(
    broker: Services, call: Call, request: ListPartitionReassignmentsRequest
) -> ListPartitionReassignmentsResponse:
    wanted: dict[str, set[int]] = {}
    for query in request.topics or ():
        wanted.setdefault(query.name, set()).update(query.partition_indexes)
    response = ListPartitionReassignmentsResponse()
    for name, topic in broker.image.topics.items():
        moving = [
            MovingPartition(number, list(state.replicas), list(move.adding), list(move.removing))
            for number, state in enumerate(topic.partitions)
            if (move := state.reassignment) and (request.topics is None or number in wanted.get(name, ()))
        ]
        if moving:
            response.topics.append(MovingTopic(name, moving))
    return response

"""DeleteGroups: removes each group that is named, with its offsets, if it has no members."""

from ottla.broker.in_turn import asked_in_turn
from ottla.broker.services import Call, Services
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest, DeleteGroupsResponse


async def handle(broker: Services, call: Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse:
    results = await asked_in_turn(broker, broker.groups.delete, dict.fromkeys(request.groups_names))
    return DeleteGroupsResponse(results=results)

"""DeleteGroups: removes each group that is named, with its offsets, if it has no members."""

from ottla.broker.services import Call, Services
from ottla.groups.answers import settle
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest, DeleteGroupsResponse


async def handle(broker: Services, call: Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse:
    answers = [broker.groups.delete(group_id) for group_id in dict.fromkeys(request.groups_names)]
    return DeleteGroupsResponse(results=await settle(answers))

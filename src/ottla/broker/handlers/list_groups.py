"""ListGroups: the groups that this broker coordinates, of the states and types that were asked for."""

from ottla.broker.services import Call, Services
from ottla.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse


async def handle(broker: Services, call: Call, request: ListGroupsRequest) -> ListGroupsResponse:
    states = {name.strip().lower() for name in request.states_filter}
    types = {name.strip().lower() for name in request.types_filter}
    response = await broker.groups.list_groups()
    response.groups = [
        group
        for group in response.groups
        if (not states or group.group_state.lower() in states) and (not types or group.group_type in types)
    ]
    return response

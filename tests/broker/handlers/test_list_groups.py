"""ListGroups over the wire."""

from ottla.protocol import apis
from ottla.protocol.messages.list_groups import ListedGroup, ListGroupsRequest
from tests.broker.handlers.group_requests import Group, every_version


@every_version(apis.LIST_GROUPS)
def test_groups_of_every_partition_are_listed_with_what_the_version_can_carry(wire, version):
    assert wire.call(apis.LIST_GROUPS, ListGroupsRequest(), version).groups == []
    wire.create_topic("t")
    Group(wire, "a").join_alone()
    Group(wire, "b").commit("t", 1)
    listed = wire.call(apis.LIST_GROUPS, ListGroupsRequest(), version).groups
    assert sorted(listed, key=lambda group: group.group_id) == [
        ListedGroup("a", "consumer", "Stable" * (version >= 4), "classic" * (version >= 5)),
        ListedGroup("b", "", "Empty" * (version >= 4), "classic" * (version >= 5)),
    ]


def test_filters_ignore_case(wire):
    Group(wire, "a").join_alone()
    Group(wire, "b").join()

    def listed(states=(), types=()):
        response = wire.call(apis.LIST_GROUPS, ListGroupsRequest(list(states), list(types)))
        return {group.group_id for group in response.groups}

    assert listed(["sTABLE", "Empty"]) == {"a"}
    assert listed(types=["Classic"]) == {"a", "b"}
    assert listed(["nonsense"]) == listed(types=["consumer"]) == set()

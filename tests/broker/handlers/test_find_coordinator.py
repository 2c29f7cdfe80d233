"""FindCoordinator over the wire."""

from ottla.metadata.names import OFFSETS_TOPIC
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest, FoundCoordinator
from tests.broker.handlers.group_requests import every_version, join_request


@every_version(apis.FIND_COORDINATOR)
def test_the_first_call_creates_the_offsets_topic_and_finds_this_broker(broker, wire, version):
    response = wire.call(apis.FIND_COORDINATOR, FindCoordinatorRequest("g", coordinator_keys=["g", ""]), version)
    topic = wire.describe_topic(OFFSETS_TOPIC)
    assert (topic.is_internal, len(topic.partitions)) == (True, 50)
    here = topic.partitions[0].leader_id, "127.0.0.1", broker.port
    if version >= 4:
        assert response.coordinators == [FoundCoordinator("g", *here), FoundCoordinator("", *here)]
    else:
        assert (response.error_code, response.node_id, response.host, response.port) == (0, *here)


def test_a_share_coordinator_is_refused_with_the_reason(wire):
    response = wire.call(apis.FIND_COORDINATOR, FindCoordinatorRequest("id", key_type=2), 3)
    assert (response.error_code, response.node_id) == (ErrorCode.INVALID_REQUEST, -1)
    assert "share groups" in response.error_message


def test_until_the_offsets_topic_exists_a_group_request_is_sent_to_find_a_coordinator(wire):
    assert wire.call(apis.JOIN_GROUP, join_request("g")).error_code == ErrorCode.NOT_COORDINATOR

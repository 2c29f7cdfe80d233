"""ListConfigResources."""

from ottla.protocol import apis
from ottla.protocol.messages.describe_configs import BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC
from ottla.protocol.messages.incremental_alter_configs import DELETE, SET
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest
from tests.broker.handlers.admin_requests import alter, described


def test_everything_listed_can_be_described(wire):
    def listed(*kinds, version=None):
        response = wire.call(apis.LIST_CONFIG_RESOURCES, ListConfigResourcesRequest(list(kinds)), version)
        return response.error_code or [(one.resource_type, one.resource_name) for one in response.config_resources]

    wire.create_topic("t")
    alter(wire, GROUP, "g", ("consumer.session.timeout.ms", SET, "50000"))
    assert listed() == [(GROUP, "g"), (BROKER_LOGGER, "1"), (BROKER, "1"), (TOPIC, "t")]
    assert all(described(wire, *resource) for resource in listed())
    alter(wire, GROUP, "g", ("consumer.session.timeout.ms", DELETE, None))
    assert listed(GROUP, TOPIC, CLIENT_METRICS) == [(TOPIC, "t")]
    assert (listed(version=0), listed(TOPIC, 3)) == ([], 35)

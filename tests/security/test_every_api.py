"""Every version of every API in the table of routes is refused without a login, and without its permission."""

import pytest

from ottla.broker.guards.permission import OPEN
from ottla.broker.routes import ROUTES
from ottla.protocol import apis
from tests.security.samples import Scene, samples, set_scene
from tests.support.security import grant, revoke_all
from tests.support.transactions import find_coordinator
from tests.support.wire import Wire

BEFORE_LOGIN = {apis.API_VERSIONS, apis.SASL_HANDSHAKE, apis.SASL_AUTHENTICATE}
FOR_ANY_USER = {apis.DESCRIBE_CLUSTER}  # It tells no more than Metadata tells everyone.
_SAMPLES = samples(Scene(bytes(16), (0, 0)))


@pytest.fixture(scope="module")
def scene(broker):
    with Wire(broker.port) as wire:
        return set_scene(wire)


def state_of(broker):
    """The metadata, and the end of every log, the coordinators' too."""
    services = broker.broker.services
    return broker.on_loop(
        lambda: (
            services.image.revision,
            {key: one.log.end_offset for key, one in services.replicas.partitions.items()},
        )
    )


def test_every_version_of_every_route_has_a_sample():
    covered = {(sample.api.key, version) for sample in _SAMPLES for version in sample.versions}
    guarded = [route.api for route in ROUTES.values() if route.api not in BEFORE_LOGIN | FOR_ANY_USER]
    assert covered == {(api.key, version) for api in guarded for version in api.versions}
    assert {route.api for route in ROUTES.values() if route.permission is OPEN} == BEFORE_LOGIN


def test_without_a_login_the_connection_ends_and_nothing_changes(broker, scene, dial):
    before = state_of(broker)
    others = [(api, api.request(), api.versions) for api in (*FOR_ANY_USER, apis.SASL_AUTHENTICATE)]
    for api, request, versions in [*((one.api, one.request, one.versions) for one in samples(scene)), *others]:
        for version in versions:
            with dial(broker) as wire:
                wire.send(api, request, version)
                assert wire.is_closed_by_broker(), (api.name, version)
    assert state_of(broker) == before


def test_without_permission_it_is_refused_and_nothing_changes(broker, scene, dial):
    wire, before = dial(broker, "alice"), state_of(broker)
    for sample in samples(scene):
        for version in sample.versions:
            response = wire.call(sample.api, sample.request, version)
            assert sample.is_refused(response), (sample.api.name, version, response)
            assert state_of(broker) == before, (sample.api.name, version)


def test_each_acl_that_an_api_needs_is_necessary_and_together_they_suffice(start_broker, dial):
    broker = start_broker()
    admin, wire, changed = broker.connect(), dial(broker, "alice"), set()
    for sample in samples(set_scene(admin)):
        # Whatever allows a change to a topic also allows describing it.
        for missing in (rule for rule in sample.needs if len(sample.needs) > 1 and rule != "Describe topic auto"):
            revoke_all(admin, "alice")
            grant(admin, "alice", *(rule for rule in sample.needs if rule != missing))
            assert sample.is_refused(wire.call(sample.api, sample.request, sample.versions[-1])), (sample, missing)
        revoke_all(admin, "alice")
        grant(admin, "alice", *sample.needs)
        find_coordinator(admin, "g", 0)
        before = state_of(broker)
        response = wire.call(sample.api, sample.request, sample.versions[-1])
        assert not sample.is_refused(response), (sample, response)
        changed |= {sample.api} if state_of(broker) != before else set()
    # So a request that slipped past its guard would be seen to change something.
    assert changed >= {apis.PRODUCE, apis.OFFSET_COMMIT, apis.END_TXN, apis.DELETE_TOPICS, apis.CREATE_ACLS}

"""A made-up error answers each item of its request, for every API and version."""

from random import Random

import msgspec
import pytest

from ottla.broker.routes import ROUTES
from ottla.metadata.image import ClusterImage
from ottla.protocol import apis
from ottla.protocol.api import Api
from ottla.protocol.messages.client_quotas import EntityPart
from ottla.protocol.schema import Kind, Message, fields_of
from ottla.testing import Cluster
from ottla.testing.refusals import refuse
from tests.testing.rig import connect

CODE = 1234
APIS = [api for api in vars(apis).values() if isinstance(api, Api)]
UNNAMED = ("CreateAcls", "DeleteAcls", "DescribeLogDirs")  # Their items repeat nothing of the request.


def full(message, version, random):
    """Two of everything, and no name or number twice."""

    def value(shape):
        match shape.kind:
            case Kind.STRUCT:
                return full(shape.struct, version, random)
            case Kind.ARRAY:
                return [value(shape.element), value(shape.element)]
            case Kind.STRING:
                return f"name-{random.getrandbits(40)}"
            case Kind.UUID | Kind.BYTES | Kind.RECORDS:
                return random.randbytes(16)
            case Kind.INT32 | Kind.INT64:
                return random.randrange(10_000, 2**31)
        return 1

    fields = [field for field in fields_of(message, version) if field.present and "session_" not in field.name]
    return message(**{field.name: value(field.shape) for field in fields})


def leaves(value):
    if isinstance(value, Message | list):
        return [
            leaf
            for one in (value if isinstance(value, list) else msgspec.structs.astuple(value))
            for leaf in leaves(one)
        ]
    return [bytes(value) if isinstance(value, memoryview) else value]


def is_entity(value):
    """A list that is the name of one item of a quota request."""
    return isinstance(value[0], EntityPart)


def items(message):
    """The lists of structures in a message, at every depth."""
    for value in msgspec.structs.astuple(message):
        if isinstance(value, list) and value and isinstance(value[0], Message) and not is_entity(value):
            yield value
            for item in value:
                yield from items(item)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_every_item_is_named_as_it_was_asked_for_and_carries_the_error(api):
    for version in api.versions:
        request = full(api.request, version, Random(version))
        layout = api.response_layout(version)
        response = layout.read(layout.write(refuse(api, version, request, CODE, ClusterImage())), 0, False)
        assert CODE in leaves(response), version
        for siblings in items(response):
            assert all(CODE in leaves(item) for item in siblings), version
            if api.name not in UNNAMED:
                first, second, *_ = (
                    {one for one in msgspec.structs.astuple(item) if isinstance(one, str | bytes | int)}
                    | set(leaves(getattr(item, "entity", [])))
                    for item in siblings
                )
                assert (first - second) & set(leaves(request)), (version, siblings)


def test_every_version_of_every_api_that_is_served_fails_over_the_wire(cluster):
    with connect(cluster) as wire:
        for api in (route.api for route in ROUTES.values()):
            fault = cluster.fail_next(api.name, CODE, times=len(api.versions))
            for version in api.versions:
                assert CODE in leaves(wire.call(api, full(api.request, version, Random(version)), version))
            assert not fault.is_active


def test_an_error_of_a_partition_is_not_given_for_its_group(cluster):
    with connect(cluster) as wire:
        for error, of_group in ("UNSTABLE_OFFSET_COMMIT", 0), ("NOT_COORDINATOR", 16):
            cluster.fail_next("OffsetFetch", error)
            group = wire.call(apis.OFFSET_FETCH, full(apis.OFFSET_FETCH.request, 9, Random(0)), 9).groups[0]
            assert (group.error_code, bool(group.topics[0].partitions[0].error_code)) == (of_group, True)

"""ApiVersions, and the request header that all APIs share."""

import struct

import pytest

from ottla.protocol import apis
from ottla.protocol.messages.api_versions import ApiVersionsRequest, VersionRange
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest

HELLO = ApiVersionsRequest("test-client", "1.0")


def send_raw(wire, frame):
    wire.socket.sendall(len(frame).to_bytes(4) + frame)


@pytest.mark.parametrize("version", apis.API_VERSIONS.versions)
def test_ranges_are_those_of_kafka_with_produce_from_zero(wire, version):
    response = wire.call(apis.API_VERSIONS, HELLO, version)
    ranges = {entry.api_key: (entry.min_version, entry.max_version) for entry in response.api_keys}
    records = {0: (0, 13), 1: (4, 18), 2: (1, 11), 22: (0, 5), 23: (2, 4)}
    others = {3: (0, 13), 18: (0, 5), 19: (2, 7), 20: (1, 6), 32: (1, 4), 37: (0, 3), 60: (0, 2)}
    assert response.error_code == 0
    assert ranges.items() >= {47: (0, 0), 68: (0, 1), 69: (0, 1)}.items()
    assert ranges.items() >= (records | others).items()
    features = {feature.name: feature.max_version_level for feature in response.finalized_features}
    assert features == ({"group.version": 1, "transaction.version": 2} if version >= 3 else {})


def test_a_version_too_new_is_answered_in_the_oldest_layout(wire):
    send_raw(wire, struct.pack(">hhih", 18, 99, 7, -1) + b"a body of the future")
    correlation_id, response = apis.API_VERSIONS.parse_response(wire.read_frame(), 0)
    assert (correlation_id, response.error_code, response.api_keys) == (7, 35, [VersionRange(18, 0, 5)])
    assert wire.call(apis.API_VERSIONS, HELLO).error_code == 0


@pytest.mark.parametrize(("api", "version"), [(apis.PRODUCE, 2), (apis.FETCH, 3), (apis.METADATA, 14)])
def test_another_api_at_a_version_not_served_closes_the_connection(wire, api, version):
    wire.send(api, api.request(), version)
    assert wire.is_closed_by_broker()


def test_null_client_id_and_unknown_tags_are_accepted_and_the_reply_header_has_no_tags(wire):
    unknown_tag = b"\x01\x63\x03abc"
    send_raw(wire, struct.pack(">hhih", 18, 3, 7, -1) + unknown_tag + b"\x02a\x021" + unknown_tag)
    correlation_id, error_code, count = struct.unpack_from(">ihB", wire.read_frame())
    assert (correlation_id, error_code) == (7, 0)
    assert count - 1 == len(wire.call(apis.API_VERSIONS, HELLO).api_keys)


def test_a_space_in_the_software_name_is_refused(wire):
    assert wire.call(apis.API_VERSIONS, ApiVersionsRequest("my client", "1")).error_code == 42


def test_a_client_that_meant_another_broker_is_sent_back_to_bootstrap(wire):
    ours = wire.call(apis.DESCRIBE_CLUSTER, DescribeClusterRequest()).cluster_id
    codes = {(ours, 1): 0, (ours, 2): 129, ("other", 1): 129, (ours, -1): 42, (None, 1): 42}
    assert {who: wire.call(apis.API_VERSIONS, ApiVersionsRequest("a", "1", *who)).error_code for who in codes} == codes

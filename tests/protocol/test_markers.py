"""A marker is the batch that the general builder makes, and reads back in any form."""

from hypothesis import given
from hypothesis import strategies as st

from ottla.protocol.batch import CONTROL, TRANSACTIONAL, Record, build_batch, read_header
from ottla.protocol.markers import Marker, build_marker, read_marker

markers = st.builds(
    Marker, st.integers(0, 2**63 - 1), st.integers(0, 2**15 - 1), st.integers(-1, 2**31 - 1), st.booleans()
)


def built_in_full(marker, timestamp, kind, headers=()):
    record = Record(
        b"\0\0" + kind.to_bytes(2), b"\0\0" + marker.coordinator_epoch.to_bytes(4, signed=True), timestamp, headers
    )
    identity = {"producer_id": marker.producer_id, "producer_epoch": marker.producer_epoch}
    return build_batch([record], attributes=TRANSACTIONAL | CONTROL, **identity)


@given(markers, st.integers(0, 2**62))
def test_a_marker_has_kafkas_bytes_and_reads_back(marker, timestamp):
    batch = build_marker(marker, timestamp)
    assert batch == built_in_full(marker, timestamp, marker.commits)
    unusual, other = (
        built_in_full(marker, timestamp, marker.commits, [(b"k", b"v")]),
        built_in_full(marker, timestamp, 2),
    )
    assert [read_marker(one, read_header(one)) for one in (batch, unusual, other)] == [marker, marker, None]

"""New partitions are spread evenly over brokers and racks."""

from collections import Counter
from random import Random

import pytest

from ottla.metadata.placement import place
from ottla.protocol.errors import ErrorCode, Refusal
from tests.metadata.rig import Rig


@pytest.mark.parametrize(
    ("broker_count", "racks", "factor"),
    [(1, "", 1), (3, "", 3), (4, "", 2), (5, "", 3), (6, "aabbcc", 3), (6, "abcabc", 2), (4, "aabb", 3)],
)
def test_every_broker_gets_the_same_share_of_leaders_and_replicas(broker_count, racks, factor):
    image = Rig(broker_count, racks).image
    for seed in range(10):
        placements = place(image, 4 * broker_count, factor, Random(seed))
        assert {len(set(replicas)) for replicas in placements} == {factor}
        assert set(Counter(replicas[0] for replicas in placements).values()) == {4}
        assert set(Counter(b for replicas in placements for b in replicas).values()) == {4 * factor}


@pytest.mark.parametrize(("racks", "factor"), [("aabbcc", 3), ("aaaabc", 3), ("aaab", 2), ("aabb", 3)])
def test_partition_spans_as_many_racks_as_it_can(racks, factor):
    for replicas in place(Rig(len(racks), racks).image, 30, factor, Random(0)):
        assert len({racks[broker_id - 1] for broker_id in replicas}) == min(factor, len(set(racks)))


def test_partitions_of_a_lost_broker_pass_to_all_the_others():
    placements = place(Rig(4).image, 12, 2, Random(0))
    assert sorted(second for first, second in placements if first == 1) == [2, 3, 4]


def test_topics_of_one_partition_do_not_all_start_at_one_broker():
    image, random = Rig().image, Random(0)
    assert {place(image, 1, 1, random)[0] for _ in range(30)} == {(1,), (2,), (3,)}


def test_broker_that_is_down_is_used_last_and_never_first():
    rig = Rig()
    rig.fence(1)
    assert set(place(rig.image, 6, 2, Random(0))) == {(2, 3), (3, 2)}
    assert set(place(rig.image, 6, 3, Random(0))) == {(2, 3, 1), (3, 2, 1)}


@pytest.mark.parametrize(
    ("fenced", "factor", "message"), [((), 4, "there are 3"), ((1, 2, 3), 1, "No broker is ready")]
)
def test_too_few_brokers_are_refused(fenced, factor, message):
    rig = Rig()
    rig.fence(*fenced)
    with pytest.raises(Refusal, match=message) as refusal:
        place(rig.image, 1, factor, Random(0))
    assert refusal.value.code == ErrorCode.INVALID_REPLICATION_FACTOR

"""What each assignor promises, for any group."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ottla import TopicPartition
from ottla.client.consumer.assignors import ASSIGNORS, COOPERATIVE_STICKY, RANGE, ROUND_ROBIN, STICKY, Applicant
from ottla.protocol.consumer_protocol import PartitionsOfTopic, StickyUserData, decode_sticky, encode_sticky

seeded = settings(derandomize=True, max_examples=50, deadline=None)
names = st.sampled_from("abcd")
topic_counts = st.dictionaries(names, st.integers(1, 9))
claims = st.lists(st.builds(TopicPartition, names, st.integers(0, 10)), max_size=12, unique=True)


@st.composite
def groups(draw):
    return [
        Applicant(f"m{number}", draw(st.frozensets(names)), draw(claims), draw(st.integers(-1, 2)))
        for number in range(draw(st.integers(1, 6)))
    ]


def holding(members, shares, generation=9):
    return [member._replace(previous=shares.get(member.member_id, []), generation=generation) for member in members]


def check_complete(members, counts, shares):
    wanted = {topic for member in members for topic in member.topics} & counts.keys()
    assert sorted(place for share in shares.values() for place in share) == [
        (topic, number) for topic in sorted(wanted) for number in range(counts[topic])
    ]
    assert all(place.topic in member.topics for member in members for place in shares[member.member_id])


@seeded
@given(groups(), topic_counts)
def test_each_partition_goes_to_one_subscriber_whatever_the_order_of_joining(members, counts):
    for assignor in ASSIGNORS:
        shares = assignor.assign(members, counts)
        assert assignor.assign(members[::-1], counts) == shares
        if not assignor.is_cooperative:
            check_complete(members, counts, shares)


@seeded
@given(groups(), topic_counts)
def test_a_sticky_deal_cannot_be_evened_by_a_move_and_stays_as_it_is(members, counts):
    shares = STICKY.assign(members, counts)
    for share in shares.values():
        for taker in members:
            if any(place.topic in taker.topics for place in share):
                assert len(share) - len(shares[taker.member_id]) <= 1
    assert STICKY.assign(holding(members, shares), counts) == shares


@seeded
@given(st.integers(1, 7), topic_counts)
def test_only_the_share_of_a_member_that_comes_or_goes_moves(size, counts):
    *old, newcomer = members = [Applicant(f"m{number}", frozenset("abcd")) for number in range(size + 1)]
    before = STICKY.assign(old, counts)
    grown = STICKY.assign(holding(members, before), counts)
    assert all({*grown[member]} <= {*before[member]} for member in before)
    assert len(grown[newcomer.member_id]) == sum(counts.values()) // len(members)
    shrunk = STICKY.assign(holding(members[1:], grown), counts)
    assert all({*shrunk[member]} >= {*grown[member]} for member in shrunk)


@seeded
@given(groups(), topic_counts)
def test_a_cooperative_deal_never_gives_away_what_is_held_and_soon_settles(members, counts):
    shares = COOPERATIVE_STICKY.assign(members, counts)
    members = [member._replace(topics=frozenset("abcd") - member.topics | {"a"}) for member in members]
    for _ in range(4):
        before, shares = shares, COOPERATIVE_STICKY.assign(holding(members, shares), counts)
        for member, share in shares.items():
            assert not any({*share} & {*before[other]} for other in before if other != member)
    check_complete(members, counts, shares)


def test_range_and_round_robin_deal_as_in_kafka_with_static_members_first():
    members = [Applicant("m1", frozenset("ab")), Applicant("m2", frozenset("ab"), instance_id="z")]
    counts = {"a": 3, "b": 3}
    assert RANGE.assign(members, counts) == {"m2": [("a", 0), ("a", 1), ("b", 0), ("b", 1)], "m1": [("a", 2), ("b", 2)]}
    assert ROUND_ROBIN.assign(members, counts)["m2"] == [("a", 0), ("a", 2), ("b", 1)]


def test_the_claim_from_the_later_generation_wins():
    first, second = TopicPartition("a", 0), TopicPartition("a", 1)
    members = [Applicant("m1", frozenset("a"), [second], 5), Applicant("m2", frozenset("a"), [first, second], 4)]
    assert STICKY.assign(members, {"a": 2}) == {"m1": [second], "m2": [first]}


def test_sticky_user_data_is_read_in_both_forms_and_nonsense_is_passed_over():
    data, wire = StickyUserData([PartitionsOfTopic("t", [2])], 7), bytes.fromhex("00000001 000174 00000001 00000002")
    assert encode_sticky(data) == wire + b"\0\0\0\7"
    assert (decode_sticky(wire + b"\0\0\0\7"), decode_sticky(wire).generation) == (data, -1)
    assert decode_sticky(wire).previous_assignment == data.previous_assignment
    assert decode_sticky(b"\x7f\xff\xff\xff\1") == decode_sticky(b"") == StickyUserData()

"""Consumer groups in the coordinator: the high watermark, timers, loading, and the planner's task."""

import asyncio

from ottla.groups.consumer.membership import DROP_RETRY_MS
from ottla.groups.planner import REST_MS
from ottla.protocol.errors import ErrorCode
from tests.groups.rig import topic_of, with_rig
from tests.groups.transcript import SESSION_MS


def count_in(assignment):
    return sum(len(topic.partitions) for topic in assignment.topic_partitions)


def described(rig):
    return rig.groups.describe_consumer_group("g")


async def next_round(rig):
    rig.clock.advance(REST_MS)
    await rig.settle()


@with_rig
async def test_an_assignment_is_not_handed_out_before_the_high_watermark_passes_it(rig):
    rig.follow(topic_of("t", 4))
    rig.partition.is_lagging = True
    joined = rig.consumer_join("a")
    await rig.settle()
    assert not joined.done()
    rig.partition.end_waits(ErrorCode.REQUEST_TIMED_OUT)
    assert ((await joined).error_code, (await joined).assignment) == (ErrorCode.COORDINATOR_NOT_AVAILABLE, None)
    joined = rig.consumer_join("a")
    rig.partition.end_waits()
    assert count_in((await joined).assignment) == 4


@with_rig
async def test_a_member_too_large_to_store_is_told_so(rig, caplog):
    refused = rig.consumer_join("a", ["x" * 10_000])
    assert (refused.error_code, described(rig).members) == (ErrorCode.MESSAGE_TOO_LARGE, [])
    assert "cannot store group 'g'" in caplog.text


@with_rig
async def test_members_that_start_together_in_a_large_group_are_assigned_once_a_round(rig):
    rig.consumer_join("first")
    assert described(rig).group_state == "Assigning"
    await rig.settle()
    assert described(rig).assignment_epoch == 2
    for number in range(199):
        rig.consumer_join(f"member {number}")
        await asyncio.sleep(0)
    assert (described(rig).group_epoch, described(rig).assignment_epoch) == (201, 2)
    await next_round(rig)
    assert described(rig).assignment_epoch == 201
    assert {count_in(member.target_assignment) for member in described(rig).members} == {5}


@with_rig
async def test_the_planner_lets_requests_in_and_gives_up_on_a_group_that_goes(rig):
    rig.clock.monotonic_ms = iter(range(10**6)).__next__  # Every step takes a whole slice.
    rig.consumer_join("a")
    await rig.settle()
    assert described(rig).group_state == "Assigning"
    rig.consumer_beat("a", -1)
    assert rig.groups.delete("g").error_code == ErrorCode.NONE
    written = len(rig.partition.batches)
    for _ in range(2000):
        await asyncio.sleep(0)
    assert (len(rig.partition.batches), described(rig).error_code) == (written, ErrorCode.GROUP_ID_NOT_FOUND)


@with_rig
async def test_the_planner_follows_topics_without_a_heartbeat_and_outlasts_a_refusal(rig):
    rig.consumer_join("a", [], subscribed_topic_regex="new-.*")
    await rig.settle()
    rig.partition.error = ErrorCode.NOT_ENOUGH_REPLICAS
    rig.follow(topic_of("new-one", 3))
    await next_round(rig)
    assert count_in(described(rig).members[0].target_assignment) == 0
    rig.partition.error = ErrorCode.NONE
    await next_round(rig)
    assert count_in(described(rig).members[0].target_assignment) == 3


@with_rig
async def test_a_new_coordinator_changes_nothing_and_times_the_members(rig):
    rig.follow(topic_of("t", 4))
    rig.consumer_join("a", subscribed_topic_regex="t")
    await rig.settle()
    epoch = rig.consumer_beat("a", 1).member_epoch
    before = described(rig), len(rig.partition.batches)
    rig.new_epoch()
    assert rig.consumer_beat("a", epoch).error_code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    await rig.settle()
    assert (described(rig), len(rig.partition.batches)) == before
    rig.partition.error = ErrorCode.NOT_ENOUGH_REPLICAS
    rig.clock.advance(SESSION_MS)
    assert described(rig).group_state == "Stable"
    rig.partition.error = ErrorCode.NONE
    rig.clock.advance(DROP_RETRY_MS)
    assert described(rig).group_state == "Empty"


@with_rig
async def test_members_whose_tombstones_do_not_fit_one_batch_are_still_dropped(rig):
    for number in range(10):
        rig.consumer_join(str(number) * 1000, ["none"])
    rig.clock.advance(SESSION_MS)
    assert described(rig).group_state == "Empty"

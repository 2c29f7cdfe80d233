"""The shell around the rules: the high watermark, refused writes, timers, loading and losing a partition."""

import pytest

from ottla.protocol.batch import Record
from ottla.protocol.errors import ErrorCode
from ottla.protocol.offsets_topic import GroupMetadataKey, OffsetCommitKey
from ottla.replication.journal import LOAD_RETRY_MS
from tests.groups.rig import errors_of, offsets_of, topic_of, with_rig
from tests.groups.transcript import SESSION_MS


@with_rig
async def test_an_empty_partition_serves_at_once_and_a_commit_costs_no_future_or_timer(rig):
    assert errors_of(rig.commit({0: 5, 1: 6})) == {ErrorCode.NONE}
    assert offsets_of(rig.fetch()) == {("t", 0): 5, ("t", 1): 6}
    assert [len(batch) for batch in rig.partition.batches] == [2]
    assert (rig.partition.waiting, rig.clock.timers) == ([], {})


@with_rig
async def test_a_commit_is_neither_acknowledged_nor_shown_before_the_high_watermark_passes_it(rig):
    rig.partition.is_lagging = True
    committed, fetched, described = rig.commit({0: 5}), rig.fetch(), rig.groups.describe("g")
    await rig.settle()
    assert not any(answer.done() for answer in (committed, fetched, described))
    rig.partition.end_waits()
    assert errors_of(await committed) == {ErrorCode.NONE}
    assert offsets_of(await fetched) == {("t", 0): 5}
    assert (await described).group_state == "Empty"


@with_rig
async def test_an_assignment_is_not_handed_out_before_the_high_watermark_passes_it(rig):
    joined = rig.join()
    rig.partition.is_lagging = True
    synced, repeated = rig.sync(joined), rig.sync(joined)
    await rig.settle()
    assert not any(answer.done() for answer in (synced, repeated))
    assert rig.heartbeat(joined) is ErrorCode.NONE
    rig.partition.end_waits()
    assert (await synced).assignment == (await repeated).assignment == b"work"


@pytest.mark.parametrize(
    ("outcome", "told"),
    [
        (ErrorCode.REQUEST_TIMED_OUT, ErrorCode.COORDINATOR_NOT_AVAILABLE),
        (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.NOT_COORDINATOR),
        (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_COORDINATOR),
    ],
)
@with_rig
async def test_an_unknown_outcome_is_an_error_that_clients_retry_and_shows_nothing(rig, outcome, told):
    joined = rig.join()
    rig.partition.is_lagging = True
    synced, committed, fetched = rig.sync(joined), rig.commit({0: 5}, "other"), rig.fetch("other")
    rig.partition.end_waits(outcome)
    assert ((await synced).error_code, (await synced).assignment) == (told, b"")
    assert errors_of(await committed) == {told}
    assert ((await fetched).error_code, (await fetched).topics) == (told, [])


@with_rig
async def test_a_deletion_is_not_shown_before_it_is_committed(rig):
    rig.commit({0: 5})
    rig.partition.is_lagging = True
    first, second = rig.groups.delete("g"), rig.groups.delete("g")
    rig.partition.end_waits(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    assert (await first).error_code == (await second).error_code == ErrorCode.NOT_COORDINATOR


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (ErrorCode.NOT_ENOUGH_REPLICAS, ErrorCode.COORDINATOR_NOT_AVAILABLE),
        (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_COORDINATOR),
        (ErrorCode.RECORD_LIST_TOO_LARGE, ErrorCode.INVALID_COMMIT_OFFSET_SIZE),
    ],
)
@with_rig
async def test_a_refused_commit_changes_nothing(rig, error, told):
    rig.commit({0: 5})
    rig.partition.error = error
    assert errors_of(rig.commit({0: 6, 1: 6})) == errors_of(rig.commit({0: 6}, "new")) == {told}
    assert offsets_of(rig.fetch()) == {("t", 0): 5}
    assert rig.groups.describe("new").group_state == "Dead"


@with_rig
async def test_a_commit_too_large_for_one_batch_is_refused_whole(rig):
    assert errors_of(rig.commit(dict.fromkeys(range(1000), 5))) == {ErrorCode.INVALID_COMMIT_OFFSET_SIZE}
    assert rig.partition.batches == []


@with_rig
async def test_a_group_too_large_to_store_is_told_so_and_can_carry_on(rig, caplog):
    joined = rig.join()
    assert rig.sync(joined, bytes(10_000)).error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert "cannot store group 'g'" in caplog.text
    assert "max.message.bytes (10000)" in caplog.text
    assert rig.sync(rig.join(joined.member_id)).assignment == b"work"


@with_rig
async def test_a_group_with_more_offsets_than_fit_a_batch_can_be_deleted(rig):
    for start in range(0, 1000, 100):
        rig.commit(dict.fromkeys(range(start, start + 100), 5))
    assert rig.groups.delete("g").error_code == ErrorCode.NONE
    tombstones = [(OffsetCommitKey("g", "t", index), None) for index in range(1000)]
    assert rig.partition.records[1000:] == [*tombstones, (GroupMetadataKey("g"), None)]
    rig.new_epoch()
    await rig.settle()
    assert (await rig.groups.list_groups()).groups == []


@with_rig
async def test_a_group_has_one_timer_which_heartbeats_leave_alone_and_none_once_it_is_empty(rig):
    joined = rig.join()
    rig.sync(joined)
    (timer,) = rig.clock.timers
    rig.clock.advance(SESSION_MS - 1)
    assert rig.heartbeat(joined) is ErrorCode.NONE
    assert list(rig.clock.timers) == [timer]
    rig.clock.advance(SESSION_MS - 1)
    assert rig.groups.describe("g").group_state == "Stable"
    rig.clock.advance(1)
    assert rig.groups.describe("g").group_state == "Empty"
    assert rig.clock.timers == {}


@with_rig
async def test_requests_whose_connections_closed_disturb_nobody(rig):
    leader = rig.join()
    rig.join().cancel()
    assert len(rig.join(leader.member_id).members) == 2
    rig.partition.is_lagging = True
    rig.commit({0: 5}, "other").cancel()
    rig.partition.end_waits()
    assert offsets_of(rig.fetch("other")) == {("t", 0): 5}
    await rig.settle()


@with_rig
async def test_member_ids_come_from_the_hosts_random_source(rig):
    assert rig.join().member_id == "client-cd613e30-d8f1-4adf-91b7-584a2265b1f5"


@with_rig
async def test_a_lost_partition_sends_parked_and_later_requests_elsewhere(rig):
    leader, parked = rig.join(), rig.join()
    rig.follow(topic_of("t", 1), leads=False)
    assert (await parked).error_code == rig.heartbeat(leader) == ErrorCode.NOT_COORDINATOR
    assert errors_of(rig.commit({0: 5})) == {ErrorCode.NOT_COORDINATOR}
    assert rig.clock.timers == {}


@with_rig
async def test_a_shard_stops_serving_and_writing_with_its_epoch_even_before_the_next_image(rig):
    rig.sync(rig.join())
    rig.partition.leader_epoch += 1
    assert rig.fetch().error_code == ErrorCode.NOT_COORDINATOR
    rig.clock.advance(SESSION_MS)
    assert [value.generation for _, value in rig.partition.records] == [1]


@with_rig
async def test_a_new_coordinator_serves_once_the_high_watermark_reaches_the_end_and_only_then_times_sessions(rig):
    joined = rig.join()
    rig.sync(joined)
    rig.commit({0: 4, 1: 9}, "other")
    rig.partition.is_lagging = True
    rig.commit({0: 5}, "other")
    rig.new_epoch()
    await rig.settle()
    rig.partition.end_waits(ErrorCode.REQUEST_TIMED_OUT)
    rig.clock.advance(5 * SESSION_MS)
    await rig.settle()

    loading = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    assert rig.fetch("other").error_code == rig.join().error_code == loading
    assert (await rig.groups.list_groups()).error_code == loading
    assert (rig.heartbeat(joined), rig.sync(joined).error_code) == (ErrorCode.NONE, ErrorCode.REBALANCE_IN_PROGRESS)

    rig.partition.is_lagging = False
    rig.partition.end_waits()
    await rig.settle()
    assert offsets_of(rig.fetch("other")) == {("t", 0): 5, ("t", 1): 9}
    rig.clock.advance(SESSION_MS - 1)
    assert rig.groups.describe("g").members[0].member_assignment == b"work"
    rig.clock.advance(1)
    assert rig.groups.describe("g").group_state == "Empty"


@with_rig
async def test_a_load_that_cannot_read_is_tried_again(rig):
    rig.commit({0: 5})
    rig.partition.error = ErrorCode.KAFKA_STORAGE_ERROR
    rig.new_epoch()
    await rig.settle()
    assert rig.fetch().error_code == ErrorCode.COORDINATOR_NOT_AVAILABLE
    rig.partition.error = ErrorCode.NONE
    rig.clock.advance(LOAD_RETRY_MS)
    await rig.settle()
    assert offsets_of(rig.fetch()) == {("t", 0): 5}


@with_rig
async def test_a_record_that_cannot_be_read_makes_its_groups_unavailable_rather_than_wrong(rig, caplog):
    rig.commit({0: 5})
    rig.partition.append_records([Record(rig.partition.batches[0][0].key, b"\0\4cut")])
    rig.new_epoch()
    await rig.settle()
    assert rig.fetch().error_code == ErrorCode.COORDINATOR_NOT_AVAILABLE
    assert "not a OffsetCommitValue of version 4" in caplog.text


@with_rig
async def test_deleting_a_topic_deletes_its_offsets_and_no_others(rig):
    rig.follow(topic_of("t", 1), topic_of("u", 1))
    rig.commit({0: 5})
    rig.commit({0: 6}, topic="u")
    rig.follow(topic_of("u", 1))
    assert offsets_of(rig.fetch()) == {("u", 0): 6}
    await rig.settle()
    assert rig.partition.records[2:] == [(OffsetCommitKey("g", "t", 0), None)]


@with_rig
async def test_a_commit_to_a_new_topic_of_the_same_name_outlives_the_old_ones_offsets(rig):
    rig.commit({0: 5, 1: 5})
    rig.follow(topic_of("t", 2, id_byte=b"2"))
    rig.commit({0: 1})
    assert offsets_of(rig.fetch()) == {("t", 0): 1}
    await rig.settle()
    assert rig.partition.records[3:] == [(OffsetCommitKey("g", "t", 1), None)]


@with_rig
async def test_offsets_of_a_topic_deleted_while_nobody_coordinated_go_at_the_load(rig):
    rig.commit({0: 5})
    rig.follow(leads=False)
    rig.follow(topic_of("t", 1, id_byte=b"2"))
    await rig.settle()
    assert offsets_of(rig.fetch()) == {}
    assert rig.partition.records[1:] == [(OffsetCommitKey("g", "t", 0), None)]


@with_rig
async def test_a_group_id_must_fit_a_record_and_may_be_empty_only_for_offsets(rig):
    too_long = "\ufffd" * 11_000
    assert errors_of(rig.commit({0: 5}, too_long)) == {ErrorCode.INVALID_GROUP_ID}
    assert rig.join(group=too_long).error_code == rig.join(group="").error_code == ErrorCode.INVALID_GROUP_ID
    assert errors_of(rig.commit({0: 5}, "")) == {ErrorCode.NONE}

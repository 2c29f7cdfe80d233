"""Transactions request by request, in both flows. Apache Kafka passes these too."""

import uuid

import pytest

from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.describe_producers import DescribeProducersRequest, ProducersWanted
from ottla.protocol.messages.list_offsets import EARLIEST, LATEST, ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.list_transactions import ListTransactionsRequest
from ottla.protocol.messages.write_txn_markers import MarkedTopic, WantedMarker, WriteTxnMarkersRequest
from tests.support.transactions import Transactor, committed_values, fetch_committed, markers_in, patiently
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of, values_in

both_flows = pytest.mark.parametrize("flow", [1, 2], ids=["older", "kip-890"])


@pytest.fixture
def wire(broker):
    with Wire(broker.port) as wire:
        yield wire


def new_topic(wire, configs=None):
    wire.create_topic(name := f"txn-{uuid.uuid4().hex}", partitions=2, configs=configs)
    wait_until(lambda: not any(wire.list_offset(name, partition=i).error_code for i in (0, 1)), "the topic")
    return name


@pytest.fixture
def topic(wire):
    return new_topic(wire)


@pytest.fixture
def producer(wire, topic, flow):
    producer = Transactor(wire, topic, flow)
    assert producer.init() == 0
    return producer


def committed_end(wire, topic, timestamp=LATEST):
    request = ListOffsetsRequest(isolation_level=1, topics=[TopicQuery(topic, [PartitionQuery(0, -1, timestamp)])])
    return wire.call(apis.LIST_OFFSETS, request).topics[0].partitions[0].offset


def write_marker(wire, topic, identity, commits, coordinator_epoch, flow=0):
    marker = WantedMarker(*identity, commits, [MarkedTopic(topic, [0])], coordinator_epoch, flow)
    return (
        wire.call(apis.WRITE_TXN_MARKERS, WriteTxnMarkersRequest([marker]))
        .markers[0]
        .topics[0]
        .partitions[0]
        .error_code
    )


@both_flows
def test_a_commit_shows_its_records_in_every_partition_and_an_abort_none(wire, topic, producer, flow):
    first = producer.identity
    for value, commits in ((b"kept", True), (b"dropped", False), (b"also kept", True)):
        assert (producer.write(topic, value), producer.write(topic, value, index=1)) == (0, 0)
        assert producer.end(commits) == 0
    assert committed_values(wire, topic) == committed_values(wire, topic, 1) == [b"kept", b"also kept"]
    fetched = wire.fetch(topic, 0)
    assert (fetched.high_watermark, fetched.last_stable_offset, fetched.aborted_transactions) == (6, 6, None)
    epochs = [first.epoch + number * (flow == 2) for number in (1, 2, 3)]
    markers = [(marker.producer_epoch, marker.commits) for marker in markers_in(fetched.records)]
    assert markers == list(zip(epochs, (True, False, True), strict=True))


@both_flows
def test_an_open_transaction_hides_all_after_its_first_record(wire, topic, producer):
    wire.produce(topic, batch_of(b"before", timestamp=1000))
    producer.write(topic, b"open")
    wire.produce(topic, batch_of(b"after"))
    fetched = fetch_committed(wire, topic)
    assert (values_in(fetched.records), fetched.last_stable_offset, fetched.high_watermark) == ([b"before"], 1, 3)
    beyond = fetch_committed(wire, topic, 2)
    assert (beyond.error_code, bytes(beyond.records)) == (0, b"")
    assert [committed_end(wire, topic, timestamp) for timestamp in (LATEST, 1000, 1001)] == [1, 0, -1]
    assert wire.list_offset(topic).offset == 3
    producer.end(True)
    assert committed_values(wire, topic) == [b"before", b"open", b"after"]


@both_flows
def test_a_fetch_lists_the_aborted_transactions_that_reach_into_it(wire, topic, producer):
    producer.write(topic, b"a")
    producer.write(topic, b"b")
    producer.end(False)
    wire.produce(topic, batch_of(b"plain"))

    def aborted_from(offset):
        return [
            (one.producer_id, one.first_offset) for one in fetch_committed(wire, topic, offset).aborted_transactions
        ]

    assert aborted_from(0) == aborted_from(1) == [(producer.identity.producer_id, 0)]
    assert aborted_from(3) == []


@both_flows
def test_a_new_instance_aborts_the_open_transaction_and_fences_the_old_one(wire, topic, producer, flow):
    producer.write(topic, b"zombie")
    successor = Transactor(wire, producer.id, flow)
    assert successor.init(passing=()) == ErrorCode.CONCURRENT_TRANSACTIONS
    assert successor.init() == 0
    assert successor.identity.producer_id == producer.identity.producer_id
    assert successor.identity.epoch > producer.identity.epoch

    assert producer.send(topic, producer.batch(topic, b"late")) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.send(topic, producer.batch(topic, b"late", index=1), 1) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.end(True) == producer.end(False) == producer.init(producer.identity) == ErrorCode.PRODUCER_FENCED
    assert producer.end(True, version=1) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.add(topic, 0) == {0: ErrorCode.PRODUCER_FENCED}
    assert producer.add(topic, 0, version=1) == {0: ErrorCode.INVALID_PRODUCER_EPOCH}
    successor.write(topic, b"new")
    successor.end(True)
    assert committed_values(wire, topic) == [b"new"]


@both_flows
def test_a_transaction_that_times_out_is_aborted_and_cannot_commit(wire, topic, flow):
    producer = Transactor(wire, topic, flow, timeout_ms=300)
    producer.init()
    producer.write(topic, b"slow")
    wait_until(lambda: producer.describe().transaction_state == "CompleteAbort", "the timeout")
    assert producer.send(topic, producer.batch(topic, b"late")) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.end(True) == (ErrorCode.INVALID_TXN_STATE if flow == 2 else ErrorCode.PRODUCER_FENCED)
    assert producer.end(False) == (0 if flow == 2 else ErrorCode.PRODUCER_FENCED)
    assert (committed_values(wire, topic), committed_end(wire, topic)) == ([], wire.list_offset(topic).offset)


@pytest.mark.parametrize("flow", [1])
def test_a_producer_gets_one_new_epoch_however_often_it_asks_with_the_old(producer):
    old = producer.identity
    for _ in range(2):
        assert producer.init(old) == 0
        assert producer.identity == (old.producer_id, old.epoch + 1)
    assert producer.init(Identity(old.producer_id + 10**6, 0)) == ErrorCode.PRODUCER_FENCED
    assert producer.end(True, Identity(old.producer_id + 10**6, 0)) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    for producer.timeout_ms in (0, 3_600_000):
        assert producer.init() == ErrorCode.INVALID_TRANSACTION_TIMEOUT


@pytest.mark.parametrize("flow", [1])
def test_the_older_flow_takes_writes_only_to_partitions_of_an_open_transaction(wire, topic, producer):
    assert producer.end(True) == producer.end(False) == ErrorCode.INVALID_TXN_STATE
    assert producer.add(topic, 0, 7) == {0: ErrorCode.OPERATION_NOT_ATTEMPTED, 7: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    stray = producer.batch(topic, b"stray", index=1)
    producer.write(topic, b"kept")
    assert producer.send(topic, stray, 1) == ErrorCode.INVALID_TXN_STATE
    assert producer.send(topic, stray, 1, version=11) == ErrorCode.TRANSACTION_ABORTABLE
    late = producer.batch(topic, b"late")
    assert (producer.end(True), producer.end(True), producer.end(False)) == (0, 0, ErrorCode.INVALID_TXN_STATE)
    assert producer.send(topic, late) == ErrorCode.INVALID_TXN_STATE
    assert producer.commit_offset(topic, topic, 5, adds=False) == ErrorCode.INVALID_TXN_STATE
    assert (wire.list_offset(topic).offset, wire.list_offset(topic, partition=1).offset) == (2, 0)


@pytest.mark.parametrize("flow", [2])
def test_under_kip_890_a_late_write_or_end_cannot_join_the_next_transaction(wire, topic, producer):
    first = producer.identity
    producer.write(topic, b"first")
    late, late_elsewhere = producer.batch(topic, b"late"), producer.batch(topic, b"late", index=1)
    for _ in range(2):  # The second is a retry.
        assert producer.end(True, first) == 0
        assert producer.identity == (first.producer_id, first.epoch + 1)
    assert producer.end(False, first) == producer.end(True) == ErrorCode.INVALID_TXN_STATE
    producer.write(topic, b"second")
    assert producer.send(topic, late) == producer.send(topic, late_elsewhere, 1) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert producer.end(True, first) == ErrorCode.PRODUCER_FENCED
    assert write_marker(wire, topic, producer.identity, True, 99, flow=2) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert (producer.end(False), producer.end(False)) == (0, 0)  # The second aborts nothing.
    assert (committed_values(wire, topic), producer.identity.epoch) == ([b"first"], first.epoch + 3)


@both_flows
def test_a_transactional_batch_needs_its_transactional_id(wire, topic, producer):
    refused = wire.produce(topic, producer.batch(topic, b"anonymous"))
    assert refused.error_code == ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED


@both_flows
def test_offsets_count_once_their_transaction_commits(topic, producer):
    group, unstable = topic, (-1, ErrorCode.UNSTABLE_OFFSET_COMMIT)
    for offset, commits, before, after in ((5, True, -1, 5), (9, False, 5, 5), (12, True, 5, 12)):
        assert producer.commit_offset(group, topic, offset) == 0
        assert producer.committed_offset(group, topic) == (before, 0)
        assert producer.committed_offset(group, topic, require_stable=True) == unstable
        producer.end(commits)
        assert producer.committed_offset(group, topic, require_stable=True) == (after, 0)


@both_flows
def test_offsets_from_someone_who_is_not_in_the_group_are_refused(topic, producer):
    assert producer.commit_offset(topic, topic, 1, member=(3, "nobody", None)) == ErrorCode.ILLEGAL_GENERATION
    assert producer.commit_offset(topic, topic, 1) == 0
    assert producer.commit_offset(topic, topic, 2, member=(3, "nobody", None)) == ErrorCode.UNKNOWN_MEMBER_ID
    producer.end(True)
    assert producer.committed_offset(topic, topic) == (1, 0)


@both_flows
def test_transactions_and_producers_are_described_and_listed(wire, topic, producer):
    def listed(**filters):
        response = patiently(lambda: wire.call(apis.LIST_TRANSACTIONS, ListTransactionsRequest(**filters)))
        found = [one.transaction_state for one in response.transaction_states if one.transactional_id == producer.id]
        return response.error_code or response.unknown_state_filters or found

    assert (producer.describe().transaction_state, producer.describe().transaction_start_time_ms) == ("Empty", -1)
    wire.produce(topic, batch_of(b"plain"))
    producer.write(topic, b"a", b"b")
    described = producer.describe()
    assert (described.transaction_state, described.transaction_timeout_ms) == ("Ongoing", 60_000)
    assert [(one.topic, one.partitions) for one in described.topics] == [(topic, [0])]
    assert Transactor(wire, f"not-{topic}", 1).describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND

    producer_id = producer.identity.producer_id
    assert listed() == listed(state_filters=["Ongoing"], producer_id_filters=[producer_id]) == ["Ongoing"]
    assert listed(transactional_id_pattern=f"{topic[:12]}.*") == ["Ongoing"]
    assert listed(state_filters=["Empty"]) == listed(producer_id_filters=[producer_id + 10**6]) == []
    assert listed(duration_filter=3_600_000) == listed(transactional_id_pattern=topic[:12]) == []
    assert listed(state_filters=["ongoing"]) == ["ongoing"]
    assert listed(transactional_id_pattern="(") == ErrorCode.INVALID_REGULAR_EXPRESSION

    request = DescribeProducersRequest([ProducersWanted(topic, [0, 7])])
    known, unknown = wire.call(apis.DESCRIBE_PRODUCERS, request).topics[0].partitions
    (active,) = known.active_producers
    assert (active.producer_id, active.producer_epoch) == producer.identity
    assert (active.last_sequence, active.coordinator_epoch, active.current_txn_start_offset) == (1, -1, 1)
    assert unknown.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize("flow", [1])
def test_a_marker_from_a_deposed_coordinator_ends_nothing(wire, topic, producer):
    producer.write(topic, b"aborted by hand")
    assert write_marker(wire, topic, producer.identity, False, coordinator_epoch=5) == 0
    producer.write(topic, b"open")
    assert write_marker(wire, topic, producer.identity, True, 4) == ErrorCode.TRANSACTION_COORDINATOR_FENCED
    assert committed_end(wire, topic) == 2
    assert write_marker(wire, topic, producer.identity, False, 5) == 0


def test_delete_records_moves_the_start_to_the_very_offset(wire, topic):
    def delete(offset, name=topic, index=0):
        request = DeleteRecordsRequest([TopicCut(name, [PartitionCut(index, offset)])], 10_000)
        (result,) = wire.call(apis.DELETE_RECORDS, request).topics[0].partitions
        return result.error_code, result.low_watermark

    wire.produce(topic, batch_of(b"a", b"b", b"c", timestamp=1000))
    assert delete(1) == delete(0) == (0, 1)
    assert wire.list_offset(topic, EARLIEST).offset == wire.list_offset(topic, 1000).offset == 1
    assert wire.fetch(topic, 0).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert values_in(wire.fetch(topic, 1).records) == [b"a", b"b", b"c"]
    assert delete(4) == delete(-2) == (ErrorCode.OFFSET_OUT_OF_RANGE, -1)
    assert delete(-1) == (0, 3)
    assert delete(0, index=7) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert delete(0, new_topic(wire, {"cleanup.policy": "compact"})) == (ErrorCode.POLICY_VIOLATION, -1)

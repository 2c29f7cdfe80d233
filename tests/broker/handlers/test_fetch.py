"""Fetch: what is returned, within which limits, and when."""

import pytest

from ottla.protocol import apis
from ottla.protocol.batch import split_batches
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.fetch import DivergingEpoch, FetchedPartition, FetchPartition, FetchRequest, FetchTopic
from tests.support.disks import SwitchedDisk
from tests.support.waiting import wait_until
from tests.support.wire import batch_of, fetch_request, produce_request, values_in

LONG_MS = 300_000  # Far beyond the client's patience: a reply shows that the fetch did not wait it out.


def park(broker, **options):
    wire = broker.connect()
    wire.send(apis.FETCH, fetch_request("t", 0, max_wait_ms=LONG_MS, **options), 12)
    wait_until(lambda: broker.partition("t").commit_watchers, "the fetch to park")
    return wire


def answer(wire):
    return wire.receive().responses[0].partitions[0]


def fetched_sizes(wire, partitions, **options):
    response = wire.call(apis.FETCH, FetchRequest(topics=[FetchTopic("t", partitions=partitions)], **options), 12)
    return [len(result.records) for result in response.responses[0].partitions]


def test_every_version_returns_the_whole_batch_that_holds_the_offset(wire):
    topic_id = wire.create_topic("t")
    for values in ([b"a"], [b"b", b"c"], [b"d"]):
        wire.produce("t", batch_of(*values))
    request = fetch_request("t", 2)
    request.topics[0].topic_id = topic_id
    for version in apis.FETCH.versions:
        (topic,) = wire.call(apis.FETCH, request, version).responses
        (result,) = topic.partitions
        assert (topic.topic == "t") if version < 13 else (topic.topic_id == topic_id)
        assert result == FetchedPartition(0, 0, 4, 4, 0 if version >= 5 else -1, records=result.records)
        assert (result.aborted_transactions, result.preferred_read_replica) == (None, -1)
        assert values_in(result.records) == [b"b", b"c", b"d"]


def test_at_the_end_records_are_empty_and_min_bytes_zero_does_not_wait(wire):
    wire.create_topic("t")
    assert wire.fetch("t", 0, min_bytes=0, max_wait_ms=LONG_MS) == FetchedPartition(0, 0, 0, 0, 0, records=b"")


def test_errors_are_answered_at_once(wire):
    wire.create_topic("t")
    cases = [(("t", 1), 1), (("t", -1), 1), (("t", 0, 1), 3), (("t", 0, -1), 3), (("unknown", 0), 3)]
    for where, code in cases:
        result = wire.fetch(*where, max_wait_ms=LONG_MS)
        assert result == FetchedPartition(result.partition_index, code, -1, -1, -1, records=b"")
    request = FetchRequest(max_wait_ms=LONG_MS, min_bytes=1, topics=[FetchTopic("", b"u" * 16, [FetchPartition()])])
    (topic,) = wire.call(apis.FETCH, request, 13).responses
    assert (topic.topic_id, topic.partitions[0].error_code) == (b"u" * 16, 100)


def test_an_offset_that_retention_has_deleted_is_out_of_range(broker, wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"ancient", timestamp=1))
    broker.skip_clock(300_000)
    wait_until(lambda: broker.partition("t").log.start_offset, "retention")
    assert wire.fetch("t", 0, max_wait_ms=LONG_MS) == FetchedPartition(0, 1, -1, -1, -1)


def test_a_write_wakes_a_parked_fetch(broker, wire):
    wire.create_topic("t")
    consumer = park(broker)
    wire.produce("t", batch_of(b"a"))
    assert values_in(answer(consumer).records) == [b"a"]


def test_too_few_bytes_wait_out_the_deadline(broker, wire):
    wire.create_topic("t")
    consumer = park(broker, min_bytes=1000)
    wire.produce("t", batch_of(b"a"))
    broker.skip_clock(LONG_MS - 60_000)
    wire.list_offset("t")
    assert not consumer.has_reply()
    broker.skip_clock(60_000)
    assert values_in(answer(consumer).records) == [b"a"]


def test_deleting_the_topic_answers_a_parked_fetch(broker, wire):
    wire.create_topic("t")
    consumer = park(broker)
    wire.call(apis.DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"]), 5)
    assert answer(consumer).error_code == 3


def test_both_limits_apply_but_the_first_partition_with_data_gets_a_whole_batch(wire):
    wire.create_topic("t", 3)
    size = len(batch := batch_of(bytes(100)))
    for partition in (1, 1, 2, 2):
        wire.produce("t", batch, partition)

    def wanted(limit, order=(0, 1, 2)):
        return [FetchPartition(index, partition_max_bytes=limit) for index in order]

    assert fetched_sizes(wire, wanted(1)) == [0, size, 0]
    assert fetched_sizes(wire, wanted(1, (2, 1))) == [size, 0]
    assert fetched_sizes(wire, wanted(9999), max_bytes=0) == [0, size, 0]
    assert fetched_sizes(wire, wanted(size + 10)) == [0, size + 10, size + 10]
    assert fetched_sizes(wire, wanted(9999), max_bytes=3 * size + 10) == [0, 2 * size, size + 10]


@pytest.mark.parametrize("value_bytes", [3000, 20_000, 45_000])
def test_a_large_reply_ends_between_batches_and_the_next_goes_on_from_there(wire, value_bytes):
    wire.create_topic("t")
    for number in range(count := 400_000 // value_bytes):
        wire.produce("t", batch_of(bytes([number]) * value_bytes))
    seen = []
    while len(seen) < count:
        records = wire.fetch("t", len(seen), partition_max_bytes=100_000).records
        batches = [batch for _, batch in split_batches(records)]
        assert sum(map(len, batches)) == len(records) <= 100_000
        seen += [batch[-2] for batch in batches]
    assert seen == list(range(count))


def test_the_brokers_own_limit_caps_a_reply(start_broker):
    wire = start_broker({"fetch.max.bytes": 1024}).connect()
    wire.create_topic("t")
    for _ in range(3):
        wire.produce("t", batch_of(bytes(500)))
    assert len(wire.fetch("t", 0, min_bytes=5000, max_wait_ms=LONG_MS).records) == 1024


def test_a_partition_named_twice_is_answered_once_and_none_at_once(wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a"))
    assert fetched_sizes(wire, [FetchPartition(0), FetchPartition(0, fetch_offset=1)]) == [0]
    request = FetchRequest(max_wait_ms=LONG_MS, min_bytes=1, topics=[FetchTopic("t")])
    assert wire.call(apis.FETCH, request, 12).responses == []


def test_read_committed_gets_an_empty_aborted_list(wire):
    wire.create_topic("t")
    request = fetch_request("t", 0)
    request.isolation_level = 1
    assert wire.call(apis.FETCH, request, 12).responses[0].partitions[0].aborted_transactions == []


def test_epochs_are_checked_and_a_reader_past_the_end_learns_where_it_diverged(wire):
    wire.create_topic("t")
    wire.produce("t", batch_of(b"a"))
    assert [wire.fetch("t", 0, current_leader_epoch=epoch).error_code for epoch in (-1, 0, 1)] == [0, 0, 75]
    diverged = wire.fetch("t", 9, last_fetched_epoch=0, max_wait_ms=LONG_MS)
    assert diverged == FetchedPartition(0, 0, 1, 1, 0, DivergingEpoch(0, 1))
    assert wire.fetch("t", 1, last_fetched_epoch=0).diverging_epoch is None
    assert wire.fetch("t", 1, last_fetched_epoch=1).error_code == 1


def test_the_end_of_an_older_segment_does_not_wait_for_min_bytes(wire):
    wire.create_topic("t", configs={"segment.bytes": 1 << 20})
    for value in (b"a", b"b"):
        wire.produce("t", batch_of(value * 600_000))
    assert values_in(wire.fetch("t", 0, min_bytes=1 << 20, max_wait_ms=LONG_MS).records) == [b"a" * 600_000]


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("stays_cold", [False, True])
def test_cold_records_are_brought_in_by_a_worker(start_broker, size, stays_cold):
    wire = start_broker(disk=(disk := SwitchedDisk())).connect()
    wire.create_topic("t")
    for value in (b"a", b"b"):
        wire.produce("t", batch_of(value * size))
    for offset, values in [(0, [b"a" * size, b"b" * size]), (1, [b"b" * size])]:
        disk.is_cold, disk.stays_cold, disk.reading_threads = True, stays_cold, []
        assert values_in(wire.fetch("t", offset).records) == values
        in_worker = [name.startswith("ottla-worker") for name in disk.reading_threads]
        assert in_worker[0]
        assert all(in_worker) != stays_cold


@pytest.mark.parametrize("is_cold", [False, True])
def test_a_fetch_of_many_partitions_keeps_few_of_their_files_open(start_broker, is_cold):
    wire, count = start_broker(disk=(disk := SwitchedDisk())).connect(), 700
    wire.create_topic("t", count)
    for index in range(count):
        wire.produce("t", batch_of(b"%d" % index), index)
    disk.is_cold = disk.stays_cold = is_cold
    request = FetchRequest(topics=[FetchTopic("t", partitions=[FetchPartition(index) for index in range(count)])])
    results = wire.call(apis.FETCH, request, 12).responses[0].partitions
    assert [values_in(result.records) for result in results] == [[b"%d" % index] for index in range(count)]
    assert 400 <= disk.most_open < 550  # Those that all logs share, those of one reply, and a few in hand.


@pytest.mark.parametrize("isolation_level", [0, 1])
@pytest.mark.parametrize("batches", [1, 2])
def test_a_parked_fetch_is_given_what_a_later_one_reads_from_the_log(broker, wire, isolation_level, batches):
    for name in ("t", "other"):
        wire.create_topic(name)
    request, reader, other_reader = fetch_request("t", 0, max_wait_ms=20_000), broker.connect(), broker.connect()
    request.isolation_level = isolation_level
    reader.send(apis.FETCH, request, 12)
    other_reader.send(apis.FETCH, fetch_request("other", 0, max_wait_ms=20_000), 12)
    wait_until(lambda: broker.partition("t").commit_watchers and broker.partition("other").commit_watchers, "a wait")
    writes = [produce_request(name, batch_of(name.encode())) for name in ["other", "t", "t"][: batches + 1]]
    wire.socket.sendall(b"".join(wire.frame(apis.PRODUCE, write, 12) for write in writes))
    assert reader.receive() == reader.call(apis.FETCH, request, 12)
    assert values_in(other_reader.receive().responses[0].partitions[0].records) == [b"other"]

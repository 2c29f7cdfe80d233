"""Writing, reading, looking up and deleting records."""

import cramjam

from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, HEADER_BYTES, Record, build_batch
from ottla.protocol.compression import Compression, compress
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.describe_log_dirs import DescribeLogDirsRequest, LogDirQuery
from ottla.protocol.messages.describe_producers import DescribeProducersRequest, ProducersWanted
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from ottla.protocol.messages.list_offsets import ListOffsetsRequest, PartitionQuery, TopicQuery
from ottla.protocol.messages.offset_for_leader_epoch import EpochQuery, OffsetForLeaderEpochRequest, TopicEpochQuery
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from tests.differential.pair import CLOSED, UNKNOWN_ID
from tests.differential.scenarios.classic_groups import new_group
from tests.support.batches import altered, with_raw_body
from tests.support.wire import batch_of, now_ms

_MADE_UP_PRODUCER = 1 << 40


def produce(pair, topic, batch, case="", version=None, index=0, **fields):
    """`topic` is a name and an id."""
    request = ProduceRequest(topic_data=[ProduceTopic(*topic, [ProducePartition(index, batch)])], **fields)
    reply = pair.ask(apis.PRODUCE, request, case, version)
    return reply if reply is CLOSED else reply.responses[0].partition_responses[0]


def fetch(pair, topic, wanted, case="", version=None, **fields):
    return pair.ask(apis.FETCH, FetchRequest(topics=[FetchTopic(*topic, wanted)], **fields), case, version)


def look_up(pair, name, queries, case="", version=None, isolation_level=0):
    request = ListOffsetsRequest(isolation_level=isolation_level, topics=[TopicQuery(name, queries)], timeout_ms=9000)
    pair.ask(apis.LIST_OFFSETS, request, case, version)


def reading_and_writing(pair):
    topic, start_ms, dice = pair.create_topic(2), now_ms() - 60_000, pair.random
    name = topic[0]

    def write():
        records = [
            Record(pair.pick(None, b"", b"key"), pair.pick(None, dice.randbytes(30)), start_ms + dice.randrange(50))
            for _ in range(pair.pick(1, 2, 5))
        ]
        batch = build_batch(records, pair.pick(*Compression))
        produce(pair, topic, batch, index=pair.pick(0, 0, 0, 1), acks=pair.pick(1, -1))

    def read():
        wanted = [
            FetchPartition(index, pair.pick(-1, -1, 0, 1), dice.randrange(-1, 12), -1, -1, pair.pick(0, 200, 1 << 20))
            for index in dice.sample(range(3), pair.pick(1, 2, 3))
        ]
        fetch(pair, topic, wanted, isolation_level=pair.pick(0, 1), max_bytes=pair.pick(0, 1 << 20, 1 << 20))

    def search():
        timestamp = pair.pick(-1, -2, -3, -4, -5, -6, -9, 0, *(start_ms + dice.randrange(60) for _ in range(5)))
        queries = [PartitionQuery(index, pair.pick(-1, -1, 0, 1), timestamp) for index in range(3)]
        look_up(pair, name, queries, isolation_level=pair.pick(0, 1))

    def cut():
        cuts = [TopicCut(name, [PartitionCut(pair.pick(0, 1, 2), pair.pick(-2, 0, 1, 3, 999))])]
        pair.ask(apis.DELETE_RECORDS, DeleteRecordsRequest(cuts, 9000))

    def end_of_epoch():
        queries = [EpochQuery(index, pair.pick(-1, 0, 1), pair.pick(-1, 0, 1)) for index in range(3)]
        pair.ask(apis.OFFSET_FOR_LEADER_EPOCH, OffsetForLeaderEpochRequest(topics=[TopicEpochQuery(name, queries)]))

    for step in dice.choices([write, read, search, cut, end_of_epoch], [5, 5, 4, 1, 1], k=80):
        step()
    for topics in ([LogDirQuery(name, [0, 1, 2]), LogDirQuery(pair.name(), [0])], [], None):
        pair.ask(apis.DESCRIBE_LOG_DIRS, DescribeLogDirsRequest(topics), only_own=True)


def bad_writes(pair):
    topic, good = pair.create_topic(), batch_of(b"a", b"b")
    body, unknown = bytes(batch_of(b"a")[HEADER_BYTES:]), (pair.name(), UNKNOWN_ID)
    batches = {
        "bad checksum": bytes(good[:-1]) + b"!",
        "cut short": bytes(good[:-1]),
        "two batches": bytes(good) * 2,
        "empty": b"",
        "base offset": altered(good, base_offset=5),
        "count too high": altered(good, record_count=3, last_offset_delta=2),
        "count too low": altered(good, record_count=1, last_offset_delta=0),
        "no records": altered(good, record_count=0),
        "last delta": altered(good, last_offset_delta=5),
        "control": altered(good, attributes=CONTROL),
        "old format": altered(good, magic=1),
        "undecodable": with_raw_body(b"not compressed", Compression.GZIP),
        "unknown codec": altered(good, attributes=7),
        "future": batch_of(b"a", timestamp=now_ms() + 7_200_000),
        "too large": batch_of(bytes(1_048_600)),
        "no sequence": batch_of(b"a", producer_id=_MADE_UP_PRODUCER, producer_epoch=0),
        "leader epoch": altered(good, leader_epoch=77),
        "no largest time": altered(good, max_timestamp=-1),
    }
    for case, batch in pair.shuffled(batches):
        produce(pair, topic, batch, case)
    produce(pair, topic, good, "acks", acks=2)
    produce(pair, topic, good, "unknown partition", index=pair.pick(-1, 1))
    produce(pair, unknown, good, "unknown topic")
    produce(pair, unknown, good, "acks and unknown topic", acks=2)
    new_group(pair)
    produce(pair, ("__consumer_offsets", UNKNOWN_ID), good, "internal", pair.version(apis.PRODUCE, high=12))
    fetch(pair, topic, [FetchPartition(0)])
    # After one of these the two logs may differ, so each gets a partition to itself.
    lz4_halves = b"".join(compress(Compression.LZ4, memoryview(half)) for half in (body[:3], body[3:]))
    doubtful = {
        "trailing bytes": bytes(good) + b"\0\0\0",
        "offset deltas": with_raw_body(body * 2, record_count=2, last_offset_delta=1),
        "linked frames": with_raw_body(bytes(cramjam.lz4.compress(body)), Compression.LZ4),
        "concatenated frames": with_raw_body(lz4_halves, Compression.LZ4),
        "first sequence": batch_of(b"a", producer_id=_MADE_UP_PRODUCER, producer_epoch=0, base_sequence=5),
    }
    topic = pair.create_topic(len(doubtful) + 1)
    for index, (case, batch) in enumerate(doubtful.items(), 1):
        produce(pair, topic, batch, case, index=index)
    twice = ProduceRequest(topic_data=[ProduceTopic(*topic, [ProducePartition(0, good)] * 2)])
    pair.ask(apis.PRODUCE, twice, "partition twice")


def bad_reads(pair):
    topic, unknown = pair.create_topic(2), (pair.name(), UNKNOWN_ID)
    for index in (0, 1):
        produce(pair, topic, batch_of(b"a"), index=index)
    fetch(pair, topic, [FetchPartition(0), FetchPartition(1, partition_max_bytes=10)], "no room", isolation_level=1)
    for isolation_level in (0, 1):
        fetch(pair, unknown, [FetchPartition(0)], "unknown topic", isolation_level=isolation_level)
    fetch(pair, topic, [FetchPartition(0)], "isolation level", isolation_level=2)
    fetch(pair, topic, [FetchPartition(0)], "negative limit", max_bytes=-1)
    fetch(pair, topic, [FetchPartition(0, partition_max_bytes=-1)], "negative limit")
    fetch(pair, topic, [FetchPartition(0, -2)], "epoch below -1", pair.version(apis.FETCH, 9))
    fetch(pair, topic, [FetchPartition(0), FetchPartition(0, fetch_offset=1)], "twice")
    fetch(pair, topic, [FetchPartition(0)], min_bytes=9999, max_wait_ms=10)
    fetch(pair, topic, [])
    for epoch, offset in ((0, 1), (0, 5), (3, 1)):
        fetch(pair, topic, [FetchPartition(0, 0, offset, epoch)], "last epoch", pair.version(apis.FETCH, 12))
    look_up(pair, unknown[0], [PartitionQuery(0, -1, -1)])
    look_up(pair, topic[0], [PartitionQuery(0, -1, -1)] * 2, "twice")
    look_up(pair, topic[0], [PartitionQuery(0, -2, -1)], "epoch below -1", pair.version(apis.LIST_OFFSETS, 4))
    look_up(pair, topic[0], [PartitionQuery(0, -1, -1)], "isolation level", pair.version(apis.LIST_OFFSETS, 2), 2)


def fetch_sessions(pair):
    topic, version = pair.create_topic(3), pair.version(apis.FETCH, 7)
    session_id = fetch(pair, topic, [FetchPartition(0), FetchPartition(1)], "", version, session_epoch=0).session_id
    for epoch in range(1, 9):
        if pair.pick(True, False):
            produce(pair, topic, batch_of(b"a"), index=pair.pick(0, 1, 2))
        index, session = pair.pick(0, 1, 2), {"session_id": session_id, "session_epoch": epoch}
        wanted = pair.pick([], [FetchPartition(index, fetch_offset=pair.pick(0, 1))])
        forgotten = [] if wanted else pair.pick([], [ForgottenTopic(*topic, [index] if index else [])])
        fetch(pair, topic, wanted, "session", version, forgotten_topics_data=forgotten, **session)
    for known_id, epoch in ((session_id, 99), (12345, 1), (session_id, -1), (session_id, 9)):
        fetch(pair, topic, [], "session", version, session_id=known_id, session_epoch=epoch)


def topics_with_rules(pair):
    codec = pair.pick("uncompressed", "gzip", "snappy", "lz4", "zstd")
    for configs in ({"compression.type": codec}, {"cleanup.policy": "compact"}, {"max.message.bytes": "200"}):
        topic = pair.create_topic(1, configs)
        for _ in range(4):
            records = [Record(pair.pick(None, b"k", b"k"), bytes(pair.pick(1, 150)), now_ms()) for _ in range(2)]
            produce(pair, topic, build_batch(records, pair.pick(*Compression)))
        fetch(pair, topic, [FetchPartition(0)], version=pair.version(apis.FETCH, 10))
        pair.ask(apis.DELETE_RECORDS, DeleteRecordsRequest([TopicCut(topic[0], [PartitionCut(0, -1)])], 9000))
        look_up(pair, topic[0], [PartitionQuery(0, -1, -2)])
    topic = pair.create_topic(1, {"message.timestamp.type": "LogAppendTime"})
    for _ in range(2):
        produce(pair, topic, batch_of(b"a", producer_id=_MADE_UP_PRODUCER, producer_epoch=0, base_sequence=0))
    fetch(pair, topic, [FetchPartition(0)])


def idempotence(pair):
    topic, sent, epoch, sequence = pair.create_topic(), [], 0, 0
    produce(pair, topic, batch_of(b"so that the log is not empty"))
    for _ in range(30):
        values = [b"v"] * pair.pick(1, 2)
        tried = pair.pick(*[(epoch, sequence)] * 4, (epoch, sequence + 1), (epoch + 1, pair.pick(0, 1)), (0, sequence))
        batch = batch_of(*values, producer_id=_MADE_UP_PRODUCER, producer_epoch=tried[0], base_sequence=tried[1])
        if sent and pair.pick(True, False, False):
            produce(pair, topic, pair.pick(*sent[-7:]), "retry")
        elif not produce(pair, topic, batch).error_code:
            sent.append(batch)
            epoch, sequence = tried[0], tried[1] + len(values)
    wanted = [ProducersWanted(topic[0], [0, 1]), ProducersWanted(pair.name(), [0]), ProducersWanted("a b", [0])]
    pair.ask(apis.DESCRIBE_PRODUCERS, DescribeProducersRequest(wanted))
    fetch(pair, topic, [FetchPartition(0)])


SCENARIOS = (reading_and_writing, bad_writes, bad_reads, fetch_sessions, topics_with_rules, idempotence)

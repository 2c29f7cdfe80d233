"""The round that compacts a broker's logs: with a damaged one among them, a replica away, and a stop."""

import asyncio

from ottla.protocol.batch import Record, build_batch
from ottla.storage.compaction.staging import StagedSegment
from tests.support.brokers import ThreadBroker
from tests.support.clusters import ThreadCluster
from tests.support.waiting import wait_until
from tests.support.wire import now_ms

BROKER = {"log.cleaner.backoff.ms": 10}
EAGER = {"cleanup.policy": "compact", "max.compaction.lag.ms": 1, "delete.retention.ms": 0}


def put(wire, topic, *pairs):
    for key, value in pairs:
        assert wire.produce(topic, build_batch([Record(key, value, now_ms())])).error_code == 0


def wait_until_clean(broker, topic, offset):
    wait_until(lambda: broker.partition(topic).log.cleaning.clean_offset == offset, f"{topic} to be compacted")


def offsets(broker, topic):
    with broker.connect() as wire:
        return [record.offset for record in wire.read_all(topic)]


def test_damaged_sole_replica_is_reported_and_served_while_the_others_are_compacted(tmp_path, caplog):
    with ThreadBroker(tmp_path, BROKER | {"log.cleaner.enable": "false"}) as broker:
        wire = broker.connect()
        for topic in ("damaged", "sound"):
            wire.create_topic(topic, configs=EAGER | {"index.interval.bytes": 0})
            put(wire, topic, (b"key", b"first"), (b"key", b"second"), (b"key", b"third"))
        broker.advance_clock(100)
        assert offsets(broker, "sound") == [0, 1, 2]
        broker.stop()
        (segment,) = tmp_path.glob("damaged-0/*.log")
        segment.write_bytes(damaged := segment.read_bytes().replace(b"first", b"worst"))
        broker.settings = BROKER
        wait_until_clean(broker.start(), "sound", 3)
        wait_until(lambda: f"damaged-0 is no longer compacted: {segment} is damaged" in caplog.text, "the report")
        assert (offsets(broker, "sound"), offsets(broker, "damaged")) == ([2], [0, 1, 2])
        assert segment.read_bytes() == damaged


def test_stop_in_the_middle_of_a_pass_leaves_none_of_its_files(tmp_path, monkeypatch):
    with ThreadBroker(tmp_path, BROKER | {"log.cleaner.enable": "false"}) as broker:
        wire = broker.connect()
        wire.create_topic("t", configs=EAGER)
        put(wire, "t", (b"key", b"first"), (b"key", b"second"))
        broker.advance_clock(100)
        broker.stop()
        broker.settings = BROKER
        with monkeypatch.context() as patch:
            patch.setattr(StagedSegment, "finish", lambda _: asyncio.Event().wait())
            broker.start()
            wait_until(lambda: list(tmp_path.glob("t-0/*.cleaned")), "the pass to begin a segment")
            broker.stop()
        assert list(tmp_path.glob("t-0/*.cleaned")) == []
        wait_until_clean(broker.start(), "t", 2)
        assert offsets(broker, "t") == [1]


def test_tombstone_waits_for_a_replica_that_is_away_and_that_then_follows_across_gaps(tmp_path):
    with ThreadCluster(tmp_path, 2, BROKER | {"min.insync.replicas": 1}) as cluster:
        cluster.create_topic("t", [1, 2], configs=EAGER)
        leader = cluster.leader("t")
        put(wire := leader.connect(), "t", (b"deleted", b"value"))
        cluster[2].stop()
        cluster.wait_for_isr("t", [1])
        put(wire, "t", (b"kept", b"old"), (b"kept", b"older"), (b"deleted", None), (b"kept", b"new"))
        wait_until_clean(leader, "t", 5)
        put(wire, "t", (b"other", b"value"))
        wait_until_clean(leader, "t", 6)
        assert offsets(leader, "t") == [3, 4, 5]

        follower = cluster.start(2)
        cluster.wait_for_isr("t", [1, 2])
        wait_until(lambda: offsets(leader, "t") == [4, 5], "the tombstone to go")
        leader.stop()
        cluster.wait_for(lambda image: image.topics["t"].partitions[0].leader == 2, "the follower to lead")
        cluster.start(1)  # Or the follower would rightly keep the tombstone, if it still has it.
        wait_until(lambda: offsets(follower, "t") == [4, 5], "the deleted key to go")

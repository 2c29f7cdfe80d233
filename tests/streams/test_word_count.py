"""Kafka Streams counts every word exactly once on three brokers, while they and the application are killed."""

import signal
from contextlib import ExitStack, contextmanager
from random import Random

import pytest

from ottla.protocol.messages.list_offsets import EARLIEST
from tests.streams.word_count import CHANGELOG, PARTITIONS, REPARTITION, Instance, Text
from tests.support.cluster import ProcessCluster, rotations
from tests.support.effort import share_or_whole
from tests.support.transactions import fetch_committed
from tests.support.waiting import wait_until
from tests.support.wire import Wire, records_in

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SETTINGS = {"log.cleaner.backoff.ms": 500, "leader.imbalance.check.interval.seconds": 3}
SETTINGS |= {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}


class Scene:
    def __init__(self, cluster, instances, text):
        self.cluster, self.instances, self.text, self.chance = cluster, instances, text, Random(1)

    def wait_until(self, condition, what):
        """Ends early if anything has given up or miscounted."""

        def holds():
            for each in (*self.instances, self.text):
                each.check_running()
            assert self.text.miscounted() == {}
            return condition()

        wait_until(holds, what, timeout_s=240, interval_s=0.1)

    def catch_up(self):
        totals = self.text.written
        self.wait_until(lambda: self.text.has_reached(totals), "the counts of all that is written")

    def at_leaders(self, topic, question):
        """What `question(wire, index)` gives for each partition."""
        partitions = self.cluster.view().partitions
        for index in range(PARTITIONS):
            with Wire(self.cluster.brokers[partitions[topic, index].leader_id].port) as wire:
                yield question(wire, index)

    def has_uncommitted_counts(self):
        answers = self.at_leaders("counts", lambda wire, index: fetch_committed(wire, "counts", index=index))
        return any(0 <= answer.last_stable_offset < answer.high_watermark for answer in answers)

    @contextmanager
    def in_a_transaction(self):
        """The application stands still for the block, with counts written and not committed."""

        def is_caught():
            self._signal(signal.SIGCONT)
            if not self.has_uncommitted_counts():
                return False
            self._signal(signal.SIGSTOP)
            return self.has_uncommitted_counts()

        self.wait_until(is_caught, "an open transaction")
        yield
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        for instance in self.instances:
            instance.process.send_signal(number)


def kill_each_broker_in_turn(scene):
    """So both coordinators and every leader change."""
    for broker in scene.cluster.brokers.values():
        scene.cluster.wait_until_whole()
        with scene.in_a_transaction():
            broker.kill()
        scene.catch_up()
        scene.cluster.start()


def kill_the_application_and_every_broker(scene):
    with scene.in_a_transaction():
        (instance := scene.chance.choice(scene.instances)).kill()
        scene.cluster.kill()
    scene.cluster.start()
    instance.start()


def kill_every_broker(scene):
    scene.cluster.kill()
    scene.cluster.start()


def kill_the_application(scene):
    with scene.in_a_transaction():
        (instance := scene.chance.choice(scene.instances)).kill()
    instance.start()


def kill_the_application_and_wipe_its_state(scene):
    """Its transactional id goes with its state, so only the timeout ends the transaction that it leaves open."""

    def is_compacted(wire, index):
        fetched = wire.fetch(CHANGELOG, 0, index)
        return any(record.offset > 0 for record in records_in(fetched.records or b"")[:1])

    scene.wait_until(lambda: all(scene.at_leaders(CHANGELOG, is_compacted)), "the changelog to be compacted")
    with scene.in_a_transaction():
        for instance in scene.instances:
            instance.kill()
    for instance in scene.instances:
        instance.wipe_state()
        instance.start()
    scene.catch_up()
    restored = sum(instance.restored_records() for instance in scene.instances)
    assert len(scene.text.written) <= restored < scene.text.written.total()


FAULTS = [kill_each_broker_in_turn, kill_the_application_and_every_broker, kill_the_application_and_wipe_its_state]
MORE_FAULTS = [*FAULTS, kill_every_broker, kill_the_application]


def test_every_count_comes_exactly_once_through_kills_and_a_restoration(tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(ProcessCluster(tmp_path, SETTINGS))
        for topic in ("lines", "counts"):
            cluster.create_topic(topic, rotations(PARTITIONS))
        folders = [tmp_path / f"instance{number}" for number in range(share_or_whole(1, 2))]
        instances = [stack.enter_context(Instance(folder, cluster.address)) for folder in folders]
        scene = Scene(cluster, instances, text := stack.enter_context(Text(cluster.address)))
        scene.wait_until(lambda: any(text.counts.values()), "the first counts")

        more = [fault for _ in range(share_or_whole(0, 3)) for fault in scene.chance.sample(MORE_FAULTS, 5)]
        for fault in FAULTS + more:
            fault(scene)
            scene.catch_up()
            cluster.wait_until_whole()

        def is_purged(wire, index):
            return wire.list_offset(REPARTITION, EARLIEST, index).offset > 0

        scene.wait_until(lambda: all(scene.at_leaders(REPARTITION, is_purged)), "the repartition topic to be purged")
        text.stop_writing()
        scene.catch_up()
        scene.wait_until(lambda: not scene.has_uncommitted_counts(), "the last transaction to end")
        assert text.counts == {word: list(range(1, total + 1)) for word, total in text.written.items()}
        aborted = scene.at_leaders("counts", lambda wire, index: fetch_committed(wire, "counts", index=index))
        assert any(fetched.aborted_transactions for fetched in aborted), "no kill left anything to abort"
        assert "Traceback" not in cluster.logs

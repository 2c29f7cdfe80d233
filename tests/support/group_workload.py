"""A consumer group that reads what a Workload writes, commits as it goes, and records what it is told."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Self

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tests.support.history import Anomaly, History, Partition
from tests.support.waiting import wait_until
from tests.support.workload import EAGER_CLIENT, entry_of

GROUP = "members"
COMMIT_INTERVAL_S = 0.1


class GroupWorkload:
    """Runs while it is open as a context manager. What it reads goes into `history`, to be checked with the rest."""

    def __init__(self, address: str, partitions: list[Partition], history: History, members: int = 2) -> None:
        self.committed: Counter[Partition] = Counter()  # The highest acknowledged.
        self.counts: Counter[str] = Counter()
        self._settings = {"bootstrap.servers": address, **EAGER_CLIENT, "group.id": GROUP, "enable.auto.commit": False}
        self._partitions, self._history, self._members = partitions, history, members
        self._read_to: Counter[Partition] = Counter()
        self._anomalies: list[Anomaly] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(members)

    def __enter__(self) -> Self:
        self._tasks = [self._threads.submit(self._take_part) for _ in range(self._members)]
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._threads.shutdown()
        for task in self._tasks:
            task.result()

    def wait_until_caught_up(self) -> None:
        """Until the group has committed all that was acknowledged to the producers by now."""
        goals = {partition: len(self._history.acknowledged[partition]) for partition in self._partitions}

        def caught_up() -> bool:
            for task in self._tasks:
                if task.done():
                    task.result()
            return all(self.committed[partition] >= goal for partition, goal in goals.items())

        wait_until(caught_up, "the group to commit all that is written")

    def anomalies(self) -> list[Anomaly]:
        """Once it is closed."""
        with closing(Consumer(self._settings)) as consumer:
            stored = consumer.committed([TopicPartition(*partition) for partition in self._partitions], 60)
        return self._anomalies + [
            Anomaly("commit lost" if each.offset < self.committed[place] else "commit invented", place, [each.offset])
            for each in stored
            if not self.committed[place := (each.topic, each.partition)] <= max(each.offset, 0) <= self._read_to[place]
        ]

    def _take_part(self) -> None:
        floors: dict[Partition, int] = {}  # No record before these may come again.
        uncommitted: dict[Partition, int] = {}

        def assigned(_: Consumer, partitions: list[TopicPartition]) -> None:
            with self._lock:
                self.counts["assignments"] += 1
                floors.update({(p.topic, p.partition): self.committed[p.topic, p.partition] for p in partitions})

        settings = {"auto.offset.reset": "earliest", "session.timeout.ms": 6000, "heartbeat.interval.ms": 200}
        settings |= {"fetch.wait.max.ms": 50, "fetch.error.backoff.ms": 10, "coordinator.query.interval.ms": 1000}
        with closing(Consumer({**self._settings, **settings})) as consumer:
            topics = sorted({topic for topic, _ in self._partitions})
            consumer.subscribe(topics, on_assign=assigned, on_revoke=lambda *_: uncommitted.clear())
            commit_at = 0.0
            while not self._stopping.is_set():
                if (message := consumer.poll(0.05)) is not None:
                    if error := message.error():
                        if error.code() not in _PASSING:
                            raise KafkaException(error)
                        continue
                    place, offset = (message.topic(), message.partition()), message.offset()
                    self._history.read[place].append(entry_of(message))
                    self._note_read(place, offset, floors[place])
                    floors[place] = uncommitted[place] = offset + 1
                if uncommitted and time.monotonic() >= commit_at:
                    self._commit(consumer, uncommitted)
                    commit_at = time.monotonic() + COMMIT_INTERVAL_S

    def _note_read(self, place: Partition, offset: int, floor: int) -> None:
        with self._lock:
            if offset < floor:
                self._anomalies.append(Anomaly("group rewound", place, [offset, floor]))
            if offset > self._read_to[place]:
                self._anomalies.append(Anomaly("group skipped", place, [self._read_to[place], offset]))
            self._read_to[place] = max(self._read_to[place], offset + 1)

    def _commit(self, consumer: Consumer, uncommitted: dict[Partition, int]) -> None:
        offsets = [TopicPartition(*place, offset) for place, offset in uncommitted.items()]
        with suppress(KafkaException):  # The outcome is unknown. The next commit covers these offsets too.
            answers = consumer.commit(offsets=offsets, asynchronous=False)
            with self._lock:
                self.counts["commits"] += 1
                for answer in answers:
                    if not answer.error:
                        place = answer.topic, answer.partition
                        self.committed[place] = max(self.committed[place], answer.offset)
                        uncommitted.pop(place, None)


# What librdkafka hands to the application while a coordinator moves, and then recovers from by itself.
_PASSING = (KafkaError.NOT_COORDINATOR, KafkaError._TIMED_OUT, KafkaError._TRANSPORT)

"""Keeps brokers busy through confluent-kafka, with writes, reads and commits, and records what it is told."""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from ottla.protocol.apis import FIND_COORDINATOR, OFFSET_FETCH
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedOffsets
from tests.support.cluster import ask
from tests.support.history import Anomaly, Entry, History, Partition, find_anomalies
from tests.support.waiting import wait_until

# Come back quickly and quietly after each crash.
EAGER_CLIENT = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": 10, "log_level": 0}
# Give up on a paused broker, and notice a new leader, within seconds.
EAGER_CLIENT |= {"socket.timeout.ms": 5000, "topic.metadata.refresh.interval.ms": 1000}
EAGER_CLIENT |= {"socket.connection.setup.timeout.ms": 2000, "metadata.max.age.ms": 900_000}
COMMITS_PER_GROUP = 3
BURST_RECORDS = 20
READ_BACK_S = 300


def value_of(number: int) -> bytes:
    return b"%d " % number * (20 + number % 200)


def entry_of(message: Message) -> Entry:
    """A record whose value is not the one sent with its key gets a number that was never sent."""
    number = int(message.key())
    return Entry(message.offset(), number if message.value() == value_of(number) else -1)


class Workload:
    """Runs while it is open as a context manager. Closing waits for every write to be acknowledged.

    With `pause_s`, each producer rests that long after a burst, which bounds what a long run must remember.
    """

    def __init__(self, address: str, partitions: list[Partition], producers: int = 1, pause_s: float = 0) -> None:
        self.history = History()
        self.failed_writes: list[KafkaError] = []
        self._settings = {"bootstrap.servers": address, **EAGER_CLIENT}
        self._first_port = int(address.partition(",")[0].rpartition(":")[2])
        self._partitions = partitions
        self._shares = [partitions[number::producers] for number in range(producers)]
        self._pause_s = pause_s
        self._stopping = threading.Event()
        self._errors: list[Exception] = []
        # Daemons, since a commit may wait for ever for a broker that does not come back.
        tasks = (self._read, self._commit, *(partial(self._write, share) for share in self._shares))
        self._threads = [threading.Thread(target=self._run, args=[task], daemon=True) for task in tasks]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        self._stopping.set()
        if failure is None:
            wait_until(lambda: not any(thread.is_alive() for thread in self._threads), "the clients to finish", 90)
            self._check_clients()

    def wait_for_progress(self, writes: int) -> None:
        """Waits for this many more writes on every partition, and for one more group to commit."""
        history = self.history
        goals = {partition: len(history.acknowledged[partition]) + writes for partition in self._partitions}
        groups = len(history.commits_acknowledged)

        def progressed() -> bool:
            self._check_clients()
            written = all(len(history.acknowledged[partition]) >= goal for partition, goal in goals.items())
            return written and len(history.commits_acknowledged) > groups

        wait_until(progressed, "writes and commits to be acknowledged", interval_s=0.002)

    def anomalies(self) -> list[Anomaly]:
        """Reads everything back, once the workload is closed. After a failure, its clients may still hear more."""
        told = self.history.as_of_now()
        return find_anomalies(told, self._stored_logs(), self._stored_commits())

    def _run(self, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception as error:
            self._errors.append(error)

    def _check_clients(self) -> None:
        if self._errors:
            raise self._errors[0]

    def _write(self, partitions: list[Partition]) -> None:
        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                self.failed_writes.append(error)
            else:
                self.history.acknowledged[message.topic(), message.partition()].append(entry_of(message))

        # Small batches keep several requests in flight, so that a crash falls between an append and its reply.
        settings = {"enable.idempotence": True, "linger.ms": 1, "batch.num.messages": 25, "on_delivery": delivered}
        producer = Producer({**self._settings, **settings})
        for count, (topic, index) in enumerate(itertools.cycle(partitions)):
            if self._pause_s and count % BURST_RECORDS == 0:
                self._stopping.wait(self._pause_s)
                producer.poll(0)
            while len(producer) > 1000 and not self._stopping.is_set():
                producer.poll(0.01)
            if self._stopping.is_set():
                break
            number = self.history.sent[topic, index]
            self.history.sent[topic, index] += 1
            producer.produce(topic, value_of(number), b"%d" % number, index)
        assert producer.flush(60) == 0, "some writes were never answered"

    def _read(self) -> None:
        self._read_until(lambda _: self._stopping.is_set(), self.history.read)

    def _commit(self) -> None:
        """Moves from group to group, since later commits would hide the loss of an earlier one."""
        # Not through the admin client: librdkafka aborts the process if the coordinator dies during such a call.
        for number in itertools.count():
            group = f"group-{number}"
            with closing(Consumer({**self._settings, "group.id": group, "enable.auto.commit": False})) as consumer:
                for offset in range(COMMITS_PER_GROUP):
                    if self._stopping.wait(max(0.01, self._pause_s)):
                        return
                    self.history.commits_sent[group] = offset
                    with suppress(KafkaException):  # The outcome is unknown, which the checker allows for.
                        commit = TopicPartition(*self._partitions[0], offset)
                        if not consumer.commit(offsets=[commit], asynchronous=False)[0].error:
                            self.history.commits_acknowledged[group] = offset

    def _stored_logs(self) -> dict[Partition, list[Entry]]:
        logs: dict[Partition, list[Entry]] = defaultdict(list)
        deadline = time.monotonic() + READ_BACK_S

        def is_done(ended: set[Partition]) -> bool:
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {READ_BACK_S} s for the end of {set(self._partitions) - ended}")
            return len(ended) == len(self._partitions)

        self._read_until(is_done, logs)
        return logs

    def _stored_commits(self) -> dict[str, int]:
        """Not through the admin client: librdkafka crashes if the coordinator it asks is not available."""
        return {
            group: wait_until(partial(self._stored_commit, group), f"the offsets of {group}")[0]
            for group in list(self.history.commits_sent)
        }

    def _stored_commit(self, group: str) -> list[int]:
        """One offset, or none if the question must be asked again."""
        topic, index = self._partitions[0]
        found = ask(self._first_port, FIND_COORDINATOR, 2, FindCoordinatorRequest(key=group))
        if found.error_code:
            return []
        reply = ask(
            found.port, OFFSET_FETCH, 5, OffsetFetchRequest(group, [WantedOffsets(topic, partition_indexes=[index])])
        )
        return [] if reply.error_code else [reply.topics[0].partitions[0].committed_offset]

    def _read_until(self, done: Callable[[set[Partition]], bool], into: dict[Partition, list[Entry]]) -> None:
        """Reads from the start. `done` is given the partitions whose end has been reached."""
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True, "check.crcs": True}
        settings |= {"auto.offset.reset": "error", "fetch.wait.max.ms": 50, "fetch.error.backoff.ms": 10}
        ended: set[Partition] = set()
        with closing(Consumer({**self._settings, **settings})) as consumer:
            consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in self._partitions])
            while not done(ended):
                for message in consumer.consume(1000, 0.05):
                    partition, error = (message.topic(), message.partition()), message.error()
                    if error is None:
                        into[partition].append(entry_of(message))
                    elif error.code() == KafkaError._PARTITION_EOF:
                        ended.add(partition)
                    else:
                        raise KafkaException(error)

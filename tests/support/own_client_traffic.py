"""A trial's traffic from Ottla's own client: a producer, a group that reads, and a group that copies exactly once."""

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import ottla
from tests.support.cluster import ProcessCluster, rotations
from tests.support.history import Anomaly, Entry, Partition
from tests.support.waiting import wait_until
from tests.support.workload import Workload, value_of

SOURCE, COPIES = "own-records", "own-copies"
PARTITIONS = 3
PAUSE_S = 0.05
BURST_RECORDS = 3  # For each partition.
# No fault lasts this long, so an error that reaches the application is a broken promise.
PATIENCE_MS = 240_000


class OwnClientTraffic:
    def __init__(self, cluster: ProcessCluster) -> None:
        self._partitions = cluster.create_topic(SOURCE, rotations(PARTITIONS))
        cluster.create_topic(COPIES, rotations(PARTITIONS))
        self._judge = Workload(cluster.address, self._partitions)  # Never run: librdkafka only reads the logs back.
        self._history = self._judge.history
        self._options = {"bootstrap_servers": cluster.address, "retry_backoff_ms": 10, "retry_backoff_max_ms": 200}
        self._options |= {"request_timeout_ms": 5000, "socket_connection_setup_timeout_ms": 2000}
        self._options |= {"default_api_timeout_ms": PATIENCE_MS}
        self._read_to: Counter[Partition] = Counter()
        self._copied_to: Counter[Partition] = Counter()
        self._counts: Counter[str] = Counter()
        self._found: list[Anomaly] = []
        self._noting = threading.Lock()
        self._is_closing, self._is_closed = threading.Event(), threading.Event()
        self._tasks: list[Future[None]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        work: list[Callable[[], None]] = [self._write, self._read, self._read]
        work += [partial(self._copy, name) for name in ("copier-1", "copier-2")]
        with ThreadPoolExecutor(len(work)) as threads:
            self._tasks = [threads.submit(each) for each in work]
            try:
                yield
                self._is_closing.set()
                self._tasks[0].result()
                self._wait_until_done_to({place: self._history.sent[place] for place in self._partitions})
            finally:
                self._is_closing.set()
                self._is_closed.set()
        for task in self._tasks:
            task.result()

    def wait_for_progress(self) -> None:
        self._wait_until_done_to({place: self._history.sent[place] + 1 for place in self._partitions})

    def anomalies(self) -> list[Anomaly]:
        copies: dict[Partition, list[int]] = defaultdict(list)
        options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        with ottla.Consumer(topics=[COPIES], **self._options, **options) as consumer:
            for record in consumer.read_to_end():
                copies[SOURCE, record.partition].append(int(record.key))
        found = self._judge.anomalies() + self._found
        for place in self._partitions:
            pairs = itertools.zip_longest(range(self._history.sent[place]), copies[place])
            if wrong := [(sent, copied) for sent, copied in pairs if sent != copied]:
                found.append(Anomaly("not copied exactly once", place, wrong[:5]))
        return found

    def counts(self) -> dict[str, int]:
        acknowledged = sum(map(len, self._history.acknowledged.values()))
        counts = {"records acknowledged": acknowledged, **self._counts}
        return {f"own client: {name}": count for name, count in counts.items()}

    def _wait_until_done_to(self, goals: dict[Partition, int]) -> None:
        def is_done() -> bool:
            for task in self._tasks:
                if task.done():
                    task.result()
            return all(min(self._read_to[place], self._copied_to[place]) >= goal for place, goal in goals.items())

        wait_until(is_done, "our client to write, read and copy", PATIENCE_MS / 1000)

    def _write(self) -> None:
        with ottla.Producer(**self._options, linger_ms=1, batch_size=1000, delivery_timeout_ms=PATIENCE_MS) as producer:
            while not self._is_closing.wait(PAUSE_S):
                for place in self._partitions * BURST_RECORDS:
                    number = self._history.sent[place]
                    self._history.sent[place] += 1
                    note = partial(self._note_delivery, place, number)
                    producer.send(SOURCE, value_of(number), key=b"%d" % number, partition=place[1], on_delivery=note)

    def _note_delivery(self, place: Partition, number: int, delivery: ottla.Delivery) -> None:
        try:
            self._history.acknowledged[place].append(Entry(delivery.result().offset, number))
        except ottla.ClientError as error:
            self._found.append(Anomaly("send failed", place, [error]))

    def _read(self) -> None:
        """In the newer group protocol, with automatic commits."""
        options = {"group_protocol": "consumer", "auto_commit_interval_ms": 200}
        with self._consumer("own-readers", **options) as consumer:
            while not self._is_closed.is_set():
                for record in consumer.poll(0.1):
                    place, number = (record.topic, record.partition), int(record.key)
                    with self._noting:
                        if record.offset > self._read_to[place]:
                            self._found.append(Anomaly("group skipped", place, [self._read_to[place], record.offset]))
                        self._read_to[place] = max(self._read_to[place], record.offset + 1)
                    entry = Entry(record.offset, number if record.value == value_of(number) else -1)
                    self._history.read[place].append(entry)

    def _copy(self, name: str) -> None:
        options = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 200, "enable_auto_commit": False}
        limits = dict.fromkeys(("transaction_timeout_ms", "delivery_timeout_ms", "max_block_ms"), PATIENCE_MS)
        with (
            self._consumer("own-copiers", **options) as consumer,
            ottla.Producer(**self._options, **limits, transactional_id=name) as producer,
        ):
            while not self._is_closed.wait(2 * PAUSE_S):
                if records := consumer.poll(0.1):
                    self._copy_once(producer, consumer, records)

    def _copy_once(self, producer: ottla.Producer, consumer: ottla.Consumer, records: list) -> None:
        try:
            with producer.transaction(consumer):
                for record in records:
                    producer.send(COPIES, None, key=record.key, partition=record.partition)
        except ottla.TransactionAborted:
            self._counts["transactions that had to abort"] += 1
            return
        with self._noting:
            self._counts["transactions committed"] += 1
            for record in records:
                place = record.topic, record.partition
                self._copied_to[place] = max(self._copied_to[place], record.offset + 1)

    def _consumer(self, group_id: str, **options: object) -> ottla.Consumer:
        options |= {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 200}
        return ottla.Consumer(topics=[SOURCE], group_id=group_id, **self._options, **options)

"""A trial's transactional traffic: a clerk places orders, tellers carry them out, and an auditor reads the ledger."""

import itertools
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from tests.support.bank_audit import Books, Posting, audit
from tests.support.bank_shifts import Shifts
from tests.support.bank_teller import GROUP, LEDGER, LEDGER_PARTITIONS, ORDERS, PATIENCE_S
from tests.support.cluster import ProcessCluster, rotations
from tests.support.history import Anomaly
from tests.support.transactions import fetch_committed
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.support.workload import EAGER_CLIENT

ORDER_PARTITIONS = 3
TELLERS = 2
PAUSE_S = 0.1  # Between two rounds of one order for each partition.
MAX_BACKLOG = 10  # In each partition, so that tellers on a busy machine can catch up.


class BankTraffic:
    def __init__(self, cluster: ProcessCluster) -> None:
        cluster.create_topic(ORDERS, rotations(ORDER_PARTITIONS))
        cluster.create_topic(LEDGER, rotations(LEDGER_PARTITIONS))
        self.books = Books()
        self._cluster, self._settings = cluster, {"bootstrap.servers": cluster.address, **EAGER_CLIENT}
        shifts = itertools.count()
        self._tellers = [Shifts(f"teller-{number}", self._settings, self.books, shifts) for number in range(TELLERS)]
        self._placed_to: Counter[int] = Counter()
        self._is_closing, self._is_closed = threading.Event(), threading.Event()
        self._errors: list[Exception] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        clerk = self._start(self._place_orders)
        others = [self._start(teller.work) for teller in self._tellers]
        others.append(
            self._start(partial(self._read_ledger, self.books.audited.add, lambda _: self._is_closed.is_set()))
        )
        try:
            yield
            self._is_closing.set()
            self._wait_until(lambda: not clerk.is_alive(), "the last orders to be acknowledged")
            self._wait_until_done(self._placed_to)
            self._is_closed.set()
            for teller in self._tellers:
                teller.finish()
            self._wait_until(lambda: not any(thread.is_alive() for thread in others), "the tellers to finish")
        finally:
            self._is_closing.set()
            self._is_closed.set()
            for teller in self._tellers:
                teller.kill()

    def wait_for_progress(self) -> None:
        """Until new orders in every partition are carried out, and the auditor has seen all that was by then."""
        self._wait_until_done({index: self._placed_to[index] + 3 for index in range(ORDER_PARTITIONS)})
        postings = 2 * sum(map(len, list(self.books.committed.values())))
        self._wait_until(lambda: len(self.books.audited) >= postings, "the auditor to see what is committed")

    def anomalies(self) -> list[Anomaly]:
        try:
            wait_until(lambda: not self._unstable(), "every transaction to end", 2 * PATIENCE_S, interval_s=0.1)
        except TimeoutError:
            return [Anomaly("hanging", "the bank", self._unstable())]
        ledger: list[Posting] = []
        deadline = time.monotonic() + PATIENCE_S
        self._read_ledger(ledger.append, lambda ended: len(ended) == LEDGER_PARTITIONS or time.monotonic() > deadline)
        with closing(Consumer(self._settings | {"group.id": GROUP, "isolation.level": "read_committed"})) as consumer:
            stored = consumer.committed([TopicPartition(ORDERS, i) for i in range(ORDER_PARTITIONS)], PATIENCE_S)
        return audit(self.books, ledger, {each.partition: each.offset for each in stored})

    def counts(self) -> dict[str, int]:
        counts = sum((teller.counts for teller in self._tellers), Counter())
        return {"transfers ordered": len(self.books.placed), **dict(sorted(counts.items()))}

    def _start(self, task: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                task()
            except Exception as error:
                self._errors.append(error)

        (thread := threading.Thread(target=run, daemon=True)).start()
        return thread

    def _wait_until(self, condition: Callable[[], bool], what: str) -> None:
        wait_until(lambda: self._errors or condition(), what, PATIENCE_S)
        if self._errors:
            raise self._errors[0]

    def _wait_until_done(self, goals: dict[int, int]) -> None:
        self._wait_until(lambda: all(self._done_to(i) >= goal for i, goal in goals.items()), "the orders to be done")

    def _done_to(self, index: int) -> int:
        return max(teller.done_to.get(index, 0) for teller in self._tellers)

    def _unstable(self) -> list[int]:
        """The partitions of the ledger in which a transaction is open, or that cannot tell."""
        partitions, unstable = self._cluster.view().partitions, []
        for index in range(LEDGER_PARTITIONS):
            with Wire(self._cluster.brokers[max(partitions[LEDGER, index].leader_id, 1)].port) as wire:
                fetched = fetch_committed(wire, LEDGER, index=index, partition_max_bytes=1)
            if fetched.error_code or fetched.last_stable_offset < fetched.high_watermark:
                unstable.append(index)
        return unstable

    def _place_orders(self) -> None:
        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                raise KafkaException(error)
            self.books.placed[int(message.value())] = (message.partition(), message.offset())
            self._placed_to[message.partition()] = message.offset() + 1

        producer = Producer(self._settings | {"enable.idempotence": True, "on_delivery": delivered})
        orders, sent = itertools.count(), Counter()
        while not self._is_closing.wait(PAUSE_S):
            for index in range(ORDER_PARTITIONS):
                if sent[index] < self._done_to(index) + MAX_BACKLOG:
                    producer.produce(ORDERS, b"%d" % next(orders), partition=index)
                    sent[index] += 1
            producer.poll(0)
        assert producer.flush(PATIENCE_S) == 0, "some orders were never acknowledged"

    def _read_ledger(self, note: Callable[[Posting], None], is_done: Callable[[set[int]], bool]) -> None:
        """From the start. `is_done` is given the partitions whose end has been reached."""
        settings = {"group.id": "auditor", "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"auto.offset.reset": "error", "enable.partition.eof": True}
        settings |= {"fetch.wait.max.ms": 100, "fetch.error.backoff.ms": 10}
        ended: set[int] = set()
        with closing(Consumer(self._settings | settings)) as consumer:
            consumer.assign([TopicPartition(LEDGER, index, OFFSET_BEGINNING) for index in range(LEDGER_PARTITIONS)])
            while not is_done(ended):
                for message in consumer.consume(1000, 0.05):
                    if (error := message.error()) is None:
                        note(Posting(*json.loads(message.value())))
                    elif error.code() == KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
                    else:
                        raise KafkaException(error)

"""Consumes orders and posts them to the ledger, with the offsets in the transaction. Now and then it misbehaves.

It is a program: it reports on standard output, a JSON object a line, and works until its standard input ends.
"""

import gc
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from random import Random

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from tests.support.bank_audit import Posting, postings_of

ORDERS, LEDGER, GROUP = "bank-orders", "bank-ledger", "tellers"
LEDGER_PARTITIONS = 6
ORDERS_PER_TRANSACTION = 30
# No fault lasts this long, so a teller that is fenced or times out has been wronged.
PATIENCE_S = 120
STUCK = 75  # The exit status of a teller whose producer will never answer.
_ABANDONED_FOR_MS = 1000
_STUCK_AFTER_S = 3
# What librdkafka hands to the application while a coordinator moves, and then recovers from by itself.
_PASSING = (KafkaError.NOT_COORDINATOR, KafkaError._TIMED_OUT, KafkaError._TRANSPORT)


class Teller:
    def __init__(self, name: str, settings: Mapping[str, object], first_attempt: int) -> None:
        self._name, self._settings, self._attempts = name, dict(settings), itertools.count(first_attempt)
        self._chance = Random(first_attempt)
        self._last_committed: int | None = None
        self._in_hand: list[Message] = []  # They stay until they are committed, or the partitions are taken away.

    def work_until(self, is_over: Callable[[], bool]) -> None:
        mishaps = [*[self._abort] * 4, self._be_fenced, self._be_replaced_in_the_group, self._abandon]
        self._producer, self._consumer, deck = self._new_producer(self._name), self._new_consumer(), []
        try:
            while not is_over():
                if self._take_orders():
                    deck = deck or self._chance.sample(mishaps + [self._commit] * 60, len(mishaps) + 60)
                    self._attempt(deck.pop())
        finally:
            self._consumer.close()

    def _take_orders(self) -> bool:
        """One at a time: `consume` can return records from before a rebalance that it has served."""
        while (message := self._consumer.poll(0 if self._in_hand else 0.05)) is not None:
            if error := message.error():
                if error.code() not in _PASSING:
                    raise KafkaException(error)
            else:
                self._in_hand.append(message)
            if len(self._in_hand) >= ORDERS_PER_TRANSACTION:
                break
        return bool(self._in_hand)

    def _attempt(self, deed: Callable[[int, list[Posting]], None]) -> None:
        attempt = next(self._attempts)
        postings = [posting for order in self._in_hand for posting in postings_of(int(order.value()), attempt)]
        try:
            try:
                deed(attempt, postings)
            except KafkaException as failure:
                if not failure.args[0].txn_requires_abort():
                    raise
                _in_time(self._producer.abort_transaction)
                _report(count="transactions that had to abort")
        except TimeoutError:
            _report(failed=attempt)
            self._consumer.close()
            os._exit(STUCK)
        if attempt != self._last_committed:
            _report(failed=attempt)

    def _commit(self, attempt: int, postings: list[Posting]) -> None:
        orders = self._in_hand
        self._begin(self._producer, postings)
        offsets = self._send_offsets(self._producer, orders, self._membership)
        _patiently(self._producer.commit_transaction)
        _report(committed=attempt, orders=[int(order.value()) for order in orders], offsets=list(offsets.items()))
        self._last_committed, self._in_hand = attempt, []
        _report(count="transactions committed")

    def _abort(self, attempt: int, postings: list[Posting]) -> None:
        self._begin(self._producer, postings[:-1])
        self._send_offsets(self._producer, self._in_hand, self._membership)
        self._producer.flush(PATIENCE_S)
        _patiently(self._producer.abort_transaction)
        _report(count="transactions aborted on purpose")

    def _be_fenced(self, attempt: int, postings: list[Posting]) -> None:
        """A new instance starts in the middle of a transfer, and the old one tries to finish it."""
        self._begin(zombie := self._producer, postings[:-1])
        self._send_offsets(zombie, self._in_hand, self._membership)
        zombie.flush(PATIENCE_S)
        self._producer = self._new_producer(self._name)
        with suppress(KafkaException):
            _post(zombie, postings[-1:])
            _patiently(zombie.commit_transaction)
            raise AssertionError(f"a fenced producer committed attempt {attempt}")
        _report(count="zombies fenced by their transactional id")

    def _be_replaced_in_the_group(self, attempt: int, postings: list[Posting]) -> None:
        """It loses its partitions in the middle of a transaction, and sends its offsets all the same (KIP-447)."""
        orders, membership = self._in_hand, self._membership
        self._consumer.close()
        self._consumer, self._in_hand = self._new_consumer(), []
        while self._membership is membership:  # The group has certainly moved on once there is a new assignment.
            self._take_orders()
        self._begin(self._producer, postings)
        try:
            self._send_offsets(self._producer, orders, membership)
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID:
                _report(count="zombies fenced by the group")
            raise
        raise AssertionError(f"the offsets of attempt {attempt} were taken from a member that has left")

    def _abandon(self, attempt: int, postings: list[Posting]) -> None:
        """Half a transfer, from a producer that is never heard of again. Only the timeout ends it."""
        producer = self._new_producer(f"{self._name}-{attempt}", _ABANDONED_FOR_MS)
        with suppress(KafkaException):
            self._begin(producer, postings[:1])
            producer.flush(PATIENCE_S)
        _report(count="transactions abandoned")

    def _begin(self, producer: Producer, postings: list[Posting]) -> None:
        producer.begin_transaction()
        _post(producer, postings)

    def _send_offsets(self, producer: Producer, orders: list[Message], membership: bytes) -> dict[int, int]:
        offsets = {order.partition(): order.offset() + 1 for order in orders}
        positions = [TopicPartition(ORDERS, index, offset) for index, offset in offsets.items()]
        _in_time(partial(producer.send_offsets_to_transaction, positions, membership))
        return offsets

    def _new_producer(self, transactional_id: str, timeout_ms: int = PATIENCE_S * 1000) -> Producer:
        settings = {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms, "linger.ms": 1}
        settings["socket.timeout.ms"] = min(self._settings["socket.timeout.ms"], timeout_ms)
        gc.collect()  # Exceptions hold replaced producers in cycles, and each has threads.
        producer = Producer(self._settings | settings)
        _patiently(producer.init_transactions)
        with suppress(KafkaException):
            producer.list_topics(LEDGER, 1)  # Otherwise it may look the topic up only a second later.
        return producer

    def _new_consumer(self) -> Consumer:
        def assigned(consumer: Consumer, _: object) -> None:
            self._membership = consumer.consumer_group_metadata()

        def revoked(*_: object) -> None:
            self._in_hand = []

        settings = {"group.id": GROUP, "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"auto.offset.reset": "earliest", "session.timeout.ms": 6000, "heartbeat.interval.ms": 200}
        settings |= {"fetch.wait.max.ms": 50, "fetch.error.backoff.ms": 10, "coordinator.query.interval.ms": 1000}
        consumer = Consumer(self._settings | settings)
        consumer.subscribe([ORDERS], on_assign=assigned, on_revoke=revoked)
        return consumer


def _report(**news: object) -> None:
    print(json.dumps(news), flush=True)


def _post(producer: Producer, postings: list[Posting]) -> None:
    for posting in postings:
        producer.produce(LEDGER, json.dumps(posting), partition=posting.account % LEDGER_PARTITIONS)


def _in_time(call: Callable[[float], None]) -> None:
    """`_patiently`, or TimeoutError. Whatever its timeout, librdkafka can wait for ever for a dead group coordinator.

    See https://github.com/confluentinc/librdkafka/issues/5511. Its abort also waits for a write that has got a
    retriable error since the abort began, and which it never sends again.
    """
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            outcome.set_result(_patiently(call))
        except KafkaException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    outcome.result(_STUCK_AFTER_S)


def _patiently(call: Callable[[float], None]) -> None:
    """Calls one of a transactional producer's methods again for as long as librdkafka says that it may."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return call(PATIENCE_S)
        except KafkaException as failure:
            if not failure.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


if __name__ == "__main__":
    (listener := threading.Thread(target=os.read, args=[0, 1], daemon=True)).start()
    Teller(*json.loads(sys.argv[1])).work_until(lambda: not listener.is_alive())

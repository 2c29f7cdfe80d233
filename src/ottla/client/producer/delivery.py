"""What becomes of a record. Outcomes are kept by the batch, so a handle is three fields. Compiled by Cython."""

import asyncio
import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from ottla.client.errors import ClientError, InvalidUse, TimedOut
from ottla.client.records import RecordMetadata, TopicPartition

logger = logging.getLogger("ottla.client")

_SIGNAL_CHECK_S = 0.2  # A wait on a lock may not notice Ctrl-C.


class Home(NamedTuple):
    """Where a producer settles its records."""

    lock: threading.Lock  # Guards all that the senders' threads share with the loop.
    thread_id: int
    process_id: int


class Outcome:
    """Of a run of one receipt's records: all of them, unless their batch was split."""

    def __init__(self, first: int, end: int, offset: int, append_time_ms: int, error: ClientError | None) -> None:
        self.first = first
        self.end = end
        self.offset = offset
        self.append_time_ms = append_time_ms
        self.error = error
        self.seen: set[int] | None = None if error is None else set()  # The records whose failure someone knows of.


class Receipt:
    """The outcomes of the records that were put into one batch, and who waits for them."""

    def __init__(self, partition: TopicPartition, home: Home) -> None:
        self.partition = partition
        self.home = home
        self.count = 0
        self.settled = 0
        self.outcomes: list[Outcome] = []
        # A record, whom to tell, and whether that counts as looking at a failure.
        self.watchers: list[tuple[Delivery, Callable[[Delivery], object], bool]] = []

    def outcome_of(self, index: int) -> Outcome | None:
        for outcome in self.outcomes:
            if outcome.first <= index < outcome.end:
                return outcome
        return None

    def settle(self, outcome: Outcome) -> None:
        with self.home.lock:
            self.outcomes.append(outcome)
            watchers, self.watchers = self.watchers, []
            due: list[Any] = []
            for watcher in watchers:
                delivery = watcher[0]
                (due if outcome.first <= delivery._index < outcome.end else self.watchers).append(watcher)
        for delivery, callback, looks in due:
            if _call(callback, delivery) and looks and outcome.seen is not None:
                outcome.seen.add(delivery._index)
        self.settled += outcome.end - outcome.first


class Delivery:
    """The handle of a record that was sent. Await it, or wait for its `result()`."""

    def __init__(self, receipt: Receipt, index: int, timestamp: int) -> None:
        self._receipt = receipt
        self._index = index
        self._timestamp = timestamp

    @property
    def topic(self) -> str:
        return self._receipt.partition.topic

    @property
    def partition(self) -> int:
        return self._receipt.partition.partition

    def done(self) -> bool:
        return self._receipt.outcome_of(self._index) is not None

    def cancelled(self) -> bool:
        """Never. With the other methods of a future, it lets `asyncio.wait` take deliveries."""
        return False

    def result(self, timeout: float | None = None) -> RecordMetadata:
        """Waits for the record's place, for at most `timeout` seconds. Raises NotDelivered or OutcomeUnknown."""
        outcome = self._wait(timeout)
        if outcome.error is not None:
            raise self._look_at(outcome)
        offset = -1 if outcome.offset < 0 else outcome.offset + self._index - outcome.first
        timestamp = self._timestamp if outcome.append_time_ms < 0 else outcome.append_time_ms
        topic, partition = self._receipt.partition
        return RecordMetadata(topic, partition, offset, timestamp)

    def exception(self, timeout: float | None = None) -> ClientError | None:
        """Waits like `result`, and returns the failure instead of raising it."""
        outcome = self._wait(timeout)
        return None if outcome.error is None else self._look_at(outcome)

    def add_done_callback(self, callback: Callable[["Delivery"], object]) -> None:
        """It is called on the producer's thread, or here and now if the outcome is known."""
        with self._receipt.home.lock:
            outcome = self._receipt.outcome_of(self._index)
            if outcome is None:
                self._receipt.watchers.append((self, callback, True))
                return
        if _call(callback, self) and outcome.seen is not None:
            outcome.seen.add(self._index)

    def remove_done_callback(self, callback: Callable[["Delivery"], object]) -> None:
        with self._receipt.home.lock, contextlib.suppress(ValueError):
            self._receipt.watchers.remove((self, callback, True))

    def __await__(self) -> Generator[Any, None, RecordMetadata]:
        if not self.done():
            self._check_process()
            loop = asyncio.get_running_loop()
            arrived = loop.create_future()
            is_home = threading.get_ident() == self._receipt.home.thread_id

            def arrive() -> None:
                if not arrived.done():
                    arrived.set_result(None)

            def tell(_: object) -> None:
                if is_home:
                    arrive()
                else:
                    loop.call_soon_threadsafe(arrive)

            self.add_done_callback(tell)
            try:
                yield from arrived.__await__()
            except BaseException:
                self.remove_done_callback(tell)
                raise
        return self.result()

    def __repr__(self) -> str:
        outcome = self._receipt.outcome_of(self._index)
        state = "on its way" if outcome is None else "failed" if outcome.error else f"at offset {self.result().offset}"
        return f"<Delivery to {self._receipt.partition}, {state}>"

    def _look_at(self, outcome: Outcome) -> ClientError:
        """A copy, as an exception that many raise would gather all their tracebacks."""
        assert outcome.error is not None
        assert outcome.seen is not None
        outcome.seen.add(self._index)
        error = type(outcome.error)(*outcome.error.args)
        error.__cause__ = outcome.error.__cause__
        return error

    def _check_process(self) -> None:
        if os.getpid() != self._receipt.home.process_id:
            raise InvalidUse("this record was sent before a fork, and only the parent process learns its outcome.")

    def _wait(self, timeout: float | None) -> Outcome:
        outcome = self._receipt.outcome_of(self._index)
        return self._block(timeout) if outcome is None else outcome

    def _block(self, timeout: float | None) -> Outcome:
        self._check_process()
        if threading.get_ident() == self._receipt.home.thread_id:
            raise InvalidUse(
                "waiting here would stop the producer, which runs on this thread. "
                "Await the delivery, or give it a callback."
            )
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        arrived = threading.Event()

        def tell(_: object) -> None:
            arrived.set()

        self.add_done_callback(tell)
        try:
            while (outcome := self._receipt.outcome_of(self._index)) is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimedOut(
                        f"a record for {self._receipt.partition} has no outcome after {timeout} s. "
                        "It is still on its way, so wait again instead of sending it again."
                    )
                arrived.wait(min(left, _SIGNAL_CHECK_S))
        except BaseException:
            self.remove_done_callback(tell)
            raise
        return outcome


def _call(callback: Callable[[Delivery], object], delivery: Delivery) -> bool:
    """False if the callback has failed. That must not keep the others from being called."""
    try:
        result = callback(delivery)
        if result is not None and asyncio.iscoroutine(result):
            result.close()
            raise InvalidUse("a callback cannot be a coroutine function. Await the delivery instead.")
    except KeyboardInterrupt:
        raise
    except BaseException:  # Even `sys.exit()`, which would end the producer's thread and not the program.
        logger.exception("the callback %r has failed for %r", callback, delivery)
        return False
    return True

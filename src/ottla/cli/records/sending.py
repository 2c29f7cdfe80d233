"""Sends a stream of records, and keeps count of what became of each."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ottla.cli.exits import Exit, Failure, failure_of
from ottla.cli.records.line_format import Outgoing
from ottla.cli.records.sources import MAX_LINE_BYTES, Source
from ottla.cli.target import Target
from ottla.client.errors import ClientError, NotDelivered, OutcomeUnknown
from ottla.client.producer.blocking import Producer
from ottla.client.producer.delivery import Delivery
from ottla.client.producer.later import Later
from ottla.errors import OttlaError
from ottla.operations.quantities import counted

Line = tuple[Source, int, Outgoing]  # With its number, which is 0 for a whole file.

# Whatever a properties file says that was written for an application.
PLAIN_PRODUCER: dict[str, Any] = {"key_serializer": "bytes", "value_serializer": "bytes", "transactional_id": None}

# The producer's buffer bounds the records' bytes, but each of them also holds a callback.
_MAX_UNSETTLED_RECORDS = 50_000


def sending_options(target: Target, chosen: Mapping[str, Any], largest_bytes: int = 0) -> dict[str, Any]:
    """With room for a record of that size, so that only the topic's limit counts."""
    room_bytes = min(largest_bytes, MAX_LINE_BYTES) * 2
    options = target.options(max_request_size=max(room_bytes, 1 << 20), buffer_memory=max(2 * room_bytes, 32 << 20))
    if target.timeout_ms is not None:
        options |= dict.fromkeys(("max_block_ms", "delivery_timeout_ms"), options["default_api_timeout_ms"])
    return options | dict(chosen)


class Sending:
    """It stops at the first failure, unless `on_failure` is there to be told of each."""

    def __init__(
        self, topic: str, on_failure: Callable[[str, ClientError], object] | None = None, later: Later | None = None
    ) -> None:
        self.topic = topic
        self._later: Later = later or {}
        self._on_failure = on_failure
        self.read = 0
        self.sent = 0  # Acknowledged.
        self.unknown = 0
        self._first_failure: tuple[int, str, ClientError] | None = None

    def run(self, lines: Iterable[Line], options: Mapping[str, Any], *, one_by_one: bool = False) -> None:
        """Returns once every record is acknowledged, or raises a Failure that says how many were."""
        producer: Producer[bytes, bytes] = Producer(**{**options, **PLAIN_PRODUCER})
        try:
            with producer:
                self._send(producer, lines, 1 if one_by_one else _MAX_UNSETTLED_RECORDS)
        except OttlaError as error:
            raise self._failure(error) from error
        except OSError as error:
            raise self._failure(OttlaError(f"cannot read the input: {error.strerror}.")) from error
        if self._first_failure:
            raise self._failure()

    def summary(self) -> str:
        share = counted(self.sent, "record")
        if self.sent < self.read:
            share = f"{self.sent:,} of the first {counted(self.read, 'record')}"
        doubt = f" Another {self.unknown:,} may have been stored." if self.unknown else ""
        return f"Sent {share} to {self.topic}{', for delivery when due' if self._later else ''}.{doubt}"

    def _send(self, producer: Producer[bytes, bytes], lines: Iterable[Line], flush_interval: int) -> None:
        for source, number, record in lines:
            if self._first_failure and not self._on_failure:
                return
            self.read += 1
            try:
                producer.send(
                    self.topic,
                    record.value,
                    key=record.key,
                    partition=record.partition,
                    headers=record.headers or None,
                    timestamp=record.timestamp,
                    on_delivery=functools.partial(self._settle, self.read, source, number),
                    **self._later,
                )
            except NotDelivered as error:
                producer.flush()  # The producer's thread keeps the counts until then.
                self._note_failure(self.read, source.place(number), error)
            if self.read % flush_interval == 0:
                producer.flush()

    def _settle(self, index: int, source: Source, number: int, delivery: Delivery) -> None:
        if error := delivery.exception():
            self._note_failure(index, source.place(number), error)
        else:
            self.sent += 1

    def _note_failure(self, index: int, place: str, error: ClientError) -> None:
        self.unknown += isinstance(error, OutcomeUnknown)
        if self._first_failure is None or index < self._first_failure[0]:
            self._first_failure = index, place, error
        if self._on_failure:
            self._on_failure(place, error)

    def _failure(self, *later: OttlaError) -> Failure:
        errors, summary = list(later), self.summary()
        if self._first_failure:
            index, place, error = self._first_failure
            errors.insert(0, OttlaError(f"{place}: {error}"))
            summary += " All before that one were sent." if index > 1 else ""
        failure = failure_of(*errors)
        return Failure(
            f"{failure.message}\n{summary}", Exit.OUTCOME_UNKNOWN if self.unknown else Exit(failure.exit_code)
        )

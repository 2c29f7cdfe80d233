"""Sends what the followers read, in transactions that also hold their marks."""

import contextlib
import logging
import os
import time
from collections.abc import Mapping
from typing import Any

from ottla.apps.files import marks
from ottla.apps.files.entries import Cut
from ottla.apps.files.follower import Follower
from ottla.apps.files.plan import Plan
from ottla.apps.files.spools import Spools
from ottla.apps.files.tails import Tails
from ottla.client.errors import (
    AuthenticationFailed,
    ClientError,
    InvalidUse,
    ProducerFenced,
    causes,
    has_code,
)
from ottla.client.producer.blocking import Producer
from ottla.errors import OttlaError
from ottla.protocol.errors import ErrorCode

logger = logging.getLogger("ottla.ingest")

PIECE_HEADER = "ottla-piece"
TRANSACTION_TIMEOUT_MS = 60_000
_TRANSACTION_BYTES = 8 << 20
_BACKLOG_BYTES = 1 << 18
_IDLE_PAUSE_S = 0.2
_RETRY_PAUSE_S = 1.0
_RECORD_OVERHEAD_BYTES = 8192  # Its key is a path.
# What no second try would mend.
_LASTING = (
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ErrorCode.INVALID_TOPIC_EXCEPTION,
    ErrorCode.INVALID_RECORD,
    ErrorCode.MESSAGE_TOO_LARGE,
)


class IngestFailed(OttlaError):
    """Some files could not be taken, or another ingest has this one's name."""


class Ingest:
    """One producer's life. After any failure, a new one starts from the marks that were committed."""

    def __init__(self, plan: Plan, options: Mapping[str, Any]) -> None:
        self._plan, self._options = plan, options
        self._marks_topic = marks.marks_topic(plan.name)
        self._is_open = False
        self._pending_bytes = self._pending_entries = 0
        self.began_at_s = time.monotonic()  # The last transaction.
        self.entries = 0

    def __enter__(self) -> "Ingest":
        sending: dict[str, Any] = {
            "transactional_id": self._marks_topic,
            "transaction_timeout_ms": TRANSACTION_TIMEOUT_MS,
            "max_request_size": max(self._plan.max_entry_bytes + _RECORD_OVERHEAD_BYTES, 1 << 20),
            "batch_size": 1 << 18,
        }
        with contextlib.ExitStack() as stack:
            self._producer = Producer(**{**self._options, **sending}, key_serializer=bytes, value_serializer=bytes)
            stack.push(self._producer)
            self._producer.init_transactions()
            known = [Follower(key, mark, mark) for key, mark in marks.load(self._marks_topic, self._options).items()]
            stack.pop_all()
        plan = self._plan
        self._tails = Tails(plan, (one for one in known if not one.mark.is_spooled and plan.follows(one.path)))
        self._spools = Spools(
            plan, (one for one in known if one.mark.is_spooled and os.path.dirname(one.path) in plan.spools)
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        for follower in (*self._tails.followers, *self._spools.followers):
            follower.close()
        self._producer.__exit__(kind, *details)

    def step(self) -> bool:
        """Looks at every file once, and commits. False if there was nothing to do."""
        has_news, busy = False, set[str]()
        for follower in (*self._tails.scan(), *self._spools.scan()):
            self._store(follower, None)
            has_news = True
        for follower in (*self._tails.followers, *self._spools.followers):
            before = (follower.mark, follower.is_lost, follower.is_drained)
            # A file that has been rotated away is read to its end before the one that took its place.
            if follower.first_path not in busy:
                self._drain(follower)
            if (follower.mark, follower.is_lost, follower.is_drained) != before:
                busy.add(follower.first_path)
                has_news = True
            elif follower.is_finishing:
                busy.add(follower.first_path)
            if follower.mark != follower.stored:
                self._store(follower, follower.mark)
                has_news = True
            self._tails.spare_descriptors(follower)
            if self._pending_bytes >= _TRANSACTION_BYTES:
                self._commit()
        self._commit()
        return has_news

    def report_leftovers(self) -> None:
        """At the end of a single run."""
        for follower in self._tails.followers:
            if follower.has_rest:
                logger.warning("the last line of %s has no line end, and waits. --spool would send it.", follower.path)
        for path in self._tails.held:
            logger.warning("%s looks like a copy of a file beside it, and waits until it is a minute old.", path)
        if failures := self._tails.failures + self._spools.failures:
            raise IngestFailed(f"could not read all of {', '.join(failures)}. Replace each, or move it away.")

    def _drain(self, follower: Follower) -> None:
        """A backlog fills a transaction, since nothing is read while one commits."""
        while self._pending_bytes < _TRANSACTION_BYTES:
            offset = follower.mark.offset
            if not (made := follower.read(self._plan)):
                return
            self._send(follower, made, offset)
            if made.size < _BACKLOG_BYTES:
                return

    def _send(self, follower: Follower, made: Cut, offset: int) -> None:
        plan, send, key = self._plan, self._begin().send, follower.mark.path
        topic = plan.topic_of_file(follower.first_path)
        if made.is_piece:
            send(topic, made.entries[0], key=key, headers={PIECE_HEADER: b"%d" % offset})
        else:
            for routed, entry in zip(plan.topics_of_entries(made.entries, topic), made.entries, strict=True):
                send(routed, entry, key=key)
        self._pending_bytes += made.size
        self._pending_entries += len(made.entries)

    def _store(self, follower: Follower, mark: marks.Mark | None) -> None:
        self._begin().send(self._marks_topic, marks.encode(mark), key=follower.identity, partition=0)
        follower.stored = mark

    def _begin(self) -> Producer[bytes, bytes]:
        if not self._is_open:
            self._is_open, self.began_at_s = True, time.monotonic()
            self._producer.begin_transaction()
        return self._producer

    def _commit(self) -> None:
        if self._is_open:
            self._producer.commit_transaction()
            self.entries += self._pending_entries
            self._is_open, self._pending_bytes, self._pending_entries = False, 0, 0


def run(plan: Plan, options: Mapping[str, Any]) -> int:
    """Until it is interrupted. With `runs_once`, until all that is there has been sent; it returns how many entries."""
    while True:
        ingest = Ingest(plan, options)
        try:
            with ingest:
                return _follow(ingest, plan.runs_once)
        except ClientError as error:
            has_timed_out = (time.monotonic() - ingest.began_at_s) * 1000 >= TRANSACTION_TIMEOUT_MS
            if isinstance(error, ProducerFenced) and not has_timed_out:
                raise IngestFailed(
                    f"another ingest has taken the name {plan.name!r}. Give each its own --name."
                ) from error
            if plan.runs_once or _is_lasting(error):
                raise
            logger.warning("starting again from the last commit: %s", error)
            time.sleep(_RETRY_PAUSE_S)


def _follow(ingest: Ingest, runs_once: bool) -> int:
    while True:
        if ingest.step():
            continue
        if runs_once:
            ingest.report_leftovers()
            return ingest.entries
        time.sleep(_IDLE_PAUSE_S)


def _is_lasting(error: ClientError) -> bool:
    return has_code(error, _LASTING) or any(isinstance(one, AuthenticationFailed | InvalidUse) for one in causes(error))

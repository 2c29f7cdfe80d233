"""What decides a subscriber's partitions: a group under either protocol, or without one the topics alone."""

import abc
import contextlib
import logging
from typing import NamedTuple

from ottla.client.cluster import Cluster, Lane
from ottla.client.consumer.commits import Commits
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.handout import Handout
from ottla.client.consumer.holdings import Holdings
from ottla.client.consumer.subscription import Subscription
from ottla.client.consumer.waiting import until_one_fails
from ottla.client.coordinator import Coordinator
from ottla.client.errors import BrokerError, ClientError, Evicted, check
from ottla.client.records import GroupMetadata, TopicPartition
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.errors import ErrorCode

logger = logging.getLogger("ottla.client")

_EXPELLED = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.ILLEGAL_GENERATION, ErrorCode.FENCED_MEMBER_EPOCH)


class Expelled(ClientError):
    """The group has gone on without this member, or may have. It joins again by itself."""


class Parts(NamedTuple):
    cluster: Cluster
    config: ConsumerConfig
    subscription: Subscription
    holdings: Holdings
    handout: Handout


class Membership(abc.ABC):
    def __init__(self, parts: Parts) -> None:
        self._cluster, self._config, self._subscription, self._holdings, self._handout = parts
        self._clock = parts.cluster.host.clock
        self._changed = parts.subscription.changed
        self._failures = 0
        self.obstacle: ClientError | None = None

    @property
    @abc.abstractmethod
    def is_settled(self) -> bool:
        """Whether the consumer has been given its partitions."""

    @property
    def awaits_topics(self) -> bool:
        return self._subscription.awaits_topics

    @abc.abstractmethod
    async def run(self) -> None: ...

    @abc.abstractmethod
    async def leave(self, reason: str, timeout_ms: float) -> None:
        """Once `run` has been cancelled. It does its best, as a session ends by itself too."""

    async def _learn_topics(self) -> None:
        while True:
            try:
                await self._cluster.refresh()
            except ClientError as error:
                await self._back_off(error, self._clock.monotonic_ms())
            else:
                self._subscription.update()
                return

    async def _back_off(self, error: ClientError, since_ms: float) -> None:
        """`since_ms` is when the answer that failed to come was due."""
        self.obstacle = error
        self._failures += 1
        await self._clock.sleep(self._config.backoff_ms(self._failures))


class Solo(Membership):
    """Without a group, a consumer reads every partition."""

    _has_looked = False

    @property
    def is_settled(self) -> bool:
        return self._has_looked and self._wanted() == self._holdings.cursors.keys()

    async def run(self) -> None:
        while True:
            await self._learn_topics()
            self._has_looked, self._failures, self.obstacle = True, 0, None
            await self._holdings.revoke(self._holdings.cursors.keys() - self._wanted())
            await self._holdings.grant(self._wanted() - self._holdings.cursors.keys())
            await self._changed.until(lambda: not self.is_settled)

    async def leave(self, reason: str, timeout_ms: float) -> None:
        """There is nobody to tell."""

    def _wanted(self) -> set[TopicPartition]:
        """A broker with old news may leave out a topic, which is no reason to lose the place in it."""
        topics, counts = set(self._subscription.topics), self._subscription.counts(self._subscription.topics)
        kept = {place for place in self._holdings.cursors if place.topic in topics}
        return kept | {TopicPartition(topic, number) for topic, count in counts.items() for number in range(count)}


class GroupMember(Membership):
    """A term lasts from joining until the partitions are lost. Heartbeats go on whatever the caller is doing."""

    def __init__(self, parts: Parts, commits: Commits) -> None:
        super().__init__(parts)
        self._commits = commits
        self._group_id = commits.member.group_id
        self._instance_id = parts.config.group_instance_id
        self._coordinator = Coordinator(parts.cluster, "group", self._group_id)
        self._failing_since_ms = 0.0
        self._member_id = ""

    @property
    def is_settled(self) -> bool:
        return bool(self._holdings.cursors)

    async def run(self) -> None:
        while True:
            self._begin_term()
            error = await until_one_fails(self._follow_assignments(), self._send_heartbeats(), self._watch_caller())
            if not isinstance(error, ClientError):
                raise error
            await self._end_term(error)

    async def leave(self, reason: str, timeout_ms: float) -> None:
        with contextlib.suppress(ClientError):
            if self._must_say_goodbye:
                await self._cluster.retry("leave the group", lambda: self._say_goodbye(reason), timeout_ms)

    @abc.abstractmethod
    def _begin_term(self) -> None: ...

    @abc.abstractmethod
    async def _follow_assignments(self) -> None: ...

    @abc.abstractmethod
    async def _send_heartbeats(self) -> None: ...

    @property
    @abc.abstractmethod
    def _must_say_goodbye(self) -> bool: ...

    @abc.abstractmethod
    async def _say_goodbye(self, reason: str) -> None: ...

    async def _watch_caller(self) -> None:
        """An iterator is interrupted at each look, so that every record that it yields counts as a poll."""
        limit_ms = self._config.max_poll_interval_ms
        interval_ms = min(limit_ms / 4, 1000)
        while self._handout.absence_ms <= limit_ms + interval_ms:
            self._handout.interrupt()
            await self._clock.sleep(interval_ms)
        raise Evicted(
            f"this consumer was not polled for {limit_ms} ms, so it left {self._coordinator.subject}, which will read "
            "what was not committed again. Handle records faster, lower max_poll_records, or raise "
            "max_poll_interval_ms. The next poll joins again."
        )

    async def _end_term(self, error: ClientError) -> None:
        is_quiet = isinstance(error, Expelled)
        if self._holdings.cursors and (is_quiet or isinstance(error, Evicted)):
            logger.warning("Partitions were lost: %s", error)
        told = self._holdings.lose(error, raises=not is_quiet)
        if isinstance(error, Evicted):
            await self.leave("it was not polled in time", self._config.request_timeout_ms)
        await told.wait()
        while isinstance(error, BrokerError) and error.code == ErrorCode.FENCED_INSTANCE_ID:
            await self._holdings.lose(error, raises=True).wait()  # To join again would only fence the other.
        await self._clock.sleep(self._config.retry_backoff_ms)

    def _enter_generation(self, generation: int) -> None:
        self._commits.member = GroupMetadata(self._group_id, generation, self._member_id, self._instance_id)

    async def _ask(self, api: Api[Request, Response], request: Request, wait_ms: int = 0) -> Response | None:
        """One attempt. After a failure that may pass it pauses, and returns None."""
        began_ms = self._clock.monotonic_ms()
        try:
            response = await self._coordinator.call(api, request, self._screen, Lane.MEMBERSHIP, wait_ms)
        except ClientError as error:
            if not error.is_retriable:
                raise
            await self._back_off(error, min(began_ms + wait_ms, self._clock.monotonic_ms()))
            return None
        self._failures, self.obstacle = 0, None
        return response

    def _screen(self, response: Response) -> Response:
        """Raises if the request should go to another broker, or later."""
        if code := getattr(response, "error_code", 0):
            error = BrokerError(code, self._coordinator.subject)
            error.is_retriable |= code == ErrorCode.UNRELEASED_INSTANCE_ID  # Its crashed holder's session will end.
            if error.is_retriable:
                raise error
        return response

    def _check(self, code: int, message: str | None = None) -> None:
        if code in _EXPELLED:
            raise Expelled(
                f"{self._coordinator.subject} has gone on without this consumer ({ErrorCode(code).name}), which will "
                "join again. Check for a paused process, a blocked event loop or a slow callback."
            )
        check(code, self._coordinator.subject, message)

    async def _back_off(self, error: ClientError, since_ms: float) -> None:
        if not self._failures:
            self._failing_since_ms = since_ms
        silence_ms = self._clock.monotonic_ms() - self._failing_since_ms
        if self._holdings.cursors and silence_ms > self._config.session_timeout_ms:
            raise Expelled(f"{self._coordinator.subject} could not be reached for a whole session: {error}")
        self._cluster.doubt_metadata()
        await super()._back_off(error, since_ms)

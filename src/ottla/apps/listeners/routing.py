"""Where a failed record goes next: through the retry topics, and then to the dead-letter topic."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from ottla.apps.dead_letters import (
    ATTEMPTS,
    DUE,
    FIRST_TIMESTAMP,
    REDRIVEN_FOR,
    RawRecord,
    create_companion,
    dead_letter_topic,
    describe,
    failure_headers,
    read_dead_letter,
)
from ottla.apps.listeners.arguments import Message
from ottla.apps.listeners.outcome import ListenerFailed, Success
from ottla.apps.listeners.plan import Plan
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError, ClientError, OutcomeUnknown, TimedOut
from ottla.client.producer.admission import check_topic_name
from ottla.host import Clock
from ottla.host.limited_log import LimitedLog
from ottla.protocol.errors import ErrorCode
from ottla.protocol.records import Header

T = TypeVar("T")

logger = logging.getLogger("ottla.apps")

WEEK_MS = 7 * 86_400_000
_PAUSE_MS = 500
_TRUST_MS = 1000  # People empty a dead-letter topic by deleting it.


def retry_topic(topic: str, delay_ms: int) -> str:
    return f"{topic}-retry-{delay_ms}"


def check_names(plan: Plan) -> None:
    for topic in plan.topics:
        for delay_ms in plan.retry_topics_ms:
            check_topic_name(retry_topic(topic, delay_ms))
        if plan.dead_letter is True:
            check_topic_name(dead_letter_topic(topic))


def may_pass(error: ClientError) -> bool:
    """Too few brokers for a new topic's replicas is an outage like any other."""
    lacks_brokers = isinstance(error, BrokerError) and error.code == ErrorCode.INVALID_REPLICATION_FACTOR
    return error.is_retriable or lacks_brokers or isinstance(error, TimedOut | OutcomeUnknown)


class Routing:
    def __init__(self, plan: Plan, admin: AsyncAdmin, clock: Clock) -> None:
        self._plan, self._admin, self._clock = plan, admin, clock
        self._log = LimitedLog(logger, clock)
        self._group = (plan.group_id or "").encode()
        self._known: dict[str, tuple[int, float]] = {}  # A topic's partitions, and until when to believe that.
        self._creating = asyncio.Lock()
        # Each with the topic that it serves, and its delay.
        self.retry_topics = {
            retry_topic(topic, delay_ms): (topic, delay_ms)
            for topic in plan.topics
            for delay_ms in plan.retry_topics_ms
        }

    async def create_retry_topics(self) -> None:
        for name, (source, delay_ms) in self.retry_topics.items():
            await self.provide(source, name, {"retention.ms": str(delay_ms + WEEK_MS)})

    async def provide(self, source: str, name: str, configs: Mapping[str, str] | None = None) -> int:
        """Makes a topic like `source` unless it exists, and returns its number of partitions."""

        async def attempt() -> int:
            await create_companion(self._admin, source, name, configs)
            return len((await self._admin.describe_topics([name]))[name].partitions)

        async with self._creating:
            count, until_ms = self._known.get(name, (0, 0.0))
            if self._clock.monotonic_ms() >= until_ms:
                count = await self.patiently(f"set up topic {name!r}", attempt)
                self._known[name] = count, self._clock.monotonic_ms() + _TRUST_MS
        return count

    async def patiently(self, goal: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Waits out whatever may pass, for as long as it takes."""
        while True:
            try:
                return await attempt()
            except ClientError as error:
                if not may_pass(error):
                    raise ListenerFailed(f"listener {self._plan.name} cannot {goal}: {error}") from error
                self.warn(f"is waiting to {goal}: {error}")
            await self._clock.sleep(_PAUSE_MS)

    def warn(self, text: str) -> None:
        self._log.warn("listener %s %s", self._plan.name, text)

    def is_foreign(self, record: RawRecord) -> bool:
        """Groups that read one topic share its retry topics, and all see what is redriven for one of them."""
        if not record.headers:
            return False
        if record.topic in self.retry_topics:
            return read_dead_letter(record).group_id not in (None, self._plan.group_id)
        return record.header(REDRIVEN_FOR) not in (None, self._group)

    def due_ms(self, record: RawRecord) -> int:
        """Of a record in a retry topic. No header can hold a partition for longer than the topic's delay."""
        _, delay_ms = self.retry_topics[record.topic]
        header = record.header(DUE)
        due_ms = int.from_bytes(header, signed=True) if header else record.timestamp + delay_ms
        return min(due_ms, self._clock.now_ms() + delay_ms)

    async def after_failure(self, record: RawRecord, error: BaseException) -> Message:
        """Once the retries in place are used up."""
        delays_ms = self._plan.retry_topics_ms
        attempt = max(int.from_bytes(record.header(ATTEMPTS) or b""), 2) if record.topic in self.retry_topics else 1
        if attempt > len(delays_ms) or isinstance(error, self._plan.never_retry):
            return await self.dead_letter(record, error)
        delay_ms = delays_ms[attempt - 1]
        first = record.header(FIRST_TIMESTAMP) if attempt > 1 else None
        added: dict[bytes, bytes | None] = {
            FIRST_TIMESTAMP: first or _big_integer(record.timestamp),
            ATTEMPTS: (attempt + 1).to_bytes(4),
            DUE: _big_integer(self._clock.now_ms() + 1 + delay_ms),
        }
        headers = [header for header in self._headers(record, error, False) if header[0] not in added]
        topic = retry_topic(self._source(record), delay_ms)
        return await self._letter(record, error, topic, [*headers, *added.items()])

    async def dead_letter(self, record: RawRecord, error: BaseException, is_key: bool = False) -> Message:
        choice = self._plan.dead_letter
        if choice is False:
            raise ListenerFailed(
                f"listener {self._plan.name} {failure_line(record, error)}, and has no dead-letter topic. It will "
                "start at that record again, so correct the handler, or move the group's offset past it."
            ) from error
        topic = dead_letter_topic(self._source(record)) if choice is True else choice
        return await self._letter(record, error, topic, self._headers(record, error, is_key))

    async def withdraw(self, success: Success, error: BaseException) -> list[Message]:
        """The dead letters for a call that returned, but whose outputs were refused or whose records were rejected."""
        letters = [await self.dead_letter(record, error) for record in success.records]
        success.outputs, success.notes, success.is_withdrawn = [], [], True
        return letters

    def _source(self, record: RawRecord) -> str:
        return self.retry_topics[record.topic][0] if record.topic in self.retry_topics else record.topic

    def _headers(self, record: RawRecord, error: BaseException, is_key: bool) -> list[Header]:
        origin = read_dead_letter(record).origin if record.topic in self.retry_topics else None
        origin = origin if origin and origin.topic else None
        return failure_headers(record, error, self._plan.group_id, origin=origin, is_key=is_key)

    async def _letter(self, record: RawRecord, error: BaseException, topic: str, headers: list[Header]) -> Message:
        self.warn(f"{failure_line(record, error)}. It goes to {topic}.")
        count = await self.provide(self._source(record), topic)
        keywords = {"key": record.key, "partition": record.partition % count, "headers": headers}
        return Message(topic, record.value, keywords)


def failure_line(record: RawRecord, error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))
    place = f" at {frames[-1][0].f_code.co_filename}:{frames[-1][1]}" if frames else ""
    reason = f"{type(error).__name__}({describe(error)[:300]!r}){place}"
    return f"failed on offset {record.offset} of {record.topic_partition} with {reason}"


def _big_integer(number: int) -> bytes:
    """As Java's BigInteger.toByteArray has it."""
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)

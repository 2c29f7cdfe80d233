"""One client's way to a cluster: its connections, its metadata, and retries within a deadline."""

import asyncio
import enum
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from ottla.client.config import ClientConfig
from ottla.client.connection import Address, Connection, parse_addresses
from ottla.client.errors import ClientError, Disconnected, InvalidUse, TimedOut, Unreachable, check
from ottla.client.metadata import MetadataCache
from ottla.host import Host
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic

T = TypeVar("T")

_NEWS_MS = 5000  # By then every broker has heard of a new topic.


class Lane(enum.IntEnum):
    """A broker answers in order, so requests that it parks get a connection of their own."""

    CONTROL = 0
    RECORDS = 1
    MEMBERSHIP = 2
    DETOUR = 3  # Around a parked fetch.


class Cluster:
    def __init__(self, host: Host, config: ClientConfig, *, creates_topics: bool = False) -> None:
        """With `creates_topics`, a broker that is set to do so creates a missing topic when this client uses it."""
        self.host = host
        self.config = config
        self.metadata = MetadataCache()
        self.max_versions: dict[int, int] = {}  # By API key, where a version's meaning matters, as in transactions.
        self._bootstrap = parse_addresses(config.bootstrap_servers)
        self._connections: dict[tuple[Address, Lane], Connection] = {}
        self._connecting: dict[tuple[Address, Lane], asyncio.Lock] = {}
        self._failed_at_ms: dict[Address, float] = {}
        self._silences: dict[Address, tuple[float, Unreachable]] = {}  # Until when each counts, and its error.
        self._topics: dict[str, None] = {}
        self._expected_until_ms: dict[str, float] = {}
        self._uses_every_topic = False
        self._creates_topics = creates_topics
        self._refreshing = asyncio.Lock()
        self._refresh_due_ms = -math.inf
        self._doubts = 0
        self.first_cluster_id: str | None = None  # As a bootstrap server gave it.
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for connection in self._connections.values():
            connection.channel.close()

    def check_open(self) -> None:
        if self._is_closed:
            raise InvalidUse("this client has been closed. Make a new one.")

    def connected(self, address: Address, lane: Lane) -> Connection | None:
        connection = self._connections.get((address, lane))
        return None if connection is None or connection.channel.is_closed else connection

    async def connect(self, address: Address, lane: Lane = Lane.CONTROL) -> Connection:
        async with self._connecting.setdefault((address, lane), asyncio.Lock()):
            self.check_open()
            if connection := self.connected(address, lane):
                return connection
            began_ms = self.host.clock.monotonic_ms()
            try:
                connection = self._connections[address, lane] = await Connection.open(self.host, address, self.config)
            except Unreachable as error:
                now_ms = self._failed_at_ms[address] = self.host.clock.monotonic_ms()
                failure = Unreachable(f"{error}. {self._advice(address)}")
                if now_ms - began_ms >= self.config.socket_connection_setup_timeout_ms / 2:
                    self._silences[address] = (now_ms + self.config.request_timeout_ms, failure)
                raise failure from error
            self._silences.pop(address, None)
            connection.max_versions = self.max_versions
            if self._is_closed:
                connection.channel.close()
            return connection

    def recent_silence(self, address: Address) -> Unreachable | None:
        """The error of a try to connect that lately ran out of time, for a caller that would rather not wait again."""
        until_ms, error = self._silences.get(address, (-math.inf, None))
        return error if self.host.clock.monotonic_ms() < until_ms else None

    def _advice(self, address: Address) -> str:
        if address in self._bootstrap:
            return "Start a broker there, or correct bootstrap_servers."
        return (
            f"The cluster at {self.config.bootstrap_servers} advertises that address. "
            "Check that the broker runs, and its advertised.listeners."
        )

    async def call(
        self,
        address: Address,
        api: Api[Request, Response],
        request: Request,
        lane: Lane = Lane.CONTROL,
        wait_ms: int = 0,
    ) -> Response:
        try:
            return await (await self.connect(address, lane)).call(api, request, wait_ms)
        except Disconnected:
            self._failed_at_ms[address] = self.host.clock.monotonic_ms()
            raise

    def any_broker(self, *, only_bootstrap: bool = False) -> Address:
        """By chance, so that a broker with old news is not asked for ever; but one that failed lately comes last."""
        long_ago_ms = self.host.clock.monotonic_ms() - 2 * self.config.request_timeout_ms

        def last_failure_ms(address: Address) -> float:
            return max(self._failed_at_ms.get(address, long_ago_ms), long_ago_ms)

        addresses = [*(() if only_bootstrap else self.metadata.brokers.values()), *self._bootstrap]
        self.host.random.shuffle(addresses)
        return min(addresses, key=last_failure_ms)

    def use_topic(self, name: str) -> None:
        if name not in self._topics:
            self._topics[name] = None
            self.doubt_metadata()

    def drop_topic(self, name: str) -> None:
        self._topics.pop(name, None)
        self.metadata.forget(name)

    def expect_topics(self, names: Iterable[str], *, to_exist: bool = True) -> None:
        """For those that this client has just changed, which some brokers may not know yet."""
        now_ms = self.host.clock.monotonic_ms()
        expected = self._expected_until_ms | dict.fromkeys(names, now_ms + _NEWS_MS * to_exist)
        self._expected_until_ms = {name: until_ms for name, until_ms in expected.items() if until_ms > now_ms}

    def expects_topic(self, name: str) -> bool:
        return self.host.clock.monotonic_ms() < self._expected_until_ms.get(name, -math.inf)

    def use_every_topic(self, is_wanted: bool) -> None:
        """As a subscription by pattern must."""
        self._uses_every_topic = is_wanted
        self.doubt_metadata()

    def doubt_metadata(self) -> None:
        self._refresh_due_ms = -math.inf
        self._doubts += 1

    @property
    def needs_refresh(self) -> bool:
        return self.host.clock.monotonic_ms() >= self._refresh_due_ms

    async def refresh(self) -> None:
        """Asks one broker for the metadata, if that is old or in doubt."""
        async with self._refreshing:
            if not self.needs_refresh:
                return
            doubts = self._doubts
            topics = None if self._uses_every_topic else [WantedTopic(name=name) for name in self._topics]
            request = MetadataRequest(topics, self._creates_topics)
            response = await self.call(self.any_broker(), apis.METADATA, request)
            check(response.error_code, "reading the metadata")
            self.first_cluster_id = self.first_cluster_id or response.cluster_id
            self.metadata.update(response, self._topics)
            if doubts == self._doubts:
                self._refresh_due_ms = self.host.clock.monotonic_ms() + self.config.metadata_max_age_ms
            self._forget_departed()

    def _forget_departed(self) -> None:
        """A broker that is no longer listed may still answer what is in flight, so only idle connections go."""
        current = {*self.metadata.brokers.values(), *self._bootstrap}
        self._failed_at_ms = {address: at_ms for address, at_ms in self._failed_at_ms.items() if address in current}
        self._silences = {address: silence for address, silence in self._silences.items() if address in current}
        for key, lock in list(self._connecting.items()):
            connection = self._connections.get(key)
            if key[0] not in current and not lock.locked() and not (connection and connection.channel.in_flight):
                del self._connecting[key]
                if connection:
                    self._connections.pop(key).channel.close()

    async def retry(
        self,
        goal: str,
        attempt: Callable[[], Awaitable[T]],
        timeout_ms: float | None = None,
        backoff_ms: Callable[[int], int] | None = None,
    ) -> T:
        """Runs `attempt`, on fresh metadata after each failure, by default for default_api_timeout_ms."""
        clock = self.host.clock
        timeout_ms = self.config.default_api_timeout_ms if timeout_ms is None else timeout_ms
        failures, cause = 0, "no broker answered. Check that they are running."
        try:
            async with clock.timeout(timeout_ms):
                while True:
                    self.check_open()
                    try:
                        await self.refresh()
                        return await attempt()
                    except ClientError as error:
                        if not error.is_retriable:
                            raise
                        failures, cause = failures + 1, str(error)
                    self.doubt_metadata()
                    await clock.sleep((backoff_ms or self.config.backoff_ms)(failures))
        except TimeoutError:
            raise TimedOut(f"could not {goal} within {timeout_ms:.0f} ms: {cause}") from None

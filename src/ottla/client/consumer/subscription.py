"""The topics that a consumer asked for, by name or by pattern, as the metadata now has them."""

import contextlib
import re
from collections.abc import Iterable

from ottla.client.cluster import Cluster
from ottla.client.consumer.config import ConsumerConfig
from ottla.client.consumer.waiting import Signal
from ottla.client.errors import BrokerError, InvalidUse
from ottla.protocol.ids import is_legal_topic_name


def check_topic(name: object) -> str:
    if not isinstance(name, str) or not is_legal_topic_name(name):
        raise InvalidUse(
            f"{name!r} cannot name a topic. Use up to 249 letters, digits, dots, underscores and hyphens, "
            "or pass a regular expression as pattern=."
        )
    return name


class Subscription:
    def __init__(self, cluster: Cluster, config: ConsumerConfig) -> None:
        self._cluster = cluster
        self._config = config
        self._names: list[str] = []
        self._pattern: re.Pattern[str] | None = None
        self._held: list[str] = []
        self._watched: list[str] = []
        self._used: dict[str, None] = {}
        self._listed: object = None
        self.topics: list[str] = []  # Sorted. A new list whenever it may have changed.
        self.changed = Signal(cluster.host.clock)

    def choose(self, topics: Iterable[str], pattern: str | re.Pattern[str] | None) -> None:
        names = sorted({check_topic(name) for name in topics})
        try:
            compiled = None if pattern is None else re.compile(pattern)
            if compiled:
                compiled.fullmatch("")  # A pattern of bytes compiles too, and fails only on a name.
        except (re.error, TypeError) as error:
            raise InvalidUse(f"pattern={pattern!r} is no regular expression: {error}.") from None
        self._names, self._pattern, self._listed = names, compiled, None
        self._cluster.use_every_topic(pattern is not None)
        self._use()
        self.update()

    def hold(self, topics: Iterable[str]) -> None:
        """Those of the partitions being read, which may outlast the subscription to them."""
        self._held = list(topics)
        self._use()

    def watch(self, topics: Iterable[str]) -> None:
        """Those of the other members, for the leader of a group."""
        self._watched = list(topics)
        self._use()

    def update(self) -> None:
        if (listed := self._cluster.metadata.listed) is self._listed:
            return
        matches = (
            name
            for name, is_internal in listed.items()
            if self._pattern
            and self._pattern.fullmatch(name)
            and not (is_internal and self._config.exclude_internal_topics)
        )
        self.topics, self._listed = sorted({*self._names, *matches}), listed
        self.changed.notify()

    def counts(self, topics: Iterable[str]) -> dict[str, int]:
        """The numbers of partitions, of those that exist."""
        counts = {}
        for name in topics:
            with contextlib.suppress(BrokerError):
                counts[name] = self._cluster.metadata.partition_count(name)
        return counts

    @property
    def awaits_topics(self) -> bool:
        return any(name not in self._cluster.metadata.listed for name in (*self._names, *self._watched))

    @property
    def obstacle(self) -> BrokerError | None:
        """Why a topic that was asked for by name cannot be read."""
        try:
            for name in self._names:
                self._cluster.metadata.partition_count(name)
        except BrokerError as error:
            return error
        return None

    def _use(self) -> None:
        used = dict.fromkeys((*self._names, *self._held, *self._watched))
        for name in self._used:
            if name not in used and self._pattern is None:
                self._cluster.drop_topic(name)
        for name in used if self._pattern is None else self._names:
            self._cluster.use_topic(name)
        self._used = used

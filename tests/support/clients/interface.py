"""Declares what a test may ask of any client. Settings go by their names in Kafka."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

Settings = Mapping[str, str | int | bool]
# Called with "assigned" or "revoked", and the partitions.
RebalanceListener = Callable[[str, set[int]], None]

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # In the order of their ids.


class Record(NamedTuple):
    partition: int
    key: str | None
    value: str | None
    headers: tuple[tuple[str, str], ...] = ()
    timestamp_ms: int | None = None
    offset: int | None = None


class Consumer(Protocol):
    """A member of a group, subscribed to one topic. It starts at the earliest offset, and one thread uses it."""

    def poll(self) -> list[Record]:
        """Waits only briefly."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


class Client(Protocol):
    def produce(self, address: str, topic: str, records: Sequence[Record], settings: Settings) -> None:
        """Returns once every record is acknowledged, and raises if one is refused."""

    def subscribe(
        self, address: str, topic: str, settings: Settings, cooperative: bool, listener: RebalanceListener
    ) -> Consumer:
        """For confluent-kafka and Java, a topic that starts with ^ is a regular expression."""

    def offset_for_time(self, address: str, topic: str, timestamp_ms: int) -> int | None:
        """Looks in partition 0."""


def classic_only(settings: Settings, defaults: Settings) -> Settings:
    """Under the consumer protocol the broker decides these, and clients refuse to be given them."""
    return {} if settings.get("group.protocol") == "consumer" else defaults


def to_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def to_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def binary_headers(record: Record) -> list[tuple[str, bytes]]:
    return [(name, value.encode()) for name, value in record.headers]


def text_headers(headers: Sequence[tuple[str, bytes]] | None) -> tuple[tuple[str, str], ...]:
    return tuple((name, value.decode()) for name, value in headers or ())

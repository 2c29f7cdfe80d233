"""The topic that records are about to go to, and which of them it would refuse."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from ottla.cli.records.line_format import Outgoing
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.errors import BrokerError
from ottla.protocol.batch import HEADER_BYTES
from ottla.protocol.errors import ErrorCode

_LEAST_OVERHEAD_BYTES = HEADER_BYTES + 7  # Of a batch with one record.
_NO_LIMIT = 2**63 - 1


class Destination(NamedTuple):
    """What this user may not be told of it has a value that refuses nothing."""

    topic: str
    partition_count: int
    max_message_bytes: int = _NO_LIMIT
    needs_keys: bool = False
    earliest_ms: int = 0
    latest_ms: int = _NO_LIMIT
    kept_since_ms: int = 0  # Retention deletes what is older.
    stamps_records: bool = False

    @property
    def known_max_bytes(self) -> int:
        return 0 if self.max_message_bytes == _NO_LIMIT else self.max_message_bytes

    def check(self, record: Outgoing, *, is_compressed: bool) -> None:
        """Raises a ValueError if the record is sure to be refused."""
        if self.needs_keys and record.key is None:
            raise ValueError(f"it has no key, and {self.topic} is compacted. Give every record a key.")
        if not is_compressed and (size := size_of(record)) > self.max_message_bytes:
            raise ValueError(
                f"it takes {size:,} bytes, and {self.topic} allows {self.max_message_bytes:,}. "
                "Raise the topic's max.message.bytes, or pass --compression."
            )
        if (time_ms := record.time_ms) is not None and not self.earliest_ms <= time_ms <= self.latest_ms:
            side = "before" if time_ms < self.earliest_ms else "after"
            raise ValueError(
                f"its timestamp {time_ms} is too far from now for {self.topic}. "
                f"Raise the topic's message.timestamp.{side}.max.ms, or pass --new-timestamps."
            )


def size_of(record: Outgoing) -> int:
    """The least that a batch of it takes."""
    size = _LEAST_OVERHEAD_BYTES + len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += 2 + len(name) + len(value or b"")
    return size


async def find_destination(admin: AsyncAdmin, topic: str) -> Destination | None:
    """None if there is no such topic."""
    try:
        partition_count = len((await admin.describe_topics([topic]))[topic].partitions)
    except BrokerError as error:
        if error.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            return None
        raise
    described = await admin.describe_configs([topic], partial=True)
    return _from_settings(topic, partition_count, {one.name: one.value for one in described.get(topic, {}).values()})


def _from_settings(topic: str, partition_count: int, settings: Mapping[str, str | None]) -> Destination:
    def limit(name: str) -> int:
        return int(value) if (value := settings.get(name)) and value.isdecimal() else _NO_LIMIT

    now_ms = time.time_ns() // 1_000_000
    policy = settings.get("cleanup.policy") or ""
    known = Destination(topic, partition_count, limit("max.message.bytes"), "compact" in policy)
    if settings.get("message.timestamp.type") == "LogAppendTime":
        return known._replace(stamps_records=True)
    return known._replace(
        earliest_ms=now_ms - limit("message.timestamp.before.max.ms"),
        latest_ms=now_ms + limit("message.timestamp.after.max.ms"),
        kept_since_ms=now_ms - limit("retention.ms") if "delete" in policy else 0,
    )


async def refuses_new_topics(admin: AsyncAdmin) -> bool:
    """Whether the cluster is known not to create a topic that a producer asks for."""
    setting = "auto.create.topics.enable"
    broker_id = (await admin.describe_cluster()).brokers[0].broker_id
    described = await admin.describe_configs([broker_id], [setting], partial=True)
    return any(entry.value == "false" for entry in described.get(broker_id, {}).values())

"""Reads a stretch of one partition in batches, for a worker that takes over and for a listing."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from ottla.apps.dead_letters import RawRecord
from ottla.apps.delays.state import UnreadableState
from ottla.apps.delays.timetable import Timetable
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.records import TopicPartition
from ottla.host import Host

Reader = AsyncConsumer[bytes, bytes]

BATCH_RECORDS = 2000

_BATCH_BYTES = 4 << 20


def open_reader(options: Mapping[str, Any], host: Host | None = None, **more: Any) -> Reader:
    """It joins no group and sees only what is committed, whatever a properties file says."""
    fixed: dict[str, Any] = {
        "group_id": None,
        "group_instance_id": None,
        "group_protocol": "classic",
        "group_remote_assignor": None,
        "key_deserializer": "bytes",
        "value_deserializer": "bytes",
        "isolation_level": "read_committed",
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
        "allow_auto_create_topics": False,
        "client_rack": "",
        "fetch_min_bytes": 1,
        "max_poll_records": BATCH_RECORDS,
    }
    return AsyncConsumer(_host=host, **{**options, **fixed, **more})


async def read_batches(reader: Reader, place: TopicPartition, start: int, end: int) -> AsyncIterator[list[RawRecord]]:
    if start >= end:
        return
    await reader.assign({place: start})
    batch, size_bytes = [], 0
    async for record in reader.read_to_end({place: end}):
        batch.append(record)
        size_bytes += len(record.value or b"")
        if len(batch) >= BATCH_RECORDS or size_bytes >= _BATCH_BYTES:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch


async def replay_state(reader: Reader, place: TopicPartition, start: int, end: int, timetable: Timetable) -> None:
    async for batch in read_batches(reader, place, start, end):
        try:
            timetable.replay([(record.key, record.value) for record in batch])
        except UnreadableState as error:
            raise UnreadableState(f"cannot read the scheduler's state in {place}: {error}") from None

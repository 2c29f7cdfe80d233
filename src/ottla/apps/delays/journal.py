"""A worker's hold on one partition of the state: it shuts out earlier workers, replays, and commits changes."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

from ottla.apps.dead_letters import HEADER_ROOM_BYTES
from ottla.apps.delays import state
from ottla.apps.delays.reading import open_reader, replay_state
from ottla.apps.delays.rules import Source
from ottla.apps.delays.state import Write
from ottla.apps.delays.timetable import Timetable
from ottla.apps.delays.topics import TOMBSTONE_MS
from ottla.client.errors import ClientError
from ottla.client.producer.asynchronous import AsyncProducer
from ottla.client.records import TopicPartition
from ottla.host import Host

Writer = AsyncProducer[bytes, bytes]

TRANSACTIONAL_PREFIX = "ottla.scheduler."

_PATIENCE_MS = 10_000  # For one write. An open transaction holds up the target's readers meanwhile.
_TRANSACTION_TIMEOUT_MS = 30_000
_SAFE_REPLAY_MS = TOMBSTONE_MS * 2 // 3  # The rest is for clocks that differ.


class Journal:
    """It outlasts its producers, so that after a failure it replays only what it has missed."""

    def __init__(self, options: Mapping[str, Any], host: Host, partition: int, timetable: Timetable) -> None:
        self._options, self._host, self._partition = options, host, partition
        self.timetable = timetable
        self._writer: Writer | None = None
        self._topic = self._topic_id = ""
        self._offset = 0  # The timetable reflects the state up to here,
        self._current_ms = 0  # which was all of it at this time.

    @contextlib.asynccontextmanager
    async def holding(self, source: Source, state_topic_id: str) -> AsyncIterator[None]:
        """A zombie may take the partition back. Every commit of the one that it fences then fails, so both are safe."""
        if self._topic_id != state_topic_id:
            self._topic, self._topic_id, self._current_ms = source.state_topic, state_topic_id, 0
        writer = self._writer = self._open_writer(source)
        try:
            end = await self._write([(state.OWNER_KEY, state.encode(()))])
            await self._replay_to(end)
            yield
        finally:
            self._writer = None
            with contextlib.suppress(ClientError):
                await writer.close(1)

    async def commit(self, writes: Sequence[Write], send: Callable[[Writer], Awaitable[None]] | None = None) -> None:
        """In one transaction with what `send` sends. After TransactionAborted nothing has changed, and it can go on."""
        began_ms = self._host.clock.now_ms()
        end = await self._write(writes, send)
        self.timetable.replay(writes)
        self._offset, self._current_ms = end, began_ms

    async def _write(self, writes: Sequence[Write], send: Callable[[Writer], Awaitable[None]] | None = None) -> int:
        writer = self._writer
        assert writer is not None
        async with writer.transaction():
            if send is not None:
                await send(writer)
            for key, value in writes:
                last = await writer.send(self._topic, value, key=key, partition=self._partition)
        return (await last).offset + 1

    async def _replay_to(self, end: int) -> None:
        """Up to a record of its own, since a deposed leader could name an end that is too early."""
        clock, place = self._host.clock, TopicPartition(self._topic, self._partition)
        while True:
            began_ms = clock.now_ms()
            if began_ms - self._current_ms > _SAFE_REPLAY_MS:
                self.timetable.clear()
                self._offset, self._current_ms = 0, began_ms
            async with open_reader(self._options, self._host) as reader:
                await replay_state(reader, place, self._offset, end, self.timetable)
            if clock.now_ms() - self._current_ms <= _SAFE_REPLAY_MS:
                self._offset, self._current_ms = end, began_ms
                return

    def _open_writer(self, source: Source) -> Writer:
        max_bytes = source.max_entry_bytes + 2 * HEADER_ROOM_BYTES
        fixed: dict[str, Any] = {
            "transactional_id": f"{TRANSACTIONAL_PREFIX}{source.target}.{self._partition}",
            "transaction_timeout_ms": _TRANSACTION_TIMEOUT_MS,
            "delivery_timeout_ms": _PATIENCE_MS,
            "max_block_ms": _PATIENCE_MS,
            "acks": "all",
            "enable_idempotence": True,
            "key_serializer": "bytes",
            "value_serializer": "bytes",
            "partitioner": "murmur2",
            "allow_auto_create_topics": False,
            "batch_size": 64 << 10,
            "max_request_size": max_bytes,
            "buffer_memory": min(2 * max_bytes, 2**31 - 1),
        }
        return AsyncProducer(_host=self._host, **{**self._options, **fixed})

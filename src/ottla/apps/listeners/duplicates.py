"""The business keys that a partition has had, kept in a topic so that its next owner knows them too."""

import asyncio
import hashlib
import re
import struct
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ottla.apps.dead_letters import RawRecord
from ottla.apps.listeners.arguments import Message, as_bytes
from ottla.apps.listeners.outcome import ListenerFailed
from ottla.apps.listeners.plan import Dedupe
from ottla.apps.listeners.routing import WEEK_MS, Routing
from ottla.client.admin.asynchronous import AsyncAdmin
from ottla.client.consumer.asynchronous import AsyncConsumer
from ottla.client.errors import BrokerError
from ottla.client.records import TopicPartition
from ottla.protocol.errors import ErrorCode

_VERSION = 1
_NOTE = struct.Struct(">Bq")  # The version, and the record's timestamp. A note's key is the business key's digest.


def seen_topic(group_id: str, topic: str) -> str:
    """A group's id may have any character, and be of any length."""
    name = f"{topic}-seen-by-{group_id}"
    if re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:232]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class SeenKeys:
    def __init__(self, rule: Dedupe, home: TopicPartition, warn: Callable[[str], None]) -> None:
        self._rule, self._home, self._warn = rule, home, warn
        self._timestamps: OrderedDict[bytes, int] = OrderedDict()
        self._claims: dict[bytes, asyncio.Event] = {}  # Of the keys whose handlers have yet to return.

    def digest(self, argument: Any) -> bytes | None:
        """None for a record that has no business key."""
        key = as_bytes(self._rule.key_of(argument))
        return None if key is None else hashlib.blake2b(key, digest_size=16).digest()

    def repeats(self, digest: bytes, timestamp: int, batch: Mapping[bytes, int]) -> bool:
        """`batch` has the keys of the earlier records in the same call."""
        earlier = batch.get(digest, self._timestamps.get(digest))
        return earlier is not None and abs(timestamp - earlier) <= self._rule.window_ms

    def claim(self, digests: Iterable[bytes], released: asyncio.Event) -> asyncio.Event | None:
        """All or none, so that no two calls wait for each other. Returns what to wait for, if one is taken."""
        wanted = dict.fromkeys(digests, released)
        if rival := next((self._claims[digest] for digest in wanted if digest in self._claims), None):
            return rival
        self._claims |= wanted
        return None

    def release(self, digests: Iterable[bytes], released: asyncio.Event) -> None:
        for digest in digests:
            if self._claims.get(digest) is released:
                del self._claims[digest]
        released.set()

    def note(self, digest: bytes, timestamp: int) -> Message:
        """Remembers a key, and returns the record by which the next owner will."""
        if self._remember(digest, timestamp):
            self._warn("forgets business keys that are still within dedupe_window. Raise dedupe_max_keys.")
        keywords = {"key": digest, "partition": self._home.partition}
        return Message(self._home.topic, _NOTE.pack(_VERSION, timestamp), keywords)

    def forget(self, notes: Iterable[Message]) -> None:
        for note in notes:
            self._timestamps.pop(note.keywords["key"], None)

    def expire(self, now_ms: int) -> None:
        timestamps, oldest_ms = self._timestamps, now_ms - self._rule.window_ms
        while timestamps and next(iter(timestamps.values())) < oldest_ms:
            timestamps.popitem(last=False)

    def replay(self, note: RawRecord) -> None:
        value = note.value or b""
        if note.key is None or len(value) != _NOTE.size or value[0] != _VERSION:
            raise ListenerFailed(
                f"offset {note.offset} of {self._home} is no note of a business key that this Ottla can read. "
                "Upgrade Ottla, or delete that topic to forget the keys."
            )
        self._remember(note.key, _NOTE.unpack(value)[1])

    def _remember(self, digest: bytes, timestamp: int) -> bool:
        """Whether another key had to go."""
        self._timestamps[digest] = timestamp
        self._timestamps.move_to_end(digest)
        if is_full := len(self._timestamps) > self._rule.max_keys:
            self._timestamps.popitem(last=False)
        return is_full


async def restore(
    rule: Dedupe,
    group_id: str,
    partitions: list[TopicPartition],
    routing: Routing,
    admin: AsyncAdmin,
    options: Mapping[str, Any],
) -> dict[TopicPartition, SeenKeys]:
    homes = {place: TopicPartition(seen_topic(group_id, place.topic), place.partition) for place in partitions}
    for place, home in homes.items():
        count = await routing.provide(place.topic, home.topic, {"retention.ms": str(rule.window_ms + WEEK_MS)})
        if count <= home.partition:
            await _grow(admin, home)
    memories = {home: SeenKeys(rule, home, routing.warn) for home in homes.values()}
    firsts = await admin.list_offsets(memories, "earliest")
    ends = await admin.list_offsets(memories)  # Past any open transaction, whose end the reading then waits for.
    # At worst, a transaction's marker follows each note.
    starts = {home: max(firsts[home], ends[home] - 2 * rule.max_keys) for home in memories}
    if unread := {home: start for home, start in starts.items() if start < ends[home]}:
        reading = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "group_id": None}
        reader: AsyncConsumer[bytes, bytes] = AsyncConsumer(**{**options, **reading, "group_instance_id": None})
        async with reader:
            await reader.assign(unread)
            async for note in reader.read_to_end({home: ends[home] for home in unread}):
                memories[note.topic_partition].replay(note)
    return {place: memories[home] for place, home in homes.items()}


async def _grow(admin: AsyncAdmin, home: TopicPartition) -> None:
    """After its source has. Another worker may have been first."""
    try:
        await admin.create_partitions(home.topic, home.partition + 1)
    except BrokerError as error:
        if error.code != ErrorCode.INVALID_PARTITIONS:
            raise

"""Finds when the records at given offsets were written. Kafka has no request for that, so it fetches a little."""

from collections.abc import Iterable
from typing import cast

from ottla.client.admin import arguments
from ottla.client.admin.dispatch import read
from ottla.client.admin.results import Results, admit
from ottla.client.admin.routes import Leaders
from ottla.client.cluster import Cluster
from ottla.client.connection import Address, Connection
from ottla.client.errors import CorruptRecords, check
from ottla.client.records import TopicPartition, by_topic
from ottla.errors import OttlaError
from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, NO_TIMESTAMP, find_timestamp, split_batches
from ottla.protocol.codec import READ_ERRORS
from ottla.protocol.messages.fetch import FetchedPartition, FetchPartition, FetchRequest, FetchTopic

Spot = tuple[TopicPartition, int]
Timestamps = Results[Spot, int | None]

# Only the first batch of an answer may pass the limit, so a partition that got nothing asks again for more.
_FIRST_BYTES, _LATER_BYTES, _ANSWER_BYTES = 17 << 10, 1100 << 10, 16 << 20


async def find_timestamps(cluster: Cluster, spots: Iterable[Spot], partial: bool) -> Timestamps:
    leaders = Leaders()

    async def locate(cluster: Cluster, asked: list[Spot]) -> Results[Spot, Address]:
        found = await leaders.locate(cluster, [place for place, _ in asked])
        places = Results((spot, found[spot[0]]) for spot in asked if spot[0] in found)
        places.errors = {spot: found.errors[spot[0]] for spot in asked if spot[0] in found.errors}
        return places

    async def ask(connection: Connection, asked: list[Spot]) -> Timestamps:
        results, searches = Timestamps(), dict[TopicPartition, _Search]()
        for place, offset in sorted(asked, reverse=True):
            searches.setdefault(place, _Search(place, results)).wanted.append(offset)
        while searches:
            fetched = await _fetch(connection, leaders, searches)
            progress = [searches[place].take(answer) for place, answer in fetched.items()]
            if not any(progress):  # As when compaction has left nothing between an offset and the end.
                for search in searches.values():
                    search.give_up()
            searches = {place: search for place, search in searches.items() if search.wanted}
        return results

    wanted = [(arguments.partitions([place])[0], arguments.number(at, "an offset", bits=64)) for place, at in spots]
    return await read(cluster, "read the times of records", wanted, locate, ask, partial)


class _Search:
    """Walks one partition forward through the offsets that are asked about."""

    def __init__(self, partition: TopicPartition, results: Timestamps) -> None:
        self._partition = partition
        self._results = results
        self._read_up_to = 0
        self.wanted: list[int] = []  # The lowest last.
        self.max_bytes = _FIRST_BYTES

    @property
    def fetch_offset(self) -> int:
        return max(self.wanted[-1], self._read_up_to)

    def take(self, answer: FetchedPartition) -> bool:
        """Whether the answer led any further."""
        before = (len(self.wanted), self._read_up_to)
        if not admit(self._results, (self._partition, self.wanted[-1]), answer.error_code, self._partition):
            self.wanted.pop()
            return True
        for header, batch in split_batches(cast(bytes, answer.records or b"")):
            self._read_up_to = max(self._read_up_to, header.last_offset + 1)
            while self.wanted and self.wanted[-1] <= header.last_offset and not header.attributes & CONTROL:
                try:
                    found = find_timestamp(batch, header, NO_TIMESTAMP, self.wanted[-1])
                except (OttlaError, *READ_ERRORS):
                    error = CorruptRecords(self._partition, header.base_offset, header.last_offset + 1)
                    self._results.errors[self._partition, self.wanted.pop()] = error
                    continue
                if found is None:
                    break
                self._results[self._partition, self.wanted.pop()] = None if found[1] < 0 else found[1]
        if self.wanted and self.fetch_offset >= answer.high_watermark:
            self.give_up()
        if before == (len(self.wanted), self._read_up_to):
            self.max_bytes = _LATER_BYTES
            return False
        return True

    def give_up(self) -> None:
        while self.wanted:
            self._results[self._partition, self.wanted.pop()] = None


async def _fetch(
    connection: Connection, leaders: Leaders, searches: dict[TopicPartition, _Search]
) -> dict[TopicPartition, FetchedPartition]:
    ids = {place.topic: leaders[place].topic_id for place in searches}
    names = {topic_id: name for name, topic_id in ids.items()}
    entries = by_topic(
        (
            place,
            FetchPartition(place.partition, leaders[place].epoch, one.fetch_offset, partition_max_bytes=one.max_bytes),
        )
        for place, one in searches.items()
    )
    request = FetchRequest(
        max_bytes=_ANSWER_BYTES, topics=[FetchTopic(name, ids[name], each) for name, each in entries]
    )
    response = await connection.call(apis.FETCH, request)
    check(response.error_code, "reading the times of records")
    return {
        TopicPartition(topic.topic or names[topic.topic_id], one.partition_index): one
        for topic in response.responses
        for one in topic.partitions
    }

"""Writes numbered records to thousands of partitions at once, and checks that each partition holds just those."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import TypeVar

from bench.frames import FETCH_VERSION, PRODUCE_VERSION, VALUE_BYTES
from bench.link import CLIENT_ID, Link, check
from ottla.protocol.apis import FETCH, INIT_PRODUCER_ID, PRODUCE
from ottla.protocol.batch import Record, build_batch, has_valid_crc, read_records, split_batches
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic

T = TypeVar("T")
Key = tuple[str, int]  # Topic and partition.
Leaders = Mapping[int, Collection[Key]]  # By port.

PARTITIONS_PER_TOPIC = 100
_PARTITIONS_PER_FETCH = 2000  # The reply must fit a link's buffer.


class Ledger:
    """One idempotent producer, with acks=all. Record N of a partition has sequence N, and belongs at offset N."""

    def __init__(self, port: int, keys: Iterable[Key]) -> None:
        with Link(port) as link:
            reply = link.call(INIT_PRODUCER_ID, 1, InitProducerIdRequest())
        check(reply.error_code)
        self._producer_id = reply.producer_id
        self._batches: dict[Key, memoryview] = {}
        self.keys = list(keys)
        self.count = 0

    def prepare(self) -> None:
        """Builds every partition's next record, off the clock."""
        now_ms = int(time.time() * 1000)
        for key in self.keys:
            records = [Record(None, _value(key, self.count), now_ms)]
            self._batches[key] = build_batch(
                records, producer_id=self._producer_id, producer_epoch=0, base_sequence=self.count
            )
        self.count += 1

    def try_to_write(self, leaders: Leaders) -> dict[Key, int]:
        """Sends the prepared records, to all the brokers at once. Returns the error codes of those refused."""
        refused = {}
        with ExitStack() as stack:
            links = [stack.enter_context(Link(port)) for port in leaders]
            for link, keys in zip(links, leaders.values(), strict=True):
                data = _by_topic((key, ProducePartition(key[1], self._batches[key])) for key in keys)
                request = ProduceRequest(topic_data=[ProduceTopic(name, partition_data=each) for name, each in data])
                link.send(PRODUCE.frame_request(request, PRODUCE_VERSION, 0, CLIENT_ID))
            for link, keys in zip(links, leaders.values(), strict=True):
                topics = PRODUCE.parse_response(link.receive(), PRODUCE_VERSION)[1].responses
                results = {(topic.name, each.index): each for topic in topics for each in topic.partition_responses}
                for key in keys:
                    if results[key].error_code:
                        refused[key] = results[key].error_code
                    else:
                        assert results[key].base_offset == self.count - 1, f"{key} put a record in the wrong place"
        return refused

    def write(self, leaders: Leaders) -> None:
        for code in self.try_to_write(leaders).values():
            check(code)

    def read(self, leaders: Leaders) -> dict[Key, bytes]:
        """All that each partition holds."""
        held = {}
        for port, keys in leaders.items():
            with Link(port) as link:
                for start in range(0, len(keys), _PARTITIONS_PER_FETCH):
                    some = list(keys)[start : start + _PARTITIONS_PER_FETCH]
                    wanted = _by_topic((key, FetchPartition(key[1])) for key in some)
                    request = FetchRequest(topics=[FetchTopic(name, partitions=each) for name, each in wanted])
                    for topic in link.call(FETCH, FETCH_VERSION, request).responses:
                        for result in topic.partitions:
                            check(result.error_code)
                            assert isinstance(result.records, bytes | memoryview)
                            held[topic.topic, result.partition_index] = bytes(result.records)
        return held

    def audit(self, held: Mapping[Key, bytes]) -> None:
        for key in self.keys:
            found = [
                (header.base_offset, has_valid_crc(batch, header), record.value)
                for header, batch in split_batches(held[key])
                for record in read_records(batch, header)
            ]
            written = [(number, True, _value(key, number)) for number in range(self.count)]
            assert found == written, f"{key} does not hold what was acknowledged"


def _value(key: Key, number: int) -> bytes:
    return f"{key[0]}-{key[1]} {number}".encode().ljust(VALUE_BYTES)


def _by_topic(items: Iterable[tuple[Key, T]]) -> Iterator[tuple[str, list[T]]]:
    topics: dict[str, list[T]] = {}
    for (topic, _), item in items:
        topics.setdefault(topic, []).append(item)
    return iter(topics.items())

"""The transactional load: each producer writes one record to each of two partitions, commits, and begins again."""

import os
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import cast

from bench.cluster import Cluster, Figures, Topic
from bench.frames import VALUE_BYTES
from bench.link import CLIENT_ID, Link, check
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.apis import ADD_PARTITIONS_TO_TXN, END_TXN, FETCH, PRODUCE
from ottla.protocol.batch import (
    CONTROL,
    TRANSACTIONAL,
    Record,
    build_batch,
    read_header,
    read_records,
    seal,
    split_batches,
)
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, AddPartitionsToTxnRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.replication.fetching import READ_COMMITTED
from tests.support.waiting import wait_until

PARTITIONS = 2
# The transaction before is still ending. A real client would back off; these ask again at once.
_TOO_SOON = (ErrorCode.CONCURRENT_TRANSACTIONS, ErrorCode.NOT_ENOUGH_REPLICAS)


def transact(cluster: Cluster, seconds: float, *, renews_epoch: bool, producer_count: int = 16) -> Figures:
    """In KIP-890's flow, or in the older one, which adds the partitions with a request of its own."""
    with cluster.topic(PARTITIONS) as topic, ExitStack() as links:
        producers = [_Producer(cluster, topic, number, renews_epoch, links) for number in range(producer_count)]
        with cluster.timed() as timing:
            running = [producer.run_until(timing.started + seconds) for producer in producers]
            while running:
                running = [steps for steps in running if next(steps, False) is None]
        committed = Counter({producer.value: producer.commits for producer in producers})
        for index in range(PARTITIONS):
            assert _committed_values(topic, index) == committed, "the broker does not show just what it confirmed"
    count = committed.total()
    return {"transactions/s": count / timing.elapsed_s, "CPU µs/transaction": timing.cpu_s * 1e6 / count}


def _committed_values(topic: Topic, index: int) -> Counter[bytes | None]:
    """What a read_committed consumer is shown after the topic's first record, once no transaction is open."""
    values: Counter[bytes | None] = Counter()
    wanted = FetchPartition(index, fetch_offset=1, partition_max_bytes=1 << 20)
    topics = [FetchTopic(topic.name, partitions=[wanted])]
    request = FetchRequest(max_wait_ms=100, min_bytes=1, isolation_level=READ_COMMITTED, topics=topics)

    def is_at_end() -> bool:
        fetched = link.call(FETCH, 12, request).responses[0].partitions[0]
        check(fetched.error_code)
        assert not fetched.aborted_transactions, "the broker aborted a transaction"
        for header, batch in split_batches(cast(memoryview, fetched.records)):
            if not header.attributes & CONTROL:
                values.update(record.value for record in read_records(batch, header))
            wanted.fetch_offset = header.last_offset + 1
        return wanted.fetch_offset == fetched.high_watermark

    with Link(topic.leader_ports[index]) as link:
        wait_until(is_at_end, "every transaction to end")
    return values


class _Producer:
    """Its steps are generators that yield once a request is sent, so that one thread keeps every producer busy."""

    def __init__(self, cluster: Cluster, topic: Topic, number: int, renews_epoch: bool, links: ExitStack) -> None:
        self._id, self._topic, self._renews_epoch = f"bench-{number}", topic.name, renews_epoch
        coordinator_port, self._identity = cluster.new_transactional_producer(self._id)
        by_port = {port: links.enter_context(Link(port)) for port in {coordinator_port, *topic.leader_ports}}
        self._coordinator = by_port[coordinator_port]
        self._partitions_by_leader: dict[Link, list[int]] = {}
        for index, port in enumerate(topic.leader_ports):
            self._partitions_by_leader.setdefault(by_port[port], []).append(index)
        self.value, self.commits = os.urandom(VALUE_BYTES), 0
        self._batch = build_batch([Record(None, self.value, int(time.time() * 1000))], attributes=TRANSACTIONAL)
        self._header = read_header(self._batch)

    def run_until(self, deadline: float) -> Iterator[None]:
        while time.perf_counter() < deadline:
            if not self._renews_epoch:
                yield from self._add()
            self._header.producer_id, self._header.producer_epoch = self._identity
            self._header.base_sequence = 0 if self._renews_epoch else self.commits
            seal(self._batch, self._header)
            for leader, indexes in self._partitions_by_leader.items():
                yield from self._write(leader, indexes)
            yield from self._commit()

    def _add(self) -> Iterator[None]:
        indexes = list(range(PARTITIONS))
        while indexes:
            request = AddPartitionsToTxnRequest([], self._id, *self._identity, [AddedTopic(self._topic, indexes)])
            reply = yield from _call(self._coordinator, ADD_PARTITIONS_TO_TXN, 3, request)
            results = reply.results_by_topic_v3_and_below[0].results_by_partition
            indexes = [one.partition_index for one in results if _is_too_soon(one.partition_error_code)]

    def _write(self, leader: Link, indexes: list[int]) -> Iterator[None]:
        while indexes:
            data = ProduceTopic(self._topic, partition_data=[ProducePartition(index, self._batch) for index in indexes])
            request = ProduceRequest(self._id, acks=-1, timeout_ms=30_000, topic_data=[data])
            reply = yield from _call(leader, PRODUCE, 12 if self._renews_epoch else 10, request)
            indexes = [one.index for one in reply.responses[0].partition_responses if _is_too_soon(one.error_code)]

    def _commit(self) -> Iterator[None]:
        request = EndTxnRequest(self._id, *self._identity, committed=True)
        while True:
            reply = yield from _call(self._coordinator, END_TXN, 5 if self._renews_epoch else 3, request)
            if not _is_too_soon(reply.error_code):
                break
        if self._renews_epoch:
            self._identity = Identity(reply.producer_id, reply.producer_epoch)
        self.commits += 1


def _call(link: Link, api: Api[Request, Response], version: int, request: Request) -> Generator[None, None, Response]:
    link.send(api.frame_request(request, version, 0, CLIENT_ID))
    yield
    return api.parse_response(link.receive(), version)[1]


def _is_too_soon(error_code: int) -> bool:
    if error_code in _TOO_SOON:
        return True
    check(error_code)
    return False

"""The load of the soak: rounds in which topics, groups, producers, sessions and connections come and go.

No name is used twice, so whatever a broker forgets to forget piles up. Some of each kind end as they should, and
some are just abandoned.
"""

import contextlib
import os
import socket
import struct
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Self

from bench.link import BrokerError, Link, check
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.batch import TRANSACTIONAL, Record, build_batch
from ottla.protocol.compression import Compression
from ottla.protocol.consumer_protocol import PROTOCOL_TYPE, ConsumerProtocolSubscription, encode_embedded
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, AddPartitionsToTxnRequest
from ottla.protocol.messages.consumer_group_heartbeat import JOINING, LEAVING, ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY, FindCoordinatorRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, OfferedProtocol
from ottla.protocol.messages.leave_group import LeaveGroupRequest
from ottla.protocol.messages.metadata import MetadataRequest, WantedTopic
from ottla.protocol.messages.offset_commit import OffsetCommitRequest, PartitionCommit, TopicCommit
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnPartitionCommit, TxnTopicCommit
from tests.support.waiting import wait_until

LASTING = "lasting"  # The topic and the group that outlive every round.
TIMEOUT_MS = 10_000  # Of members and of transactions.
_PARTITIONS = 2
_RECORDS = 10
_NOT_YET = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


class Visit(Link):
    """A connection with a client id of its own."""

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self._client_id = _new_name("client")

    def frame(self, api: Api[Request, Response], version: int, request: Request) -> bytes:
        return api.frame_request(request, version, 0, self._client_id)

    def call(self, api: Api[Request, Response], version: int, request: Request) -> Response:
        self.send(self.frame(api, version, request))
        return api.parse_response(self.receive(), version)[1]

    def reset_at_close(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Churn:
    """Every answer is checked, so a broker cannot stay small by refusing the work."""

    def __init__(self, port: int) -> None:
        self.done = Counter[str]()
        self._port, self._round = port, 0
        self._values = [os.urandom(100) for _ in range(_RECORDS)]
        self._resident = Visit(port)  # One connection, and its fetch session, last for the whole run.
        self._session_id = self._session_epoch = 0
        self._last_topic: str | None = None

    def __enter__(self) -> Self:
        self._create(self._resident, LASTING)
        for key_type in (GROUP_KEY, TRANSACTION_KEY):
            request = FindCoordinatorRequest(LASTING, key_type)
            _once_ready(lambda request=request: self._resident.call(apis.FIND_COORDINATOR, 3, request).error_code)  # type: ignore[misc]
        return self

    def __exit__(self, *exception: object) -> None:
        self._resident.__exit__()

    def take_round(self) -> None:
        self._round += 1
        topic = _new_name("topic")
        with self._connect() as link:
            self._create(link, topic)
            self._write_idempotently(link, topic)
            self._transact(link, topic)
            self._read_in_a_session(link, topic)
            self._follow(topic)
            self._be_a_classic_member(link, topic)
            self._be_a_consumer_member(link, topic, _new_name("group"))
            self._be_a_consumer_member(link, topic, LASTING)
            self._hang_up_on_requests(topic)
            check(link.call(apis.DELETE_TOPICS, 4, DeleteTopicsRequest(topic_names=[topic])).responses[0].error_code)

    def _connect(self) -> Visit:
        self.done["connections"] += 1
        return Visit(self._port)

    def _create(self, link: Visit, topic: str) -> None:
        request = CreateTopicsRequest(topics=[NewTopic(topic, _PARTITIONS, 1)])
        check(link.call(apis.CREATE_TOPICS, 4, request).topics[0].error_code)
        check(link.call(apis.METADATA, 9, MetadataRequest(topics=[WantedTopic(name=topic)])).topics[0].error_code)
        self.done["topics"] += 1

    def _new_producer(self, link: Visit, transactional_id: str | None) -> Identity:
        request, replies = InitProducerIdRequest(transactional_id, TIMEOUT_MS), []

        def ask() -> int:
            replies.append(link.call(apis.INIT_PRODUCER_ID, 4, request))
            return replies[-1].error_code

        _once_ready(ask)
        self.done["producers"] += 1
        return Identity(replies[-1].producer_id, replies[-1].producer_epoch)

    def _write(self, link: Visit, topic: str, index: int, producer: Identity, transactional_id: str | None) -> None:
        batch = build_batch(
            [Record(None, value, int(time.time() * 1000)) for value in self._values],
            Compression(self._round % len(Compression)),
            producer_id=producer[0],
            producer_epoch=producer[1],
            base_sequence=0,
            attributes=TRANSACTIONAL if transactional_id else 0,
        )
        data = [ProduceTopic(name=topic, partition_data=[ProducePartition(index, batch)])]
        reply = link.call(apis.PRODUCE, 9, ProduceRequest(transactional_id, topic_data=data))
        check(reply.responses[0].partition_responses[0].error_code)
        self.done["records"] += _RECORDS

    def _write_idempotently(self, link: Visit, topic: str) -> None:
        producer = self._new_producer(link, None)
        for name in (topic, LASTING):
            self._write(link, name, 0, producer, None)

    def _transact(self, link: Visit, topic: str) -> None:
        """In turn it commits, aborts, and is left to time out."""
        name, group = _new_name("transactions"), _new_name("group")
        producer = self._new_producer(link, name)
        addition = AddPartitionsToTxnRequest([], name, *producer, [AddedTopic(each, [1]) for each in (topic, LASTING)])
        for added in link.call(apis.ADD_PARTITIONS_TO_TXN, 3, addition).results_by_topic_v3_and_below:
            check(added.results_by_partition[0].partition_error_code)
        for each in (topic, LASTING):
            self._write(link, each, 1, producer, name)
        check(link.call(apis.ADD_OFFSETS_TO_TXN, 3, AddOffsetsToTxnRequest(name, *producer, group)).error_code)
        offsets = [TxnTopicCommit(LASTING, partitions=[TxnPartitionCommit(0, self._round)])]
        commit = TxnOffsetCommitRequest(name, group, *producer, topics=offsets)
        _once_ready(lambda: link.call(apis.TXN_OFFSET_COMMIT, 3, commit).topics[0].partitions[0].error_code)
        if fate := self._round % 3:
            check(link.call(apis.END_TXN, 3, EndTxnRequest(name, *producer, committed=fate == 1)).error_code)
        self.done["transactions"] += 1
        self.done["groups"] += 1

    def _read_in_a_session(self, link: Visit, topic: str) -> None:
        """Every other session is closed."""
        reply = link.call(apis.FETCH, 12, FetchRequest(session_epoch=0, topics=[_wanted(topic)]))
        check(reply.error_code or reply.responses[0].partitions[0].error_code)
        assert reply.responses[0].partitions[0].records, "a fetch did not return what was written"
        if reply.session_id:
            self.done["fetch sessions"] += 1
            if self._round % 2:
                check(link.call(apis.FETCH, 12, FetchRequest(session_id=reply.session_id)).error_code)

    def _follow(self, topic: str) -> None:
        """The lasting session takes up the new topic, and drops the one before."""
        request = FetchRequest(session_id=self._session_id, session_epoch=self._session_epoch, topics=[_wanted(topic)])
        if self._last_topic:
            request.forgotten_topics_data = [ForgottenTopic(self._last_topic, partitions=[0])]
        reply = self._resident.call(apis.FETCH, 12, request)
        check(reply.error_code)
        self._session_id, self._session_epoch, self._last_topic = reply.session_id, self._session_epoch + 1, topic

    def _be_a_classic_member(self, link: Visit, topic: str) -> None:
        """In turn it vanishes before it has joined, vanishes later, leaves, and leaves and deletes its group."""
        group, fate = _new_name("group"), self._round % 4
        self.done["groups"] += 1
        offer = OfferedProtocol("range", encode_embedded(ConsumerProtocolSubscription([topic, LASTING])))
        join = JoinGroupRequest(group, TIMEOUT_MS, TIMEOUT_MS, protocol_type=PROTOCOL_TYPE, protocols=[offer])

        def ask_for_an_id() -> int:
            reply = link.call(apis.JOIN_GROUP, 7, join)
            join.member_id = reply.member_id
            return 0 if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED else reply.error_code

        _once_ready(ask_for_an_id)
        if fate == 0:
            return
        joined, member = link.call(apis.JOIN_GROUP, 7, join), join.member_id
        check(joined.error_code)
        sync = SyncGroupRequest(group, joined.generation_id, member, assignments=[MemberAssignment(member, b"")])
        check(link.call(apis.SYNC_GROUP, 3, sync).error_code)
        self._commit(link, topic, group, member, joined.generation_id)
        if fate > 1:
            check(link.call(apis.LEAVE_GROUP, 2, LeaveGroupRequest(group, member)).error_code)
        if fate > 2:
            self._delete_group(link, group)

    def _be_a_consumer_member(self, link: Visit, topic: str, group: str) -> None:
        """In turn it vanishes, leaves, and leaves and deletes its group, unless that is the lasting one."""
        member, fate, epochs = _new_name("member"), self._round % 3, []
        join = ConsumerGroupHeartbeatRequest(group, member, JOINING, rebalance_timeout_ms=TIMEOUT_MS)
        join.topic_partitions = []
        if self._round % 2:
            join.subscribed_topic_names = [topic, LASTING]
        else:
            join.subscribed_topic_regex = f"{topic}|{LASTING}"

        def ask() -> int:
            reply = link.call(apis.CONSUMER_GROUP_HEARTBEAT, 1, join)
            epochs.append(reply.member_epoch)
            return reply.error_code

        _once_ready(ask)
        self._commit(link, topic, group, member, epochs[-1])
        if fate > 0:
            leave = ConsumerGroupHeartbeatRequest(group, member, LEAVING)
            check(link.call(apis.CONSUMER_GROUP_HEARTBEAT, 1, leave).error_code)
        if group != LASTING:
            self.done["groups"] += 1
            if fate > 1:
                self._delete_group(link, group)

    def _commit(self, link: Visit, topic: str, group: str, member: str, epoch: int) -> None:
        offsets = [TopicCommit(name, partitions=[PartitionCommit(0, self._round)]) for name in (topic, LASTING)]
        for result in link.call(
            apis.OFFSET_COMMIT, 9, OffsetCommitRequest(group, epoch, member, topics=offsets)
        ).topics:
            check(result.partitions[0].error_code)

    def _delete_group(self, link: Visit, group: str) -> None:
        check(link.call(apis.DELETE_GROUPS, 2, DeleteGroupsRequest([group])).results[0].error_code)

    def _hang_up_on_requests(self, topic: str) -> None:
        """On a fetch that would wait for an hour, on a reply that is unread, and in the middle of a large request."""
        waiting = FetchRequest(max_wait_ms=3_600_000, min_bytes=1 << 30, topics=[_wanted(topic)])
        with contextlib.ExitStack() as stack:
            links = [stack.enter_context(self._connect()) for _ in range(3)]
            links[0].send(links[0].frame(apis.FETCH, 12, waiting))
            links[1].send(links[1].frame(apis.FETCH, 12, FetchRequest(topics=[_wanted(topic)])))
            links[2].send((100_000).to_bytes(4) + bytes(10_000))
            # By its answer, the broker has most likely read the others.
            self._resident.call(apis.METADATA, 9, MetadataRequest(topics=[WantedTopic(name=LASTING)]))
            if self._round % 2:
                for link in links:
                    link.reset_at_close()


def _new_name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def _wanted(topic: str) -> FetchTopic:
    return FetchTopic(topic, partitions=[FetchPartition(0)])


def _once_ready(ask: Callable[[], int]) -> None:
    """Asks again while a coordinator is loading."""

    def is_answered() -> bool:
        if (code := ask()) and code not in _NOT_YET:
            raise BrokerError(code)
        return not code

    wait_until(is_answered, "a coordinator to load")

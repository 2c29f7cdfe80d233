"""A transactional producer's requests to coordinators, in the older flow or in KIP-890's, and who it is to them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ottla.client.cluster import Cluster
from ottla.client.coordinator import Coordinator
from ottla.client.errors import BrokerError, Unreachable, check
from ottla.client.producer.config import ProducerConfig
from ottla.client.records import GroupMetadata, Position, TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.api import Api, Request, Response
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from ottla.protocol.messages.add_partitions_to_txn import (
    AddedTopic,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
)
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnPartitionCommit,
    TxnTopicCommit,
)

NEW_FLOW_VERSION = 2  # Of the feature `transaction.version`.
# A broker tells the flows apart by the versions of the requests.
_OLDER_FLOW = {
    apis.PRODUCE.key: 11,
    apis.ADD_PARTITIONS_TO_TXN.key: 3,
    apis.TXN_OFFSET_COMMIT.key: 4,
    apis.END_TXN.key: 4,
}
_NEW_FLOW = {apis.TXN_OFFSET_COMMIT.key: 5}  # The next names topics by id.

FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH, ErrorCode.INVALID_PRODUCER_ID_MAPPING)
# A coordinator that answers with any other error may have written the request down first.
_REFUSALS = (
    *FENCED,
    ErrorCode.INVALID_TXN_STATE,
    ErrorCode.TRANSACTION_ABORTABLE,
    ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)

_Verdict = tuple[int, object]  # An error code, and what it is about.


class TransactionRequests:
    def __init__(self, cluster: Cluster, config: ProducerConfig, transactional_id: str) -> None:
        self._cluster = cluster
        self._config = config
        self._id = transactional_id
        self._coordinator = Coordinator(cluster, "transactional id", transactional_id)
        self._group: tuple[str, Coordinator] | None = None  # The last one used.
        self.subject = self._coordinator.subject
        self.identity = NOBODY
        self.is_new_flow = False  # Every transaction has an epoch of its own, and partitions add themselves.
        # In the older flow, only a new epoch keeps a request that was given up out of the next transaction.
        self.has_strays = False
        self.may_have_committed = False

    async def renew_epoch(self) -> None:
        """The first time, this shuts out earlier instances. Later it fails if there is a newer one (KIP-360)."""
        request = InitProducerIdRequest(self._id, self._config.transaction_timeout_ms, *self.identity)

        async def attempt() -> None:
            response = await self._ask(self._coordinator, apis.INIT_PRODUCER_ID, request, self._own_code)
            self.identity, self.has_strays = Identity(response.producer_id, response.producer_epoch), False

        async def choose_flow() -> None:
            connection = await self._cluster.connect(self._cluster.any_broker())
            self.is_new_flow = connection.features.get("transaction.version", 0) >= NEW_FLOW_VERSION

        await self._cluster.retry(f"start {self.subject}", choose_flow)
        self._cluster.max_versions.clear()
        self._cluster.max_versions.update(_NEW_FLOW if self.is_new_flow else _OLDER_FLOW)
        await self._cluster.retry(f"start {self.subject}", attempt)

    async def add_partitions(self, partitions: Iterable[TopicPartition]) -> None:
        """One attempt."""
        topics = [AddedTopic(*entry) for entry in by_topic((place, place.partition) for place in partitions)]

        def verdicts(response: AddPartitionsToTxnResponse) -> Iterable[_Verdict]:
            for topic in response.results_by_topic_v3_and_below:
                for result in topic.results_by_partition:
                    if result.partition_error_code != ErrorCode.OPERATION_NOT_ATTEMPTED:
                        yield result.partition_error_code, f"{self.subject}, {topic.name}-{result.partition_index}"

        request = AddPartitionsToTxnRequest([], self._id, *self.identity, topics)
        await self._ask(self._coordinator, apis.ADD_PARTITIONS_TO_TXN, request, verdicts)

    async def commit_offsets(self, positions: Mapping[TopicPartition, Position], group: GroupMetadata) -> None:
        if self._group is None or self._group[0] != group.group_id:
            self._group = (group.group_id, Coordinator(self._cluster, "group", group.group_id))
        coordinator = self._group[1]
        goal = f"add the offsets of {coordinator.subject} to the transaction"
        if not self.is_new_flow:
            addition = AddOffsetsToTxnRequest(self._id, *self.identity, group.group_id)
            await self._cluster.retry(
                goal, lambda: self._ask(self._coordinator, apis.ADD_OFFSETS_TO_TXN, addition, self._own_code)
            )
        entries = ((at, TxnPartitionCommit(at.partition, *to)) for at, to in positions.items())
        topics = [TxnTopicCommit(name, partitions=partitions) for name, partitions in by_topic(entries)]
        identity = self.identity
        request = TxnOffsetCommitRequest(
            self._id,
            group.group_id,
            identity.producer_id,
            identity.epoch,
            group.generation_id,
            group.member_id,
            group.group_instance_id,
            topics,
        )

        def verdicts(response: TxnOffsetCommitResponse) -> Iterable[_Verdict]:
            for topic in response.topics:
                for result in topic.partitions:
                    yield result.error_code, f"{coordinator.subject}, {topic.name}-{result.partition_index}"

        await self._cluster.retry(goal, lambda: self._ask(coordinator, apis.TXN_OFFSET_COMMIT, request, verdicts))

    async def end(self, commits: bool) -> None:
        request = EndTxnRequest(self._id, *self.identity, commits)

        async def attempt() -> None:
            await self._coordinator.address()
            before = self.may_have_committed
            self.may_have_committed |= commits
            try:
                response = await self._ask(self._coordinator, apis.END_TXN, request, self._own_code)
            except (Unreachable, BrokerError) as error:
                if isinstance(error, Unreachable) or error.code in _REFUSALS:
                    self.may_have_committed = before
                raise
            if self.is_new_flow and response.producer_id >= 0:
                self.identity, self.has_strays = Identity(response.producer_id, response.producer_epoch), False

        await self._cluster.retry(f"{'commit' if commits else 'abort'} the transaction of {self.subject}", attempt)

    def _own_code(self, response: Any) -> Iterable[_Verdict]:
        return [(response.error_code, self.subject)]

    async def _ask(
        self,
        coordinator: Coordinator,
        api: Api[Request, Response],
        request: Request,
        verdicts: Callable[[Response], Iterable[_Verdict]],
    ) -> Response:
        """One attempt, but it waits for the last transaction's markers, which takes only a moment."""

        def read(response: Response) -> Response | None:
            failed = [(code, subject) for code, subject in verdicts(response) if code]
            if failed and failed[0][0] == ErrorCode.CONCURRENT_TRANSACTIONS:
                return None
            for code, subject in failed:
                check(code, subject)
            return response

        pause_ms = 1
        while True:
            try:
                if (response := await coordinator.call(api, request, read)) is not None:
                    return response
            except (Unreachable, BrokerError):
                raise
            except BaseException:
                self.has_strays = True
                raise
            await self._cluster.host.clock.sleep(pause_ms)
            pause_ms = min(2 * pause_ms, max(self._config.retry_backoff_ms, 1))

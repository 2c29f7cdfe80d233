"""One instance of a transactional producer, in the older flow or in KIP-890's."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from ottla.client.errors import BrokerError, TimedOut
from ottla.protocol import apis
from ottla.protocol.batch import TRANSACTIONAL, build_batch
from ottla.protocol.compression import Compression
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import NOBODY, Identity
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, AddPartitionsToTxnRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnPartitionCommit, TxnTopicCommit
from tests.simulation.caller import Caller, own_code, partition_code

# What a producer that keeps the rules may be told, once its transaction has timed out or it has been replaced.
_REFUSALS = (
    ErrorCode.PRODUCER_FENCED,
    ErrorCode.INVALID_PRODUCER_EPOCH,
    ErrorCode.INVALID_PRODUCER_ID_MAPPING,
    ErrorCode.INVALID_TXN_STATE,
    ErrorCode.TRANSACTION_ABORTABLE,
)


@dataclass
class Attempt:
    """What the producer knows of one transaction."""

    number: int
    owner: str  # Its transactional id, which is also the name of its group.
    writes: list[str] = field(default_factory=list)
    acknowledged: dict[str, tuple] = field(default_factory=dict)  # The place and offset of each write.
    has_offset: bool = False  # The offset that it commits is its number.
    may_commit: bool = False
    has_committed: bool = False
    is_fenced: bool = False  # A later instance had started before it asked to commit.

    def __str__(self):
        return f"t{self.number}"


class Transactor:
    def __init__(self, topic, attempts, name):
        self.world, self.random, self.topic, self.attempts, self.name = topic.world, topic.random, topic, attempts, name
        self.caller, self._straggler = Caller(self.world, name), Caller(self.world, name, 1000)
        self.renews_epoch = self.random.random() < 0.5  # KIP-890's flow.
        self.timeout_ms = self.random.choice((700, 2500))
        self.identity, self._sequences = NOBODY, {}
        self.is_replaced = False
        self._is_in_doubt = False

    def note(self, text):
        self.world.note(f"{self.identity.producer_id}@{self.identity.epoch} {text}", by=self.name)

    async def start(self):
        """Gets an epoch: its first, or the next (KIP-360)."""
        request = InitProducerIdRequest(self.name, self.timeout_ms, *self.identity)
        self._become(await self._ask(apis.INIT_PRODUCER_ID, 5, request))
        self.note(f"has started, in {'the new' if self.renews_epoch else 'the older'} flow")

    def _become(self, response):
        self.identity, self._sequences = Identity(response.producer_id, response.producer_epoch), {}
        self._is_in_doubt = False
        self.caller.unanswered = 0

    async def transact(self, commits, linger):
        """Awaits `linger()` with the transaction open. Raises if this instance cannot go on."""
        self.attempts.append(attempt := Attempt(len(self.attempts), self.name))
        try:
            await self._fill(attempt)
            await linger()
            await (self._commit(attempt) if commits else self._abort(attempt))
        except (BrokerError, TimedOut) as error:
            self.note(f"{attempt} fails: {error}")
            if isinstance(error, BrokerError) and error.code not in _REFUSALS:
                raise AssertionError(f"{attempt} of {self.name} has met {error}") from error
            if self.renews_epoch and not attempt.may_commit:
                await self._end(False)
            else:
                await self.start()
        # In the older flow, only a new epoch keeps a request that was given up out of the next transaction.
        if self._is_in_doubt or self.caller.unanswered:
            await self.start()
        return attempt

    async def abandon(self):
        """Leaves a transaction for its timeout to end."""
        self.attempts.append(attempt := Attempt(len(self.attempts), self.name))
        await self._fill(attempt)

    async def _fill(self, attempt):
        random, added = self.random, []
        for place in random.choices(self.topic.places, k=random.randint(1, 3)):
            if not self.renews_epoch and place not in added:
                added.append(place)
                await self._add_partition(place)
            names = [f"{attempt}.{len(attempt.writes) + n}" for n in range(random.randint(1, 2))]
            attempt.writes += names
            offset = await self._write(self.caller, place, self._batch(place, names))
            attempt.acknowledged |= {name: (place, offset + n) for n, name in enumerate(names)}
            self.note(f"has written {' '.join(names)} at {offset} of {place}")
        if random.random() < 0.5:
            attempt.has_offset = True
            await self._commit_offset(attempt.number)

    async def _add_partition(self, place):
        request = AddPartitionsToTxnRequest([], self.name, *self.identity, [AddedTopic(place.topic, [place.partition])])
        await self._ask(
            apis.ADD_PARTITIONS_TO_TXN,
            3,
            request,
            lambda answer: answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
        )

    def _batch(self, place, names):
        sequence = self._sequences.get(place, 0)
        self._sequences[place] = sequence + len(names)
        return build_batch(
            [self.topic.record(name) for name in names],
            self.random.choice((Compression.NONE, Compression.NONE, Compression.SNAPPY)),
            producer_id=self.identity.producer_id,
            producer_epoch=self.identity.epoch,
            base_sequence=sequence,
            attributes=TRANSACTIONAL,
        )

    async def _write(self, caller, place, batch):
        topic = ProduceTopic(place.topic, partition_data=[ProducePartition(place.partition, bytes(batch))])
        response = await caller.ask_leader(
            place,
            apis.PRODUCE,
            12 if self.renews_epoch else 11,
            ProduceRequest(self.name, -1, 800, [topic]),
            lambda answer: answer.responses[0].partition_responses[0].error_code,
        )
        return response.responses[0].partition_responses[0].base_offset

    async def _commit_offset(self, offset):
        if not self.renews_epoch:
            await self._ask(apis.ADD_OFFSETS_TO_TXN, 3, AddOffsetsToTxnRequest(self.name, *self.identity, self.name))
        topics = [TxnTopicCommit(self.topic.name, partitions=[TxnPartitionCommit(0, offset)])]
        request = TxnOffsetCommitRequest(self.name, self.name, *self.identity, topics=topics)
        version = 5 if self.renews_epoch else 4
        await self.caller.ask_coordinator(
            (GROUP_KEY, self.name), apis.TXN_OFFSET_COMMIT, version, request, partition_code
        )

    async def _commit(self, attempt):
        attempt.may_commit, attempt.is_fenced, sent = True, self.is_replaced, self.caller.sent
        try:
            await self._end(True)
        except BrokerError:
            attempt.may_commit = self.caller.sent > sent + 1  # An earlier try may have succeeded.
            raise
        attempt.has_committed = True
        self.note(f"has committed {attempt}")

    async def _abort(self, attempt):
        """Often with one more write, which the network holds back: until about the abort, or well after it."""
        random, stray = self.random, None
        if random.random() < 0.6:
            place = random.choice(self.topic.places)
            attempt.writes.append(name := f"{attempt}.stray")
            delay_ms = random.uniform(0, random.choice((3, 20, 200))) * self.world.plan.network_delay_ms
            stray = self.world.spawn(self._stray(place, self._batch(place, [name]), delay_ms))
            self._is_in_doubt = True
        await self._end(False)
        self.note(f"has aborted {attempt}")
        if stray and random.random() < 0.5:
            await asyncio.wait([stray])

    async def _stray(self, place, batch, delay_ms):
        await self.world.sleep(delay_ms)
        with contextlib.suppress(BrokerError, TimedOut):
            self.note(f"has a stray write at {await self._write(self._straggler, place, batch)} of {place}")

    async def _end(self, commits):
        request = EndTxnRequest(self.name, *self.identity, commits)
        response = await self._ask(apis.END_TXN, 5 if self.renews_epoch else 4, request)
        if self.renews_epoch:
            self._become(response)

    def _ask(self, api, version, request, code_of=own_code):
        return self.caller.ask_coordinator((TRANSACTION_KEY, self.name), api, version, request, code_of)

    def close(self):
        self.caller.cluster.close()

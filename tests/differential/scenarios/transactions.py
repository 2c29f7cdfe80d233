"""Transactions, in the older flow and in KIP-890's."""

from ottla.protocol import apis
from ottla.protocol.batch import TRANSACTIONAL
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, AddPartitionsToTxnRequest
from ottla.protocol.messages.describe_producers import DescribeProducersRequest, ProducersWanted
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.fetch import FetchPartition
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.list_offsets import LATEST, PartitionQuery
from ottla.protocol.messages.list_transactions import ListTransactionsRequest
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnPartitionCommit, TxnTopicCommit
from ottla.protocol.messages.write_txn_markers import MarkedTopic, WantedMarker, WriteTxnMarkersRequest
from tests.differential.scenarios.classic_groups import fetch_offsets, new_group
from tests.differential.scenarios.records import fetch, look_up, produce
from tests.support.wire import batch_of

_STRANGER = 1 << 41
# The first version of each API that belongs to KIP-890's flow.
_NEWER_FROM = {apis.PRODUCE.key: 12, apis.END_TXN.key: 5, apis.TXN_OFFSET_COMMIT.key: 5}


class _Producer:
    def __init__(self, pair, is_newer):
        self.pair, self.is_newer = pair, is_newer
        self.id, self.group_id, self.topic = pair.name(), new_group(pair), pair.create_topic(2)
        self.identity, self._sequences = (-1, -1), {}
        pair.ask(apis.FIND_COORDINATOR, FindCoordinatorRequest(self.id, 1, [self.id]), version=4)
        self.init()

    def _version(self, api):
        first = _NEWER_FROM[api.key]
        return self.pair.version(api, low=first) if self.is_newer else self.pair.version(api, high=first - 1)

    def _claim(self):
        """Mostly the truth."""
        producer_id, epoch = self.identity
        return self.pair.pick(*[self.identity] * 10, (producer_id, epoch + 5), (_STRANGER, epoch))

    def _settle(self):
        """Markers are written after the reply."""
        self.pair.wait_until(
            apis.DESCRIBE_TRANSACTIONS,
            DescribeTransactionsRequest([self.id]),
            lambda reply: not reply.transaction_states[0].transaction_state.startswith("Prepare"),
        )

    def init(self, claim=(-1, -1), case="", version=None):
        reply = self.pair.ask(apis.INIT_PRODUCER_ID, InitProducerIdRequest(self.id, 60_000, *claim), case, version)
        if not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        self._settle()

    def add(self, indexes=None, claim=None):
        topics = [AddedTopic(self.topic[0], indexes or self.pair.pick([0], [1], [0, 1], [0, 9]))]
        request = AddPartitionsToTxnRequest([], self.id, *(claim or self._claim()), topics)
        self.pair.ask(apis.ADD_PARTITIONS_TO_TXN, request, version=self.pair.pick(0, 1, 2, 3))

    def write(self):
        index, (producer_id, epoch) = self.pair.pick(0, 1), self.identity
        sequence = self._sequences.get((epoch, index), 0)
        batch = batch_of(
            b"v", producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence, attributes=TRANSACTIONAL
        )
        version = self._version(apis.PRODUCE)
        if not produce(
            self.pair, self.topic, batch, "transactional", version, index, transactional_id=self.id
        ).error_code:
            self._sequences[epoch, index] = sequence + 1

    def send_offsets(self):
        if not self.is_newer and self.pair.pick(True, True, False):
            self.pair.ask(apis.ADD_OFFSETS_TO_TXN, AddOffsetsToTxnRequest(self.id, *self._claim(), self.group_id))
        offsets = [TxnPartitionCommit(self.pair.pick(0, 1, 9), self.pair.random.randrange(99))]
        request = TxnOffsetCommitRequest(
            self.id, self.group_id, *self.identity, topics=[TxnTopicCommit(*self.topic, offsets)]
        )
        self.pair.ask(apis.TXN_OFFSET_COMMIT, request, version=self._version(apis.TXN_OFFSET_COMMIT))

    def end(self):
        request = EndTxnRequest(self.id, *self._claim(), self.pair.pick(True, False))
        reply = self.pair.ask(apis.END_TXN, request, version=self._version(apis.END_TXN))
        if self.is_newer and not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        self._settle()

    def read(self):
        pair, isolation_level = self.pair, self.pair.pick(0, 1, 1)
        fetch(pair, self.topic, [FetchPartition(0), FetchPartition(1)], isolation_level=isolation_level)
        look_up(pair, self.topic[0], [PartitionQuery(0, -1, LATEST)], isolation_level=isolation_level)
        fetch_offsets(pair, self.group_id, self.topic, pair.pick(True, False))

    def describe(self):
        pair = self.pair
        pair.ask(apis.DESCRIBE_TRANSACTIONS, DescribeTransactionsRequest([self.id, pair.name(), ""]))
        pair.ask(apis.DESCRIBE_PRODUCERS, DescribeProducersRequest([ProducersWanted(self.topic[0], [0, 1])]))
        filters = pair.pick([], ["Ongoing"], ["Empty", "bogus"]), pair.pick([], [self.identity[0]], [_STRANGER])
        request = ListTransactionsRequest(*filters, -1, pair.pick(None, "d.*", "none", "("))
        pair.ask(apis.LIST_TRANSACTIONS, request, only_own=True)


def _walk(pair, is_newer):
    producer = _Producer(pair, is_newer)
    steps = (producer.add, producer.write, producer.send_offsets, producer.end, producer.init)
    weights = [0 if is_newer else 4, 6, 2, 3, 1, 3, 1]
    for step in pair.random.choices([*steps, producer.read, producer.describe], weights, k=40):
        step()
    producer.init()


def older_transactions(pair):
    _walk(pair, is_newer=False)


def newer_transactions(pair):
    _walk(pair, is_newer=True)


def producer_ids(pair):
    producer = _Producer(pair, is_newer=False)
    for name, timeout_ms in ((None, -1), (None, 1000), ("", 1000), (pair.name(), 0), (pair.name(), 3_600_000)):
        pair.ask(apis.INIT_PRODUCER_ID, InitProducerIdRequest(name, timeout_ms))
    producer_id, epoch = producer.identity
    for claim in (producer.identity, producer.identity, (producer_id, epoch + 9), (_STRANGER, 0), (producer_id, -1)):
        producer.init(claim, version=pair.pick(3, 4, 5))
    pair.ask(apis.END_TXN, EndTxnRequest(pair.pick("", pair.name()), *producer.identity))
    topics = [MarkedTopic(producer.topic[0], [0, 9]), MarkedTopic(pair.name(), [0])]
    pair.ask(apis.WRITE_TXN_MARKERS, WriteTxnMarkersRequest([WantedMarker(_STRANGER, 0, False, topics)]))
    producer.read()
    producer.init()
    for claim in ((_STRANGER, 0), (producer_id, 0), producer.identity):
        pair.ask(apis.ADD_OFFSETS_TO_TXN, AddOffsetsToTxnRequest(producer.id, *claim, producer.group_id))
    producer.init()
    producer.add([0], producer.identity)
    producer.init((producer_id, 0), "stale epoch", 5)
    pair.ask(apis.DESCRIBE_TRANSACTIONS, DescribeTransactionsRequest([producer.id]), "after a stale epoch")


SCENARIOS = (older_transactions, newer_transactions, producer_ids)

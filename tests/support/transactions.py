"""A transactional producer that sends exactly the requests that a test writes, in the older flow or in KIP-890's."""

from ottla.protocol import apis
from ottla.protocol.batch import CONTROL, TRANSACTIONAL, Record, build_batch, read_records, split_batches
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import NOBODY, Identity, read_marker
from ottla.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, AddPartitionsToTxnRequest
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.find_coordinator import GROUP_KEY, TRANSACTION_KEY, FindCoordinatorRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, WantedOffsets
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest, TxnPartitionCommit, TxnTopicCommit
from tests.support.waiting import wait_until
from tests.support.wire import Wire, fetch_request, now_ms, produce_request

PASSING = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


def patiently(attempt, code_of=lambda response: response.error_code, passing=PASSING):
    """The first response that a client would not retry."""
    responses = []

    def is_final():
        responses[:] = [attempt()]
        return code_of(responses[0]) not in passing

    wait_until(is_final, "a final answer")
    return responses[0]


def find_coordinator(wire, key, key_type):
    return patiently(lambda: wire.call(apis.FIND_COORDINATOR, FindCoordinatorRequest(key, key_type), 3))


class Transactor:
    """`wire` reaches any broker, and the leader unless a call is given another. Each call returns an error code."""

    def __init__(self, wire, transactional_id, flow, timeout_ms=60_000):
        self.wire, self.id, self.flow, self.timeout_ms = wire, transactional_id, flow, timeout_ms
        self.identity = NOBODY
        self._sequences = {}

    def call(self, api, request, version=None, key=None):
        """To the coordinator of the group that `key` names, or else of the transactional id."""
        found = find_coordinator(self.wire, key or self.id, GROUP_KEY if key else TRANSACTION_KEY)
        with Wire(found.port) as coordinator:
            return coordinator.call(api, request, version)

    def init(self, claimed=NOBODY, version=5, passing=PASSING):
        request = InitProducerIdRequest(self.id, self.timeout_ms, *claimed)
        return self._take(patiently(lambda: self.call(apis.INIT_PRODUCER_ID, request, version), passing=passing))

    def add(self, topic, *indexes, version=3):
        """Returns each partition's code."""
        request = AddPartitionsToTxnRequest([], self.id, *self.identity, [AddedTopic(topic, list(indexes))])

        def attempt():
            (result,) = self.call(apis.ADD_PARTITIONS_TO_TXN, request, version).results_by_topic_v3_and_below
            return {one.partition_index: one.partition_error_code for one in result.results_by_partition}

        return patiently(attempt, lambda codes: codes[indexes[0]])

    def batch(self, topic, *values, index=0):
        """The next one for the partition, which counts as sent."""
        sequence = self._sequences.get((self.identity, topic, index), 0)
        self._sequences[self.identity, topic, index] = sequence + len(values)
        return build_batch(
            [Record(b"key", value, now_ms()) for value in values],
            producer_id=self.identity.producer_id,
            producer_epoch=self.identity.epoch,
            base_sequence=sequence,
            attributes=TRANSACTIONAL,
        )

    def request(self, topic, batch, index=0):
        request = produce_request(topic, batch, index)
        request.transactional_id = self.id
        return request

    def send(self, topic, batch, index=0, version=None, wire=None):
        """Without adding the partition first."""
        version = version or (12 if self.flow == 2 else 10)

        def attempt():
            response = (wire or self.wire).call(apis.PRODUCE, self.request(topic, batch, index), version)
            return response.responses[0].partition_responses[0]

        return patiently(attempt, passing=(*PASSING, ErrorCode.NOT_ENOUGH_REPLICAS)).error_code

    def write(self, topic, *values, index=0, wire=None):
        if self.flow < 2:
            assert self.add(topic, index) == {index: 0}
        return self.send(topic, self.batch(topic, *values, index=index), index, wire=wire)

    def commit_offset(self, group, topic, offset, member=(-1, "", None), adds=True):
        if self.flow < 2 and adds:
            addition = AddOffsetsToTxnRequest(self.id, *self.identity, group)
            find_coordinator(self.wire, group, GROUP_KEY)
            assert patiently(lambda: self.call(apis.ADD_OFFSETS_TO_TXN, addition)).error_code == 0
        topics = [TxnTopicCommit(topic, partitions=[TxnPartitionCommit(0, offset)])]
        request, version = TxnOffsetCommitRequest(self.id, group, *self.identity, *member, topics), self.flow * 2 + 1
        return patiently(
            lambda: self.call(apis.TXN_OFFSET_COMMIT, request, version, key=group).topics[0].partitions[0]
        ).error_code

    def committed_offset(self, group, topic, require_stable=False):
        """The offset and the error code."""
        request = OffsetFetchRequest(group, [WantedOffsets(topic, partition_indexes=[0])], [], require_stable)
        found = patiently(lambda: self.call(apis.OFFSET_FETCH, request, 7, key=group)).topics[0].partitions[0]
        return found.committed_offset, found.error_code

    def end(self, commits, identity=None, version=None):
        """Returns once the markers are written."""
        request = EndTxnRequest(self.id, *(identity or self.identity), commits)
        code = self._take(patiently(lambda: self.call(apis.END_TXN, request, version or 3 + self.flow)))
        self.wait_until_finished()
        return code

    def describe(self):
        request = DescribeTransactionsRequest([self.id])
        return patiently(lambda: self.call(apis.DESCRIBE_TRANSACTIONS, request).transaction_states[0])

    def wait_until_finished(self):
        wait_until(lambda: not self.describe().transaction_state.startswith("Prepare"), "the markers to be written")

    def _take(self, response):
        if not response.error_code and response.producer_id >= 0:
            self.identity = Identity(response.producer_id, response.producer_epoch)
        return response.error_code


def fetch_committed(wire, topic, offset=0, index=0, **options):
    request = fetch_request(topic, offset, index, **options)
    request.isolation_level = 1
    return wire.call(apis.FETCH, request, 12).responses[0].partitions[0]


def markers_in(data):
    return [read_marker(batch, header) for header, batch in split_batches(data) if header.attributes & CONTROL]


def committed_values(wire, topic, index=0):
    """What a read_committed consumer is shown."""
    values, offset = [], 0
    while (fetched := fetch_committed(wire, topic, offset, index)).records:
        aborted, hidden = sorted((one.first_offset, one.producer_id) for one in fetched.aborted_transactions), set()
        for header, batch in split_batches(fetched.records):
            while aborted and aborted[0][0] <= header.last_offset:
                hidden.add(aborted.pop(0)[1])
            if header.attributes & CONTROL:
                hidden.discard(header.producer_id)
            elif not (header.attributes & TRANSACTIONAL and header.producer_id in hidden):
                values += [record.value for record in read_records(batch, header)]
            offset = header.last_offset + 1
    assert fetched.error_code == 0, fetched
    return values

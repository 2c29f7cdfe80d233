"""At the edge of what fits, a transaction still ends, a refusal is final, and other clients are still served."""

import asyncio

import pytest

from ottla.broker.handlers import add_partitions_to_txn, describe_transactions, write_txn_markers
from ottla.broker.services import Call
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.markers import Identity
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, Addition, AddPartitionsToTxnRequest
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest
from ottla.protocol.messages.write_txn_markers import MarkedTopic, WantedMarker, WriteTxnMarkersRequest
from ottla.transactions import rules
from ottla.transactions.state import Status, Transaction
from tests.support.brokers import ThreadBroker
from tests.support.transactions import Transactor, committed_values
from tests.support.waiting import wait_until

PARTITIONS = 30
MANY = 3000


@pytest.fixture
def broker(tmp_path):
    """A transaction's record has room for some of the partitions of the topic `t`."""
    with ThreadBroker(tmp_path, {"message.max.bytes": 120, "transaction.state.log.num.partitions": 1}) as broker:
        broker.connect().create_topic("t", PARTITIONS)
        yield broker


@pytest.fixture
def producer(broker):
    producer = Transactor(broker.connect(), "id", flow=2)
    assert producer.init() == 0
    return producer


def write_once(producer, index):
    request = producer.request("t", producer.batch("t", b"value", index=index), index)
    return producer.wire.call(apis.PRODUCE, request, 12).responses[0].partition_responses[0]


@pytest.mark.parametrize("times_out", [False, True])
def test_a_transaction_that_has_no_room_for_another_partition_says_so_and_can_end(broker, producer, times_out):
    refused = next(result for index in range(PARTITIONS) if (result := write_once(producer, index)).error_code)
    assert (refused.error_code, refused.index > 0) == (ErrorCode.TRANSACTION_ABORTABLE, True)
    assert "max.message.bytes" in refused.error_message
    if times_out:
        broker.skip_clock(producer.timeout_ms)
        wait_until(lambda: producer.describe().transaction_state == "CompleteAbort", "the timeout")
    assert producer.end(commits=not times_out) == 0
    assert committed_values(producer.wire, "t") == ([] if times_out else [b"value"])


def test_a_write_under_an_empty_transactional_id_is_not_to_be_retried(producer):
    producer.id = ""
    assert write_once(producer, 0).error_code == ErrorCode.INVALID_REQUEST


def test_a_producer_whose_epochs_have_run_out_is_not_fenced_while_its_last_transaction_ends():
    last = Identity(7, rules.LAST_EPOCH)
    prepared = rules.end_with_new_epoch(Transaction(last, 1000, 0, Status.ONGOING), last, True, 0, lambda: 8)
    with pytest.raises(rules.StillFinishing):
        rules.init_producer(prepared, Identity(8, 0), 1000, 0, lambda: 9)
    assert rules.init_producer(rules.complete(prepared, 0), Identity(8, 0), 1000, 0, lambda: 9).producer == (8, 1)


@pytest.mark.parametrize(
    ("handler", "long_request"),
    [
        (describe_transactions, DescribeTransactionsRequest([str(number) for number in range(MANY)])),
        (add_partitions_to_txn, AddPartitionsToTxnRequest([Addition("id", topics=[AddedTopic("t", [0])])] * MANY)),
        (write_txn_markers, WriteTxnMarkersRequest([WantedMarker(7, topics=[MarkedTopic("t", [0])])] * MANY)),
    ],
    ids=["describe", "add", "markers"],
)
def test_a_long_request_lets_others_have_a_turn(broker, producer, handler, long_request):
    async def is_interrupted():
        other = asyncio.ensure_future(asyncio.sleep(0))
        await handler.handle(broker.broker.services, Call(4, "", "", "", ""), long_request)
        return other.done()

    assert broker.on_loop(is_interrupted)

"""A coordinator that has been replaced, and has yet to hear of it, gives no verdict from what it remembers."""

import asyncio

from msgspec.structs import replace

from ottla.metadata.elections import change_partitions, without
from ottla.metadata.names import TRANSACTIONS_TOPIC
from ottla.protocol import apis
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.add_partitions_to_txn import AddedTopic, Addition, AddPartitionsToTxnRequest
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from tests.support.clusters import ThreadCluster
from tests.support.transactions import Transactor
from tests.support.waiting import wait_until

# No partition goes back to its preferred leader, and no broker is fenced, while the test runs.
SETTINGS = {"transaction.state.log.num.partitions": 1, "auto.leader.rebalance.enable": "false"}
SETTINGS |= {"broker.session.timeout.ms": 120_000}


def test_it_confirms_no_commit_and_fences_no_producer(tmp_path, monkeypatch):
    with ThreadCluster(tmp_path, settings=SETTINGS) as cluster:
        producer = Transactor(cluster[1].connect(), "id", flow=1)
        producer.init()
        old_id = cluster.state(TRANSACTIONS_TOPIC).leader
        old, new_id = cluster[old_id], old_id % 3 + 1
        cluster.create_topic("t", [new_id])
        producer.wire = cluster[new_id].connect()
        assert (producer.write("t", b"first"), producer.end(True)) == (0, 0)
        first, log = producer.identity, old.partition(TRANSACTIONS_TOPIC).log

        hears_again = hold_back_news(old, monkeypatch)
        move_the_coordinator(cluster[new_id], new_id)
        assert (producer.init(), producer.write("t", b"second")) == (0, 0)

        # By the old coordinator's state, the first has succeeded already, and the others come from a stranger.
        questions = [
            (apis.END_TXN, EndTxnRequest("id", *first, committed=True), 3),
            (apis.END_TXN, EndTxnRequest("id", *producer.identity, committed=True), 3),
            (apis.INIT_PRODUCER_ID, InitProducerIdRequest("id", 60_000, *producer.identity), 5),
            (apis.ADD_PARTITIONS_TO_TXN, AddPartitionsToTxnRequest([addition("id", producer)]), 5),
            (apis.ADD_PARTITIONS_TO_TXN, AddPartitionsToTxnRequest([addition("newer id", producer)]), 5),
        ]
        wires = [old.connect() for _ in questions]
        for wire, question in zip(wires, questions, strict=True):
            end_offset = log.end_offset
            wire.send(*question)
            wait_until(lambda w=wire, before=end_offset: log.end_offset > before or w.has_reply(), "it to be served")
        hears_again()

        assert {code_of(wire.receive()) for wire in wires} <= {
            ErrorCode.NOT_COORDINATOR,
            ErrorCode.COORDINATOR_NOT_AVAILABLE,
        }


def addition(transactional_id, producer):
    return Addition(transactional_id, *producer.identity, True, [AddedTopic("t", [0])])


def code_of(response):
    if results := getattr(response, "results_by_transaction", None):
        return results[0].topic_results[0].results_by_partition[0].partition_error_code
    return response.error_code


def hold_back_news(broker, monkeypatch):
    """The broker acts on no new metadata until the function that this returns is called."""
    view, is_let_go = broker.broker.services.view, asyncio.Event()
    apply = view.apply

    async def apply_later():
        await is_let_go.wait()
        await apply()

    monkeypatch.setattr(view, "apply", apply_later)
    return lambda: broker.on_loop(is_let_go.set)


def move_the_coordinator(broker, leader):
    def lead(number, state, policy):
        return replace(state, leader=leader, isr=without(state.isr, (state.leader,)))

    def decide(draft):
        change_partitions(draft, draft.image.topics[TRANSACTIONS_TOPIC], lead)

    broker.on_loop(lambda: broker.broker.services.view.commit(decide))

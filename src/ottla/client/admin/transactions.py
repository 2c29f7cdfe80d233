"""Looks into transactions, and ends those that their producers will not (KIP-664)."""

from collections.abc import Iterable

from ottla.client.admin import arguments
from ottla.client.admin.brokers import ask_brokers
from ottla.client.admin.descriptions import ProducerState, TransactionDescription, TransactionListing
from ottla.client.admin.dispatch import change, read
from ottla.client.admin.results import Results, admit, settle
from ottla.client.admin.routes import Coordinators, Leaders
from ottla.client.cluster import Cluster
from ottla.client.connection import Connection
from ottla.client.errors import InvalidUse, check
from ottla.client.records import TopicPartition, by_topic
from ottla.protocol import apis
from ottla.protocol.messages.describe_producers import ActiveProducer, DescribeProducersRequest, ProducersWanted
from ottla.protocol.messages.describe_transactions import DescribeTransactionsRequest
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.list_transactions import ListTransactionsRequest
from ottla.protocol.messages.write_txn_markers import MarkedTopic, WantedMarker, WriteTxnMarkersRequest

Producers = Results[TopicPartition, list[ProducerState]]

_FENCE_TIMEOUT_MS = 1000  # Of transactions that will never begin. It only has to be under the broker's limit.


async def list_by_broker(
    cluster: Cluster, states: Iterable[str], partial: bool
) -> Results[int, list[TransactionListing]]:
    request = ListTransactionsRequest(arguments.names(states, "a transaction's state"))

    async def question(connection: Connection, broker_id: int) -> list[TransactionListing]:
        response = await connection.call(apis.LIST_TRANSACTIONS, request)
        check(response.error_code, f"the transactions of broker {broker_id}")
        for state in response.unknown_state_filters:
            raise InvalidUse(f"a transaction has no state {state!r}. Name one like Ongoing or CompleteAbort.")
        return [
            TransactionListing(one.transactional_id, one.transaction_state, one.producer_id, broker_id)
            for one in response.transaction_states
        ]

    return await ask_brokers(cluster, "list the transactions", None, question, partial)


async def describe(cluster: Cluster, ids: Iterable[str], partial: bool) -> Results[str, TransactionDescription]:
    coordinators = Coordinators(of_transactions=True)

    async def ask(connection: Connection, asked: list[str]) -> Results[str, TransactionDescription]:
        response = await connection.call(apis.DESCRIBE_TRANSACTIONS, DescribeTransactionsRequest(asked))
        results = Results[str, TransactionDescription]()
        for one in response.transaction_states:
            if admit(results, name := one.transactional_id, one.error_code, f"transactional id {name!r}"):
                places = (TopicPartition(topic.topic, number) for topic in one.topics for number in topic.partitions)
                results[name] = TransactionDescription(
                    name,
                    one.transaction_state,
                    one.producer_id,
                    one.producer_epoch,
                    coordinators[name].broker_id,
                    one.transaction_timeout_ms,
                    None if one.transaction_start_time_ms < 0 else one.transaction_start_time_ms,
                    tuple(sorted(places)),
                )
        return results

    wanted = arguments.names(ids, "a transactional id")
    return await read(cluster, "describe transactions", wanted, coordinators.locate, ask, partial)


async def describe_producers(cluster: Cluster, partitions: Iterable[TopicPartition], partial: bool) -> Producers:
    async def ask(connection: Connection, asked: list[TopicPartition]) -> Producers:
        topics = [ProducersWanted(*topic) for topic in by_topic((place, place.partition) for place in asked)]
        results = Producers()
        for topic in (await connection.call(apis.DESCRIBE_PRODUCERS, DescribeProducersRequest(topics))).topics:
            for one in topic.partitions:
                place = TopicPartition(topic.name, one.partition_index)
                if admit(results, place, one.error_code, place, one.error_message):
                    results[place] = [_producer(producer) for producer in one.active_producers]
        return results

    return await read(cluster, "describe producers", arguments.partitions(partitions), Leaders().locate, ask, partial)


def _producer(one: ActiveProducer) -> ProducerState:
    start = None if one.current_txn_start_offset < 0 else one.current_txn_start_offset
    return ProducerState(
        one.producer_id, one.producer_epoch, one.last_sequence, one.last_timestamp, one.coordinator_epoch, start
    )


async def abort(cluster: Cluster, partition: TopicPartition, start_offset: int) -> None:
    [(place, producers)] = (await describe_producers(cluster, [partition], partial=False)).items()
    producer = next((one for one in producers if one.transaction_start_offset == start_offset), None)
    if producer is None:
        raise InvalidUse(
            f"no open transaction starts at offset {start_offset} of {place}. Look at its producers again."
        )
    goal = f"abort the transaction at offset {start_offset} of {place}"
    topics = [MarkedTopic(place.topic, [place.partition])]
    # A partition that has seen no marker of this producer knows no coordinator epoch.
    marker = WantedMarker(
        producer.producer_id, producer.producer_epoch, False, topics, max(producer.coordinator_epoch, 0)
    )

    async def ask(connection: Connection, _: list[TopicPartition]) -> Results[TopicPartition, None]:
        results = Results[TopicPartition, None]()
        for answer in (await connection.call(apis.WRITE_TXN_MARKERS, WriteTxnMarkersRequest([marker]))).markers:
            for topic in answer.topics:
                for one in topic.partitions:
                    settle(results, place, one.error_code, f"cannot {goal}")
        return results

    await change(cluster, goal, [place], Leaders().locate, ask)


async def fence(cluster: Cluster, transactional_id: str) -> None:
    goal = f"fence the producer of {arguments.text(transactional_id, 'a transactional id')!r}"

    async def ask(connection: Connection, _: list[str]) -> Results[str, None]:
        request = InitProducerIdRequest(transactional_id, _FENCE_TIMEOUT_MS)
        check((await connection.call(apis.INIT_PRODUCER_ID, request)).error_code, f"cannot {goal}")
        return Results([(transactional_id, None)])

    await change(cluster, goal, [transactional_id], Coordinators(of_transactions=True).locate, ask)

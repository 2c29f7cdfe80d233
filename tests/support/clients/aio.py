"""Drives aiokafka, whose arguments and records are shaped like kafka-python's."""

import asyncio

import aiokafka
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from tests.support.clients.kafka_python import keyword_arguments, polled_records, send_arguments


class AiokafkaClient:
    def produce(self, address, topic, records, settings):
        async def send_all():
            async with aiokafka.AIOKafkaProducer(bootstrap_servers=address, **keyword_arguments(settings)) as producer:
                await asyncio.gather(*[await producer.send(topic, **send_arguments(record)) for record in records])

        asyncio.run(send_all())

    def subscribe(self, address, topic, settings, cooperative, listener):
        assert not cooperative, "aiokafka has no cooperative assignor"
        return AiokafkaConsumer(address, topic, settings, listener)

    def offset_for_time(self, address, topic, timestamp_ms):
        async def look_up():
            async with aiokafka.AIOKafkaConsumer(topic, bootstrap_servers=address) as consumer:
                return await consumer.offsets_for_times({aiokafka.TopicPartition(topic, 0): timestamp_ms})

        [found] = asyncio.run(look_up()).values()
        return found and found.offset


class AiokafkaConsumer(aiokafka.ConsumerRebalanceListener):
    """Its event loop runs only during a call, which is enough for a member that keeps polling."""

    def __init__(self, address, topic, settings, listener):
        async def start():
            consumer = aiokafka.AIOKafkaConsumer(
                bootstrap_servers=address,
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                fetch_max_wait_ms=100,
                partition_assignment_strategy=[RangePartitionAssignor],
                **keyword_arguments(settings),
            )
            consumer.subscribe([topic], listener=self)
            await consumer.start()
            return consumer

        self._listener = listener
        self._runner = asyncio.Runner()
        self._consumer = self._runner.run(start())

    def on_partitions_assigned(self, assigned):
        self._listener("assigned", {each.partition for each in assigned})

    def on_partitions_revoked(self, revoked):
        self._listener("revoked", {each.partition for each in revoked})

    def poll(self):
        return polled_records(self._runner.run(self._consumer.getmany(timeout_ms=50)))

    def commit(self):
        self._runner.run(self._consumer.commit())

    def close(self):
        with self._runner:
            self._runner.run(self._consumer.stop())

"""Drives FastStream over aiokafka. Topics are managed through the admin client that its broker holds."""

import asyncio
import sys

from aiokafka.admin import NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from conversation import hold, say
from faststream import AckPolicy
from faststream.kafka import KafkaBroker, KafkaMessage


class Driver:
    def __init__(self, address):
        self.address = address
        self.broker = KafkaBroker(address, enable_idempotence=True, logger=None)
        self.members = {}

    @property
    def admin(self):
        return self.broker.config.admin_client

    async def produce(self, topic, *words):
        for partition, key, value, note in (word.split(",") for word in words):
            await self.broker.publish(value, topic, key=key.encode(), partition=int(partition), headers={"note": note})

    async def join(self, member, group, topic):
        broker = self.members[member] = KafkaBroker(self.address, client_id=member, logger=None)

        @broker.subscriber(
            topic,
            group_id=group,
            auto_offset_reset="earliest",
            ack_policy=AckPolicy.ACK,
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=100,
        )
        async def listen(value: str, message: KafkaMessage):
            record = message.raw_message
            say("record", member, record.partition, record.offset, record.key.decode(), value, message.headers["note"])

        await broker.start()

    async def leave(self, member):
        await self.members.pop(member).stop()

    async def create_topic(self, topic, partitions, retention_ms):
        await self.admin.create_topics([NewTopic(topic, int(partitions), 1, None, {"retention.ms": retention_ms})])

    async def describe_topic(self, topic):
        [described] = await self.admin.describe_topics([topic])
        [reply] = await self.admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": None})]
        )
        [setting] = reply.to_object()["resources"][0]["config_entries"]
        return len(described["partitions"]), setting["config_value"]

    async def add_partitions(self, topic, total):
        await self.admin.create_partitions({topic: NewPartitions(int(total))})

    async def set_retention(self, topic, value):
        await self.admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {"retention.ms": value})])

    async def delete_topic(self, topic):
        await self.admin.delete_topics([topic])


async def main(address):
    driver, loop = Driver(address), asyncio.get_running_loop()

    def answer(action, *words):
        return asyncio.run_coroutine_threadsafe(getattr(driver, action)(*words), loop).result()

    async with driver.broker:
        await asyncio.to_thread(hold, answer)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

"""Reads every topic that matches a pattern, on an event loop and under the consumer protocol."""

import asyncio
import sys

import ottla

servers = sys.argv[1]


async def main():
    unread = {"logs.web", "logs.db"}
    async with ottla.AsyncProducer(servers) as producer:
        for topic in unread:
            await producer.send(topic, b"started")

    async with ottla.AsyncConsumer(
        servers, pattern=r"logs\..*", group_id="archive", group_protocol="consumer", auto_offset_reset="earliest"
    ) as consumer:
        async for record in consumer:
            print(record.topic, record.value)
            unread.discard(record.topic)
            if not unread:
                break


asyncio.run(main())

"""The first await puts a record into the buffer. The second waits for the broker."""

import asyncio
import sys

import ottla


async def main() -> None:
    async with ottla.AsyncProducer(sys.argv[1]) as producer:
        deliveries = [await producer.send("clicks", b"click %d" % number) for number in range(3)]
        for delivery in deliveries:
            print(await delivery)


asyncio.run(main())

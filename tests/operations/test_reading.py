import asyncio
import random
import time

import pytest

from ottla import Producer, TopicPartition
from ottla.operations.reading import AtOffset, AtTime, Last, locate, open_reader, read_stretches
from ottla.testing import Cluster

PLACES = [TopicPartition("t", number) for number in range(4)]
COUNT = 60
BASE_MS = int(time.time() + 3000) * 1000  # Later than the markers, whose times a search by time sees too.


@pytest.fixture(scope="module")
def cluster():
    """Record n has the time BASE_MS + n. Markers lie between them, one partition has most, and one has none."""
    chance = random.Random(1)
    with Cluster(brokers=1) as cluster:
        cluster.create_topic("t", 4, retention_ms=-1)
        with Producer(cluster.bootstrap_servers, transactional_id="writer", linger_ms=0) as producer:
            for first in range(0, COUNT, 6):
                with producer.transaction():
                    for n in range(first, first + 6):
                        partition = chance.choice([0, 0, 0, 0, 1, 2])
                        producer.send("t", b"%d" % n, partition=partition, timestamp=BASE_MS + n)
        yield cluster


def with_reader(cluster, work):
    async def run():
        async with open_reader(bootstrap_servers=cluster.bootstrap_servers, fetch_max_wait_ms=5) as reader:
            return await work(reader)

    return asyncio.run(run())


async def numbers(reader, stretches):
    return sorted([int(record.value) async for record in read_stretches(reader, stretches)])


@pytest.mark.parametrize(
    ("start", "stop", "expected"),
    [
        ("beginning", "end", range(COUNT)),
        ("end", "end", []),
        (AtTime(BASE_MS + 10), AtTime(BASE_MS + 20), range(10, 20)),
        (AtTime(BASE_MS + 20), AtTime(BASE_MS + 10), []),
        (AtTime(BASE_MS + 5000), "end", []),
        (AtOffset(10**9), "end", []),
        (Last(5), AtTime(BASE_MS + 20), range(15, 20)),
        *((Last(count), "end", range(max(COUNT - count, 0), COUNT)) for count in (0, 1, 7, 31, 59, 61, 1000)),
    ],
)
def test_a_range_has_exactly_its_records(cluster, start, stop, expected):
    async def read(reader):
        return await numbers(reader, await locate(reader, PLACES, start, stop))

    assert with_reader(cluster, read) == list(expected)


def test_pages_go_backwards_without_a_gap(cluster):
    async def read(reader):
        pages, stop = [], "end"
        for _ in range(3):
            stretches = await locate(reader, PLACES, Last(25), stop)
            pages.append(await numbers(reader, stretches))
            stop = AtOffset({place: one.start_offset for place, one in stretches.items()})
        return pages

    assert with_reader(cluster, read) == [list(range(35, 60)), list(range(10, 35)), list(range(10))]

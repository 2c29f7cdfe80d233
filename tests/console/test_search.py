"""The filters, and searching in steps."""

import asyncio
import random

import pytest

from ottla import TopicPartition
from ottla.client.records import ConsumerRecord
from ottla.operations.reading import locate, open_reader
from ottla.operations.search import Filter, search_step

VALUE = rb'{"id": 1, "ok": true, "who": {"name": "Zo\u00eb"}, "items": [{"sku": "a"}, {"sku": "b"}], "tags": ["x"]}'
RECORD = ConsumerRecord("t", 0, 0, 0, 0, b"Key-1", VALUE, [(b"trace", b"a=b"), (b"void", None)])


@pytest.mark.parametrize(
    ("kind", "admitted", "refused"),
    [
        ("key", ["Key-1"], ["Key", "key-1"]),
        ("text", ["KEY-", "sku", "ZOË", "trace", "a=b"], ["absent"]),
        ("header", ["void", "trace", "trace=a=b"], ["trac", "trace=a", "void="]),
        ("field", ["id", "id=1", "$.ok = true", "who.name=Zoë", 'who.name="Zoë"', "tags=x"], ["id=true", "ok=1", "no"]),
        ("field", ["items.sku=b", "items[0].sku=a", "items.*.sku=b"], ["items[0].sku=b", "items.7", "id.x"]),
    ],
)
def test_what_a_filter_admits(kind, admitted, refused):
    assert [text for text in admitted + refused if Filter(**{kind: text}).admits(RECORD)] == admitted


def test_steps_find_each_match_once_and_in_its_partitions_order(cluster, producer):
    choices, written = random.Random(1), [[], [], []]
    cluster.create_topic("mixed", 3)
    for _ in range(90):
        partition, key = choices.choice([0, 0, 0, 1, 2]), choices.choice([b"a", b"b", b"b"])
        producer.send("mixed", b"", key=key, partition=partition, timestamp=cluster.now_ms() - choices.randrange(50))
        written[partition].append(key)
    producer.flush()

    async def search(wanted, **options):
        found = []
        async with open_reader(bootstrap_servers=cluster.bootstrap_servers, fetch_max_wait_ms=1) as reader:
            rest = await locate(reader, [TopicPartition("mixed", number) for number in range(3)])
            while rest:
                step, rest = await search_step(reader, rest, wanted, lambda one: one, **options)
                assert len(step) <= options["limit"]
                found += step
        return [[one.offset for one in found if one.partition == number] for number in range(3)]

    for key, limit, budget_s in ((None, 13, 9), ("a", 4, 9), ("a", 9, 0)):
        expected = [[at for at, one in enumerate(keys) if key in (None, one.decode())] for keys in written]
        assert asyncio.run(search(Filter(key), limit=limit, budget_s=budget_s)) == expected
        backwards = asyncio.run(search(Filter(key), limit=limit, budget_s=budget_s, backwards=True))
        assert [offsets[::-1] for offsets in backwards] == expected

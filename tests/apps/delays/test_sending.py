"""The ways to send a delayed record: both producers, `ottla produce`, and a listener's outbox."""

import asyncio
import runpy
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import ottla
from ottla import AsyncProducer, InvalidUse, Producer
from ottla.testing import Cluster
from tests.support.operating import Operator

EXAMPLE = Path(__file__).parents[3] / "examples" / "apps" / "order_service.py"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"delay": -1}, "seconds from 0 up"),
        ({"delay": float("nan")}, "seconds from 0 up"),
        ({"delay": timedelta.max}, "seconds from 0 up"),
        ({"delay": "30m"}, "seconds from 0 up"),
        ({"deliver_at": time.time()}, "whole milliseconds"),
        ({"deliver_at": int(time.time())}, "looks like seconds"),
        ({"deliver_at": datetime.min}, "milliseconds since 1970"),
        ({"delay": 1, "deliver_at": 1}, "only one"),
        ({"delay_id": "a"}, "delay or deliver_at too"),
        ({"delay": 1, "delay_id": ""}, "is no id"),
        ({"delay": 1, "delay_id": 17}, "is no id"),
        ({"delay": 1, "timestamp": 5}, "time of its delivery"),
        ({"delay": 1, "partition": -1}, "must be an int"),
        ({"delay": 1, "headers": {"ottla-cancel": "a"}}, "set by the producer"),
        ({"delay": 1, "headers": "text"}, "headers cannot be sent"),
        ({"delay": 1, "topic": "ottla.delayed.t"}, "belongs to the scheduler"),
        ({"delay": 1, "topic": "t-dlt"}, "kept for dead letters"),
        ({"delay": 1, "topic": "t" * 232}, "more than 231"),
        ({"delay": 1, "topic": "a b"}, "cannot name a topic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_before_anything_is_made(producer, admin, keywords, words):
    with pytest.raises(InvalidUse, match=words):
        producer.send(**{"topic": "t", "value": b"v", **keywords})
    assert admin.list_topics() == []


def test_no_delay_is_a_direct_send(producer, topic):
    assert producer.send(topic, b"v", delay=None).result().topic == topic


async def test_first_sends_keep_their_order_and_pass_interceptors_and_serializers(runner, cluster, admin, topic):
    class Stamp(ottla.ProducerInterceptor):
        def on_send(self, record):
            return record._replace(headers=[("for", record.topic)])

    async with AsyncProducer(cluster.bootstrap_servers, value_serializer="json", interceptors=[Stamp()]) as producer:
        sends = [
            producer.send(topic, number, deliver_at=0 if number else 2**42, delay_id=b"%d" % number)
            for number in range(6)
        ]
        await asyncio.gather(*sends, producer.cancel_delayed(topic, "0"))
    records = cluster.records(topic, committed_only=True, at_least=5)
    assert [(one.value, one.headers) for one in records] == [
        (b"%d" % n, [(b"for", topic.encode())]) for n in range(1, 6)
    ]


def test_ottla_produce_delays(cluster, admin, topic):
    command = Operator(cluster.bootstrap_servers)
    assert "when due" in command(f"produce {topic} --delay 30m --delay-id a", input="kept\n").stderr
    command(f"produce {topic} --deliver-at 2999-01-01T09:30 --delay-id b", input="later\n")
    command(f"produce {topic} --delay-id a", 2)
    command(f"produce {topic} --delay 30", 2)
    assert [one["delay_id"] for one in command.json(f"delayed list {topic}")[0]["records"]] == ["a", "b"]
    cluster.advance_clock(minutes=30)
    assert [record.value for record in cluster.records(topic, committed_only=True)] == [b"kept"]


@pytest.mark.parametrize("exactly_once", [False, True])
def test_an_outbox_delays_and_cancels(cluster, producer, topic, exactly_once):
    cluster.create_topic(topic)
    app = ottla.App(cluster.bootstrap_servers, auto_offset_reset="earliest", fetch_max_wait_ms=10)

    @app.listener(topic, group_id=topic, exactly_once=exactly_once)
    def handle(value: bytes, out: ottla.Outbox) -> None:
        for name in ("gone", "kept"):
            out.send(f"{topic}-later", name, delay=600, delay_id=name)
        out.cancel_delayed(f"{topic}-later", "gone")
        out.send(f"{topic}-done", value)

    producer.send(topic, b"v").result()
    with app:
        cluster.records(f"{topic}-done", committed_only=True, at_least=1)
    cluster.advance_clock(hours=1)
    assert [record.value for record in cluster.records(f"{topic}-later", committed_only=True)] == [b"kept"]


@pytest.mark.slow
def test_the_order_service_cancels_only_the_unpaid_order():
    app = runpy.run_path(str(EXAMPLE))["app"]
    with Cluster() as cluster:
        app.bootstrap_servers = cluster.bootstrap_servers
        cluster.create_topic("order-events", 3)
        subprocess.run([sys.executable, EXAMPLE, cluster.bootstrap_servers], check=True, timeout=60)
        with app:
            cluster.records("order-status", committed_only=True, at_least=5, timeout=60)
            (listed,) = Operator(cluster.bootstrap_servers).json("delayed list")
            assert [record["delay_id"] for record in listed["records"]] == ["order-2"]
            cluster.advance_clock(minutes=30)
            cluster.records("order-status", committed_only=True, at_least=6, timeout=60)
            with Producer(cluster.bootstrap_servers) as late:
                late.send("order-events", b'{"order_id": "order-2", "kind": "paid"}', key=b"order-2")
                late.send("order-events", b'{"order_id": "order-4", "kind": "placed"}', key=b"order-2")  # Behind it.
            statuses = cluster.records("order-status", committed_only=True, at_least=7, timeout=60)
    assert {one.key[-1:]: one.value for one in statuses} == {
        b"1": b"paid",
        b"2": b"cancelled",
        b"3": b"paid",
        b"4": b"awaiting payment",
    }

"""Kafka Connect in distributed mode keeps its connectors, their offsets and their status in the broker."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from tests.ecosystem.builds import PROGRAMS
from tests.ecosystem.service import Service
from tests.interop.scenes import read_back
from tests.support.clients.admin import committed_offsets, topic_setting, unique_name
from tests.support.clients.confluent import ConfluentClient
from tests.support.processes import HOST, consecutive_ports

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

STORES = ("config", "offset", "status")


class Worker(Service):
    def __init__(self, folder, address):
        self.name, self.port = unique_name("connect"), consecutive_ports(1)
        settings = {
            "bootstrap.servers": address,
            "group.id": self.name,
            "listeners": f"http://{HOST}:{self.port}",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
            "exactly.once.source.support": "enabled",  # Records, offsets and configs are written in transactions.
            "consumer.isolation.level": "read_committed",
            "plugin.discovery": "service_load",
            "offset.flush.interval.ms": 200,
            "scheduled.rebalance.max.delay.ms": 0,
            **{f"{store}.storage.topic": f"{self.name}-{store}" for store in STORES},
            **{f"{store}.storage.replication.factor": 1 for store in STORES},
        }
        super().__init__(PROGRAMS["connect"](), folder, settings)

    def ask(self, method, path, body=None):
        """Asks again while the worker starts or rebalances."""

        def attempt():
            with suppress(ConnectionError), closing(HTTPConnection(HOST, self.port, timeout=100)) as connection:
                connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
                reply = connection.getresponse()
                text = reply.read()
                assert reply.status < 300 or reply.status in (404, 409, 503), text
                return reply.status < 300 and [json.loads(text or "null")]

        return self.wait_until(attempt, f"{method} {path}")[0]

    def task_states(self, connector):
        return [task["state"] for task in self.ask("GET", f"/connectors/{connector}/status")["tasks"]]

    def offsets(self, connector):
        return [each["offset"] for each in self.ask("GET", f"/connectors/{connector}/offsets")["offsets"]]


def test_a_source_and_a_sink_carry_on_where_they_were_after_the_worker_restarts(broker, admin, tmp_path):
    topic, source, sink = unique_name("topic"), unique_name("source"), unique_name("sink")
    original, copy = tmp_path / "original.txt", tmp_path / "copy.txt"
    original.touch()
    copy.touch()
    creation = {"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1"}
    connectors = {
        source: {"connector.class": "FileStreamSource", "file": str(original), "topic": topic, **creation},
        sink: {"connector.class": "FileStreamSink", "file": str(copy), "topics": topic},
    }
    worker = Worker(tmp_path, broker.address)

    def check_copying(numbers):
        with original.open("a") as file:
            file.writelines(f"line {number}\n" for number in numbers)
        worker.wait_until(lambda: copy.stat().st_size >= original.stat().st_size, "the lines to be copied")
        assert copy.read_text() == original.read_text()
        position = original.stat().st_size
        worker.wait_until(lambda: worker.offsets(source) == [{"position": position}], "the source's offset")
        last = read_back(ConfluentClient(), broker.address, topic, numbers.stop)[-1]
        worker.wait_until(
            lambda: committed_offsets(admin, f"connect-{sink}").get((topic, 0), 0) > last.offset, "the sink's offset"
        )
        worker.wait_until(lambda: worker.task_states(source) == worker.task_states(sink) == ["RUNNING"], "the status")

    with worker:
        for name, settings in connectors.items():
            worker.ask("PUT", f"/connectors/{name}/config", settings)
        check_copying(range(50))
        worker.stop()

    with worker:
        for name, settings in connectors.items():
            assert worker.ask("GET", f"/connectors/{name}/config") == {**settings, "name": name}
        check_copying(range(50, 80))
        worker.ask("DELETE", f"/connectors/{source}")
        worker.wait_until(lambda: worker.ask("GET", "/connectors") == [sink], "the source to go")
    assert [topic_setting(admin, f"{worker.name}-{store}", "cleanup.policy") for store in STORES] == ["compact"] * 3

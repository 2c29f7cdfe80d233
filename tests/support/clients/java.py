"""Drives Kafka's Java client inside one long-lived JVM, whose side of the conversation is ClientDriver.java."""

import json
import socket
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.clients.interface import Record, classic_only
from tests.support.java import java_program
from tests.support.processes import HOST


class JavaError(Exception):
    pass


class JavaClient:
    def __init__(self):
        command = java_program(Path(__file__).with_name("ClientDriver.java"))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._port = int(self._process.stdout.readline())

    def close(self):
        self._process.communicate()  # The driver exits when its input closes.

    def produce(self, address, topic, records, settings):
        with closing(Conversation(self._port, address, topic)) as driver:
            driver.call("produce", settings=settings, records=[record._asdict() for record in records])

    def subscribe(self, address, topic, settings, cooperative, listener):
        assignor = "CooperativeStickyAssignor" if cooperative else "RangeAssignor"
        settings = {
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.max.wait.ms": 100,
            **classic_only(
                settings, {"partition.assignment.strategy": f"org.apache.kafka.clients.consumer.{assignor}"}
            ),
            **settings,
        }
        return JavaConsumer(Conversation(self._port, address, topic), settings, listener)

    def offset_for_time(self, address, topic, timestamp_ms):
        with closing(Conversation(self._port, address, topic)) as driver:
            return driver.call("offset_for_time", timestamp_ms=timestamp_ms)


class JavaConsumer:
    def __init__(self, driver, settings, listener):
        self._driver = driver
        self._listener = listener
        driver.call("subscribe", settings=settings)

    def poll(self):
        polled = self._driver.call("poll")
        for event, partitions in polled["rebalances"]:
            self._listener(event, set(partitions))
        return [
            Record(partition, key, value, tuple(map(tuple, headers)), timestamp_ms, offset)
            for partition, key, value, headers, timestamp_ms, offset in polled["records"]
        ]

    def commit(self):
        self._driver.call("commit")

    def close(self):
        with closing(self._driver):
            self._driver.call("close")


class Conversation:
    """One connection to the driver, which gives it a thread of its own: a line of JSON out, a line of JSON back."""

    def __init__(self, driver_port, address, topic):
        with socket.create_connection((HOST, driver_port)) as connection:
            self._stream = connection.makefile("rw", encoding="utf-8")
        self._target = {"address": address, "topic": topic}

    def call(self, action, **arguments):
        print(json.dumps({"action": action, **self._target, **arguments}), file=self._stream, flush=True)
        reply = json.loads(self._stream.readline())
        if "error" in reply:
            raise JavaError(reply["error"])
        return reply["result"]

    def close(self):
        self._stream.close()

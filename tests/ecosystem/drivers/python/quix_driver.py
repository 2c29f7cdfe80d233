"""Drives Quix Streams. Each member is a process, because an application wants the main thread and its signals."""

import multiprocessing
import sys

from conversation import hold, say
from quixstreams import Application, message_context
from quixstreams.models.topics import TopicAdmin, TopicConfig

PROCESSES = multiprocessing.get_context("forkserver")


def run_member(address, member, group, topic):
    def report(value, key, _timestamp, headers):
        place = message_context()
        say("record", member, place.partition, place.offset, key, value, dict(headers)["note"].decode())

    application = Application(
        address,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=0.1,
        consumer_poll_timeout=0.1,
        consumer_extra_config={"client.id": member, "heartbeat.interval.ms": 100, "fetch.wait.max.ms": 100},
        loglevel="WARNING",
    )
    source = application.topic(topic, key_deserializer="str", value_deserializer="str")
    application.dataframe(source).update(report, metadata=True)
    application.run()


class Driver:
    def __init__(self, address):
        self.address = address
        self.application = Application(address, loglevel="WARNING")
        self.members = {}

    def produce(self, topic, *words):
        with self.application.get_producer() as producer:
            for partition, key, value, note in (word.split(",") for word in words):
                producer.produce(topic, value, key, {"note": note}, int(partition))

    def join(self, member, group, topic):
        self.members[member] = PROCESSES.Process(target=run_member, args=(self.address, member, group, topic))
        self.members[member].start()

    def leave(self, member):
        process = self.members.pop(member)
        process.terminate()
        process.join()
        assert process.exitcode == 0, process.exitcode

    def create_topic(self, topic, partitions, retention_ms):
        self.application.topic(topic, config=TopicConfig(int(partitions), 1, {"retention.ms": retention_ms}))

    def describe_topic(self, topic):
        found = TopicAdmin(self.address).inspect_topics([topic])[topic]
        return found.num_partitions, found.extra_config["retention.ms"]


if __name__ == "__main__":
    PROCESSES.set_forkserver_preload(["quixstreams"])
    driver = Driver(sys.argv[1])
    hold(lambda action, *words: getattr(driver, action)(*words))

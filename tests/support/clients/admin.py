"""Sets the scene for a test through confluent-kafka's admin client."""

import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from tests.support.waiting import wait_until

COORDINATOR_IS_STARTING = {
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
}


def unique_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def connect(address: str) -> AdminClient:
    return AdminClient({"bootstrap.servers": address})


def outcome(futures: Mapping[Any, Future]) -> Any:
    """The result of an admin call about one thing."""
    [future] = futures.values()
    return future.result(60)


def from_coordinator(call: Callable[[], Mapping[Any, Future]]) -> Any:
    """The outcome of a call about one group, asked again while a new broker's coordinator starts."""

    def attempt() -> list[Any] | None:
        try:
            return [outcome(call())]
        except KafkaException as error:
            if error.args[0].code() not in COORDINATOR_IS_STARTING:
                raise
            return None

    return wait_until(attempt, "the coordinator")[0]


def partition_count(admin: AdminClient, topic: str) -> int:
    """Asks about all topics, so that asking creates none."""
    found = admin.list_topics(timeout=30).topics.get(topic)
    return len(found.partitions) if found else 0


def create_topic(address: str, partitions: int = 1, settings: Mapping[str, object] = {}) -> str:
    """Returns the new topic's name."""
    admin, topic = connect(address), unique_name("topic")
    config = {name: str(value) for name, value in settings.items()}
    outcome(admin.create_topics([NewTopic(topic, partitions, config=config)]))
    wait_until(lambda: partition_count(admin, topic), "the topic to appear")
    return topic


def describe_group(address: str, group: str) -> Any:
    admin = connect(address)
    return from_coordinator(lambda: admin.describe_consumer_groups([group]))


def committed_offsets(admin: AdminClient, group: str) -> dict[tuple[str, int], int]:
    found = from_coordinator(lambda: admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    return {(each.topic, each.partition): each.offset for each in found.topic_partitions}


def topic_setting(admin: AdminClient, topic: str, name: str) -> str | None:
    return outcome(admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]))[name].value

"""Sets the scene for a test through confluent-kafka's admin client."""

import uuid
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.waiting import wait_until


def unique_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def connect(address: str) -> AdminClient:
    return AdminClient({"bootstrap.servers": address})


def outcome(futures: Mapping[Any, Future]) -> Any:
    """The result of an admin call about one thing."""
    [future] = futures.values()
    return future.result(60)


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
    return outcome(admin.describe_consumer_groups([group]))

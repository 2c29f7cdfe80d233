"""docs/interoperability.md names the versions that are tested."""

import json
import re
from importlib.metadata import version
from pathlib import Path

from tests.ecosystem import builds
from tests.support import kafka

PAGE = Path(__file__).parents[2] / "docs" / "interoperability.md"


def listed(suffix):
    return dict(re.findall(rf"^\| ([^|]+) \| ([\d.]+){suffix} \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE))


def test_the_page_lists_each_pinned_version():
    go = dict(re.findall(r"/([\w-]+) v(\S+)$", (builds.DRIVERS / "go/go.mod").read_text(), re.MULTILINE))
    python = dict(re.findall(r"(\S+)==(\S+)", (builds.DRIVERS / "python/requirements.txt").read_text()))
    node = json.loads((builds.DRIVERS / "node/package.json").read_text())["dependencies"]
    assert listed("") == {
        "Java client": kafka.VERSION,
        "Old Java client": builds.OLD_CLIENT_VERSION,
        **{name: go[name] for name in ("franz-go", "sarama", "kafka-go")},
        "KafkaJS": node["kafkajs"],
        "Spring for Apache Kafka": builds.SPRING_VERSION,
        "FastStream": python["faststream"],
        "Quix Streams": python["quixstreams"],
        "Kafka Streams": kafka.VERSION,
        "Kafka Connect": builds.CONNECT_VERSION,
        "MirrorMaker 2": builds.CONNECT_VERSION,
        "Flume": builds.FLUME_VERSION,
    }


def test_the_clients_that_are_not_pinned_are_as_new_as_the_page_says():
    def numbers(text):
        return [int(part) for part in re.findall(r"\d+", text)]

    oldest = listed(" or later")
    assert set(oldest) == {"confluent-kafka", "kafka-python", "aiokafka"}
    for name in oldest:
        assert numbers(version(name)) >= numbers(oldest[name]), name

"""A cluster to run the scripts against, and a topic and a group in it."""

import os

import pytest

from ottla import Admin, TopicPartition
from ottla.testing import Cluster
from tests.support import scenes
from tests.support.scripting import COMMITTED, END, START, Scripts, written_at_ms
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def ottla_address():
    with Cluster(group_initial_rebalance_delay_ms=0) as cluster:
        yield cluster.bootstrap_servers


@pytest.fixture(params=["ottla", pytest.param("kafka", marks=pytest.mark.slow)])
def bootstrap(request):
    return request.getfixturevalue(f"{request.param}_address")


@pytest.fixture
def sh(bootstrap):
    return Scripts(bootstrap)


@pytest.fixture
def admin(bootstrap):
    with Admin(bootstrap) as admin:
        yield admin


@pytest.fixture
def name():
    return f"s{os.urandom(5).hex()}"


@pytest.fixture
def topic(admin, name):
    """Two empty partitions."""
    admin.create_topic(name, 2, configs={"retention.ms": "-1"})
    wait_until(lambda: name in admin.list_topics(), "the topic")
    return name


@pytest.fixture
def group(bootstrap, admin, topic):
    """It has no members, and is at COMMITTED in both partitions of the topic, which now run from START to END."""
    places = [TopicPartition(topic, number) for number in (0, 1)]
    for place in places:
        scenes.write(bootstrap, topic, map(written_at_ms, range(END)), place.partition, **{"linger.ms": 0})
    admin.delete_records(dict.fromkeys(places, START))
    admin.alter_group_offsets(f"{topic}-g", dict.fromkeys(places, COMMITTED))
    return f"{topic}-g"

"""Kafka's classic nodes show the controller's image, whatever they held before."""

from random import Random

import pytest

from ottla.metadata import brokers, moves, topics
from ottla.metadata.image import Endpoint, Policy
from ottla.metadata.store import Member
from ottla.protocol.ids import format_id
from tests.metadata.rig import Rig
from tests.metadata.stores.contract import SHORT_SESSION_MS, beats, eventually
from tests.support.zookeeper import Browser


@pytest.fixture
def rig():
    """Broker 1 is the controller, and topic "t" is on brokers 1 and 2."""
    rig = Rig().create(1, 2)
    rig.commit(brokers.become_controller, 1, Policy())
    return rig


def topic_nodes(nodes):
    return nodes.tree("/brokers/topics") | nodes.tree("/config/topics")


async def shown_afresh(stores, nodes, image):
    """The topics' nodes as a controller writes them on a path that has none."""
    connect = f"{nodes.connect}/afresh-{image.revision}"
    await (await stores.join(image.controller_id, connect=connect)).show(image)
    with Browser(connect) as fresh:
        return topic_nodes(fresh)


async def test_a_brokers_node_is_ephemeral_and_says_where_it_listens(stores, nodes):
    store = await stores.open()
    await store.join(Member(7, "folder", {"SSL": Endpoint("::1", 9093), "PLAINTEXT": Endpoint("b7", 9092)}, "east"))
    shown = nodes.json("/brokers/ids/7")
    assert (shown["host"], shown["port"], shown["rack"]) == ("b7", 9092, "east")
    assert shown["endpoints"] == ["SSL://[::1]:9093", "PLAINTEXT://b7:9092"]
    await store.close()
    assert nodes.children("/brokers/ids") == []


async def test_the_controller_writes_kafkas_json_and_nobody_else_writes(stores, nodes, rig):
    await (await stores.join(2)).show(rig.image)
    assert nodes.children("/") == ["brokers", "ottla"]

    rig.reassign(3, 2)
    await (await stores.join(1)).show(rig.image)
    assert (nodes.json("/controller")["brokerid"], nodes.json("/controller_epoch")) == (1, 1)
    assert nodes.owner("/controller") == nodes.owner("/brokers/ids/1")
    assert nodes.json("/cluster/id") == {"version": "1", "id": rig.image.cluster_id}
    assert nodes.json("/config/topics/t") == {"version": 1, "config": rig.topic.overrides}
    assert nodes.json("/brokers/topics/t") == {
        "version": 3,
        "topic_id": format_id(rig.topic.topic_id),
        "partitions": {"0": [3, 2, 1]},
        "adding_replicas": {"0": [3]},
        "removing_replicas": {"0": [1]},
    }
    state = {"version": 1, "controller_epoch": 1, "leader": 1, "leader_epoch": 0, "isr": [1, 2]}
    assert nodes.json("/brokers/topics/t/partitions/0/state") == state


async def test_following_each_change_gives_the_same_nodes_as_starting_afresh(stores, nodes, rig):
    def recreate():
        rig.commit(topics.delete_topic, rig.topic)
        rig.commit(topics.create_topic, topics.TopicPlan("t", 2, 3), Random(1))

    changes = [
        lambda: rig.fence(2),
        lambda: rig.unfence(2),
        lambda: rig.configure(min_isr=2),
        lambda: rig.commit(moves.reassign, rig.topic, {0: (1, 3)}),
        lambda: rig.propose(1, 3),
        lambda: rig.commit(topics.grow_topic, "t", 60, None, Random(0)),  # More than one batch.
        recreate,
        lambda: rig.commit(topics.delete_topic, rig.topic),
    ]
    store = await stores.join(1)
    await store.show(rig.image)
    for change in changes:
        change()
        await store.show(rig.image)
        assert topic_nodes(nodes) == await shown_afresh(stores, nodes, rig.image)
    assert nodes.children("/brokers/topics") == nodes.children("/config/topics") == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda nodes: nodes.write("/brokers/topics/t/partitions/0/state", b"stale"),
        lambda nodes: nodes.delete("/brokers/topics/t/partitions/0/state"),
        lambda nodes: nodes.write("/brokers/topics/t/partitions/7/state/deeper", b""),
        lambda nodes: nodes.write("/brokers/topics/gone/partitions/0/state", b""),
        lambda nodes: nodes.write("/config/topics/gone/deeper", b""),
        lambda nodes: nodes.delete("/brokers/topics"),
        lambda nodes: nodes.delete("/config"),
    ],
)
async def test_a_new_controller_repairs_the_nodes(stores, nodes, rig, damage):
    await (await stores.join(1)).show(rig.image)
    damage(nodes)
    rig.commit(brokers.become_controller, 2, Policy())
    await (await stores.join(2)).show(rig.image)
    assert nodes.json("/controller")["brokerid"] == 2
    assert topic_nodes(nodes) == await shown_afresh(stores, nodes, rig.image)


async def test_a_controller_that_meets_a_missing_node_repairs_them_all(stores, nodes, rig):
    store = await stores.join(1)
    await store.show(rig.image)
    nodes.delete("/brokers/topics/t")
    rig.fence(2)
    await store.show(rig.image)
    assert topic_nodes(nodes) == await shown_afresh(stores, nodes, rig.image)


async def test_a_deposed_controller_changes_nothing(stores, nodes, rig):
    deposed, successor = await stores.join(1), await stores.join(2)
    await deposed.show(rig.image)
    rig.configure(min_isr=2)
    outdated = rig.image
    rig.configure(min_isr=1)
    rig.commit(brokers.become_controller, 2, Policy())
    await successor.show(rig.image)
    before = nodes.tree()
    await deposed.show(outdated)
    await deposed.show(rig.image)
    assert nodes.tree() == before


async def test_a_controller_that_is_fenced_takes_its_node_away(stores, nodes, rig):
    store = await stores.join(1)
    await store.show(rig.image)
    rig.fence(1)
    await store.show(rig.image)
    assert "controller" not in nodes.children("/")


async def test_the_controllers_node_returns_after_its_session_has_expired(proxy, stores, nodes, rig):
    store = await stores.join(1, SHORT_SESSION_MS, through=proxy.address)
    await store.show(rig.image)

    async def is_there(wanted):
        return ("controller" in nodes.children("/")) == wanted

    proxy.cut()
    await eventually(lambda: is_there(False))
    proxy.mend()
    await eventually(lambda: is_there(True))
    await eventually(lambda: beats(store))

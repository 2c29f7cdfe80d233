"""The ZooKeeper store on a real server: the contract, whose path it is, and what it keeps in the nodes."""

import asyncio

import pytest

from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.store import Entry, StoreUnavailable, Tail
from ottla.metadata.stores.zookeeper import connect
from ottla.metadata.stores.zookeeper.layout import ForeignPath
from ottla.metadata.stores.zookeeper.operations import MAX_DATA_BYTES
from tests.metadata.stores.contract import StoreContract, commit, fill, is_alive, large
from tests.support.processes import HOST


class TestContract(StoreContract):
    pass


async def test_brokers_that_start_together_create_the_chroot_and_stay_inside_it(stores, zookeeper_connect, nodes):
    ours = await asyncio.gather(*(stores.open(connect=f"{zookeeper_connect}/a/b") for _ in range(3)))
    neighbour = await stores.open(connect=f"{zookeeper_connect}/a/c")
    await fill(ours[0], 1)
    assert [(await store.read_after(0)).commits for store in (*ours, neighbour)] == [[commit(1)]] * 3 + [[]]
    assert [nodes.children(path) for path in ("/", "/a", "/a/b")] == [["a"], ["b", "c"], ["brokers", "ottla"]]


async def test_a_host_without_a_port_is_reached_past_one_that_is_down(proxy, stores, zookeeper, monkeypatch):
    monkeypatch.setattr(connect, "DEFAULT_PORT", zookeeper.port)
    proxy.cut()
    await fill(await stores.open(through=f"{proxy.address},{HOST}"), 1)


@pytest.mark.parametrize("path", ["/brokers/ids", "/cluster/id", "/controller_epoch"])
async def test_the_path_of_an_apache_kafka_cluster_is_refused_and_left_untouched(stores, nodes, path):
    nodes.write(path, b"Kafka's")
    before = nodes.tree()
    with pytest.raises(ForeignPath, match=r"holds an Apache Kafka cluster.*zookeeper\.connect=\S+/ottla-cluster"):
        await stores.open()
    assert nodes.tree() == before


async def test_the_parent_of_a_chroot_named_ottla_is_refused(stores, zookeeper_connect):
    await stores.open(connect=f"{zookeeper_connect}/ottla")
    with pytest.raises(ForeignPath, match="another cluster's chroot"):
        await stores.open()


async def test_a_newer_layout_is_refused(stores, nodes):
    await stores.open()
    nodes.write("/ottla", b'{"layout": 2}')
    with pytest.raises(UnreadableMetadata, match=r"has layout 2.*Upgrade Ottla"):
        await stores.open()


async def test_a_session_longer_than_the_server_allows_is_shortened(stores):
    assert (await stores.open(10**6)).session_timeout_ms == 60_000


@pytest.mark.parametrize("size_bytes", [MAX_DATA_BYTES, MAX_DATA_BYTES + 1, 2 * MAX_DATA_BYTES])
async def test_a_payload_at_the_edge_of_a_node_is_whole(stores, size_bytes):
    store = await stores.open()
    assert await store.append(large(1, size_bytes))
    assert await store.read_after(0) == Tail(None, [large(1, size_bytes)])


async def test_trimming_leaves_only_the_snapshots_chunks_and_the_commits_after_it(stores, nodes):
    store = await stores.open()
    assert await store.append(large(1, 600_000))
    assert not await store.append(large(1, 1_200_000))
    assert len(nodes.children("/ottla/chunks")) == 2, "the loser takes its chunks away"
    await store.save_snapshot(large(1, 700_000))
    for revision in range(2, 252):
        assert await store.append(commit(revision))
    await store.save_snapshot(large(250, 1_100_000))

    assert nodes.children("/ottla/log") == nodes.children("/ottla/head") == ["251"]
    assert [name.partition(".")[0] for name in nodes.children("/ottla/chunks")] == ["250"] * 3
    assert await store.read_after(0) == Tail(large(250, 1_100_000), [commit(251)])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda nodes, chunk: nodes.delete("/ottla/log/2"), "a commit after revision 1 is missing"),
        (lambda nodes, chunk: nodes.write("/ottla/log/2", b"junk"), "JSON"),
        (lambda nodes, chunk: nodes.delete(chunk), "a chunk of the snapshot is missing"),
        (lambda nodes, chunk: nodes.write(chunk, b"junk"), "the chunks of revision 1 have changed"),
        (lambda nodes, chunk: nodes.write("/ottla/head/9", b""), "/ottla/head holds"),
    ],
)
async def test_damage_is_reported_and_not_read_past(stores, nodes, damage, cause):
    store = await stores.open()
    await fill(store, 3)
    await store.save_snapshot(large(1, 600_000))
    damage(nodes, f"/ottla/chunks/{nodes.children('/ottla/chunks')[0]}")
    with pytest.raises(UnreadableMetadata, match=f"damaged .*{cause}"):
        await store.read_after(0)


async def test_a_path_that_was_emptied_under_a_broker_takes_no_commit(stores, nodes):
    store = await stores.open()
    await fill(store, 2)
    nodes.delete("/ottla")
    assert not await store.append(Entry(3, b""))
    with pytest.raises(StoreUnavailable, match=r"is gone\. Restore"):
        await store.read_after(2)


async def test_a_heartbeat_puts_back_the_nodes_that_somebody_deleted(stores, nodes):
    store = await stores.join(1)
    nodes.delete("/brokers")
    nodes.delete("/ottla/heartbeats")
    assert not await is_alive(store, 1)
    await store.heartbeat()
    assert await is_alive(store, 1)
    assert nodes.children("/ottla/heartbeats") == ["1"]

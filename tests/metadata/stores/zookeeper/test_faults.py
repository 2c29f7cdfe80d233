"""The ZooKeeper store when requests, replies, connections and sessions are lost."""

import asyncio
from random import Random

import pytest

from ottla.host import Clock, Host
from ottla.metadata.brokers import take_producer_ids
from ottla.metadata.log import MetadataLog
from ottla.metadata.store import StoreUnavailable, Tail
from tests.metadata.stores.contract import SHORT_SESSION_MS, beats, commit, eventually, fill, is_alive, large


async def is_back(store):
    return await store.read_after(0) is not None


@pytest.mark.parametrize("entry", [commit(1), large(1)], ids=["small", "in chunks"])
@pytest.mark.parametrize(("lost", "landed"), [("request", False), ("reply", True)])
async def test_an_append_without_an_answer_is_in_doubt_and_lands_once_if_sent_again(proxy, stores, entry, lost, landed):
    store = await stores.open(through=proxy.address)
    proxy.lose(lost, b"/ottla/log/1")
    with pytest.raises(StoreUnavailable, match="the connection was lost"):
        await store.append(entry)
    await eventually(lambda: is_back(store))
    assert await store.read_after(0) == Tail(None, [entry] * landed)
    assert await store.append(entry) is not landed
    assert await store.read_after(0) == Tail(None, [entry])


@pytest.mark.parametrize("lost", ["request", "reply"])
async def test_a_brokers_commit_counts_once_though_its_multi_is_lost(proxy, stores, lost):
    class PatientClock(Clock):
        async def sleep(self, delay_ms):
            await eventually(lambda: is_back(store))

    store = await stores.open(through=proxy.address)
    log = MetadataLog(Host(PatientClock(), Random(0), None, None, None), store)
    proxy.lose(lost, b"/ottla/log/1")
    assert (await log.commit(take_producer_ids)).start == 0
    assert (proxy.losses, log.image.revision, len((await store.read_after(0)).commits)) == (1, 1, 1)


@pytest.mark.parametrize("step", [b"/ottla/chunks/2.", b"/ottla/snapshot", b"/ottla/log/1"])
async def test_a_snapshot_cut_off_at_any_step_leaves_a_whole_store_and_the_next_clears_up(proxy, stores, nodes, step):
    store, reader, snapshot = await stores.open(through=proxy.address), await stores.open(), large(2, 600_000)
    await fill(store, 3)
    proxy.lose("reply", step)
    with pytest.raises(StoreUnavailable):
        await store.save_snapshot(snapshot)
    assert await reader.read_after(0) in (Tail(snapshot, [commit(3)]), Tail(None, [commit(1), commit(2), commit(3)]))
    await reader.save_snapshot(commit(3))
    assert nodes.children("/ottla/chunks") == nodes.children("/ottla/log") == []


async def test_calls_fail_while_zookeeper_is_away_and_news_is_told_of_once_it_is_back(proxy, stores):
    store, other = await stores.join(1, through=proxy.address), await stores.open()
    proxy.cut()
    for call in (lambda: store.read_after(0), store.heartbeat, lambda: store.liveness([1])):
        with pytest.raises(StoreUnavailable, match=f"cannot use ZooKeeper at {proxy.address}"):
            await call()
    await fill(other, 1)

    async def has_news():
        try:
            return (await store.read_after(0)).commits
        except StoreUnavailable:
            proxy.mend()

    await stores.told(store, has_news)
    waiting = asyncio.ensure_future(stores.told_of_revision(store, 2))  # The watches did not survive the connection.
    await asyncio.sleep(0.05)
    assert await other.append(commit(2))
    await waiting


async def test_a_server_that_stops_answering_is_left_for_another_with_the_same_session(proxy, stores, nodes):
    store = await stores.join(1, through=proxy.address)
    session = nodes.owner("/brokers/ids/1")
    proxy.freeze()
    with pytest.raises(StoreUnavailable, match="no answer in 3 s"):
        await store.heartbeat()
    await eventually(lambda: beats(store))
    assert nodes.owner("/brokers/ids/1") == session


async def test_after_its_session_has_expired_a_broker_is_alive_again_by_a_heartbeat(proxy, stores, nodes):
    observer, store = await stores.open(), await stores.join(1, SHORT_SESSION_MS, through=proxy.address)
    proxy.cut()

    async def has_expired():
        return not nodes.children("/brokers/ids")

    async def is_seen_after_a_heartbeat():
        return await beats(store) and await is_alive(observer, 1)

    await stores.told(observer, has_expired)
    assert not await is_alive(observer, 1)
    proxy.mend()
    await eventually(is_seen_after_a_heartbeat)


async def test_the_same_folder_takes_over_its_lingering_node_and_the_old_run_cannot_take_it_back(proxy, stores, nodes):
    old = await stores.join(1, through=proxy.address)
    proxy.cut()
    lingering = nodes.owner("/brokers/ids/1")
    new = await stores.join(1)
    assert nodes.owner("/brokers/ids/1") not in (lingering, 0)

    proxy.mend()
    await eventually(lambda: is_back(old))
    with pytest.raises(StoreUnavailable, match="is not this broker's"):
        await old.heartbeat()
    await old.close()
    assert await beats(new)
    assert await is_alive(new, 1)


async def test_a_new_folder_waits_for_the_lingering_node_of_its_id_to_go(proxy, stores, nodes):
    await stores.join(1, SHORT_SESSION_MS, through=proxy.address)
    proxy.cut()
    await stores.join(1, folder_id="a new disk")
    assert nodes.json("/brokers/ids/1")["ottla_folder_id"] == "a new disk"

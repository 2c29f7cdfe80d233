"""Moving the metadata from SQLite to ZooKeeper: what is refused, and a move that stops at each of its steps."""

import contextlib
import os
import sqlite3
from random import Random

import pytest

from ottla.host import Clock, Host
from ottla.host.workers import ThreadWorkers
from ottla.metadata import brokers, topics
from ottla.metadata.log import MetadataLog
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.stores.migration import MigrationRefused, migrate
from ottla.metadata.stores.sqlite import SqliteStore, database
from ottla.metadata.stores.sqlite.retirement import StoreRetired
from ottla.metadata.stores.zookeeper import parse_connect
from tests.metadata.stores.contract import PATIENCE_S, Stores, member


async def image_in(store, *rules):
    """After a commit for each rule. The store is closed afterwards."""
    log = MetadataLog(Host(Clock(), Random(0), None, None, None), store)
    await log.catch_up()
    for rule in rules:
        await log.commit(rule)
    await store.close()
    return log.image


def founding(seed, override="small"):
    plan = topics.TopicPlan("t", 3, 1, {"key": override})
    return [
        lambda draft: brokers.create_cluster(draft, Random(seed)),
        lambda draft: brokers.register_broker(draft, member(1), None),
        lambda draft: brokers.unfence_broker(draft, 1),
        lambda draft: topics.create_topic(draft, plan, Random(seed)),
    ]


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "metadata.db")


@pytest.fixture
def files(runner, path):
    """`stores`, for SQLite."""
    with (
        contextlib.closing(ThreadWorkers()) as workers,
        Stores(runner, lambda ms: SqliteStore(path, workers, ms)) as it,
    ):
        yield it


@pytest.fixture
def image(runner, files):
    """What the file holds: too much for one node."""
    return runner.run(image_in(runner.run(files.open()), *founding(1, "large" * 250_000)))


@pytest.fixture
def move(path, zookeeper_connect):
    return lambda connect=zookeeper_connect: migrate(path, parse_connect(connect), PATIENCE_S * 1000)


@pytest.fixture
def stop_before_the_rename(path, move, monkeypatch):
    """Leaves the metadata in both stores. A reader of the file is in the way of the last step."""

    async def run():
        monkeypatch.setattr(database, "_BUSY_TIMEOUT_S", 0.01)
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("PRAGMA user_version=1")
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM commits").fetchone()
            with pytest.raises(MigrationRefused, match="another program is reading"):
                await move()

    return run


async def test_the_image_and_its_revision_move_and_the_file_cannot_be_used_again(stores, files, image, move, path):
    opened_before = await files.open()
    assert await move() == await image_in(await stores.open()) == image
    for attempt in (files.open, lambda: opened_before.join(member(1))):
        with pytest.raises(StoreRetired, match="has moved to ZooKeeper"):
            await attempt()
    assert not os.path.exists(path)

    later = await image_in(await stores.open(), brokers.take_producer_ids)
    assert later.revision == image.revision + 1
    await move()
    assert await image_in(await stores.open()) == later, "a repeat changes nothing"


async def test_a_running_cluster_is_refused(stores, files, image, move):
    running = await files.join(1)
    with pytest.raises(MigrationRefused, match=r"brokers are running on .*metadata\.db \(ids: 1\)"):
        await move()
    assert await image_in(running) == image
    await stores.join(2)
    with pytest.raises(MigrationRefused, match=r"brokers are running on ZooKeeper .*\(ids: 2\)"):
        await move()


async def test_a_path_that_holds_another_cluster_is_refused_and_both_are_left_as_they_were(stores, files, image, move):
    other = await image_in(await stores.open(), *founding(2))
    with pytest.raises(MigrationRefused, match=f"holds another cluster \\({other.cluster_id}\\)"):
        await move()
    assert (await image_in(await files.open()), await image_in(await stores.open())) == (image, other)


async def test_no_file_and_an_empty_one_are_refused(files, move):
    with pytest.raises(MigrationRefused, match=r"there is no .*metadata\.db"):
        await move()
    await files.open()
    with pytest.raises(MigrationRefused, match="holds no cluster"):
        await move()


async def test_a_second_path_is_refused(image, move, zookeeper_connect):
    await move()
    with pytest.raises(MigrationRefused, match="has been migrated already"):
        await move(f"{zookeeper_connect}-second")


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize("step", [b"/ottla/chunks/", b"/ottla/snapshot"])
async def test_a_move_that_is_cut_off_leaves_the_file_in_charge_and_can_be_run_again(
    proxy, stores, files, image, move, zookeeper_connect, lost, step
):
    await stores.open()
    proxy.lose(lost, step)
    with pytest.raises(StoreUnavailable):
        await move(f"{proxy.address}/{zookeeper_connect.partition('/')[2]}")
    is_published = (lost, step) == ("reply", b"/ottla/snapshot")
    assert (await image_in(await stores.open())).revision == (image.revision if is_published else 0)
    assert await image_in(await files.open()) == image
    assert await move() == await image_in(await stores.open()) == image


@pytest.mark.parametrize("used", ["the file", "ZooKeeper"])
async def test_after_half_a_move_the_store_that_brokers_went_on_with_wins(
    stores, files, image, move, stop_before_the_rename, used
):
    await stop_before_the_rename()
    later = await image_in(await (files if used == "the file" else stores).open(), brokers.take_producer_ids)
    await move()
    assert await image_in(await stores.open()) == later != image


async def test_two_stores_that_have_both_gone_on_are_not_merged(stores, files, image, move, stop_before_the_rename):
    await stop_before_the_rename()
    for each in (files, stores):
        await image_in(await each.open(), brokers.take_producer_ids)
    with pytest.raises(MigrationRefused, match="the file does not continue from there"):
        await move()

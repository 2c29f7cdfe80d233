"""The SQLite store: the contract, and what comes of sharing one file between processes."""

import asyncio
import contextlib
import signal
import sqlite3
import sys

import pytest

from ottla.host.workers import ThreadWorkers
from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.store import Liveness, StoreUnavailable
from ottla.metadata.stores.sqlite import SqliteStore, locks, write_lock_holder
from ottla.metadata.stores.sqlite.presence import Presence
from ottla.metadata.stores.sqlite.watcher import Watcher
from tests.metadata.stores.contract import PATIENCE_S, StoreContract, Stores, commit, fill

# Another broker. It says "ready" and waits for a line; then does its part, says "done" and waits for another.
OTHER_PROCESS = """
import asyncio, sys
from ottla.host.workers import ThreadWorkers
from ottla.metadata.store import Entry, Member
from ottla.metadata.stores.sqlite import SqliteStore, locks

async def commit_many(store, name):
    won = revision = 0
    while won < 30:
        if await store.append(Entry(revision := revision + 1, f"{name} {won}".encode())):
            won += 1

async def main(path, name, part):
    locks.WAIT_S = 60
    store = SqliteStore(path, ThreadWorkers(), 30_000)
    await store.open(lambda: None)
    await store.join(Member(int(name), name, {}, None))
    input("ready\\n")
    if part == "commit":
        await commit_many(store, name)
    else:
        await (lock := locks.write_lock(path)).__aenter__()
    input("done\\n")

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "metadata.db")


@pytest.fixture
def new_store(path, monkeypatch):
    monkeypatch.setattr(locks, "WAIT_S", PATIENCE_S)  # A rival that commits without a pause keeps the lock throughout.
    with contextlib.closing(ThreadWorkers()) as workers:
        yield lambda session_timeout_ms: SqliteStore(path, workers, session_timeout_ms)


@pytest.fixture
def stores(runner, new_store):
    with Stores(runner, new_store) as stores:
        yield stores


class TestContract(StoreContract):
    pass


@contextlib.asynccontextmanager
async def other_processes(path, part, *broker_ids):
    """They open the store side by side, and then do their parts side by side."""
    pipes, processes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}, []
    try:
        for broker_id in broker_ids:
            command = [sys.executable, "-c", OTHER_PROCESS, path, str(broker_id), part]
            processes.append(await asyncio.create_subprocess_exec(*command, **pipes))
        assert [await process.stdout.readline() for process in processes] == [b"ready\n"] * len(processes)
        for process in processes:
            process.stdin.write(b"\n")
        assert [await process.stdout.readline() for process in processes] == [b"done\n"] * len(processes)
        yield processes
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def test_processes_that_race_to_create_and_to_commit_lose_nothing_even_when_killed(stores, path):
    async with other_processes(path, "commit", 1, 2, 3):
        pass
    commits = (await (await stores.open()).read_after(0)).commits
    assert [each.revision for each in commits] == list(range(1, 91))
    for name in (b"1", b"2", b"3"):
        assert [int(each.payload[2:]) for each in commits if each.payload[:1] == name] == list(range(30))


async def test_a_process_stuck_in_a_write_is_named_and_its_death_is_known_for_certain(stores, path, monkeypatch):
    store = await stores.join(1)
    async with other_processes(path, "hold the lock", 2) as (stuck,):
        stuck.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(locks, "WAIT_S", 0.05)
        with pytest.raises(StoreUnavailable, match=f"process {stuck.pid} holds its lock"):
            await store.append(commit(1))
        await store.heartbeat()
        assert (await store.read_after(0)).commits == []
        assert await store.liveness([1, 2]) == {1: Liveness.ALIVE, 2: Liveness.ALIVE}

        stuck.kill()
        await stores.told_of_liveness(store, 2, alive=False)
        assert await store.liveness([2]) == {2: Liveness.DEAD}
    assert write_lock_holder(path) is None
    assert await store.append(commit(1))


async def test_a_broker_that_comes_and_goes_between_two_looks_is_told_of(stores, path):
    await stores.open()
    told = asyncio.Event()
    with contextlib.closing(Watcher(path, asyncio.get_running_loop(), told.set)):
        for _ in ("a new broker", "one that has run before"):
            Presence(path, 2, 30_000).close()
            assert await asyncio.wait_for(told.wait(), PATIENCE_S)
            told.clear()


async def test_a_newer_format_is_refused_and_left_alone(stores, path, tmp_path):
    store = await stores.open()
    await fill(store, 1)
    await store.close()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version=2")
    before = (tmp_path / "metadata.db").read_bytes()
    with pytest.raises(UnreadableMetadata, match=r"has format 2.*Upgrade Ottla"):
        await stores.open()
    assert (tmp_path / "metadata.db").read_bytes() == before


async def test_a_file_that_is_no_database_is_reported_as_damaged(stores, tmp_path):
    (tmp_path / "metadata.db").write_bytes(b"not a database " * 100)
    with pytest.raises(UnreadableMetadata, match=r"metadata\.db is damaged.*backup"):
        await stores.open()


async def test_a_store_that_cannot_be_made_is_named(stores, tmp_path):
    (tmp_path / "metadata.db").mkdir()
    with pytest.raises(StoreUnavailable, match=r"cannot use the metadata store .*metadata\.db"):
        await stores.open()

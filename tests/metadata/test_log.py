"""Commits through a store that is shared, loses replies and trims its log."""

import asyncio
import functools
from random import Random

import pytest

from ottla.host import Clock, Host
from ottla.metadata import log as log_module
from ottla.metadata.brokers import take_producer_ids
from ottla.metadata.changes import changes_to_build, encode_changes
from ottla.metadata.log import CommitInDoubt, MetadataLog
from ottla.metadata.store import Entry, StoreUnavailable, Tail


class HastyClock(Clock):
    async def sleep(self, delay_ms):
        await asyncio.sleep(0)


class ScriptedStore:
    """Each coming append is handed to the next coroutine function in `script`, if there is one."""

    def __init__(self):
        self.snapshot, self.commits, self.script = None, [], []
        self.is_away, self.reads = False, 0

    def store(self, commit):
        last = self.commits[-1] if self.commits else self.snapshot or Entry(0, b"")
        if is_next := commit.revision == last.revision + 1:
            self.commits.append(commit)
        return is_next

    async def append(self, commit):
        return await self.script.pop(0)(commit) if self.script else self.store(commit)

    async def read_after(self, revision):
        self.reads += 1
        await asyncio.sleep(0)
        if self.is_away:
            raise StoreUnavailable("away")
        snapshot = self.snapshot if self.snapshot and self.snapshot.revision > revision else None
        return Tail(snapshot, [commit for commit in self.commits if commit.revision > revision])

    async def save_snapshot(self, snapshot):
        self.snapshot = snapshot
        self.commits = [commit for commit in self.commits if commit.revision > snapshot.revision]


@pytest.fixture
def store():
    return ScriptedStore()


def on_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


def two_logs(store):
    return [MetadataLog(Host(HastyClock(), Random(seed), None, None, None), store) for seed in (1, 2)]


async def first_id(log):
    return (await log.commit(take_producer_ids)).start


@on_a_loop
async def test_loser_of_a_conflict_decides_again_on_the_winners_image(store):
    ours, theirs = two_logs(store)
    assert sorted(await asyncio.gather(first_id(ours), first_id(theirs))) == [0, 1000]


@on_a_loop
async def test_commit_whose_reply_was_lost_counts_once(store):
    async def lose_reply(commit):
        store.store(commit)
        raise StoreUnavailable("no reply")

    ours, _ = two_logs(store)
    store.script = [lose_reply]
    assert (await first_id(ours), ours.image.revision, len(store.commits)) == (0, 1, 1)


@on_a_loop
async def test_equal_changes_by_another_broker_are_not_taken_for_our_own(store):
    async def overtake(commit):
        assert await first_id(theirs) == 0
        raise StoreUnavailable("no reply")

    ours, theirs = two_logs(store)
    store.script = [overtake]
    assert await first_id(ours) == 1000


@on_a_loop
async def test_append_that_lands_after_it_was_given_up_is_built_upon(store):
    delayed = []

    async def delay(commit):
        delayed.append(commit)
        raise StoreUnavailable("no reply")

    async def land_first(commit):
        assert store.store(delayed[0])
        return store.store(commit)

    ours, _ = two_logs(store)
    store.script = [delay, delay, delay, land_first]
    with pytest.raises(CommitInDoubt):
        await first_id(ours)
    assert ours.image.revision == 0
    assert await first_id(ours) == 1000


@on_a_loop
async def test_commit_that_was_trimmed_before_it_could_be_recognised_stays_in_doubt(store):
    async def trim(commit):
        store.store(commit)
        await theirs.catch_up()
        await store.save_snapshot(Entry(1, encode_changes(changes_to_build(theirs.image))))
        raise StoreUnavailable("no reply")

    ours, theirs = two_logs(store)
    store.script = [trim]
    with pytest.raises(CommitInDoubt):
        await first_id(ours)
    assert ours.image == theirs.image


@on_a_loop
async def test_outage_before_the_append_is_a_definite_failure_that_the_queue_shares(store):
    ours, _ = two_logs(store)
    store.is_away = True
    failures = await asyncio.gather(*(first_id(ours) for _ in range(3)), return_exceptions=True)
    assert ([type(failure) for failure in failures], store.reads) == ([StoreUnavailable] * 3, 1)
    store.is_away = False
    assert await first_id(ours) == 0


@on_a_loop
async def test_rule_that_changes_nothing_writes_nothing(store):
    ours, _ = two_logs(store)
    assert (await ours.commit(lambda draft: "result"), store.commits) == ("result", [])


@on_a_loop
async def test_broker_that_is_behind_the_trimmed_log_starts_from_the_snapshot(store, monkeypatch):
    monkeypatch.setattr(log_module, "SNAPSHOT_EVERY_COMMITS", 3)
    ours, theirs = two_logs(store)
    await first_id(theirs)
    for _ in range(3):
        await first_id(ours)
    assert (store.snapshot.revision, len(store.commits)) == (3, 1)
    await theirs.catch_up()
    assert theirs.image == ours.image


@on_a_loop
async def test_store_that_went_back_in_time_fails_the_commit(store):
    ours, _ = two_logs(store)
    await first_id(ours)
    store.commits.clear()
    with pytest.raises(StoreUnavailable, match="restored from a backup"):
        await first_id(ours)

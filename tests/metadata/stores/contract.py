"""What every metadata store must do. To hold a store to it:

    class TestMyStore(StoreContract):
        @pytest.fixture
        def new_store(self):
            shared = MyData()
            return lambda session_timeout_ms: MyStore(shared, session_timeout_ms)

Each call of `new_store` gives one more broker's unopened handle on the same, at first empty, store. Time is the
loop's, so a class that overrides the `runner` fixture with a virtual-time loop runs at once.
"""

import asyncio
import contextlib
from random import Random

import pytest

from ottla.metadata.image import Endpoint
from ottla.metadata.store import BrokerIdInUse, Entry, Liveness, Member, StoreUnavailable, Tail

LONG_SESSION_MS = 30_000  # It does not end during a test.
SHORT_SESSION_MS = 1000
PATIENCE_S = 60  # It only ends a hang.


def member(broker_id, folder_id=None):
    return Member(broker_id, folder_id or f"folder-{broker_id}", {"PLAINTEXT": Endpoint("host", 9092)}, None)


def commit(revision, author="anyone"):
    return Entry(revision, f"{revision} by {author}".encode())


def large(revision, size_bytes=2_500_000):
    return Entry(revision, Random(revision).randbytes(size_bytes))


async def fill(store, last):
    for revision in range(1, last + 1):
        assert await store.append(commit(revision))


async def eventually(attempt):
    """The first true answer of a coroutine function, which may find the store away until then."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            with contextlib.suppress(StoreUnavailable):
                if answer := await attempt():
                    return answer
            await asyncio.sleep(0.01)


async def is_alive(observer, broker_id):
    return (await observer.liveness([broker_id]))[broker_id] is Liveness.ALIVE


async def beats(store):
    await store.heartbeat()
    return True


class Stores:
    """Opens handles on one store, and closes them all at the end of a `with` block."""

    def __init__(self, runner, new_store):
        self._runner, self.new = runner, new_store
        self._changes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for store in self._changes:
            self._runner.run(store.close())

    async def open(self, session_timeout_ms=LONG_SESSION_MS, **options):
        store = self.new(session_timeout_ms, **options)
        self._changes[store] = asyncio.Event()
        await store.open(self._changes[store].set)
        return store

    async def join(self, broker_id, session_timeout_ms=LONG_SESSION_MS, folder_id=None, **options):
        store = await self.open(session_timeout_ms, **options)
        await store.join(member(broker_id, folder_id))
        return store

    async def told(self, store, look):
        """Waits until `look` finds what it wants. Like a broker, it looks again only when the store tells of news."""
        async with asyncio.timeout(PATIENCE_S):
            while True:
                self._changes[store].clear()
                if await look():
                    return
                await self._changes[store].wait()

    async def told_of_revision(self, store, revision):
        async def has_it():
            return (await store.read_after(revision - 1)).commits

        await self.told(store, has_it)

    async def told_of_liveness(self, store, broker_id, *, alive):
        async def is_so():
            return await is_alive(store, broker_id) == alive

        await self.told(store, is_so)


class StoreContract:
    @pytest.fixture
    def stores(self, runner, new_store):
        with Stores(runner, new_store) as stores:
            yield stores

    async def test_a_new_store_is_empty(self, stores):
        assert await (await stores.open()).read_after(0) == Tail(None, [])

    async def test_commits_are_read_in_order_from_any_revision_by_anyone(self, stores):
        writer, reader = await stores.open(), await stores.open()
        await fill(writer, 40)
        for revision in (0, 1, 17, 39, 40):
            expected = Tail(None, [commit(number) for number in range(revision + 1, 41)])
            assert await reader.read_after(revision) == await writer.read_after(revision) == expected

    async def test_only_the_next_revision_is_taken(self, stores):
        store = await stores.open()
        assert not await store.append(commit(2))
        await fill(store, 2)
        assert [await store.append(commit(revision, "late")) for revision in (1, 2, 4)] == [False] * 3
        assert not await store.append(commit(2)), "the same commit, sent again"
        assert await store.read_after(0) == Tail(None, [commit(1), commit(2)])

    async def test_of_rivals_for_a_revision_exactly_one_wins(self, stores):
        rivals, winners = [await stores.open() for _ in range(3)], []
        for revision in range(1, 11):
            offers = [commit(revision, author) for author in range(len(rivals))]
            outcomes = await asyncio.gather(*(one.append(offer) for one, offer in zip(rivals, offers, strict=True)))
            assert sorted(outcomes) == [False, False, True]
            winners.append(offers[outcomes.index(True)])
        assert [await rival.read_after(0) for rival in rivals] == [Tail(None, winners)] * 3

    @pytest.mark.parametrize("payload", [b"", b"\n", b'{"revision":9}\n\n\0\xff'])
    async def test_a_payload_is_opaque(self, stores, payload):
        store = await stores.open()
        assert await store.append(Entry(1, payload))
        assert await store.read_after(0) == Tail(None, [Entry(1, payload)])

    async def test_commits_and_snapshots_may_be_of_any_size(self, stores):
        writer, reader = await stores.open(), await stores.open()
        assert await writer.append(large(1))
        assert not await reader.append(large(1, 1_500_000))
        assert await reader.read_after(0) == Tail(None, [large(1)])
        await writer.save_snapshot(large(1, 3_000_000))
        assert await writer.append(large(2))
        assert await reader.read_after(0) == Tail(large(1, 3_000_000), [large(2)])

    async def test_a_snapshot_stands_in_for_the_commits_behind_it_and_only_for_those(self, stores):
        writer, reader = await stores.open(), await stores.open()
        await fill(writer, 5)
        await writer.save_snapshot(snapshot := Entry(3, b"snapshot"))
        assert await reader.read_after(0) == await reader.read_after(2) == Tail(snapshot, [commit(4), commit(5)])
        assert await reader.read_after(3) == Tail(None, [commit(4), commit(5)])

    async def test_a_trimmed_revision_cannot_be_taken_again(self, stores):
        store = await stores.open()
        await fill(store, 3)
        await store.save_snapshot(snapshot := Entry(3, b"snapshot"))
        assert [await store.append(commit(revision)) for revision in (1, 3, 5, 4)] == [False, False, False, True]
        assert await store.read_after(0) == Tail(snapshot, [commit(4)])

    async def test_a_late_snapshot_does_not_replace_a_newer_one(self, stores):
        store = await stores.open()
        await fill(store, 4)
        await store.save_snapshot(newer := Entry(3, b"newer"))
        await store.save_snapshot(Entry(2, b"older"))
        assert await store.read_after(0) == Tail(newer, [commit(4)])

    async def test_a_reader_finds_no_gap_while_others_commit_and_trim(self, stores):
        last, reader = 30, await stores.open()

        async def write(store):
            for revision in range(1, last + 1):
                if await store.append(commit(revision)) and revision % 3 == 0:
                    await store.save_snapshot(Entry(revision, b"snapshot %d" % revision))

        async def read():
            end = 0
            while end < last:
                snapshot, commits = await reader.read_after(0)
                start = snapshot.revision if snapshot else 0
                assert snapshot in (None, Entry(start, b"snapshot %d" % start))
                assert commits == [commit(start + 1 + step) for step in range(len(commits))]
                assert start + len(commits) >= end
                end = start + len(commits)
                await asyncio.sleep(0.001)

        await asyncio.gather(write(await stores.open()), write(await stores.open()), read())

    async def test_everything_outlives_every_session(self, stores):
        store = await stores.join(1)
        await fill(store, 3)
        await store.save_snapshot(snapshot := Entry(2, b"snapshot"))
        await store.close()
        assert await (await stores.open()).read_after(0) == Tail(snapshot, [commit(3)])

    async def test_each_commit_of_another_is_told_of(self, stores):
        writer, reader = await stores.open(), await stores.open()
        for revision in range(1, 4):
            await asyncio.gather(stores.told_of_revision(reader, revision), _soon(writer.append(commit(revision))))

    async def test_a_broker_is_alive_from_its_joining_to_its_closing_and_both_are_told_of(self, stores):
        observer, broker = await stores.join(1), await stores.open()
        assert not await is_alive(observer, 2)
        await asyncio.gather(stores.told_of_liveness(observer, 2, alive=True), _soon(broker.join(member(2))))
        await asyncio.gather(stores.told_of_liveness(observer, 2, alive=False), _soon(broker.close()))
        await stores.join(2, folder_id="another")
        assert await observer.liveness([1, 2]) == {1: Liveness.ALIVE, 2: Liveness.ALIVE}

    async def test_a_broker_falls_silent_a_whole_session_after_its_last_heartbeat_and_can_come_back(self, stores):
        """Its process runs and its connection stands, as when its loop is stuck. The observer's timeout is longer."""
        observer, broker = await stores.join(1, 10**6), await stores.join(2, SHORT_SESSION_MS)
        clock = asyncio.get_running_loop().time

        async def beat():
            sent_s = clock()
            await broker.heartbeat()
            return [sent_s]

        for _ in range(2):
            (last_beat_s,) = await eventually(beat)
            await stores.told_of_liveness(observer, 2, alive=False)
            assert broker.session_timeout_ms / 1000 <= clock() - last_beat_s + 0.002 < LONG_SESSION_MS / 2000
            assert await observer.liveness([2]) == {2: Liveness.SILENT}

    async def test_a_live_brokers_id_is_refused_to_another_folder(self, stores):
        holder = await stores.join(1)
        with pytest.raises(BrokerIdInUse, match=r"broker 1 is already running.*broker\.id"):
            await stores.join(1, SHORT_SESSION_MS, "another")
        await holder.heartbeat()
        assert await is_alive(holder, 1)

    async def test_closing_is_safe_at_any_point_and_ends_the_service(self, stores):
        await stores.new(LONG_SESSION_MS).close()
        store = await stores.join(1)
        await store.close()
        await store.close()
        for call in (lambda: store.read_after(0), lambda: store.append(commit(1)), store.heartbeat):
            with pytest.raises(StoreUnavailable):
                await call()


async def _soon(work):
    """Once whoever waits for it has had time to look, and to find nothing."""
    await asyncio.sleep(0.05)
    await work

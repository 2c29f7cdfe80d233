"""The ordered log of commits, its snapshot, and the trimming behind that.

The head's one child is named for the last revision. A commit replaces `R - 1` by `R` and creates the entry in one
multi, so it needs nothing read beforehand, and sending it again can only fail.
"""

from collections.abc import Sequence

from ottla.metadata.store import Entry, Tail
from ottla.metadata.stores.zookeeper import entries
from ottla.metadata.stores.zookeeper.layout import CHUNKS, HEAD, LOG, MIGRATED, SNAPSHOT
from ottla.metadata.stores.zookeeper.operations import Create, Delete, Node, Operation, Set
from ottla.metadata.stores.zookeeper.session import Session, together

_READ_TOGETHER = 16
_DELETE_TOGETHER = 200
_TRIES = 10  # Each but the last was overtaken by a newer snapshot.


async def read_after(session: Session, revision: int) -> Tail:
    await session.sync()
    head = await _head(session)
    if head < revision:
        raise session.unavailable(f"it ends at revision {head}, but once held {revision}. Restore its newest data")
    snapshot = None
    for _ in range(_TRIES):
        commits = await _read_commits(session, revision, head)
        if commits is not None:
            return Tail(snapshot, commits)
        snapshot = await _read_snapshot(session)
        if snapshot.revision <= revision:
            raise entries.damaged(f"a commit after revision {revision} is missing")
        revision = snapshot.revision
    raise session.unavailable("the log is trimmed faster than it can be read")


async def append(session: Session, commit: Entry) -> bool:
    path, data = f"{LOG}/{commit.revision}", await entries.prepare(session, commit)
    if await session.apply([*_move_head(commit.revision - 1, commit.revision), Create(path, data)]):
        return True
    if chunks := entries.header_of(data).chunk_paths:
        winner = await session.get(path)
        if winner is not None and winner.data != data:  # Otherwise it is this commit, whose first reply was lost.
            await _delete(session, chunks)
    return False


async def save_snapshot(session: Session, snapshot: Entry) -> None:
    data = None
    for _ in range(_TRIES):
        node = await _snapshot_node(session)
        if (published := entries.header_of(node.data)).revision >= snapshot.revision:
            return await _trim(session, published)
        data = data or await entries.prepare(session, snapshot)
        await session.apply([Set(SNAPSHOT, data, node.version)])
    raise session.unavailable("other snapshots keep overtaking this one")


async def adopt(session: Session, snapshot: Entry, head: int) -> bool:
    """Starts the log from another store's snapshot, in one step, if it still ends at `head`."""
    data = await entries.prepare(session, snapshot)
    marker = Set(MIGRATED, b"%d" % snapshot.revision)
    if not await session.apply([*_move_head(head, snapshot.revision), Set(SNAPSHOT, data), marker]):
        return False
    await _trim(session, entries.header_of(data))
    return True


async def adopted_revision(session: Session) -> int:
    marker = await session.get(MIGRATED)
    return int(marker.data) if marker is not None and marker.data.isdigit() else 0


def _move_head(old: int, new: int) -> list[Operation]:
    return [Delete(f"{HEAD}/{old}"), Create(f"{HEAD}/{new}")]


async def _head(session: Session) -> int:
    names = await session.children(HEAD)
    if not names:
        raise session.unavailable(f"the node {HEAD} is gone. Restore ZooKeeper's data")
    if len(names) > 1 or not names[0].isdecimal():
        raise entries.damaged(f"{HEAD} holds {', '.join(names)}")
    return int(names[0])


async def _read_commits(session: Session, after: int, head: int) -> list[Entry] | None:
    """None if one has been trimmed."""
    commits = []
    for first in range(after + 1, head + 1, _READ_TOGETHER):
        revisions = range(first, min(first + _READ_TOGETHER, head + 1))
        for node in await together(session.get(f"{LOG}/{revision}") for revision in revisions):
            if node is None or (commit := await entries.load(session, node.data)) is None:
                return None
            commits.append(commit)
    return commits


async def _snapshot_node(session: Session) -> Node:
    if (node := await session.get(SNAPSHOT)) is None:
        raise session.unavailable(f"the node {SNAPSHOT} is gone. Restore ZooKeeper's data")
    return node


async def _read_snapshot(session: Session) -> Entry:
    incomplete = None
    for _ in range(_TRIES):
        if (node := await _snapshot_node(session)) == incomplete:
            raise entries.damaged("a chunk of the snapshot is missing")
        if (snapshot := await entries.load(session, node.data)) is not None:
            return snapshot
        incomplete = node
    raise session.unavailable("snapshots are replaced faster than they can be read")


async def _trim(session: Session, snapshot: entries.Header) -> None:
    """Nothing up to a published snapshot's revision can be published any more, so no writer needs those chunks."""
    kept = set(snapshot.chunk_paths)
    for parent in (LOG, CHUNKS):
        revisions = {f"{parent}/{name}": name.partition(".")[0] for name in await session.children(parent) or ()}
        old = [path for path, number in revisions.items() if number.isdecimal() and int(number) <= snapshot.revision]
        await _delete(session, [path for path in old if path not in kept])


async def _delete(session: Session, paths: Sequence[str]) -> None:
    for start in range(0, len(paths), _DELETE_TOGETHER):
        batch = [Delete(path) for path in paths[start : start + _DELETE_TOGETHER]]
        if not await session.apply(batch):  # Another broker is trimming too, but perhaps not as far.
            for deletion in batch:
                await session.apply([deletion])

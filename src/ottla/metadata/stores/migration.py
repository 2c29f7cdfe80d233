"""Moves a stopped cluster's metadata from SQLite to ZooKeeper.

Two steps change anything, and each is atomic: the copy is published by one multi, and the file is renamed. A run that
finds the first done, or both, carries on from there.
"""

import os
import sqlite3
from contextlib import closing

from ottla.errors import OttlaError
from ottla.metadata.changes import Draft, changes_to_build, decode_changes, encode_changes
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import Entry, Tail
from ottla.metadata.stores.sqlite.database import Database
from ottla.metadata.stores.sqlite.locks import lock_folder, write_lock
from ottla.metadata.stores.sqlite.presence import running_brokers
from ottla.metadata.stores.sqlite.retirement import RETIRED_SUFFIX
from ottla.metadata.stores.zookeeper import commits, layout
from ottla.metadata.stores.zookeeper.connect import Connect
from ottla.metadata.stores.zookeeper.protection import UNPROTECTED, Protection
from ottla.metadata.stores.zookeeper.registration import registered_ids
from ottla.metadata.stores.zookeeper.session import Session

_SESSION_TIMEOUT_MS = 18_000


class MigrationRefused(OttlaError):
    """The SQLite file is as it was, and still the cluster's store."""


async def migrate(
    path: str, connect: Connect, connection_timeout_ms: int, protection: Protection = UNPROTECTED
) -> ClusterImage:
    """Returns what was moved. It blocks on the file, so it needs a loop of its own."""
    retired = path + RETIRED_SUFFIX
    if not os.path.exists(path) and not os.path.exists(retired):
        raise MigrationRefused(f"there is no {path}. Pass the folder that holds that file as --data-dir.")
    if os.path.exists(path) and os.path.exists(retired):
        raise MigrationRefused(f"{retired} is in the way, from an earlier migration. Move it elsewhere.")
    session = Session(connect, _SESSION_TIMEOUT_MS, protection)
    try:
        os.makedirs(lock_folder(path), exist_ok=True)
        async with write_lock(path):  # While it is held, no broker can join or commit.
            _refuse_if_running(set(running_brokers(path)), path)
            is_retired = not os.path.exists(path)
            image = _read(retired if is_retired else path)
            await session.open(connection_timeout_ms)
            await layout.claim(session)
            if is_retired:
                if (await _read_back(session)).cluster_id != image.cluster_id:
                    raise MigrationRefused(
                        f"{path} has been migrated already, but not to {connect}. If no broker has run since, rename "
                        f"{retired} back to migrate it again."
                    )
            else:
                await _copy(session, image)
                _retire(path, retired)
            return image
    except (OSError, sqlite3.Error) as error:
        raise OttlaError(f"cannot migrate {path}: {error}. Put that right, then run the command again.") from error
    finally:
        await session.close()


async def _copy(session: Session, image: ClusterImage) -> None:
    target = await _read_back(session)
    if target.revision and target.cluster_id != image.cluster_id:
        raise MigrationRefused(
            f"ZooKeeper at {session.connect} holds another cluster ({target.cluster_id}). Choose another path."
        )
    _refuse_if_running(await registered_ids(session), f"ZooKeeper at {session.connect}")
    copied = await commits.adopted_revision(session)
    if copied == image.revision < target.revision:
        return  # An earlier run made this copy, and brokers have used it since.
    if target.revision != copied or copied > image.revision:
        raise MigrationRefused(
            f"cluster {image.cluster_id} is at revision {target.revision} in ZooKeeper at {session.connect} and at "
            f"{image.revision} in the file, and the file does not continue from there. Keep the one that the brokers "
            "used last: for the file, migrate to another path."
        )
    if copied < image.revision:
        await commits.adopt(session, Entry(image.revision, encode_changes(changes_to_build(image))), copied)
    if await _read_back(session) != image:
        raise MigrationRefused(
            f"what ZooKeeper at {session.connect} holds is not what the file does; is a broker using that path? "
            "Migrate to another."
        )


def _refuse_if_running(broker_ids: set[int], where: str) -> None:
    if broker_ids:
        names = ", ".join(map(str, sorted(broker_ids)))
        raise MigrationRefused(f"brokers are running on {where} (ids: {names}). Stop them, then migrate.")


def _read(path: str) -> ClusterImage:
    with closing(Database(path)) as database:
        image = _image_of(database.read_after(0)) if database.prepare() else ClusterImage()
    if not image.cluster_id:
        raise MigrationRefused(f"{path} holds no cluster, so there is nothing to migrate.")
    return image


async def _read_back(session: Session) -> ClusterImage:
    return _image_of(await commits.read_after(session, 0))


def _image_of(tail: Tail) -> ClusterImage:
    entries = [tail.snapshot, *tail.commits] if tail.snapshot else tail.commits
    draft = Draft(ClusterImage(entries[-1].revision - 1 if entries else -1))
    for entry in entries:
        for change in decode_changes(entry.payload):
            draft.add(change)
    return draft.image


def _retire(path: str, retired: str) -> None:
    with closing(Database(path)) as database:
        database.prepare()
        if not database.empty_wal():  # The WAL does not follow the file to its new name.
            raise MigrationRefused(f"another program is reading {path}. Close it, then run the command again.")
    os.rename(path, retired)
    folder = os.open(os.path.dirname(os.path.abspath(path)), os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)

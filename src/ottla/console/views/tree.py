"""The metadata tree: ZooKeeper's own nodes, or those that it would have for a cluster on SQLite.

The store knows no ACLs and holds credentials. So only nodes that are known to be harmless are shown, and of the topics
only what the console's user may ask the brokers for.
"""

import contextlib
import os.path
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ottla.console.config import StoreConfig
from ottla.console.failures import Refusal
from ottla.console.payloads import Payload, payload
from ottla.console.views.shapes import Listing, Paged, listing
from ottla.console.watch import Watch
from ottla.host import system_host
from ottla.metadata.image import ClusterImage
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.stores.zookeeper import classic
from ottla.metadata.stores.zookeeper.layout import (
    BROKER_IDS,
    CLUSTER_ID,
    CONTROLLER,
    CONTROLLER_EPOCH,
    TOPIC_CONFIGS,
    TOPICS,
)

_HARMLESS = re.compile(
    r"/|/config|/ottla(/migrated|/log|/chunks|/heartbeats|/head(/.*)?)?"
    r"|/(brokers|cluster|config/topics|controller|controller_epoch|feature|latest_producer_id_block)(/.*)?"
)
_TIMEOUT_MS = 5000
_SHOWN_BYTES = 256 << 10


class TreeQuery(Paged, frozen=True):
    path: str = "/"


class TreeNode(msgspec.Struct, frozen=True):
    store: str | None  # "ZooKeeper" or "SQLite". None if the console has not been told where it is.
    path: str
    data: Payload | None = None
    is_withheld: bool = False
    is_ephemeral: bool = False
    children: Listing[str] = Listing((), 0, 1, 1)


class _Found(NamedTuple):
    data: bytes
    children: list[str]
    is_ephemeral: bool = False


async def node(watch: Watch, query: TreeQuery) -> TreeNode:
    names, store = [name for name in query.path.split("/") if name], watch.cluster.store
    path = "/" + "/".join(names)
    if store is None:
        return TreeNode(None, path)
    kind, visible = "ZooKeeper" if store.zookeeper_connect else "SQLite", (await watch.look()).topics
    missing = Refusal(f"There is no node {path}. It may just have been deleted.", "not-found")
    if {".", ".."} & set(names) or not path.isprintable() or not path.isascii():
        raise missing
    if not _HARMLESS.fullmatch(path):
        return TreeNode(kind, path, is_withheld=True)
    if path.startswith((f"{TOPICS}/", f"{TOPIC_CONFIGS}/")) and names[2] not in visible:
        raise missing
    if path.startswith(f"{TOPIC_CONFIGS}/"):
        await watch.admin.describe_configs([names[2]])  # Raises if that is denied.
    try:
        found = await (_from_zookeeper if store.zookeeper_connect else _from_sqlite)(store, path)
    except StoreUnavailable as error:
        raise Refusal(str(error), "unavailable") from None
    if found is None:
        raise missing
    children = [name for name in found.children if path not in (TOPICS, TOPIC_CONFIGS) or name in visible]
    children.sort(key=lambda name: name.zfill(20) if name.isdecimal() else name)
    data = payload(found.data or None, _SHOWN_BYTES)
    return TreeNode(kind, path, data, False, found.is_ephemeral, listing(children, query))


async def _from_zookeeper(store: StoreConfig, path: str) -> _Found | None:
    from ottla.metadata.stores.zookeeper.connect import parse_connect
    from ottla.metadata.stores.zookeeper.protection import UNPROTECTED
    from ottla.metadata.stores.zookeeper.session import Session

    protection = UNPROTECTED
    if store.settings_file:
        from ottla.broker.choose_store import zookeeper_protection
        from ottla.broker.settings import load_settings

        protection = zookeeper_protection(load_settings(Path(store.settings_file))[0])
    connect = parse_connect(store.zookeeper_connect or "")
    session, relative = Session(connect, _TIMEOUT_MS, protection), "" if path == "/" and connect.chroot else path
    try:
        await session.open(_TIMEOUT_MS)
        found, children = await session.get(relative), await session.children(relative)
        return found and _Found(found.data, children or [], bool(found.owner))
    finally:
        await session.close()


async def _from_sqlite(store: StoreConfig, path: str) -> _Found | None:
    from ottla.metadata.log import MetadataLog
    from ottla.metadata.stores.sqlite import SqliteStore

    file = store.sqlite_path or ""
    if not os.path.isfile(file):  # Opening it would make one.
        raise Refusal(f"There is no metadata store at {file}. Check the path that the console was given.", "not-found")
    host = system_host()
    with contextlib.closing(host.workers):
        database = SqliteStore(file, host.workers, session_timeout_ms=0)
        try:
            await database.open(lambda: None)
            await (log := MetadataLog(host, database)).catch_up()
        finally:
            await database.close()
    nodes, prefix = dict(_nodes(log.image, path)), path.removesuffix("/") + "/"
    children = {other[len(prefix) :].partition("/")[0] for other in nodes if other.startswith(prefix)}
    return _Found(nodes.get(path, b""), list(children)) if children or path in nodes else None


def _nodes(image: ClusterImage, near: str) -> Iterator[tuple[str, bytes]]:
    """Of the topics, only one that the path names is spelled out."""
    encode = msgspec.json.encode
    yield CLUSTER_ID, classic.cluster_id(image.cluster_id)
    yield CONTROLLER, encode({"brokerid": image.controller_id})
    yield CONTROLLER_EPOCH, encode(image.controller_epoch)
    yield from ((path, b"") for path in (BROKER_IDS, TOPICS, TOPIC_CONFIGS))
    yield from ((f"{BROKER_IDS}/{broker.broker_id}", encode(broker)) for broker in image.active_brokers)
    for name, topic in image.topics.items():
        if [name] == near.split("/")[3:4]:
            yield from classic.topic_nodes(topic, image.controller_epoch)
        else:
            yield from ((f"{parent}/{name}", b"") for parent in (TOPICS, TOPIC_CONFIGS))

"""Where the nodes are, and the check that a path is Ottla's to use."""

import msgspec

from ottla.errors import OttlaError
from ottla.metadata.changes import UnreadableMetadata
from ottla.metadata.stores.zookeeper.operations import Create
from ottla.metadata.stores.zookeeper.session import Session, together

VERSION = 1

ROOT = "/ottla"  # Holds the layout's version.
HEAD = "/ottla/head"  # Has one child, named for the last revision.
LOG = "/ottla/log"  # Has a child for each commit since the snapshot.
SNAPSHOT = "/ottla/snapshot"
CHUNKS = "/ottla/chunks"
HEARTBEATS = "/ottla/heartbeats"  # Has a child for each broker that has ever joined.
MIGRATED = "/ottla/migrated"  # The revision at which the metadata came from SQLite, if it did.

# Kafka's classic nodes.
BROKER_IDS = "/brokers/ids"
CONTROLLER = "/controller"
CONTROLLER_EPOCH = "/controller_epoch"
CLUSTER_ID = "/cluster/id"
TOPICS = "/brokers/topics"
TOPIC_CONFIGS = "/config/topics"


class ForeignPath(OttlaError):
    """The path in ZooKeeper is in use by something else."""


class _Layout(msgspec.Struct):
    layout: int


async def claim(session: Session) -> None:
    """Creates our nodes where there are none. A path that is refused is left untouched."""
    await session.sync()
    # Ottla writes these only after ROOT, so they are read before it: another broker may be starting.
    classic = await together(map(session.get, ("/brokers", CONTROLLER, CONTROLLER_EPOCH, CLUSTER_ID, TOPIC_CONFIGS)))
    root = await session.get(ROOT)
    if root is None:
        if any(classic):
            raise ForeignPath(
                f"ZooKeeper at {session.connect} holds an Apache Kafka cluster, and Ottla leaves it untouched. Give "
                f"Ottla a path of its own, as in zookeeper.connect={','.join(session.connect.servers)}/ottla-cluster."
            )
        await session.create_chroot()
        empty = map(Create, (HEAD, f"{HEAD}/0", LOG, SNAPSHOT, CHUNKS, HEARTBEATS, MIGRATED, "/brokers", BROKER_IDS))
        await session.apply([Create(ROOT, msgspec.json.encode(_Layout(VERSION))), *empty])
        if (root := await session.get(ROOT)) is None:
            raise session.unavailable("something else is writing to that path")
    try:
        found = msgspec.json.decode(root.data, type=_Layout).layout
    except msgspec.DecodeError:
        raise ForeignPath(
            f"ZooKeeper at {session.connect} has a node {ROOT} that is not Ottla's metadata (another cluster's chroot, "
            "perhaps). End zookeeper.connect with another path."
        ) from None
    if found > VERSION:
        raise UnreadableMetadata(
            f"ZooKeeper at {session.connect} has layout {found}, and this Ottla reads up to {VERSION}. Upgrade Ottla."
        )
    # A broker that lacks the setting must not put open commits, with hashes of passwords, among closed ones.
    if session.protection.closes_nodes or (session.protection.digest and await session.is_closed(ROOT)):
        session.close_new_nodes()
        await _close_nodes(session)


async def _close_nodes(session: Session) -> None:
    """Those from before zookeeper.set.acl, and those that other brokers have made since, before their own restart.

    ROOT is closed last, so it shows that the view has been, which is too large to walk at every start.
    """
    level = [HEAD, LOG, SNAPSHOT, CHUNKS, HEARTBEATS, MIGRATED, BROKER_IDS]
    if is_new := not await session.is_closed(ROOT):
        level += ["/brokers", "/cluster", "/config", CONTROLLER, CONTROLLER_EPOCH]
    while level:
        await together(map(session.close_node, level))
        children = await together(map(session.children, level))
        level = [f"{path}/{name}" for path, names in zip(level, children, strict=True) for name in names or ()]
    if is_new:
        if session.connect.chroot:  # Whoever may change a node may delete its children.
            await session.close_node("")
        await session.close_node(ROOT)

"""A broker's ephemeral node under /brokers/ids, which makes its id its own for as long as its session lasts."""

import asyncio
import time

from ottla.metadata.store import BrokerIdInUse, Member
from ottla.metadata.stores.zookeeper import classic
from ottla.metadata.stores.zookeeper.layout import BROKER_IDS
from ottla.metadata.stores.zookeeper.operations import Create, Delete
from ottla.metadata.stores.zookeeper.session import Session

_POLL_S = 0.05


async def join(session: Session, member: Member) -> None:
    # ZooKeeper ends a session on the first tick after its timeout, and a timeout is at least two ticks.
    deadline = time.monotonic() + 1.5 * session.granted_ms / 1000
    creation = _creation(member)
    await session.sync()
    while True:
        node = await session.get(creation.path)
        if node is None:
            is_ours = await _create(session, creation)
        elif classic.folder_id_of(node.data) == member.folder_id:
            is_ours = await session.apply([Delete(creation.path, node.version), creation])
        else:
            is_ours = False
        if is_ours:
            return
        if time.monotonic() > deadline:
            if node is None:
                raise session.unavailable(f"the node {creation.path} cannot be created")
            raise BrokerIdInUse(
                f"broker {member.broker_id} is already running with another data folder, in the cluster at "
                f"{session.connect}. Stop it, or choose another broker.id."
            )
        await asyncio.sleep(_POLL_S)


async def renew(session: Session, member: Member) -> None:
    """Makes the node again if its session has ended. Only a write that follows proves that the session is alive."""
    creation = _creation(member)
    node = await session.get(creation.path, is_urgent=True)
    if node is None:
        if await _create(session, creation):
            return
        node = await session.get(creation.path, is_urgent=True)  # An earlier try may have landed after all.
    if node is None or node.owner != session.session_id:
        raise session.unavailable(f"{creation.path} is not this broker's; another may have started with its id")


async def registered_ids(session: Session) -> set[int]:
    await session.sync()
    return {int(name) for name in await session.children(BROKER_IDS) or () if name.isdecimal()}


def _creation(member: Member) -> Create:
    return Create(f"{BROKER_IDS}/{member.broker_id}", classic.broker(member, time.time()), is_ephemeral=True)


async def _create(session: Session, creation: Create) -> bool:
    if await session.apply([creation], is_urgent=True):
        return True
    for parent in ("/brokers", BROKER_IDS):  # Somebody may have deleted them by hand.
        await session.apply([Create(parent)], is_urgent=True)
    return await session.apply([creation], is_urgent=True)

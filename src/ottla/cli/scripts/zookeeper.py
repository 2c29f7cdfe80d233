"""Finds brokers by their nodes under /brokers/ids, which Ottla writes as Apache Kafka did before 4.0."""

import asyncio

import msgspec

from ottla.errors import OttlaError
from ottla.metadata.store import StoreUnavailable
from ottla.metadata.stores.zookeeper.connect import Connect, parse_connect
from ottla.metadata.stores.zookeeper.layout import BROKER_IDS
from ottla.metadata.stores.zookeeper.registration import registered_ids
from ottla.metadata.stores.zookeeper.session import Session, together
from ottla.protocol.ids import format_address

_TIMEOUT_MS = 6000
_INSTEAD = "or name a broker with --bootstrap-server."


class _Registration(msgspec.Struct):
    """Version 1 has only a host and a port, 2 adds endpoints, and 4 lets a listener have any name."""

    host: str | None = None
    port: int = -1
    endpoints: list[str] = []
    listener_security_protocol_map: dict[str, str] = {}

    def addresses(self) -> list[tuple[str, str]]:
        """Each with its security protocol."""
        if not self.endpoints and self.host:
            return [("PLAINTEXT", format_address(self.host, self.port))]
        listeners = (endpoint.partition("://") for endpoint in self.endpoints)
        return [(self.listener_security_protocol_map.get(name, name), address) for name, _, address in listeners]


def find_brokers(connect_text: str, security_protocol: str, timeout_ms: int | None = None) -> str:
    """The addresses, with commas, of every listener that has this protocol."""
    connect, wanted = parse_connect(connect_text), security_protocol.upper()
    listeners = [one for node in asyncio.run(_read(connect, timeout_ms or _TIMEOUT_MS)) for one in node.addresses()]
    if not listeners:
        raise OttlaError(
            f"no broker is registered in ZooKeeper at {connect}. Start one, end --zookeeper with the path that is in "
            f"the brokers' zookeeper.connect, {_INSTEAD}"
        )
    if not (addresses := [address for protocol, address in listeners if protocol == wanted]):
        offered = ", ".join(sorted({protocol for protocol, _ in listeners}))
        raise OttlaError(
            f"the brokers in ZooKeeper at {connect} listen for {offered}, and not for {wanted}. "
            "Set security.protocol in a file, and pass it with --command-config."
        )
    return ",".join(addresses)


async def _read(connect: Connect, timeout_ms: int) -> list[_Registration]:
    session = Session(connect, _TIMEOUT_MS)
    try:
        try:
            await session.open(timeout_ms)
        except StoreUnavailable:
            raise OttlaError(
                f"cannot reach ZooKeeper at {connect}: no answer in {timeout_ms / 1000:g} s. "
                f"Check that it runs and that the brokers use it, {_INSTEAD}"
            ) from None
        paths = [f"{BROKER_IDS}/{broker_id}" for broker_id in sorted(await registered_ids(session))]
        nodes = await together(map(session.get, paths))
        return [msgspec.json.decode(node.data, type=_Registration) for node in nodes if node]
    except StoreUnavailable as error:
        raise OttlaError(f"{error} Mend that, {_INSTEAD}") from None
    except msgspec.DecodeError:
        raise OttlaError(
            f"ZooKeeper at {connect} has a node under {BROKER_IDS} that no broker wrote. Check the path, {_INSTEAD}"
        ) from None
    finally:
        await session.close()

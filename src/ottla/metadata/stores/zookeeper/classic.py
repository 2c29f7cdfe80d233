"""The JSON of Kafka's classic nodes, and which of them change when a topic does."""

from collections.abc import Iterator, Mapping

import msgspec

from ottla.metadata.image import PartitionState, TopicImage
from ottla.metadata.store import Member
from ottla.metadata.stores.zookeeper.layout import TOPIC_CONFIGS, TOPICS
from ottla.metadata.stores.zookeeper.operations import MAX_DATA_BYTES, Create, Delete, Operation, Set
from ottla.protocol.ids import format_address, format_id

_SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


class _Registered(msgspec.Struct):
    ottla_folder_id: str


def broker(member: Member, now_s: float) -> bytes:
    protocols = {name: name if name in _SECURITY_PROTOCOLS else "PLAINTEXT" for name in member.endpoints}
    protocols.update(member.protocols)
    plain = next((member.endpoints[name] for name in protocols if protocols[name] == "PLAINTEXT"), None)
    return _json(
        version=5,
        host=plain.host if plain else None,
        port=plain.port if plain else -1,
        endpoints=[
            f"{name}://{format_address(endpoint.host, endpoint.port)}" for name, endpoint in member.endpoints.items()
        ],
        listener_security_protocol_map=protocols,
        **({} if member.rack is None else {"rack": member.rack}),
        jmx_port=-1,
        features={},
        timestamp=str(int(now_s * 1000)),
        ottla_folder_id=member.folder_id,
    )


def folder_id_of(broker_data: bytes) -> str | None:
    try:
        return msgspec.json.decode(broker_data, type=_Registered).ottla_folder_id
    except msgspec.DecodeError:
        return None


def controller(broker_id: int, now_s: float) -> bytes:
    return _json(version=1, brokerid=broker_id, timestamp=str(int(now_s * 1000)))


def cluster_id(value: str) -> bytes:
    return _json(version="1", id=value)


def topic_nodes(topic: TopicImage, controller_epoch: int) -> Iterator[tuple[str, bytes]]:
    """Every path and its data, parents first."""
    yield f"{TOPIC_CONFIGS}/{topic.name}", _config(topic)
    yield f"{TOPICS}/{topic.name}", _assignment(topic)
    yield f"{TOPICS}/{topic.name}/partitions", b""
    for number, state in enumerate(topic.partitions):
        yield f"{TOPICS}/{topic.name}/partitions/{number}", b""
        yield f"{TOPICS}/{topic.name}/partitions/{number}/state", _state(state, controller_epoch)


def difference(old: TopicImage | None, new: TopicImage | None, controller_epoch: int) -> Iterator[Operation]:
    """What turns one topic's nodes into those of another with its name."""
    if old is not None and new is not None and _has_same_nodes(old, new):
        if old.overrides != new.overrides:
            yield Set(f"{TOPIC_CONFIGS}/{new.name}", _config(new))
        changed = [number for number, state in enumerate(new.partitions) if state is not old.partitions[number]]
        if any(_placement(old.partitions[number]) != _placement(new.partitions[number]) for number in changed):
            yield Set(f"{TOPICS}/{new.name}", _assignment(new))
        for number in changed:
            if (state := new.partitions[number]) != old.partitions[number]:
                yield Set(f"{TOPICS}/{new.name}/partitions/{number}/state", _state(state, controller_epoch))
    else:
        existing = {} if old is None else dict(topic_nodes(old, controller_epoch))
        yield from repair(existing, new, controller_epoch)


def repair(existing: Mapping[str, bytes | None], topic: TopicImage | None, epoch: int) -> Iterator[Operation]:
    """What turns these nodes, whose data is None where it is not known, into the topic's."""
    unwanted = set(existing)
    for path, data in () if topic is None else topic_nodes(topic, epoch):
        unwanted.discard(path)
        if path not in existing:
            yield Create(path, data)
        elif data and data != existing[path]:
            yield Set(path, data)
    yield from map(Delete, sorted(unwanted, reverse=True))  # Children first.


def _has_same_nodes(old: TopicImage, new: TopicImage) -> bool:
    return old.topic_id == new.topic_id and len(old.partitions) == len(new.partitions)


def _placement(state: PartitionState) -> object:
    return state.replicas, state.reassignment


def _assignment(topic: TopicImage) -> bytes:
    moves = {number: state.reassignment for number, state in enumerate(topic.partitions) if state.reassignment}
    return _json(
        version=3,
        topic_id=format_id(topic.topic_id),
        partitions={number: state.replicas for number, state in enumerate(topic.partitions)},
        adding_replicas={number: move.adding for number, move in moves.items() if move.adding},
        removing_replicas={number: move.removing for number, move in moves.items() if move.removing},
    )


def _config(topic: TopicImage) -> bytes:
    return _json(version=1, config=topic.overrides)


def _state(state: PartitionState, controller_epoch: int) -> bytes:
    return _json(
        version=1,
        controller_epoch=controller_epoch,
        leader=state.leader,
        leader_epoch=state.leader_epoch,
        isr=state.isr,
    )


def _json(**fields: object) -> bytes:
    data = msgspec.json.encode(fields)
    return data if len(data) <= MAX_DATA_BYTES else _json(version=fields["version"], ottla_too_large_to_show=True)

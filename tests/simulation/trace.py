"""What happened in a run, for people to read."""

from ottla.metadata.changes import BrokerChanged, ControllerElected, PartitionsChanged, TopicCreated, TopicDeleted
from ottla.metadata.image import NO_BROKER


def format_trace(entries):
    return "\n".join(f"{at_ms / 1000:9.4f}  {who:<10} {text}" for at_ms, who, text in entries)


def describe_commit(before, image, changes):
    """A line for each change."""
    for change in changes:
        match change:
            case BrokerChanged(broker):
                standing = "fenced" if broker.is_fenced else "active"
                yield f"broker {broker.broker_id} is {standing}, at epoch {broker.epoch}"
            case ControllerElected(broker_id):
                yield "no controller" if broker_id == NO_BROKER else f"broker {broker_id} is the controller"
            case TopicCreated(topic):
                yield from (describe_partition(topic, *entry) for entry in enumerate(topic.partitions))
            case PartitionsChanged(topic_id, states):
                yield from (describe_partition(image.topics_by_id[topic_id], *entry) for entry in states.items())
            case TopicDeleted(topic_id):
                yield f"{before.topics_by_id[topic_id].name} is deleted"
            case _:
                yield type(change).__name__


def describe_partition(topic, number, state):
    groups = {
        "replicas": state.replicas,
        "isr": state.isr,
        "eligible": state.eligible,
        "last known": state.last_known,
        "moving to": state.reassignment and state.reassignment.target,
        "positions": [f"{p.broker_id}:{p.end_offset}@{p.last_epoch}" for p in state.positions],
    }
    leader = "no leader" if state.leader == NO_BROKER else f"leader {state.leader}"
    parts = [f"{name} {' '.join(map(str, members))}" for name, members in groups.items() if members]
    return ", ".join([f"{topic.name}-{number}: {leader} at epoch {state.leader_epoch}", *parts])

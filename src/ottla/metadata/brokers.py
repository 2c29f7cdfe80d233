"""The rules for brokers that come and go, for the controller's office, and for producer ids."""

from random import Random

from msgspec.structs import replace

from ottla.errors import OttlaError
from ottla.metadata.changes import (
    BrokerChanged,
    BrokerOverridesChanged,
    ClusterCreated,
    ControllerElected,
    DefaultPolicyChanged,
    Draft,
    ProducerIdsTaken,
)
from ottla.metadata.elections import change_all_partitions, distrust, with_isr, without
from ottla.metadata.image import NO_BROKER, BrokerImage, ClusterImage, PartitionState, Policy
from ottla.metadata.store import Member
from ottla.protocol.ids import format_id, new_id

PRODUCER_ID_BLOCK = 1000


class Superseded(OttlaError):
    """Another run of this broker has registered, so this one must stop."""


def check_author(image: ClusterImage, broker_id: int, broker_epoch: int) -> None:
    if image.brokers[broker_id].epoch != broker_epoch:
        raise Superseded(f"another broker has registered with id {broker_id}. Give each its own broker.id.")


def create_cluster(draft: Draft, random: Random) -> None:
    if not draft.image.cluster_id:
        draft.add(ClusterCreated(format_id(new_id(random))))


def register_broker(draft: Draft, member: Member, clean_epoch: int | None) -> int:
    """Registers a broker as fenced, and returns its epoch. `clean_epoch` is that of a run that flushed and stopped."""
    broker_id, previous = member.broker_id, draft.image.brokers.get(member.broker_id)
    was_clean = previous is not None and previous.epoch == clean_epoch

    def step(state: PartitionState, policy: Policy) -> PartitionState:
        if state.replicas == (broker_id,):  # A sole replica leads again, whatever it has lost.
            return replace(state, isr=(), eligible=state.replicas, last_known=(), positions=())
        if broker_id not in state.replicas:
            return state
        if was_clean:
            positions = tuple(position for position in state.positions if position.broker_id != broker_id)
            return replace(with_isr(state, without(state.isr, (broker_id,)), policy), positions=positions)
        return distrust(state, broker_id, policy)

    _set_fenced(draft, BrokerImage(broker_id, draft.image.revision, member.endpoints, member.rack), True)
    change_all_partitions(draft, step)
    return draft.image.revision


def fence_broker(draft: Draft, broker_id: int, broker_epoch: int) -> None:
    """Moves its leaderships to other members of each ISR. It does nothing to a later run of the broker."""
    broker = draft.image.brokers[broker_id]
    if broker.epoch != broker_epoch or broker.is_fenced:
        return

    def step(state: PartitionState, policy: Policy) -> PartitionState:
        return with_isr(state, without(state.isr, (broker_id,)), policy) if broker_id in state.isr else state

    _set_fenced(draft, broker, True)
    change_all_partitions(draft, step)


def unfence_broker(draft: Draft, broker_id: int) -> None:
    """It leads at once where it is the only safe choice, and joins the other ISRs by fetching."""
    if (broker := draft.image.brokers[broker_id]).is_fenced:
        _set_fenced(draft, broker, False)
        change_all_partitions(draft)


def _set_fenced(draft: Draft, broker: BrokerImage, is_fenced: bool) -> None:
    draft.add(BrokerChanged(replace(broker, is_fenced=is_fenced)))
    if is_fenced and draft.image.controller_id == broker.broker_id:
        draft.add(ControllerElected(NO_BROKER, draft.image.controller_epoch))


def become_controller(draft: Draft, broker_id: int, default_policy: Policy) -> None:
    before = draft.image.cluster_policy
    draft.add(ControllerElected(broker_id, draft.image.controller_epoch + 1))
    if default_policy != draft.image.default_policy:
        draft.add(DefaultPolicyChanged(default_policy))
    _follow_policy(draft, before)


def set_broker_overrides(draft: Draft, broker_id: int, overrides: dict[str, str]) -> None:
    """NO_BROKER stands for every broker."""
    if overrides != draft.image.broker_overrides.get(broker_id, {}):
        before = draft.image.cluster_policy
        draft.add(BrokerOverridesChanged(broker_id, overrides))
        _follow_policy(draft, before)


def _follow_policy(draft: Draft, before: Policy) -> None:
    if draft.image.cluster_policy != before:
        change_all_partitions(draft)


def take_producer_ids(draft: Draft) -> range:
    """What a broker has not used of its block when it stops is never used."""
    block = range(draft.image.next_producer_id, draft.image.next_producer_id + PRODUCER_ID_BLOCK)
    draft.add(ProducerIdsTaken(block.stop))
    return block

"""What a replica tells the cluster about its own partition: a new ISR, a damaged log, how far its log goes."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from ottla.metadata.changes import Draft
from ottla.metadata.elections import DAMAGED, change_partitions, distrust, with_isr, with_position
from ottla.metadata.image import Brokers, ClusterImage, LogPosition, PartitionState, Policy


class IsrProposal(msgspec.Struct, frozen=True):
    leader_epoch: int
    partition_epoch: int
    isr: Brokers
    joiners: dict[int, int]  # Each new member's broker epoch when it fetched (KIP-903).


class PositionReport(msgspec.Struct, frozen=True):
    leader_epoch: int
    last_epoch: int
    end_offset: int


class Resignation(msgspec.Struct, frozen=True):
    """The replica's log is damaged."""


Report = IsrProposal | PositionReport | Resignation


def take_reports(draft: Draft, broker_id: int, reports: Iterable[tuple[tuple[bytes, int], Report]]) -> None:
    """Reports are keyed by topic id and partition. One that is out of date is dropped: its author sees that."""
    by_topic: dict[bytes, dict[int, Report]] = {}
    for (topic_id, number), report in reports:
        by_topic.setdefault(topic_id, {})[number] = report
    for topic_id, by_number in by_topic.items():
        if topic_id in draft.image.topics_by_id:
            _take_for_topic(draft, broker_id, topic_id, by_number)


def _take_for_topic(draft: Draft, broker_id: int, topic_id: bytes, reports: dict[int, Report]) -> None:
    def step(number: int, state: PartitionState, policy: Policy) -> PartitionState:
        if broker_id not in state.replicas:
            return state
        match report := reports[number]:
            case IsrProposal():
                return (
                    with_isr(state, report.isr, policy) if _is_valid(draft.image, broker_id, state, report) else state
                )
            case PositionReport():
                is_current = state.needs_positions and state.leader_epoch == report.leader_epoch
                position = LogPosition(report.last_epoch, report.end_offset, broker_id)
                return with_position(state, position) if is_current else state
            case Resignation():
                return _resign(state, broker_id, policy)

    change_partitions(draft, draft.image.topics_by_id[topic_id], step, reports)


def _resign(state: PartitionState, broker_id: int, policy: Policy) -> PartitionState:
    state = distrust(state, broker_id, policy)
    if not state.isr:
        return with_position(state, LogPosition(DAMAGED, 0, broker_id))
    # Its broker epoch stays, so only a new leader epoch voids its earlier fetches, and a proposal that rests on them.
    return replace(state, leader_epoch=state.leader_epoch + 1)


def _is_valid(image: ClusterImage, broker_id: int, state: PartitionState, proposal: IsrProposal) -> bool:
    epochs = (proposal.leader_epoch, proposal.partition_epoch)
    return (
        state.leader == broker_id
        and epochs == (state.leader_epoch, state.partition_epoch)
        and broker_id in proposal.isr
        and sorted(proposal.isr) == sorted(b for b in state.replicas if b in proposal.isr)
        and all(member in state.isr or member in proposal.joiners for member in proposal.isr)
        and all(may_join_isr(image, joiner, epoch) for joiner, epoch in proposal.joiners.items())
    )


def may_join_isr(image: ClusterImage, broker_id: int, broker_epoch: int) -> bool:
    """A fetch from an earlier run proves nothing: the broker may have come back with less (KIP-841, KIP-903)."""
    return image.is_active(broker_id) and image.brokers[broker_id].epoch == broker_epoch

"""A leader's book on its followers, for one epoch: how far the high watermark may go, and who belongs in the ISR.

Pure: it is told of fetches and of the time, and proposes changes for others to commit.
"""

import math

from ottla.metadata.image import Brokers, ClusterImage, PartitionState
from ottla.metadata.reports import IsrProposal, may_join_isr


class Contact:
    """When a follower last fetched. All the partitions of a fetch session share one, so idle ones cost nothing."""

    __slots__ = ("last_fetch_ms",)

    def __init__(self) -> None:
        self.last_fetch_ms = -math.inf


class _Follower:
    __slots__ = ("broker_epoch", "contact", "end_offset", "goal_offset", "goal_set_ms", "start_offset")

    def __init__(self, goal_offset: int, now_ms: float) -> None:
        self.broker_epoch = -1
        self.start_offset = self.end_offset = -1  # Unknown until it fetches under this epoch.
        self.contact = Contact()
        # Where the leader's log ended at some time. The follower lags if it has not got there in time.
        self.goal_offset = goal_offset
        self.goal_set_ms = now_ms


class Leadership:
    def __init__(self, state: PartitionState, min_isr: int, log_end_offset: int, now_ms: float) -> None:
        self.epoch_start_offset = log_end_offset
        self.proposal: IsrProposal | None = None  # In flight: it may be committed already, or may never be.
        self._followers: dict[int, _Follower] = {}
        self.update(state, min_isr, log_end_offset, now_ms)

    def update(self, state: PartitionState, min_isr: int, log_end_offset: int, now_ms: float) -> None:
        for broker_id in state.replicas:
            if broker_id != state.leader and broker_id not in self._followers:
                self._followers[broker_id] = _Follower(log_end_offset, now_ms)
        self._state = state
        self.has_peers = len(state.isr) > 1
        self.is_under_min_isr = len(state.isr) < min_isr
        is_overtaken = self.proposal is not None and self.proposal.partition_epoch != state.partition_epoch
        self._set_proposal(None if is_overtaken else self.proposal)

    def withdraw(self, proposal: IsrProposal) -> None:
        """For a proposal that is known not to have been committed."""
        if self.proposal is proposal:
            self._set_proposal(None)

    def _set_proposal(self, proposal: IsrProposal | None) -> None:
        self.proposal = proposal
        members = awaited_members(self._state.isr, proposal)
        self._awaited = [self._followers[broker_id] for broker_id in members if broker_id != self._state.leader]
        self.is_alone = not (self._awaited or self.is_under_min_isr)  # What it holds is committed.

    def committable(self, own_offset: int) -> int:
        """How far the high watermark may go. Nowhere while the ISR is too small, which keeps the eligible whole."""
        if self.is_under_min_isr:
            return -1
        for follower in self._awaited:
            if follower.end_offset < own_offset:
                own_offset = follower.end_offset
        return own_offset

    def low_watermark(self, own_start_offset: int) -> int:
        """Where the longest log in sync starts."""
        return min([own_start_offset, *(follower.start_offset for follower in self._awaited)])

    def greatest_lag(self, log_end_offset: int) -> int:
        """In offsets, among the followers that have fetched under this epoch."""
        return max(
            (log_end_offset - one.end_offset for one in self._followers.values() if one.end_offset >= 0), default=0
        )

    def has_follower(self, broker_id: int) -> bool:
        return broker_id in self._followers

    def followers_holding(self, offset: int) -> list[int]:
        """Those in the ISR from which a consumer could fetch at this offset, the furthest first."""
        ends = [
            (follower.end_offset, broker_id)
            for broker_id, follower in self._followers.items()
            if broker_id in self._state.isr and 0 <= follower.start_offset <= offset <= follower.end_offset
        ]
        return [broker_id for _, broker_id in sorted(ends, reverse=True)]

    def note_fetch(
        self, broker_id: int, broker_epoch: int, offset: int, contact: Contact, start_offset: int = -1
    ) -> None:
        """A fetch from `offset` says that the follower holds all before it."""
        follower = self._followers[broker_id]
        if (broker_epoch, offset) >= (follower.broker_epoch, follower.end_offset):  # Otherwise it was overtaken.
            follower.broker_epoch, follower.end_offset, follower.contact = broker_epoch, offset, contact
            follower.start_offset = start_offset

    def note_departure(self, broker_id: int, contact: Contact) -> None:
        """The follower took the partition out of its fetch session."""
        if (follower := self._followers.get(broker_id)) is not None and follower.contact is contact:
            follower.contact = Contact()

    def is_followed_since(self, time_ms: float) -> bool:
        """Whether the whole ISR still fetches under this epoch, and so none of it has been elected instead."""
        return all(follower.contact.last_fetch_ms >= time_ms for follower in self._awaited)

    def propose_joiners(self, image: ClusterImage, high_watermark: int, heard_since_ms: float) -> IsrProposal | None:
        """The high watermark alone is not enough: a new leader's can be behind what its forerunner committed."""
        if self.proposal is not None or len(self._state.isr) == len(self._state.replicas):
            return None
        joiners = {
            broker_id: follower
            for broker_id, follower in self._followers.items()
            if broker_id not in self._state.isr
            and follower.end_offset >= max(high_watermark, self.epoch_start_offset)
            and follower.contact.last_fetch_ms >= heard_since_ms
            and may_join_isr(image, broker_id, follower.broker_epoch)
        }
        if not joiners:
            return None
        for follower in joiners.values():
            follower.goal_offset = follower.end_offset  # What it missed while out is not held against it.
        epochs = {broker_id: follower.broker_epoch for broker_id, follower in joiners.items()}
        return self._propose((*self._state.isr, *joiners), epochs)

    def propose_without_laggards(self, log_end_offset: int, now_ms: float, max_lag_ms: int) -> IsrProposal | None:
        """Called several times in each `max_lag_ms`."""
        laggards = []
        for broker_id, follower in self._followers.items():
            if follower.end_offset >= follower.goal_offset:
                follower.goal_offset, follower.goal_set_ms = log_end_offset, now_ms
            elif broker_id in self._state.isr and now_ms - follower.goal_set_ms > max_lag_ms:
                laggards.append(broker_id)
        if self.proposal is not None or not laggards:
            return None
        return self._propose(tuple(broker_id for broker_id in self._state.isr if broker_id not in laggards), {})

    def _propose(self, isr: Brokers, joiners: dict[int, int]) -> IsrProposal | None:
        self._set_proposal(IsrProposal(self._state.leader_epoch, self._state.partition_epoch, isr, joiners))
        return self.proposal


def awaited_members(isr: Brokers, proposal: IsrProposal | None) -> Brokers:
    """While a change is in flight, either ISR may be the true one, so a commit needs the members of both (KIP-497)."""
    return isr if proposal is None else tuple(dict.fromkeys(isr + proposal.isr))

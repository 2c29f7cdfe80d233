"""A classic group: its states, its members, and the record that stores it."""

import enum
from types import MappingProxyType

import msgspec

from ottla.groups.effects import NEVER, Moment, Waiter
from ottla.groups.identity import claimed_member
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.offsets_topic import GroupMetadataKey, GroupMetadataValue, GroupRecord, MemberMetadata


class State(enum.Enum):
    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"
    COMPLETING_REBALANCE = "CompletingRebalance"
    STABLE = "Stable"


class Change(enum.Enum):
    REBALANCE_NEEDED = enum.auto()
    MEMBERS_GATHERED = enum.auto()
    ASSIGNMENT_STORED = enum.auto()
    EMPTIED = enum.auto()


TRANSITIONS = MappingProxyType(
    {
        (State.EMPTY, Change.REBALANCE_NEEDED): State.PREPARING_REBALANCE,
        (State.PREPARING_REBALANCE, Change.MEMBERS_GATHERED): State.COMPLETING_REBALANCE,
        (State.PREPARING_REBALANCE, Change.EMPTIED): State.EMPTY,
        (State.COMPLETING_REBALANCE, Change.ASSIGNMENT_STORED): State.STABLE,
        (State.COMPLETING_REBALANCE, Change.REBALANCE_NEEDED): State.PREPARING_REBALANCE,
        (State.STABLE, Change.REBALANCE_NEEDED): State.PREPARING_REBALANCE,
        # The log has no trace of the two rounds of a rebalance, so replay steps straight between the other states.
        (State.EMPTY, Change.ASSIGNMENT_STORED): State.STABLE,
        (State.EMPTY, Change.EMPTIED): State.EMPTY,
        (State.STABLE, Change.ASSIGNMENT_STORED): State.STABLE,
        (State.STABLE, Change.EMPTIED): State.EMPTY,
    }
)


class Member(msgspec.Struct):
    member_id: str
    instance_id: str | None  # Set for a static member (KIP-345).
    client_id: str
    client_host: str
    session_timeout_ms: int
    rebalance_timeout_ms: int
    protocols: dict[str, bytes]  # The metadata for each protocol that it offers, favourite first.
    assignment: bytes = b""
    session_deadline_ms: float = NEVER
    owes_sync: bool = False


class ClassicGroup(msgspec.Struct):
    group_id: str
    state: State = State.EMPTY
    generation: int = 0
    protocol_type: str = ""
    protocol: str | None = None
    leader: str | None = None
    members: dict[str, Member] = {}
    instances: dict[str, Member] = {}
    is_stored: bool = False  # Whether the log has the group or has had offsets of it.
    emptied_at_ms: int = -1  # Of use while it is empty.

    # Ids that were handed out and have not come back in a JoinGroup (KIP-394), with their deadlines.
    pending: dict[str, float] = {}
    # Parked requests, by member id.
    joining: dict[str, Waiter] = {}
    syncing: dict[str, Waiter] = {}
    # When the current round, of joins or of syncs, stops waiting for latecomers.
    round_deadline_ms: float = NEVER
    # Set while a group that was empty holds its first rebalance open: the latest that it may do so (KIP-134).
    initial_delay_limit_ms: float | None = None
    # No deadline is earlier. Heartbeats leave it alone, so they cost no timer work.
    wake_at_ms: float = NEVER

    def change(self, change: Change) -> None:
        self.state = TRANSITIONS[self.state, change]

    def add(self, member: Member) -> None:
        self.members[member.member_id] = member
        if member.instance_id is not None:
            self.instances[member.instance_id] = member

    def member(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request claims to come from."""
        return claimed_member(self.members, self.instances, member_id, instance_id)

    def current_member(self, member_id: str, instance_id: str | None, generation: int) -> Member:
        member = self.member(member_id, instance_id)
        if generation != self.generation:
            raise Refusal(ErrorCode.ILLEGAL_GENERATION, f"the group is in generation {self.generation}")
        return member

    def is_shared(self, protocol: str) -> bool:
        return all(protocol in member.protocols for member in self.members.values())

    def metadata_of(self, member: Member) -> bytes:
        assert self.protocol is not None
        return member.protocols[self.protocol]

    def rebalance_timeout_ms(self) -> int:
        return max((member.rebalance_timeout_ms for member in self.members.values()), default=0)

    def wake_by(self, deadline_ms: float) -> float:
        """Every deadline passes through here as it is set."""
        self.wake_at_ms = min(self.wake_at_ms, deadline_ms)
        return deadline_ms

    def renew_session(self, member: Member, now: Moment) -> None:
        member.session_deadline_ms = self.wake_by(now.monotonic_ms + member.session_timeout_ms)

    def timed_members(self) -> list[Member]:
        """Those whose sessions are running. A member cannot send heartbeats from behind a parked request."""
        return [member for key, member in self.members.items() if key not in self.joining and key not in self.syncing]

    def review_deadlines(self) -> None:
        sessions = [member.session_deadline_ms for member in self.timed_members()]
        self.wake_at_ms = min([self.round_deadline_ms, *self.pending.values(), *sessions])

    def to_record(self, assignments: dict[str, bytes], now: Moment) -> GroupRecord:
        members = [
            MemberMetadata(
                member.member_id,
                member.instance_id,
                member.client_id,
                member.client_host,
                member.rebalance_timeout_ms,
                member.session_timeout_ms,
                self.metadata_of(member),
                assignments.get(member.member_id, b""),
            )
            for member in self.members.values()
        ]
        return GroupMetadataKey(self.group_id), GroupMetadataValue(
            self.protocol_type, self.generation, self.protocol, self.leader, now.timestamp_ms, members
        )

    def replay(self, value: GroupMetadataValue, now: Moment) -> None:
        """Members that are here already keep their soft state. The others start a fresh session."""
        self.change(Change.ASSIGNMENT_STORED if value.members else Change.EMPTIED)
        self.is_stored, self.emptied_at_ms = True, value.current_state_timestamp
        self.generation, self.leader = value.generation, value.leader
        self.protocol_type, self.protocol = value.protocol_type, value.protocol
        known, self.members, self.instances = self.members, {}, {}
        for stored in value.members:
            member = known.get(stored.member_id)
            if member is None:
                member = _restored(stored)
                self.renew_session(member, now)
            member.protocols[value.protocol or ""] = stored.subscription
            member.assignment = stored.assignment
            self.add(member)


def _restored(stored: MemberMetadata) -> Member:
    return Member(
        stored.member_id,
        stored.group_instance_id,
        stored.client_id,
        stored.client_host,
        stored.session_timeout,
        stored.rebalance_timeout if stored.rebalance_timeout >= 0 else stored.session_timeout,
        protocols={},
    )

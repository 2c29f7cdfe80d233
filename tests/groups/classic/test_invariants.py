"""Whatever clients, the clock and the log do, a group stays sound and every request gets exactly one reply."""

import random

from hypothesis import given
from hypothesis import strategies as st

from ottla.groups.classic.group import State
from ottla.groups.effects import NEVER
from ottla.protocol.errors import ErrorCode
from ottla.protocol.offsets_topic import decode_record
from tests.groups.transcript import REBALANCE_MS, SESSION_MS, Client, Transcript

# Two processes claim one instance id, and so keep fencing each other.
INSTANCES = {"a": None, "b": None, "c": None, "s": "s", "t": "t", "twin": "t"}
NAMES = list(INSTANCES)
EVENTS = {"join": 10, "sync": 8, "beat": 2, "leave": 1, "forget": 2, "wait": 4, "log": 1, "restart": 0.5}


def play(group, chance):
    name = chance.choice(NAMES)
    match chance.choices(list(EVENTS), list(EVENTS.values()))[0]:
        case "join":
            lines = group.join(
                name,
                chance.choice(["xy", "xy", "xy", "yx", "y"]),
                version=chance.choice([3, 9]),
                instance=INSTANCES[name],
                rebalance_timeout_ms=chance.choice([0, 5000, REBALANCE_MS]),
            )
            if lines == [f"{name}: UNKNOWN_MEMBER_ID"]:
                group.clients[name] = Client()
        case "sync":
            group.sync(name, **{other: f"{other}{group.client(name).generation}" for other in NAMES})
        case "beat":
            group.heartbeat(name)
        case "leave":
            group.leave(name)
        case "forget":
            group.clients[name] = Client()
        case "wait":
            group.wait(chance.choice([1, 3000, 6000, SESSION_MS]), beating=chance.sample(NAMES, 3))
        case "log":
            group.log_error = chance.choice([ErrorCode.NONE, ErrorCode.NONE, ErrorCode.COORDINATOR_NOT_AVAILABLE])
        case "restart":
            group.restart()


def check(transcript):
    group = transcript.state.groups.get("g")
    if group is None:
        assert transcript.parked == transcript.log == []
        return
    members = list(group.members.values())
    assert sorted(transcript.parked) == sorted([*group.joining.values(), *group.syncing.values()])
    assert group.joining.keys() | group.syncing.keys() <= group.members.keys()
    assert group.instances == {member.instance_id: member for member in members if member.instance_id}
    assert not group.pending.keys() & group.members.keys()
    assert not group.joining or (group.state is State.PREPARING_REBALANCE and group.round_deadline_ms != NEVER)
    assert not group.syncing or (group.state is State.COMPLETING_REBALANCE and group.round_deadline_ms != NEVER)
    assert len(group.joining) <= transcript.state.config.max_size
    sessions = [member.session_deadline_ms for member in group.timed_members()]
    assert NEVER not in sessions
    assert group.wake_at_ms <= min([group.round_deadline_ms, *group.pending.values(), *sessions])

    if group.state is State.EMPTY:
        assert not members
    elif group.state is not State.PREPARING_REBALANCE:
        assert group.leader in group.members
        assert group.is_shared(group.protocol)
    if group.state is State.STABLE:
        _, stored = decode_record(*transcript.log[-1])
        assert stored.generation == group.generation
        # By instance id where there is one, since the log may have refused a static member's new id.
        assert {one.group_instance_id or one.member_id: one.assignment for one in stored.members} == {
            member.instance_id or member.member_id: member.assignment for member in members
        }


@given(seed=st.integers(0, 2**32), delay_ms=st.sampled_from([0, 3000]), max_size=st.sampled_from([2, 1000]))
def test_any_run_of_events_keeps_the_invariants_and_ends_in_rest(seed, delay_ms, max_size):
    chance, group = random.Random(seed), Transcript(initial_rebalance_delay_ms=delay_ms, max_size=max_size)
    for _ in range(300):
        play(group, chance)
        check(group)
    generations = [decode_record(*record)[1].generation for record in group.log]
    assert generations == sorted(generations)

    group.log_error = ErrorCode.NONE
    group.wait(3 * REBALANCE_MS)
    assert group.parked == []
    assert [(one.state, one.wake_at_ms) for one in group.state.groups.values()] in ([], [(State.EMPTY, NEVER)])
    group.join("newcomer")
    group.wait(delay_ms)
    assert group.sync("newcomer", newcomer="all")[-1] == "newcomer: assigned all"

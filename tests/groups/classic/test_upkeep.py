"""Timeouts, refused writes and restarts."""

from ottla.groups.classic.group import State
from ottla.groups.effects import NEVER
from ottla.protocol.errors import ErrorCode
from tests.groups.transcript import REBALANCE_MS, SESSION_MS, Transcript


def test_a_silent_member_is_dropped_when_its_session_ends():
    group = Transcript.stable("a", "b")
    group.wait(SESSION_MS - 1, beating="a")
    assert group.heartbeat("a") == "NONE"
    group.wait(1)
    assert (group.heartbeat("a"), group.heartbeat("b")) == ("REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID")
    assert group.join("a") == ["a: generation 2, leads a-1"]


def test_a_member_that_beats_but_does_not_join_is_dropped_at_the_rebalance_timeout():
    group = Transcript.stable("a", "b")
    group.join("b", metadata="new")
    assert group.wait(REBALANCE_MS - 1, beating="a") == []
    assert group.wait(1) == ["b: generation 2, leads b-2"]
    assert group.heartbeat("a") == "UNKNOWN_MEMBER_ID"


def test_a_rebalance_waits_for_a_dead_member_only_until_its_session_ends():
    group = Transcript.stable("a", "b")
    group.join("a")
    assert group.wait(SESSION_MS - 1) == []
    assert group.wait(1) == ["a: generation 2, leads a-1"]


def test_without_a_rebalance_timeout_the_session_timeout_serves():
    group = Transcript()
    group.join("a", rebalance_timeout_ms=-1)
    group.join("b", rebalance_timeout_ms=-1)
    assert group.wait(SESSION_MS - 1, beating="a") == []
    assert group.wait(1) == ["b: generation 2, leads b-2"]


def test_a_leader_that_beats_but_never_assigns_is_dropped_at_the_rebalance_timeout():
    group = Transcript.stable("a", "b")
    group.join("a")
    group.join("b")
    group.sync("b")
    assert group.wait(REBALANCE_MS - 1, beating="a") == []
    assert group.wait(1) == ["b: REBALANCE_IN_PROGRESS"]
    assert group.join("b") == ["b: generation 3, leads b-2"]


def test_a_follower_that_never_collects_its_assignment_is_dropped_too():
    group = Transcript.stable("a", "b")
    group.join("a")
    group.join("b")
    group.sync("a", a="1", b="2")
    group.wait(REBALANCE_MS, beating="ab")
    assert (group.heartbeat("a"), group.heartbeat("b")) == ("REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID")


def test_members_that_keep_beating_stay_in_their_generation():
    group = Transcript.stable("a", "b")
    assert group.wait(10 * REBALANCE_MS, beating="ab") == []
    assert group.heartbeat("a") == "NONE"


def test_an_id_that_is_never_used_holds_a_rebalance_for_one_session():
    group = Transcript.stable("a")
    group.join("b", version=4)
    group.join("a")
    assert group.wait(SESSION_MS - 1) == []
    assert group.wait(1) == ["a: generation 2, leads a-1"]


def test_a_group_that_nobody_came_back_to_is_forgotten():
    group = Transcript()
    group.join("a", version=4)
    assert group.wait(SESSION_MS) == []
    assert group.state.groups == {}


def test_each_newcomer_to_an_empty_group_extends_the_initial_delay():
    group = Transcript(initial_rebalance_delay_ms=3000)
    assert group.join("a") == group.wait(2000) == group.join("b") == group.wait(2999) == []
    assert group.wait(1) == ["a: generation 1, leads a-1 b-2", "b: generation 1, follows a-1"]
    assert group.join("c") == group.join("a") == []
    assert len(group.join("b")) == 3


def test_the_initial_delay_ends_at_the_rebalance_timeout():
    group = Transcript(initial_rebalance_delay_ms=3000)
    group.join("a", rebalance_timeout_ms=4000)
    assert group.wait(2000) == group.join("b") == group.wait(1999) == []
    assert len(group.wait(1)) == 2


def test_a_static_member_that_misses_a_rebalance_keeps_its_place_but_does_not_lead():
    group = Transcript.stable("a", "b", static=True)
    group.join("b", metadata="new")
    assert group.wait(REBALANCE_MS, beating="a") == ["b: generation 2, leads a-1 b-2"]
    group.sync("b", a="1", b="2")
    assert group.join("new", instance="a")[-1] == "new: generation 2, follows b-2"
    assert group.sync("new") == ["new: assigned 1"]


def test_a_group_of_absent_static_members_empties_when_their_sessions_end():
    group = Transcript.stable("a", "b", static=True)
    group.leave("b")
    assert group.wait(2 * REBALANCE_MS, beating="a") == []
    assert group.wait(SESSION_MS) == ["log: generation 2, empty"]
    assert group.group.wake_at_ms == NEVER


def test_an_assignment_that_the_log_refuses_reaches_nobody_and_the_group_starts_over():
    group = Transcript.stable("a", "b")
    group.join("a")
    group.join("b")
    group.sync("b")
    group.log_error = ErrorCode.MESSAGE_TOO_LARGE
    assert group.sync("a", a="1", b="2") == ["b: MESSAGE_TOO_LARGE", "a: MESSAGE_TOO_LARGE"]
    assert group.heartbeat("b") == "REBALANCE_IN_PROGRESS"
    group.log_error = ErrorCode.NONE
    group.join("a")
    group.join("b")
    assert group.sync("a", a="1", b="2")[0] == "log: generation 3, a-1=1 b-2=2"


def test_a_static_member_whose_return_the_log_refuses_tries_again_without_a_rebalance():
    group = Transcript.stable("a", "b", static=True)
    group.log_error = ErrorCode.COORDINATOR_NOT_AVAILABLE
    assert group.join("new", instance="b") == ["new: COORDINATOR_NOT_AVAILABLE"]
    group.log_error = ErrorCode.NONE
    assert group.join("new") == ["log: generation 1, a-1=A b-4=B", "new: generation 1, follows a-1"]


def test_a_restart_causes_no_rebalance_and_gives_each_member_a_fresh_session():
    group = Transcript.stable("a", "b")
    group.wait(SESSION_MS - 1)
    assert group.restart() == []
    group.wait(SESSION_MS - 1)
    assert group.heartbeat("a") == group.commit("a") == "NONE"
    assert group.sync("a") == ["a: assigned A"]
    group.wait(1)
    assert group.heartbeat("b") == "UNKNOWN_MEMBER_ID"


def test_a_restart_remembers_which_id_a_static_member_has():
    group = Transcript.stable("a", static=True)
    group.join("new", instance="a")
    group.restart()
    assert (group.heartbeat("a"), group.heartbeat("new")) == ("FENCED_INSTANCE_ID", "NONE")


def test_a_restart_loses_an_unfinished_rebalance_and_those_in_it_join_again():
    group = Transcript.stable("a")
    group.join("b")
    assert group.restart() == ["b: NOT_COORDINATOR"]
    assert group.group.state is State.STABLE
    assert group.join("b") == []
    assert group.join("a") == ["a: generation 2, leads a-1 b-3", "b: generation 2, follows a-1"]


def test_generations_keep_rising_through_an_empty_spell_and_a_restart():
    group = Transcript.stable("a")
    group.leave("a")
    group.restart()
    assert group.join("b") == ["b: generation 3, leads b-2"]


def test_a_restart_with_a_lower_size_limit_rebalances_the_group_down_to_it():
    group = Transcript.stable("a", "b")
    group.restart(max_size=1)
    assert group.join("b") == []
    assert group.join("a") == ["a: GROUP_MAX_SIZE_REACHED", "b: generation 2, leads b-2"]

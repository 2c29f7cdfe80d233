"""The leader's book on its followers, as events in and proposals out. Broker 1 leads replicas 1, 2 and 3."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ottla.metadata.image import BrokerImage, ClusterImage, PartitionState
from ottla.metadata.reports import IsrProposal
from ottla.replication.leadership import Contact, Leadership

EPOCH = 7  # Of every broker.
IMAGE = ClusterImage(brokers={broker_id: BrokerImage(broker_id, EPOCH, {}) for broker_id in (1, 2, 3)})
LAG_MS = 1000


def state(*isr, partition_epoch=0):
    return PartitionState((1, 2, 3), isr, 1, 4, partition_epoch)


def lead(*isr, log_end_offset=10):
    return Leadership(state(*isr), 2, log_end_offset, now_ms=0)


def fetch(leadership, broker_id, offset, at_ms=0, broker_epoch=EPOCH):
    contact = Contact()
    contact.last_fetch_ms = at_ms
    leadership.note_fetch(broker_id, broker_epoch, offset, contact)
    return contact


def test_a_commit_waits_for_the_slowest_of_the_isr_and_for_nobody_else():
    leadership = lead(1, 2)
    assert leadership.committable(10) == -1
    fetch(leadership, 2, 8)
    fetch(leadership, 3, 1)
    assert (leadership.committable(10), leadership.committable(6)) == (8, 6)


def test_nothing_commits_below_the_minimum_even_while_a_joiner_is_proposed():
    leadership = lead(1)
    fetch(leadership, 2, 10)
    assert leadership.propose_joiners(IMAGE, 10, 0) == IsrProposal(4, 0, (1, 2), {2: EPOCH})
    assert leadership.committable(10) == -1
    leadership.update(state(1, 2, partition_epoch=1), 2, 10, 0)
    assert (leadership.proposal, leadership.committable(10)) == (None, 10)


def test_a_proposed_joiner_is_waited_for_until_the_proposal_is_known_to_have_failed():
    leadership = lead(1, 2)
    fetch(leadership, 3, 10)
    proposal = leadership.propose_joiners(IMAGE, 10, 0)
    fetch(leadership, 2, 15)
    assert leadership.committable(15) == 10
    leadership.update(state(1, 2), 2, 15, 0)  # News of something else.
    assert leadership.committable(15) == 10
    leadership.withdraw(proposal)
    assert leadership.committable(15) == 15


def test_a_laggard_is_waited_for_until_its_removal_is_committed():
    leadership = lead(1, 2, 3)
    fetch(leadership, 2, 10)
    fetch(leadership, 3, 4)
    assert leadership.propose_without_laggards(10, LAG_MS, LAG_MS) is None
    assert leadership.propose_without_laggards(10, LAG_MS + 1, LAG_MS) == IsrProposal(4, 0, (1, 2), {})
    assert leadership.propose_without_laggards(10, LAG_MS + 2, LAG_MS) is None  # One at a time.
    assert leadership.committable(10) == 4
    leadership.update(state(1, 2, partition_epoch=1), 2, 10, LAG_MS)
    assert leadership.committable(10) == 10


def test_a_follower_that_is_always_a_little_behind_does_not_lag():
    leadership = lead(1, 2)
    for tick in range(1, 50):
        fetch(leadership, 2, 10 * tick)
        assert leadership.propose_without_laggards(10 * tick + 10, tick * LAG_MS / 5, LAG_MS) is None


def test_an_idle_partition_has_no_laggards_and_a_write_to_it_starts_the_count_afresh():
    leadership = lead(1, 2)
    fetch(leadership, 2, 10)
    assert leadership.propose_without_laggards(10, 50 * LAG_MS, LAG_MS) is None
    assert leadership.propose_without_laggards(11, 100 * LAG_MS, LAG_MS) is None
    assert leadership.propose_without_laggards(11, 101 * LAG_MS + 1, LAG_MS).isr == (1,)


def test_a_joiner_needs_the_high_watermark_the_epochs_start_its_current_epoch_and_a_recent_fetch():
    def proposal(offset=10, high_watermark=5, image=IMAGE, heard_since_ms=0, broker_epoch=EPOCH):
        leadership = lead(1, 2)
        fetch(leadership, 3, offset, broker_epoch=broker_epoch)
        return leadership.propose_joiners(image, high_watermark, heard_since_ms)

    fenced = replace(IMAGE, brokers=IMAGE.brokers | {3: replace(IMAGE.brokers[3], is_fenced=True)})
    assert proposal().isr == (1, 2, 3)
    assert proposal(offset=9) is None
    assert proposal(high_watermark=11) is None
    assert proposal(broker_epoch=EPOCH - 1) is None
    assert proposal(image=fenced) is None
    assert proposal(heard_since_ms=1) is None


def test_a_late_fetch_is_ignored_but_a_restarted_follower_is_believed():
    leadership = lead(1, 2)
    fetch(leadership, 2, 9)
    fetch(leadership, 2, 5)
    assert leadership.committable(10) == 9
    fetch(leadership, 2, 0, broker_epoch=EPOCH + 1)
    fetch(leadership, 2, 10)
    assert leadership.committable(10) == 0


def test_the_isr_vouches_for_its_leader_only_while_all_of_it_fetches():
    leadership = lead(1, 2, 3)
    fetch(leadership, 2, 10, at_ms=100)
    assert not leadership.is_followed_since(50)
    contact = fetch(leadership, 3, 10, at_ms=60)
    assert (leadership.is_followed_since(50), leadership.is_followed_since(70)) == (True, False)
    contact.last_fetch_ms = 80  # Its session goes on, though this partition is idle.
    assert leadership.is_followed_since(70)
    leadership.note_departure(3, contact)
    assert not leadership.is_followed_since(70)


@given(
    st.lists(
        st.tuples(st.sampled_from(["fetch", "join", "lag", "land", "learn"]), st.sampled_from([2, 3])), min_size=20
    )
)
def test_every_isr_that_the_store_may_hold_has_all_that_is_committed(events):
    leadership, stored = lead(1, 2, log_end_offset=0), state(1, 2)
    held, high_watermark = {1: 0, 2: 0, 3: 0}, 0
    for now_ms, (event, broker_id) in enumerate(events):
        held[1] += 1
        if event in ("fetch", "join"):
            held[broker_id] = held[1]
            fetch(leadership, broker_id, held[broker_id], now_ms)
        if event == "join":
            leadership.propose_joiners(IMAGE, high_watermark, 0)
        elif event == "lag":
            leadership.propose_without_laggards(held[1], now_ms, 2)
        elif event == "land" and leadership.proposal and leadership.proposal.partition_epoch == stored.partition_epoch:
            stored = state(*leadership.proposal.isr, partition_epoch=stored.partition_epoch + 1)
        elif event == "learn":
            leadership.update(stored, 2, held[1], now_ms)
        high_watermark = max(high_watermark, leadership.committable(held[1]))
        assert min(held[member] for member in stored.isr) >= high_watermark

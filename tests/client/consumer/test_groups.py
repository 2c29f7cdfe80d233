"""Members share a group, with each other and with other clients."""

import asyncio
import threading
from contextlib import closing

import pytest

from ottla import BrokerError, CommitFailed, Evicted, InvalidUse
from tests.client.consumer.scene import numbers, poll_until, read, values
from tests.support.clients.confluent import ConfluentClient
from tests.support.clients.java import JavaClient
from tests.support.clients.member import Member
from tests.support.waiting import wait_until

EVERY = {0, 1, 2, 3}
JAVA_NAMES = {
    "range": "Range",
    "roundrobin": "RoundRobin",
    "sticky": "Sticky",
    "cooperative-sticky": "CooperativeSticky",
}


class Diary(list):
    """Notes the rebalance callbacks."""

    def __init__(self):
        kinds = ("assigned", "revoked", "lost")
        self.callbacks = {f"on_{kind}": lambda places, kind=kind: self._note(kind, places) for kind in kinds}

    def _note(self, kind, places):
        assert threading.current_thread() is threading.main_thread()
        self.append((kind, {place.partition for place in places}))

    def of(self, wanted):
        return set().union(*(places for kind, places in self if kind == wanted))


def held(consumer):
    return {place.partition for place in consumer.assignment()}


def share(*members):
    return poll_until(lambda _: all(len(held(member)) == 4 // len(members) for member in members), *members)


@pytest.mark.parametrize("assignor", JAVA_NAMES)
def test_classic_members_come_and_go(scene, assignor):
    check_each_record_is_read_once(scene, partition_assignment_strategy=assignor)


def test_members_come_and_go_under_the_consumer_protocol(own_scene):
    check_each_record_is_read_once(own_scene, group_protocol="consumer")


@pytest.mark.slow
@pytest.mark.whole
def test_members_come_and_go_with_heartbeats_five_seconds_apart(scene):
    check_each_record_is_read_once(scene, group_protocol="consumer")


def check_each_record_is_read_once(scene, **style):
    scene.create(4, numbers(50))
    diary = Diary()
    first = scene.member(max_poll_records=1, **style, **diary.callbacks)
    records = read(first, 30)
    second = scene.member(max_poll_records=1, **style)
    records += share(first, second)
    moved = held(second)
    assert held(first) == EVERY - moved
    is_eager = style.get("partition_assignment_strategy") in ("range", "roundrobin", "sticky")
    assert diary.of("revoked") == (EVERY if is_eager else moved)
    records += second.poll(0.01)
    second.close()
    records += share(first)
    records += first.read_to_end()
    assert sorted((r.partition, r.offset) for r in records) == [(p, offset) for p in range(4) for offset in range(50)]
    assert diary.of("lost") == set()


def test_on_revoked_can_commit_and_cannot_poll(own_scene, protocol):
    own_scene.create(4, numbers(5))

    def on_revoked(_):
        with pytest.raises(InvalidUse, match="already being polled"):
            first.poll(0)
        first.commit()

    first = own_scene.member(group_protocol=protocol, enable_auto_commit=False, on_revoked=on_revoked)
    read(first, 20)
    assert share(first, own_scene.member(group_protocol=protocol)) == []
    assert own_scene.committed() == dict.fromkeys(EVERY, 5)
    first.subscribe(own_scene.topic)


def test_a_failing_callback_raises_from_poll_and_nothing_is_committed_for_it(own_scene):
    own_scene.create(4, numbers(5))
    first = own_scene.member(on_revoked=lambda _: 1 / 0, auto_commit_interval_ms=600_000)
    read(first, 20)
    second = own_scene.member(enable_auto_commit=False)
    with pytest.raises(ZeroDivisionError):
        share(first, second)
    first.subscribe(own_scene.topic)
    share(first, second)
    assert own_scene.committed() == {}


def test_async_callbacks_are_awaited_and_run_again_after_a_cancellation(scene):
    scene.create(1, numbers(5))

    async def main():
        calls = []

        async def on_assigned(places):
            calls.append(places)
            if len(calls) == 1:
                asyncio.current_task().cancel()
            await consumer.seek_to_end(places)
            consumer.seek(places[0], 3)

        async with scene.async_member(on_assigned=on_assigned) as consumer:
            await asyncio.wait([asyncio.create_task(consumer.poll())])
            return calls, [record.value async for record in consumer.read_to_end()]

    assert asyncio.run(main()) == ([[scene.first]] * 2, [b"3", b"4"])


def test_a_slow_handler_is_evicted_told_why_and_let_back_in(scene, protocol):
    scene.create(1, numbers(3))
    diary = Diary()
    consumer = scene.member(group_protocol=protocol, max_poll_interval_ms=400, **diary.callbacks)
    assert len(consumer.poll()) == 3
    member = consumer.group_metadata()
    wait_until(lambda: scene.member_count() == 0, "the member to leave")
    with pytest.raises(CommitFailed, match="not polled for 400 ms"):
        consumer.commit()
    assert (consumer.group_metadata(), consumer.positions()[scene.first].offset) == (member, 3)
    with pytest.raises(Evicted, match="lower max_poll_records, or raise max_poll_interval_ms"):
        consumer.poll(0)
    assert diary == [("assigned", {0}), ("lost", {0})]
    assert values(consumer.poll()) == numbers(3)


@pytest.mark.slow
def test_each_record_of_an_iteration_counts_as_a_poll(own_scene):
    own_scene.create(1, numbers(20))
    consumer = own_scene.member(max_poll_interval_ms=8000)
    clock, skipped_ms = consumer._engine.clock, 0
    real_ms, clock.monotonic_ms = clock.monotonic_ms, lambda: real_ms() + skipped_ms
    for record in consumer:
        if record.offset == 2:
            break
        skipped_ms += 6000
        wait_until(lambda: consumer._engine.handout.turn is None, "a look at the caller")
    consumer.commit()
    assert own_scene.committed() == {0: 3}


def test_a_static_member_returns_to_its_partitions_unnoticed(own_scene, protocol):
    own_scene.create(4)
    diary = Diary()
    leaving = own_scene.member(group_protocol=protocol, group_instance_id="a")
    share(leaving)
    staying = own_scene.member(group_protocol=protocol, group_instance_id="b", **diary.callbacks)
    share(leaving, staying)
    before, entries = held(leaving), list(diary)
    leaving.close()
    returned = own_scene.member(group_protocol=protocol, group_instance_id="a")
    share(returned, staying)
    assert (held(returned), diary) == (before, entries)


def test_a_static_member_that_closes_as_a_heartbeat_is_due_keeps_its_subscription(own_scene, protocol):
    async def main():
        async with own_scene.async_member(group_protocol=protocol, group_instance_id="a") as consumer:
            while not consumer.assignment():
                await consumer.poll(0.01)
            consumer.subscribe(own_scene.topic)  # It wakes the membership's tasks, which run only during the close.

    own_scene.create(4)
    asyncio.run(main())
    [member] = own_scene.admin.describe_groups([own_scene.topic])[own_scene.topic].members
    assert (member.topics, len(member.assignment)) == ((own_scene.topic,), 4)


def test_a_static_member_that_ended_between_two_cooperative_rounds_leaves_no_partition_unowned(own_scene):
    own_scene.create(4)
    cooperative = {"partition_assignment_strategy": "cooperative-sticky"}
    ending = own_scene.member(group_instance_id="a", on_revoked=lambda _: ending.close(), **cooperative)
    share(ending)
    other = own_scene.member(**cooperative)
    other.poll(0)
    assert list(ending) == []
    share(own_scene.member(group_instance_id="a", **cooperative), other)


def test_a_static_member_that_was_replaced_stays_out(scene):
    scene.create(4)
    share(old := scene.member(group_instance_id="a"))
    share(new := scene.member(group_instance_id="a"))
    for _ in range(2):
        with pytest.raises(BrokerError, match=r"FENCED_INSTANCE_ID.*Give each its own"):
            old.poll()
    assert (held(old), new.poll(0), held(new)) == (set(), [], EVERY)


def test_a_member_with_no_assignor_in_common_is_told(scene):
    scene.create(4)
    share(scene.member(partition_assignment_strategy="sticky"))
    with pytest.raises(BrokerError, match="partition_assignment_strategy"):
        scene.member().poll()


def test_a_group_follows_its_subscription_and_its_topics(own_scene, protocol):
    scene = own_scene
    consumer = scene.member(group_protocol=protocol, metadata_max_age_ms=20)
    assert consumer.poll(0.05) == []
    scene.create(2, [b"a"])
    assert values(read(consumer, 2)) == [b"a", b"a"]
    scene.admin.create_partitions(scene.topic, 4)
    share(consumer)
    scene.admin.create_topic("other")
    scene.write([b"b"], topic="other")
    consumer.subscribe(pattern="oth.*")
    assert (values(read(consumer, 1)), consumer.assignment()) == ([b"b"], [("other", 0)])
    consumer.unsubscribe()
    assert (consumer.assignment(), scene.member_count()) == ([], 0)
    consumer.subscribe([scene.topic, "other"])
    scene.write([b"c"])
    assert values(read(consumer, 1)) == [b"c"]


@pytest.fixture(scope="module")
def java():
    with closing(JavaClient()) as client:
        yield client


@pytest.mark.parametrize("leader", ["ours", "theirs"])
@pytest.mark.parametrize(
    ("peer", "assignor"),
    [("librdkafka", name) for name in JAVA_NAMES if name != "sticky"]
    + [pytest.param("java", name, marks=pytest.mark.slow) for name in JAVA_NAMES],
)
def test_a_group_is_shared_with_another_client(request, scene, peer, assignor, leader):
    """The member that joins first leads. A sticky deal must leave both theirs when a third comes."""
    scene.create(6)
    client = request.getfixturevalue("java") if peer == "java" else ConfluentClient()
    name = f"org.apache.kafka.clients.consumer.{JAVA_NAMES[assignor]}Assignor" if peer == "java" else assignor
    theirs = Member(client, scene.bootstrap, scene.topic, scene.topic, {"partition.assignment.strategy": name})
    ours = scene.member(partition_assignment_strategy=assignor)

    def settle(*members):
        def is_even(_):
            assert theirs.error is None
            shares = [theirs.partitions, *map(held, members)]
            return {len(each) for each in shares} == {6 // len(shares)} and len(set().union(*shares)) == 6

        poll_until(is_even, *members)

    if leader == "ours":
        poll_until(lambda _: ours.assignment(), ours)
    scene.enter_context(theirs)
    if leader == "theirs":
        theirs.wait_until(lambda: theirs.partitions, "their member to lead")
    settle(ours)
    our_share, their_share = held(ours), theirs.partitions
    settle(ours, third := scene.member(partition_assignment_strategy=assignor))
    if "sticky" in assignor:
        assert (held(ours) < our_share, theirs.partitions < their_share) == (True, True)
    ours.close()  # Java would wait to close until every member had joined again.
    third.close()

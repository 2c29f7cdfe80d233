"""`ottla cluster status -b`, `rebalance`, `drain`, `moves` and `elect`, on three brokers."""

import asyncio
import signal
from collections import Counter

import pytest

from ottla import Admin, AsyncAdmin, TopicPartition
from ottla.cli.exits import Exit
from ottla.operations.errors import OperationError
from ottla.operations.moves import carry_out, plan_drain
from ottla.testing import Cluster
from tests.support import scenes
from tests.support.operating import Operator
from tests.support.waiting import wait_until

RATE = "follower.replication.throttled.rate"
FIRST = TopicPartition("t", 0)


@pytest.fixture
def cluster():
    with Cluster(3, min_insync_replicas=1, replica_fetch_wait_max_ms=50) as cluster:
        yield cluster


@pytest.fixture
def ottla(cluster):
    return Operator(cluster.bootstrap_servers)


@pytest.fixture
def admin(cluster):
    with Admin(cluster.bootstrap_servers) as admin:
        yield admin


def layout(ottla):
    return [(one["leader"], one["replicas"]) for one in ottla.json("topics describe t")[0]["partitions"]]


def throttles(admin):
    found = admin.describe_configs(["t", 1, 2, 3])
    return {
        (resource, name): entry.value
        for resource, settings in found.items()
        for name, entry in settings.items()
        if "throttled" in name and entry.source in ("topic", "broker")
    }


def eventually(condition):
    wait_until(condition, "every broker to hear of it")


def test_a_rebalance_evens_out_replicas_and_leaders_and_leaves_the_throttles_as_they_were(cluster, ottla, admin):
    cluster.create_topic("t", 6, [1, 2])
    for partition in range(6):
        scenes.write(ottla.bootstrap, "t", [scenes.now_ms()] * 3, partition)
    admin.alter_configs(2, {RATE: 123_456_789})
    assert "To copy: 4 replicas" in ottla("cluster rebalance --dry-run").stdout
    ottla("cluster rebalance", 7)
    assert layout(ottla) == [(1, [1, 2])] * 6
    ottla("cluster rebalance --throttle 10MB --yes")
    eventually(lambda: Counter(leader for leader, _ in layout(ottla)) == {1: 2, 2: 2, 3: 2})
    eventually(lambda: [one["replicas"] for one in ottla.json("cluster status", None)["brokers"]] == [4, 4, 4])
    eventually(lambda: throttles(admin) == {(2, RATE): "123456789"})
    assert len(cluster.records("t", at_least=18)) == 18
    assert ottla("cluster rebalance").stdout == "Nothing needs to move.\n"
    assert "is healthy" in ottla("cluster status").stdout


def test_a_dead_broker_shows_in_the_status_and_can_be_drained(cluster, ottla):
    cluster.create_topic("t", 2, [1, 2])
    scenes.write(ottla.bootstrap, "t", [scenes.now_ms()])
    cluster.kill(1)
    rows = ottla.rows("cluster status", 5)
    assert ["1", cluster.address(1), "-", "down", "0", "2", "-", "-"] in rows
    assert ["t-1", "2", "1,2", "2"] in rows
    assert "drain it first" in ottla("cluster rebalance --yes", 1).stderr
    assert "Start another broker first" in ottla("cluster drain 1 2 --yes", 1).stderr
    assert "The brokers are 1, 2, 3" in ottla("cluster drain 9 --yes", 1).stderr
    assert ottla.json("cluster drain 1 --yes --throttle 1GB")["copies"] == 2
    eventually(lambda: sorted(layout(ottla)) == [(2, [2, 3]), (3, [3, 2])])
    eventually(lambda: ottla.json("cluster status", None)["is_healthy"])
    assert len(cluster.records("t", at_least=1)) == 1


def test_an_interrupted_move_is_called_off_and_its_throttle_lifted(cluster, ottla, admin):
    cluster.create_topic("t", 1, [1, 2])
    for _ in range(3):
        scenes.write(ottla.bootstrap, "t", [scenes.now_ms()], size=900_000)
    cluster.cut(3, 1)

    async def interrupt():
        async with AsyncAdmin(ottla.bootstrap) as mover:
            plan, begun = await plan_drain(mover, [2]), asyncio.Queue()
            work = asyncio.ensure_future(carry_out(mover, plan, bytes_per_second=2000, on_progress=begun.put_nowait))
            progress = await begun.get()
            assert (progress.finished, progress.copied_bytes, progress.copy_bytes > 2_700_000) == (0, 0, True)
            eventually(lambda: throttles(admin).get(("t", "follower.replication.throttled.replicas")) == "0:3")
            assert throttles(admin)[3, RATE] == "2000"
            work.cancel()
            with pytest.raises(asyncio.CancelledError):
                await work

    asyncio.run(interrupt())
    eventually(lambda: throttles(admin) == {} and layout(ottla) == [(1, [1, 2])])


def test_a_move_under_way_is_listed_bars_others_and_can_be_cancelled(cluster, ottla, admin):
    cluster.create_topic("t", 1, [1])
    scenes.write(ottla.bootstrap, "t", [scenes.now_ms()])
    cluster.cut(3, 1)
    admin.reassign(FIRST, [3])
    eventually(lambda: ottla.rows("cluster moves")[1:] == [["t-0", "3,1", "3", "1"]])
    assert ottla.json("cluster status")["moving"] == 1
    assert "still moving 1 partition" in ottla("cluster rebalance --yes", 1).stderr
    ottla("cluster moves --cancel --yes")
    eventually(lambda: layout(ottla) == [(1, [1])])


def test_a_plan_that_is_out_of_date_is_refused(cluster):
    cluster.create_topic("t", 1, [1, 2])

    async def main():
        async with AsyncAdmin(cluster.bootstrap_servers) as admin:
            plan = await plan_drain(admin, [2])
            await admin.delete_topic("t")
            cluster.create_topic("t", 1, [3])
            with pytest.raises(OperationError, match="t-0 has changed since the plan was made"):
                await carry_out(admin, plan)

    asyncio.run(main())


def test_leaders_go_back_to_their_preferred_replicas_once_those_can_lead(cluster, ottla):
    cluster.create_topic("t", 2, [1, 2])
    cluster.stop(1)
    assert "broker 1 is down" in ottla("cluster elect", 1).stdout
    cluster.restart(1)
    assert ottla.rows("cluster elect --dry-run")[1:] == [["t-0", "2", "1", "-"], ["t-1", "2", "1", "-"]]
    ottla("cluster elect --topic t:1")
    eventually(lambda: [leader for leader, _ in layout(ottla)] == [2, 1])


def test_an_unclean_election_needs_confirming(cluster, ottla, admin):
    cluster.create_topic("t", 1, [1, 2])
    cluster.stop(2)
    cluster.kill(1)
    cluster.restart(2)
    assert layout(ottla) == [(None, [1, 2])]
    assert "has no leader to copy from" in ottla("cluster drain 1 --yes", 1).stderr
    assert "losing acknowledged records" in ottla("cluster elect --unclean", 7).stderr
    ottla("cluster elect --unclean --yes")
    eventually(lambda: layout(ottla) == [(2, [1, 2])])


def test_sigterm_calls_a_drain_off_and_lifts_its_throttle(cluster, ottla, admin, monkeypatch):
    cluster.create_topic("t", 1, [1, 2])
    scenes.write(ottla.bootstrap, "t", [scenes.now_ms()])
    cluster.cut(3, 1)
    monkeypatch.setattr("ottla.operations.moves.replica_sizes", lambda folders: terminate_if_moving())

    def terminate_if_moving():
        if admin.list_reassignments():
            signal.raise_signal(signal.SIGTERM)
        return {}

    assert "Interrupted" in ottla("cluster drain 2 --throttle 1MB --yes", Exit.TERMINATED).stderr
    eventually(lambda: throttles(admin) == {} and layout(ottla) == [(1, [1, 2])])

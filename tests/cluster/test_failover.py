"""Clients go on, and nothing that they were promised is lost, when brokers stop, die or lose their disks."""

import shutil

import pytest

from ottla.protocol.apis import DELETE_TOPICS, FIND_COORDINATOR
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.support.cluster import ask, rotations
from tests.support.group_workload import GROUP
from tests.support.replicas import diverged_replicas
from tests.support.trial import promises_kept
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of


def test_a_group_and_idempotent_producers_survive_the_death_of_their_coordinator_and_leader(cluster):
    with promises_kept(cluster) as trial:
        coordinator = ask(cluster.brokers[1].port, FIND_COORDINATOR, 2, FindCoordinatorRequest(key=GROUP)).node_id
        cluster.brokers[coordinator].kill()
        cluster.wait_until_fenced(coordinator)
        trial.wait_for_progress()
        cluster.start()


def test_a_rolling_restart_fails_no_send(cluster):
    with promises_kept(cluster) as trial:
        for broker in cluster.brokers.values():
            cluster.wait_until_whole()
            broker.restart()
            trial.workload.wait_for_progress(20)


@pytest.mark.slow
@pytest.mark.whole
def test_another_broker_takes_over_from_a_paused_controller(cluster):
    with promises_kept(cluster) as trial:
        cluster.wait_until_whole()
        controller = cluster.controller_id()
        with cluster.brokers[controller].paused():
            cluster.wait_until_fenced(controller)
            trial.wait_for_progress()
        cluster.wait_until_whole()
        assert cluster.controller_id() != controller


@pytest.mark.slow
def test_a_cluster_whose_brokers_were_all_killed_comes_back_by_itself(cluster):
    with promises_kept(cluster):
        cluster.kill()
        cluster.start()


@pytest.mark.slow
def test_a_broker_with_an_empty_disk_copies_everything_again_and_can_lead(cluster):
    with promises_kept(cluster) as trial:
        cluster.brokers[1].kill()
        cluster.wait_until_fenced(1)
        shutil.rmtree(cluster.brokers[1].data_dir)
        cluster.start()
        cluster.wait_until_whole()
        cluster.brokers[3].restart()
        trial.wait_for_progress()
        assert 1 in {cluster.view().partitions[partition].leader_id for partition in trial.partitions}


def test_a_broker_that_was_down_drops_a_deleted_topic_and_does_not_mistake_its_namesake(cluster):
    for name in ("deleted", "recreated"):
        cluster.create_topic(name, rotations(1))
        with Wire(cluster.brokers[1].port) as wire:
            assert wire.produce(name, batch_of(b"old", b"old")).error_code == 0
    absent = cluster.brokers[3]
    absent.kill()
    cluster.wait_until_fenced(3)

    request = DeleteTopicsRequest(topic_names=["deleted", "recreated"], timeout_ms=30_000)
    assert [each.error_code for each in ask(cluster.brokers[1].port, DELETE_TOPICS, 4, request).responses] == [0, 0]
    cluster.create_topic("recreated", rotations(1))
    with Wire(cluster.brokers[1].port) as wire:
        produced = wire.produce("recreated", batch_of(b"new"))
    assert (produced.error_code, produced.base_offset) == (0, 0)
    assert (absent.data_dir / "deleted-0").is_dir()

    cluster.start()
    cluster.wait_until_whole()
    wait_until(lambda: not (absent.data_dir / "deleted-0").exists(), "the deleted topic's folder to go")
    assert diverged_replicas(cluster) == []


def test_the_comparison_of_replicas_notices_a_changed_byte(start_cluster):
    cluster = start_cluster(None)
    cluster.create_topic("topic", rotations(1))
    with Wire(cluster.brokers[1].port) as wire:
        assert wire.produce("topic", batch_of(b"value")).error_code == 0
    (segment,) = (cluster.brokers[2].data_dir / "topic-0").glob("*.log")
    segment.write_bytes(segment.read_bytes().replace(b"value", b"other"))
    assert [(each.kind, each.place) for each in diverged_replicas(cluster, 0)] == [("diverged", ("topic", 0))]

"""Brokers that fail, topics that are missing, and processes that are interrupted or forked."""

import gc
import signal
import socket
import subprocess
import sys
import threading

import pytest

import ottla
from ottla import BrokerError, TimedOut
from ottla.client.consumer import blocking
from ottla.client.consumer.cursor import Cursor
from ottla.client.consumer.fetch_session import FetchSession
from ottla.protocol.errors import ErrorCode
from ottla.testing import Cluster
from tests.client.consumer.scene import QUICK, Scene, numbers, poll_until, read, values
from tests.support.clusters import ThreadCluster
from tests.support.waiting import wait_until


@pytest.mark.parametrize("options", [{}, {"group_id": "g"}, {"group_id": "g", "group_protocol": "consumer"}])
def test_nobody_listening_is_first_a_warning_and_then_an_error(options, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        consumer = ottla.Consumer(address, ["t"], default_api_timeout_ms=300, **QUICK | options)
        with pytest.raises(TimedOut, match=f"{address}.*Start a broker there"), consumer:
            consumer.poll()
    assert f"keeps trying: cannot connect to {address}" in caplog.text


@pytest.mark.parametrize("how", ["alone", "member", "assigned"])
def test_a_missing_topic_is_named_is_not_created_and_is_read_once_it_exists(scene, how):
    make = scene.member if how == "member" else scene.consumer
    consumer = make(() if how == "assigned" else None, default_api_timeout_ms=200)
    if how == "assigned":
        consumer.assign(scene.first)

    def complaint():
        with pytest.raises(TimedOut) as caught:
            list(consumer.read_to_end())
        return "UNKNOWN_TOPIC" in str(caught.value) and caught  # Or time ran out before that answer.

    wait_until(complaint, "the broker's answer").match(f"{scene.topic}.*UNKNOWN_TOPIC_OR_PARTITION.*or create it")
    scene.create(1, [b"late"])

    def poll_patiently():
        try:
            return consumer.poll(1)
        except TimedOut:
            return None

    assert values(wait_until(poll_patiently, "the record")) == [b"late"]


@pytest.mark.parametrize("trouble", ["none", "slow metadata", "a refusal"])
def test_a_consumer_at_the_idle_end_of_a_log_is_not_held_up(cluster, own_scene, trouble):
    own_scene.create(1, [b"a"])
    consumer = own_scene.consumer((), fetch_max_wait_ms=60_000, client_id="idle")
    consumer.assign(own_scene.first)
    consumer.seek(own_scene.first, 1)
    if trouble == "slow metadata":
        cluster.delay_next("Metadata", ms=200, client_id="idle")
    elif trouble == "a refusal":
        cluster.fail_next("Fetch", "NOT_LEADER_OR_FOLLOWER", client_id="idle")
    seen = set()

    def is_parked(_):
        obstacle = consumer._bridge.call(consumer._engine._obstacle)
        seen.add(obstacle and obstacle.code)
        return obstacle is None and has_a_fetch_out(consumer)

    assert poll_until(is_parked, consumer) == []
    assert seen <= {None, ErrorCode.NOT_LEADER_OR_FOLLOWER}


def has_a_fetch_out(consumer):
    return bool(consumer._engine.fetcher._fetching)


def test_a_seek_or_a_resume_does_not_wait_for_a_parked_fetch(scene):
    scene.create(2, [b"a"])
    consumer = scene.consumer((), fetch_max_wait_ms=600_000)
    consumer.assign([scene.first, scene.second])
    consumer.pause([scene.second])
    read(consumer, 1)
    poll_until(lambda _: has_a_fetch_out(consumer), consumer)
    for _ in range(2):
        consumer.seek(scene.first, 0)
        assert [(record.partition, record.offset) for record in read(consumer, 1)] == [(0, 0)]
    consumer.resume([scene.second])
    assert [(record.partition, record.offset) for record in read(consumer, 1)] == [(1, 0)]
    for partition in (1, 0):  # The second write ends the parked fetch, and so both ways bring its record.
        scene.write([b"b"], partition)
        assert [(record.partition, record.offset) for record in read(consumer, 1)] == [(partition, 1)]
    assert consumer.poll(0.05) == []


def test_a_member_carries_on_across_a_crash_of_the_broker(cluster, own_scene, protocol):
    own_scene.create(1, [b"before"])
    consumer = own_scene.member(group_protocol=protocol)
    read(consumer, 1)
    cluster.kill()
    consumer.commit_async()
    cluster.restart()
    own_scene.write([b"after"])
    assert values(read(consumer, 1)) == [b"after"]
    consumer.commit()
    assert own_scene.committed() == {0: 2}


def test_a_member_whose_session_has_ended_loses_its_partitions_and_joins_again(cluster, own_scene, protocol, caplog):
    own_scene.create(1, [b"a"])
    lost = []
    consumer = own_scene.member(group_protocol=protocol, enable_auto_commit=False, on_lost=lost.append)
    read(consumer, 1)
    cluster.cut()
    cluster.advance_clock(minutes=1)
    cluster.heal()
    assert (values(read(consumer, 1)), lost) == ([b"a"], [[own_scene.first]])
    assert "has gone on without this consumer" in caplog.text


def test_a_member_that_cannot_reach_its_coordinator_for_a_session_stops_reading(cluster, own_scene):
    own_scene.create(1, [b"a"])
    lost = []
    consumer = own_scene.member(session_timeout_ms=200, on_lost=lost.append)
    poll_until(lambda _: consumer.assignment(), consumer)
    cluster.fail_next("FindCoordinator", "COORDINATOR_NOT_AVAILABLE", times=None)
    cluster.fail_next("Heartbeat", "NOT_COORDINATOR", times=None)
    cluster.fail_next("JoinGroup", "NOT_COORDINATOR", times=None)
    lost.clear()  # On a busy machine, so short a session may have ended once already.
    poll_until(lambda _: lost, consumer)
    assert consumer.assignment() == []
    consumer.close(timeout=0)


@pytest.mark.parametrize("error", ["REBALANCE_IN_PROGRESS", "NOT_COORDINATOR", "STALE_MEMBER_EPOCH"])
def test_a_commit_outlasts_a_passing_refusal(cluster, own_scene, error):
    own_scene.create(1, [b"a"])
    read(consumer := own_scene.member(enable_auto_commit=False), 1)
    cluster.fail_next("OffsetCommit", error, times=2)
    consumer.commit()
    assert own_scene.committed() == {0: 1}


def test_a_refusal_to_look_up_offsets_is_raised_once(cluster, own_scene):
    own_scene.create(1, [b"a"])
    cluster.fail_next("OffsetFetch", "GROUP_AUTHORIZATION_FAILED")
    consumer = own_scene.member()
    with pytest.raises(BrokerError, match="GROUP_AUTHORIZATION_FAILED"):
        consumer.poll()
    assert values(consumer.poll()) == [b"a"]


def test_closing_gives_up_in_time_on_a_cluster_that_has_gone_silent(cluster, own_scene, caplog):
    own_scene.create(1, [b"a"])
    read(consumer := own_scene.member(), 1)
    cluster.cut(silent=True)
    consumer.close(timeout=0.05)
    assert "A commit failed" in caplog.text


def test_prefetch_runs_ahead_of_the_caller_and_stops_at_its_bound(own_scene):
    own_scene.create()
    own_scene.write([bytes(1000)] * 500, batch_size=2000)
    consumer = own_scene.consumer(max_partition_fetch_bytes=20_000, max_poll_records=1)
    read(consumer, 1)
    fetcher = consumer._engine.fetcher
    wait_until(lambda: consumer._bridge.call(lambda: fetcher.is_held_back), "the buffer to fill")
    assert 20 < consumer._engine.holdings.cursors[own_scene.first].fetch_position.offset <= 60
    assert len(read(consumer, 499)) == 499


def test_a_poll_is_filled_from_all_the_small_fetches_that_wait(own_scene):
    own_scene.create()
    consumer = own_scene.member(max_poll_records=8, value_deserializer="json", enable_auto_commit=False)
    consumer.position(own_scene.first)
    cursor = consumer._engine.holdings.cursors[own_scene.first]
    with own_scene.producer(linger_ms=0) as producer:
        for offset in range(20):
            producer.send("t", b"x" if offset == 11 else b"%d" % offset)
            wait_until(lambda offset=offset: cursor.fetch_position.offset > offset, "a fetch", interval_s=0.001)
    assert (values(consumer.poll(0)), consumer.position(own_scene.first).offset) == (list(range(8)), 8)
    assert values(consumer.poll(0)) == [8, 9, 10]
    with pytest.raises(ottla.UndecodableRecord, match="offset 11") as bad:
        consumer.poll(0)
    consumer.skip(bad.value)
    assert (values(consumer.poll(0)), consumer.position(own_scene.first).offset) == (list(range(12, 20)), 20)


def test_a_throttled_consumer_keeps_the_records_and_counts_the_time(own_scene, monkeypatch):
    def note(session, request, response, note=FetchSession.note):
        response.throttle_time_ms = 600_000
        note(session, request, response)

    monkeypatch.setattr(FetchSession, "note", note)
    own_scene.create(1, [b"a"])
    read(consumer := own_scene.consumer(), 1)
    own_scene.write([b"b"])
    assert (consumer.poll(0.1), consumer.throttle_time_ms) == ([], 600_000)


def test_reading_follows_a_moving_leader():
    with Cluster(3) as cluster, Scene(cluster.bootstrap_servers, "t") as scene:
        cluster.create_topic("t", 1, [1, 2, 3])
        consumer, records = scene.member(), []
        for value in numbers(3):
            scene.write([value])
            records += read(consumer, 1)
            cluster.move_leader("t")
        assert [(record.value, record.leader_epoch) for record in records] == [(b"0", 0), (b"1", 1), (b"2", 2)]


def test_a_consumer_reads_from_its_rack_while_that_replica_lives(tmp_path, monkeypatch):
    sources = []

    def take_batches(cursor, *arguments, take=Cursor.take_batches):
        sources.append(cursor.near_replica and cursor.near_replica.broker_id)
        take(cursor, *arguments)

    monkeypatch.setattr(Cursor, "take_batches", take_batches)
    selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    settings = {"replica.selector.class": selector, "default.replication.factor": 1, "min.insync.replicas": 1}
    with ThreadCluster(tmp_path, 0, settings) as cluster:
        for rack in "ab":
            cluster.add_broker({"broker.rack": rack})
        cluster.create_topic("t", [1, 2])
        with Scene(cluster.bootstrap_servers, "t") as scene:
            scene.write([b"near"])
            records = read(consumer := scene.consumer(client_rack="b"), 1)
            cluster[2].stop()
            scene.write([b"far"])
            assert (values(records + read(consumer, 1)), sources) == ([b"near", b"far"], [2, None])


def test_another_thread_can_end_an_iteration(own_scene):
    own_scene.create(1, [b"a"])
    consumer = own_scene.member()
    closer = threading.Thread(
        target=lambda: (wait_until(lambda: consumer.positions().get(own_scene.first, [0])[0], "it"), consumer.close())
    )
    closer.start()
    assert values(consumer) == [b"a"]
    closer.join()
    assert own_scene.committed() == {0: 1}


def test_a_consumer_that_is_dropped_leaves_its_group_and_no_thread(own_scene, monkeypatch):
    monkeypatch.setattr(blocking, "_ABANDON_TIMEOUT_MS", 60_000)
    own_scene.create(1, [b"a"])
    threads = set(threading.enumerate())
    read(ottla.Consumer(own_scene.bootstrap, ["t"], group_id="t", auto_commit_interval_ms=600_000, **QUICK), 1)
    gc.collect()
    assert "ottla-consumer" not in {thread.name for thread in set(threading.enumerate()) - threads}
    assert (own_scene.member_count(), own_scene.committed()) == (0, {})


_PROGRAM = """
import os, signal, sys, ottla
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
with ottla.Consumer(sys.argv[1], ["t"], group_id="t", auto_offset_reset="earliest", max_poll_records=1) as consumer:
    consumer.poll()
    if not os.fork():
        try:
            consumer.poll()
        except ottla.InvalidUse as error:
            print(error, flush=True)
        sys.exit()
    os.wait()
    consumer.poll()
    consumer.poll(0)
    print("waiting", flush=True)
    consumer.poll()
"""


def test_a_fork_is_refused_and_ctrl_c_ends_a_wait(own_scene):
    own_scene.create(1, [b"a", b"b"])
    command = [sys.executable, "-c", _PROGRAM, own_scene.bootstrap]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Make a new one after forking" in process.stdout.readline()
            assert process.stdout.readline() == "waiting\n"
            assert own_scene.member_count() == 1
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
    assert (own_scene.committed(), own_scene.member_count()) == ({0: 2}, 0)

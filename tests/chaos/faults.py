"""The faults. Each strikes, lets the cluster live with the damage for a while, and leaves every process running."""

import time
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from ottla.metadata.stores.sqlite import write_lock_holder
from tests.support.cluster import ProcessCluster
from tests.support.trial import Trial
from tests.support.zookeeper import ZooKeeperProcess


class Scene(NamedTuple):
    cluster: ProcessCluster
    zookeeper: ZooKeeperProcess | None
    trial: Trial
    session_timeout_s: float
    chance: Random
    was_whole: bool  # Otherwise the last fault has not healed, and the two together may stop writes for a time.


Fault = Callable[[Scene], None]


def kill_a_broker(scene: Scene) -> None:
    _kill(scene, _any_broker(scene))


def kill_the_controller(scene: Scene) -> None:
    _kill(scene, scene.cluster.controller_id())


def kill_and_restart_at_once(scene: Scene) -> None:
    scene.cluster.brokers[_any_broker(scene)].kill()
    scene.cluster.start()


def kill_two_brokers(scene: Scene) -> None:
    for broker_id in scene.chance.sample(sorted(scene.cluster.brokers), 2):
        scene.cluster.brokers[broker_id].kill()
        _linger(scene, 1)
    scene.cluster.start()


def kill_every_broker(scene: Scene) -> None:
    scene.cluster.kill()
    scene.cluster.start()


def pause_a_broker(scene: Scene) -> None:
    _pause(scene, _any_broker(scene))


def pause_the_controller(scene: Scene) -> None:
    _pause(scene, scene.cluster.controller_id())


def restart_zookeeper(scene: Scene) -> None:
    """By kill -9 or SIGTERM, for less than the session timeout or for more."""
    assert scene.zookeeper
    scene.chance.choice([scene.zookeeper.kill, scene.zookeeper.stop])()
    _linger(scene, 2)
    scene.zookeeper.start()


def pause_zookeeper(scene: Scene) -> None:
    """It wakes with requests in its sockets that their senders have given up, and sessions to end."""
    assert scene.zookeeper
    with scene.zookeeper.paused():
        _linger(scene, 2)


def kill_a_broker_while_zookeeper_is_away(scene: Scene) -> None:
    """Nobody can fence it, so its partitions stand still until ZooKeeper is back."""
    assert scene.zookeeper
    scene.zookeeper.kill()
    scene.cluster.brokers[broker_id := _any_broker(scene)].kill()
    _linger(scene, 1)
    scene.zookeeper.start()
    _go_on_without(scene, broker_id)
    scene.cluster.start()


def restart_each_in_turn(scene: Scene) -> None:
    for broker in scene.cluster.brokers.values():
        scene.cluster.wait_until_whole()
        broker.restart()


def faults_for(has_zookeeper: bool) -> list[Fault]:
    kills = [kill_a_broker, kill_the_controller, kill_and_restart_at_once, kill_two_brokers, kill_every_broker]
    outages = [restart_zookeeper, pause_zookeeper, kill_a_broker_while_zookeeper_is_away] if has_zookeeper else []
    return [*kills, pause_a_broker, pause_the_controller, restart_each_in_turn, *outages]


def _linger(scene: Scene, most_sessions: float) -> None:
    time.sleep(scene.chance.uniform(0, most_sessions * scene.session_timeout_s))


def _any_broker(scene: Scene) -> int:
    return scene.chance.choice(sorted(scene.cluster.brokers))


def _kill(scene: Scene, broker_id: int) -> None:
    scene.cluster.brokers[broker_id].kill()
    _go_on_without(scene, broker_id)
    scene.cluster.start()


def _pause(scene: Scene, broker_id: int) -> None:
    """It wakes believing that it leads, with requests waiting in its sockets."""
    cluster = scene.cluster
    with cluster.brokers[broker_id].paused():
        time.sleep(scene.session_timeout_s)
        # With SQLite's write lock it stops the others too, until a supervisor kills it. There is none here.
        holder = write_lock_holder(str(cluster.store_path))
        if holder is None or holder[0] != cluster.brokers[broker_id].process.pid:
            _go_on_without(scene, broker_id)
        _linger(scene, 0.5)  # So that its session in ZooKeeper has sometimes ended, and sometimes not.


def _go_on_without(scene: Scene, broker_id: int) -> None:
    scene.cluster.wait_until_fenced(broker_id)
    if scene.was_whole:
        scene.trial.wait_for_progress()

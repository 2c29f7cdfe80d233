"""The faults. Each strikes, lets the cluster live with the damage for a while, and leaves every process running."""

import signal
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
        time.sleep(scene.chance.uniform(0, scene.session_timeout_s))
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
    time.sleep(scene.chance.uniform(0, 2 * scene.session_timeout_s))
    scene.zookeeper.start()


def restart_each_in_turn(scene: Scene) -> None:
    for broker in scene.cluster.brokers.values():
        scene.cluster.wait_until_whole()
        broker.restart()


def faults_for(has_zookeeper: bool) -> list[Callable[[Scene], None]]:
    kills = [kill_a_broker, kill_the_controller, kill_and_restart_at_once, kill_two_brokers, kill_every_broker]
    return [*kills, pause_a_broker, pause_the_controller, restart_each_in_turn, *[restart_zookeeper] * has_zookeeper]


def _any_broker(scene: Scene) -> int:
    return scene.chance.choice(sorted(scene.cluster.brokers))


def _kill(scene: Scene, broker_id: int) -> None:
    scene.cluster.brokers[broker_id].kill()
    _go_on_without(scene, broker_id)
    scene.cluster.start()


def _pause(scene: Scene, broker_id: int) -> None:
    """It wakes believing that it leads, with requests waiting in its sockets."""
    cluster = scene.cluster
    cluster.send_signal(broker_id, signal.SIGSTOP)
    try:
        time.sleep(scene.session_timeout_s)
        # With SQLite's write lock it stops the others too, until a supervisor kills it. There is none here.
        holder = write_lock_holder(str(cluster.store_path))
        if holder is None or holder[0] != cluster.brokers[broker_id].process.pid:
            _go_on_without(scene, broker_id)
    finally:
        cluster.send_signal(broker_id, signal.SIGCONT)


def _go_on_without(scene: Scene, broker_id: int) -> None:
    scene.cluster.wait_until_fenced(broker_id)
    if scene.was_whole:
        scene.trial.wait_for_progress()

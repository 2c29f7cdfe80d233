"""What `cluster up`, `down` and `restart` do on one machine, whether or not a supervisor is running."""

import contextlib
import fcntl
import os
import signal
import uuid

from ottla.cli.background.holders import STOP_TIMEOUT_S, signal_holder, wait_for
from ottla.cli.cluster import presence
from ottla.cli.cluster.detached import start_detached
from ottla.cli.cluster.folder import ClusterError, ClusterFolder, Place
from ottla.cli.cluster.in_sync import wait_until_in_sync
from ottla.cli.cluster.plan import Wishes, plan_start
from ottla.cli.cluster.preflight import InUse, check_places
from ottla.cli.cluster.presence import Answer, Request
from ottla.cli.cluster.supervisor import REQUEST_SIGNAL, supervise
from ottla.cli.cluster.survey import survey
from ottla.cli.output import say
from ottla.cli.store_reading import sqlite_at

_PATIENCE_S = 30


def bring_up(folder: ClusterFolder, wishes: Wishes, detach: bool) -> None:
    if (pid := presence.supervisor_pid(folder)) is not None:
        _ask_to_start(folder, pid, wishes)
        _wait_until_unfenced(folder)
    else:
        plan = plan_start(folder, wishes)
        _check_places(folder, folder.places(plan.shape))
        if not detach:
            supervise(folder, plan, echoes=True)
            return
        start_detached(folder, plan)
    addresses = ",".join(broker.address for broker in survey(folder).brokers)
    say(f"cluster ready on {addresses}")
    if (state := presence.read_state(folder)) and state.console:
        say(state.console)
    say(f"Logs are in {folder.logs}. Stop it with {folder.command('down')}.")


def bring_down(folder: ClusterFolder) -> None:
    if (pid := presence.supervisor_pid(folder)) is None:
        say(f"No cluster is running in {folder.path}.")
        return
    signal_holder(presence.lock_file(folder), pid, signal.SIGTERM)
    if not wait_for(lambda: presence.supervisor_pid(folder) != pid, STOP_TIMEOUT_S + _PATIENCE_S):
        raise ClusterError(f"the supervisor (pid {pid}) has not stopped. Its logs are in {folder.logs}.")
    state = presence.read_state(folder)
    if state and state.pid == pid and state.ending:
        raise ClusterError(f"the cluster has stopped. {state.ending}")
    say(f"The cluster has stopped. Its data is in {folder.path}.")


def restart(folder: ClusterFolder, timeout_s: float) -> None:
    if (pid := presence.supervisor_pid(folder)) is None:
        raise ClusterError(f"no cluster is running in {folder.path}. Start it with {folder.command('up')}.")
    unchanged, store = Wishes(None, None, ()), sqlite_at(folder.store_path)
    _ask_to_start(folder, pid, unchanged)  # Without its stopped brokers, the cluster would never be in sync.
    broker_ids = [broker.id for broker in survey(folder).brokers]
    wait_until_in_sync(store, broker_ids, timeout_s)
    for broker_id in broker_ids:
        say(f"Restarting broker {broker_id}.")
        _ask_to_start(folder, pid, unchanged, restart=broker_id)
        wait_until_in_sync(store, broker_ids, timeout_s)
    say("Every broker has restarted, and every replica is in sync.")


def _check_places(folder: ClusterFolder, places: list[Place]) -> None:
    """The brokers of a supervisor that was killed stop by themselves, and may not have finished."""

    def are_free() -> bool:
        with contextlib.suppress(InUse):
            check_places(places)
            return True
        return False

    state = presence.read_state(folder)
    if state and state.ending is None:
        wait_for(lambda: are_free() or not any(_exists(broker.pid) for broker in state.brokers.values()), _PATIENCE_S)
    check_places(places)


def _ask_to_start(folder: ClusterFolder, pid: int, wishes: Wishes, restart: int | None = None) -> None:
    request = Request(uuid.uuid4().hex, wishes, restart)

    def answer() -> Answer | None:
        state = presence.read_state(folder)
        return state.answer if state and state.answer and state.answer.request_id == request.request_id else None

    with (folder.run / "request.lock").open("ab") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        presence.write_request(folder, request)
        signal_holder(presence.lock_file(folder), pid, REQUEST_SIGNAL)
        # Recovering a log takes as long as it takes, and a broker that cannot start says so.
        wait_for(lambda: answer() is not None or presence.supervisor_pid(folder) != pid, float("inf"))
        answered = answer()
    if answered is None:
        raise ClusterError(f"the cluster in {folder.path} stopped meanwhile. Run the command again.")
    if answered.failure:
        raise ClusterError(answered.failure)


def _wait_until_unfenced(folder: ClusterFolder) -> None:
    def lagging() -> list[str]:
        return [f"broker {each.id} is {each.state}" for each in survey(folder).brokers if each.state != "running"]

    if not wait_for(lambda: not lagging(), _PATIENCE_S) and (found := lagging()):
        raise ClusterError(f"after {_PATIENCE_S} s, {' and '.join(found)}. The logs are in {folder.logs}.")


def _exists(pid: int | None) -> bool:
    with contextlib.suppress(ProcessLookupError):
        return pid is not None and os.getpgid(pid) == pid
    return False

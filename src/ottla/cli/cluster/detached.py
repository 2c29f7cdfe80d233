"""The supervisor in the background, as `cluster up --detach` leaves it."""

from ottla.cli.background.detaching import OTTLA, detach, run_detached
from ottla.cli.cluster.folder import ClusterError, ClusterFolder
from ottla.cli.cluster.logs import Logs
from ottla.cli.cluster.plan import Plan
from ottla.cli.cluster.supervisor import supervise


def start_detached(folder: ClusterFolder, plan: Plan) -> None:
    failure = detach([*OTTLA, "cluster", "supervise", f"--data-dir={folder.path}"], plan)
    if failure is not None:
        raise ClusterError(failure or f"the cluster was stopped before it was ready. Its logs are in {folder.logs}.")


def supervise_detached(folder: ClusterFolder) -> None:
    run_detached(
        Plan,
        lambda plan, on_ready: supervise(folder, plan, echoes=False, on_ready=on_ready),
        lambda failure: Logs(folder, echoes=False).say("ERROR", failure),
    )

"""What `cluster up`, `down` and `restart` do with `--hosts`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ottla.cli.background.daemon import Launch
from ottla.cli.cluster.folder import ClusterError
from ottla.cli.cluster.plan import defaults_for
from ottla.cli.cluster.remote.hosts import Machine
from ottla.cli.cluster.remote.orders import FORMAT, Action, Order, Report
from ottla.cli.cluster.remote.ssh import Ssh
from ottla.cli.output import say, visible

_LOGINS_AT_ONCE = 8  # By default, sshd begins to drop connections at ten.
_UNCHANGED = "nothing was changed"


class Fleet:
    def __init__(
        self,
        machines: Sequence[Machine],
        ssh: Ssh,
        data_dir: str,
        port: int | None = None,
        overrides: tuple[str, ...] = (),
    ) -> None:
        """`data_dir` and `port` are for the machines that have no settings file."""
        self._ssh = ssh
        self._launches = {
            machine: Launch(file=machine.file, overrides=overrides)
            if machine.file
            else Launch(
                variables={"KAFKA_ADVERTISED_HOST_NAME": machine.host},
                overrides=(*defaults_for(len(machines)), *overrides),
                data_dir=data_dir,
                port=port,
            )
            for machine in machines
        }

    def up(self) -> None:
        reports = _without_failure(self._tell_all("check"), _UNCHANGED)
        if len(reports) > 1 and (alone := next((one for one in reports if not reports[one].shares_store), None)):
            raise ClusterError(
                f"{alone} has no zookeeper.connect, so it would start a cluster of its own. "
                "Put that in its settings file, or pass --override zookeeper.connect=HOST:2181."
            )
        reports = self._tell_all("start")
        for machine, report in reports.items():
            if report.failure is None:
                state = "was running already" if report.was_running else "has started"
                say(f"{machine}: broker {report.broker_id} {state}. Its log is {report.log_file}")
        _check_one_cluster(_without_failure(reports, "not every broker has started"))
        say("The cluster is ready.")

    def down(self) -> None:
        reports = self._tell_all("stop")
        for machine, report in reports.items():
            if report.failure is None:
                say(f"{machine}: {'stopped' if report.was_running else 'was not running'}")
        _without_failure(reports, "not every broker has stopped cleanly")
        say("The cluster has stopped.")

    def restart(self, timeout_s: float) -> None:
        reports = _without_failure(self._tell_all("look"), _UNCHANGED)
        _check_one_cluster(reports)
        running = [machine for machine, report in reports.items() if report.was_running]
        for machine in reports:  # Without its stopped brokers, the cluster would never be in sync.
            if machine not in running:
                say(f"{machine}: starting")
                reports[machine] = self._tell(machine, "restart")
        broker_ids = tuple(report.broker_id for report in reports.values() if report.broker_id is not None)
        self._tell(next(iter(reports)), "wait", broker_ids, timeout_s)
        for machine in running:
            say(f"{machine}: restarting broker {reports[machine].broker_id}")
            self._tell(machine, "restart")
            self._tell(machine, "wait", broker_ids, timeout_s)
        say("Every broker has restarted, and every replica is in sync.")

    def _tell(self, machine: Machine, action: Action, broker_ids: tuple[int, ...] = (), timeout_s: float = 0) -> Report:
        report = self._ssh.send(machine, Order(FORMAT, action, self._launches[machine], broker_ids, timeout_s))
        return _without_failure({machine: report}, "the restart has stopped at")[machine]

    def _tell_all(self, action: Action) -> dict[Machine, Report]:
        orders = [Order(FORMAT, action, launch) for launch in self._launches.values()]
        with ThreadPoolExecutor(_LOGINS_AT_ONCE) as threads:
            return dict(zip(self._launches, threads.map(self._ssh.send, self._launches, orders), strict=True))


def _without_failure(reports: dict[Machine, Report], heading: str) -> dict[Machine, Report]:
    if failures := [f"\n  {machine}: {visible(one.failure)}" for machine, one in reports.items() if one.failure]:
        raise ClusterError(f"{heading}:{''.join(failures)}")
    return reports


def _check_one_cluster(reports: dict[Machine, Report]) -> None:
    members = {report.cluster_id: machine for machine, report in reports.items() if report.cluster_id}
    if len(members) > 1:
        first, second, *_ = members.values()
        raise ClusterError(f"{first} and {second} are in different clusters. Give them the same zookeeper.connect.")

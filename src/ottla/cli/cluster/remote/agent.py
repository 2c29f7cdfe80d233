"""What ssh runs on a host: carries out one order for one broker, and reports."""

import hashlib
import os
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ottla.broker.choose_store import choose_store
from ottla.broker.settings import Settings
from ottla.cli.background.daemon import Daemon, Launch
from ottla.cli.background.pid_files import running_brokers, stop_brokers
from ottla.cli.cluster.in_sync import wait_until_in_sync
from ottla.cli.cluster.presence import write_whole
from ottla.cli.cluster.remote.orders import FORMAT, REPORT_MARK, Order, Report, Versioned
from ottla.errors import OttlaError
from ottla.host import Host
from ottla.host.disk import SystemDisk
from ottla.host.tasks import Tasks
from ottla.metadata.store import Store
from ottla.storage.folder import DataFolder
from ottla.storage.folders import DataFolders


def answer_order() -> None:
    try:
        report = _carry_out(_read_order(sys.stdin.buffer.read(), "the order"))
    except OttlaError as error:
        report = Report(str(error))
    except OSError as error:
        report = Report(f"cannot use {error.filename}: {error.strerror}. Mend that, and try again.")
    sys.stdout.buffer.write(b"\n" + REPORT_MARK + msgspec.json.encode(report) + b"\n")


def _read_order(data: bytes, source: str) -> Order:
    try:
        if (found := msgspec.json.decode(data, type=Versioned).format) > FORMAT:
            raise OttlaError(f"{source} has format {found}, and this host's Ottla reads up to {FORMAT}. Upgrade it.")
        return msgspec.json.decode(data, type=Order)
    except msgspec.DecodeError as error:
        raise OttlaError(f"{source} cannot be read ({error}). Run `ottla cluster down`, then `up`.") from None


def _carry_out(order: Order) -> Report:
    home = _Home(order.launch)
    before = running_brokers(home.path)
    report = Report(was_running=bool(before), log_file=str(home.log_file))
    if order.action == "stop":  # Even if its settings can no longer be read.
        stop_brokers(before)
        return report
    launch = home.launch if order.action in ("check", "start") else home.last_launch()
    settings, _ = launch.load()
    folders = [DataFolder(SystemDisk(), path) for path in settings.log_dirs]  # Refuses those that are not a broker's.
    if order.action == "check" and before and launch != home.last_launch():
        raise OttlaError("it is running with other options. To change them, run `ottla cluster down` first.")
    if order.action == "wait":
        wait_until_in_sync(lambda host: _store_of(settings, host), order.broker_ids, order.timeout_s)
    elif order.action == "restart" or (order.action == "start" and not before):
        stop_brokers(before)
        home.remember(replace(order, launch=launch))
        Daemon(launch, str(home.log_file), str(home.path)).start()
        folders = [DataFolder(SystemDisk(), path) for path in settings.log_dirs]
    return replace(
        report,
        broker_id=next((broker.broker_id for broker in running_brokers(home.path)), None),
        cluster_id=next((folder.meta.cluster_id for folder in folders if folder.meta), None),
        shares_store=bool(settings.zookeeper_connect or settings.metadata_store_path),
    )


def _store_of(settings: Settings, host: Host) -> Store:
    return choose_store(settings, host, DataFolders(host, Tasks(), settings.log_dirs))


class _Home:
    """The folder with a broker's log, pid file and options. It is named for its settings file, or else its data."""

    def __init__(self, launch: Launch) -> None:
        file, data_dir = (path and os.path.abspath(os.path.expanduser(path)) for path in (launch.file, launch.data_dir))
        self.launch = replace(launch, file=file, data_dir=data_dir)
        name = Path(file or data_dir or "")
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self.path = state / "ottla" / f"{name.stem[:50]}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"
        self.log_file = self.path / "server.log"
        self._order_file = self.path / "started.json"

    def remember(self, order: Order) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)  # An override may be a password.
        write_whole(self._order_file, order)

    def last_launch(self) -> Launch:
        try:
            return _read_order(self._order_file.read_bytes(), str(self._order_file)).launch
        except FileNotFoundError:
            raise OttlaError("`ottla cluster up --hosts` has never started this broker. Run that first.") from None

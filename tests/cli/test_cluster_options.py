"""What `ottla cluster` makes of its options and its folder, before any process is started."""

import json
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ottla.cli import main
from ottla.cli.background.log_file import append_bounded
from ottla.cli.cluster.child import restart_delay_s
from ottla.cli.cluster.folder import ClusterError, ClusterFolder, Shape
from ottla.cli.cluster.plan import Wishes, command_of, plan_change, plan_start, settings_of
from ottla.host.disk import SystemDisk
from ottla.storage.folder import DataFolder, Meta
from tests.support.processes import consecutive_ports
from tests.support.security import jaas


@pytest.fixture
def folder(tmp_path):
    return ClusterFolder(str(tmp_path))


def invoke(name, data_dir, *options):
    return CliRunner().invoke(main, ["cluster", name, f"--data-dir={data_dir}", *options], catch_exceptions=False)


def mark_as_broker(path, broker_id, siblings=()):
    path.mkdir(parents=True, exist_ok=True)
    DataFolder(SystemDisk(), str(path)).write_meta(Meta("cluster", broker_id, "folder", siblings, 1))


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--override=broker.id=7", "numbered from 1"),
        ("--override= node.id =7", "numbered from 1"),
        ("--override=listeners=PLAINTEXT://127.0.0.1:0", "Use --port"),
        ("--override=log.dirs=elsewhere", "Use --data-dir"),
        ("--override=metadata.store.path=other.db", "Use --data-dir"),
        ("--override=zookeeper.connect=", "run `ottla serve FILE` on each"),
        ("--override=num.partitions=many", "num.partitions=many"),
        ("--override=num.partitions", "this is not KEY=VALUE"),
        ("--override=default.replication.factor=4", "no topic could be created with --brokers 3"),
        ("--port=65534", "past port 65535"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_made(tmp_path, option, complaint):
    result = invoke("up", tmp_path / "data", "--detach", f"--port={consecutive_ports(3)}", option)
    assert result.exit_code == 1
    assert complaint in result.output
    assert list(tmp_path.iterdir()) == []


def test_a_taken_port_is_named_before_anything_is_made(tmp_path):
    port = consecutive_ports(3)
    with socket.create_server(("127.0.0.1", port + 1)):
        result = invoke("up", tmp_path / "data", "--detach", f"--port={port}")
    assert result.exit_code == 1
    assert f"broker 2 cannot listen on 127.0.0.1:{port + 1}: the port is in use" in result.output
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    result = invoke("up", tmp_path / "file", "--detach", f"--port={consecutive_ports(3)}")
    assert result.exit_code == 1
    assert "Not a directory" in result.output


@pytest.mark.parametrize(("brokers", "replicas", "in_sync"), [(1, 1, 1), (2, 2, 2), (3, 3, 2), (5, 3, 2)])
def test_the_defaults_follow_the_number_of_brokers(folder, brokers, replicas, in_sync):
    settings = settings_of(folder, plan_start(folder, Wishes(brokers, None, ())))
    assert (settings.default_replication_factor, settings.min_insync_replicas) == (replicas, in_sync)
    assert settings.leader_imbalance_check_interval_seconds == 10


def test_an_override_beats_the_clusters_default(folder):
    plan = plan_start(folder, Wishes(None, None, ("min.insync.replicas=3",)))
    assert plan.shape == Shape(3, 9092)
    assert settings_of(folder, plan).min_insync_replicas == 3


def test_the_count_is_remembered_and_may_rise_but_not_fall(folder):
    folder.save_shape(Shape(2, 19092))
    assert plan_start(folder, Wishes(None, None, ())).shape == Shape(2, 19092)
    assert plan_start(folder, Wishes(4, 29092, ())).shape == Shape(4, 29092)
    with pytest.raises(ClusterError, match="holds a cluster of 2 brokers"):
        plan_start(folder, Wishes(1, None, ()))


def test_a_record_of_a_newer_format_is_refused(folder):
    (folder.path / "cluster.json").write_text('{"format": 2, "brokers": 3, "port": 9092}')
    with pytest.raises(ClusterError, match=r"has format 2.*Upgrade Ottla"):
        plan_start(folder, Wishes(None, None, ()))


def test_the_brokers_folders_keep_the_count_when_its_record_is_gone(folder):
    mark_as_broker(folder.path / "brokers" / "5", 5)
    assert plan_start(folder, Wishes(None, None, ())).shape.brokers == 5


@pytest.mark.parametrize(("founder", "ids"), [(1, [1, 2, 3]), (2, [2, 1, 3]), (0, [0, 1, 2]), (7, [7, 1, 2])])
def test_a_lone_broker_keeps_its_id_its_folder_and_the_first_port(folder, founder, ids):
    mark_as_broker(folder.path, founder)
    places = folder.places(Shape(3, 9092))
    assert [place.broker_id for place in places] == ids
    assert places[0] == (founder, 9092, folder.path)
    assert folder.places(Shape(8, 9092))[:3] == places
    for place in places[1:]:
        mark_as_broker(place.data_dir, place.broker_id)
    assert folder.brokers_with_data() == 3


def test_one_of_a_brokers_several_folders_does_not_grow(folder):
    mark_as_broker(folder.path, 1, siblings=("other",))
    with pytest.raises(ClusterError, match=r"one of several log\.dirs"):
        plan_start(folder, Wishes(None, None, ()))


def test_a_running_cluster_keeps_its_port_and_overrides(folder):
    running = plan_start(folder, Wishes(3, 19092, ("num.partitions=2",)))
    folder.save_shape(running.shape)
    assert plan_change(folder, running, Wishes(None, None, ())) == running
    assert plan_change(folder, running, Wishes(3, 19092, ("num.partitions = 2",))) == running
    for wishes in (Wishes(None, 29092, ()), Wishes(None, None, ("num.partitions=3",))):
        with pytest.raises(ClusterError, match="ottla cluster down"):
            plan_change(folder, running, wishes)


def test_restarts_back_off_until_a_run_lasts():
    delays = [0]
    for _ in range(7):
        delays.append(restart_delay_s(delays[-1], served_s=1))
    assert delays[1:] == [3, 6, 12, 24, 48, 60, 60]
    assert restart_delay_s(60, served_s=30) == 3


def test_a_log_keeps_its_newest_lines_in_two_bounded_files(tmp_path):
    for number in range(105):
        append_bounded(tmp_path / "broker.log", b"%09d\n" % number, max_bytes=100)
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {"broker.log": 50, "broker.log.1": 100}


def test_status_and_down_make_nothing_where_there_is_no_cluster(tmp_path):
    status, down = invoke("status", tmp_path / "data"), invoke("down", tmp_path / "data")
    assert (status.exit_code, down.exit_code) == (3, 0)
    assert "There is no cluster in" in status.output
    assert list(tmp_path.iterdir()) == []


def test_down_leaves_alone_a_process_that_has_a_dead_supervisors_pid(folder):
    folder.run.mkdir()
    (folder.run / "supervisor.lock").touch()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        state = {"pid": bystander.pid, "brokers": {}, "answer": None, "ending": None}
        (folder.run / "state.json").write_text(json.dumps(state))
        assert "No cluster is running" in invoke("down", folder.path).output
        assert invoke("status", folder.path).exit_code == 3
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_a_file_of_settings_secures_the_listener_is_remembered_and_stays_off_command_lines(tmp_path):
    folder, file = ClusterFolder(str(tmp_path)), tmp_path / "secure.properties"
    file.write_text(
        f"security.inter.broker.protocol=SASL_PLAINTEXT\nmin.insync.replicas=3\nsasl.jaas.config={jaas('SCRAM', 'b')}"
    )
    folder.save_shape(plan_start(folder, Wishes(None, 19092, (), str(file))).shape)
    settings = settings_of(folder, plan := plan_start(folder, Wishes(None, None, ())))
    assert ([*map(str, settings.listeners)], settings.min_insync_replicas) == (["SASL_PLAINTEXT://127.0.0.1:19092"], 3)
    assert "secret" not in str(command_of(folder, plan, folder.places(plan.shape)[0]))
    file.write_text("\nlisteners=SSL://:1")
    with pytest.raises(ClusterError, match="line 2: listeners"):
        plan_start(folder, Wishes(None, None, ()))
    file.unlink()
    with pytest.raises(ClusterError, match="is gone"):
        plan_start(folder, Wishes(None, None, ()))

"""`ottla sink`, and its folder through crashes."""

import itertools
import json
import os

import pytest

import ottla
from ottla.apps.files.shelf import Rolling, Shelf, UnusableShelf
from ottla.host.disk import SystemDisk, SystemFile
from tests.support.operating import Operator


def finished(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if not path.name.startswith(".")}


def send(cluster, topic, *values, **options):
    with ottla.Producer(cluster.bootstrap_servers) as producer:
        for value in values:
            producer.send(topic, value, **options)


def test_files_roll_by_size_and_may_be_taken_away(cluster, tmp_path, topic):
    run, command = Operator(cluster.bootstrap_servers), f"sink {topic} {tmp_path} --roll-size 8 --once"
    send(cluster, topic, b"one", b"two", b"three")
    run(command)
    assert finished(tmp_path) == {f"{topic}-0-{0:020d}.log": b"one\ntwo\n", f"{topic}-0-{2:020d}.log": b"three\n"}
    for name in finished(tmp_path):
        (tmp_path / name).unlink()
    send(cluster, topic, b"four")
    assert "Wrote 1 record." in run(command).stderr
    assert finished(tmp_path) == {f"{topic}-0-{3:020d}.log": b"four\n"}


def test_json_keeps_whole_records_and_aborted_ones_are_left_out(cluster, tmp_path, topic):
    with ottla.Producer(cluster.bootstrap_servers, transactional_id=topic) as producer:
        producer.begin_transaction()
        producer.send(topic, b"aborted").result()
        producer.abort_transaction()
    send(cluster, topic, b"two\nlines", key=b"k")
    cluster.records(topic, committed_only=True, at_least=1)  # The abort's marker may come after its answer.
    Operator(cluster.bootstrap_servers)(f"sink {topic} {tmp_path} --json --once")
    [line] = map(json.loads, b"".join(finished(tmp_path).values()).splitlines())
    assert (line["key"], line["value"]) == ("k", "two\nlines")


def test_records_that_retention_took_first_are_reported(cluster, tmp_path, topic):
    run, command = Operator(cluster.bootstrap_servers), f"sink {topic} {tmp_path} --once"
    send(cluster, topic, b"one")
    run(command)
    send(cluster, topic, b"two")
    run(f"topics truncate {topic} --yes")
    send(cluster, topic, b"three")
    assert f"offsets 1 to 1 of {topic}-0 were deleted" in run(command).stderr
    assert list(finished(tmp_path).values()) == [b"one\n", b"three\n"]


def test_consumers_properties_file_does_not_stop_it(cluster, tmp_path, topic):
    (file := tmp_path / "client.properties").write_text("group.id=mine\ngroup.instance.id=mine-1\n")
    send(cluster, topic, b"one")
    Operator(cluster.bootstrap_servers)(f"sink {topic} {tmp_path}/out --once --command-config {file}")
    assert list(finished(tmp_path / "out").values()) == [b"one\n"]


def test_missing_topic_makes_no_folder(cluster, tmp_path, topic):
    Operator(cluster.bootstrap_servers)(f"sink {topic} {tmp_path}/out --once", code=4)
    assert os.listdir(tmp_path) == []


def shelf_in(folder, topic_id="id", suffix=".log", age_s=3600):
    return Shelf(SystemDisk(), str(folder), "t", topic_id, suffix, Rolling(12, age_s))


def test_file_is_finished_by_its_age(tmp_path):
    for age_s, names in ((3600, []), (0, [f"t-0-{7:020d}.log"])):
        shelf = shelf_in(tmp_path, age_s=age_s)
        if shelf.next_offset(0) is None:
            shelf.add(0, 7, b"a\n")
        shelf.save()
        shelf.close()
        assert list(finished(tmp_path)) == names


def test_folder_of_another_sink_topic_or_format_is_refused(tmp_path):
    (shelf := shelf_in(tmp_path)).add(0, 0, b"a\n")
    shelf.save()
    with pytest.raises(UnusableShelf, match="another sink"):
        shelf_in(tmp_path)
    shelf.close()
    with pytest.raises(UnusableShelf, match="an earlier topic"):
        shelf_in(tmp_path, topic_id="other")
    with pytest.raises(UnusableShelf, match=r"holds \.log files"):
        shelf_in(tmp_path, suffix=".jsonl")
    (tmp_path / ".t.json").write_text('{"format": 2}')
    with pytest.raises(UnusableShelf, match="Upgrade Ottla"):
        shelf_in(tmp_path)


class Crash(Exception):
    pass


def test_crash_at_any_step_loses_and_repeats_nothing(tmp_path, monkeypatch):
    steps_left, rename = 0, SystemDisk.rename

    def step(*_):
        nonlocal steps_left
        if (steps_left := steps_left - 1) == 0:
            raise Crash

    monkeypatch.setattr(SystemFile, "sync", step)
    monkeypatch.setattr(SystemDisk, "sync_folder", step)
    monkeypatch.setattr(SystemDisk, "rename", lambda *arguments: (step(), rename(*arguments), step()))

    def copy(folder):
        shelf = shelf_in(folder)
        try:
            starts = [shelf.next_offset(partition) or 0 for partition in (0, 1)]
            for offset, partition in itertools.product(range(9), (0, 1)):
                if offset >= starts[partition]:
                    shelf.add(partition, offset, b"%d.%d\n" % (partition, offset))
                if offset % 4 == 1:
                    shelf.save()
            shelf.save(finish_all=True)
        finally:
            shelf.close()

    for crash_at in itertools.count(1):
        folder, steps_left = tmp_path / str(crash_at), crash_at
        try:
            copy(folder)
        except Crash:
            copy(folder)
        assert b"".join(finished(folder).values()).split() == [b"%d.%d" % (p, n) for p in (0, 1) for n in range(9)]
        if steps_left > 0:
            break
    assert crash_at > 50


@pytest.mark.parametrize("more", [[], [b"b\n"]])
def test_growing_file_that_is_taken_away_stops_the_sink_and_is_written_again(tmp_path, more):
    (shelf := shelf_in(tmp_path)).add(0, 7, b"a\n")
    shelf.save()
    next(tmp_path.glob(".*.part")).unlink()
    for data in more:
        shelf.add(0, 8, data)
    with pytest.raises(UnusableShelf, match="removed or cut"):
        shelf.save(finish_all=True)
    shelf.close()
    shelf = shelf_in(tmp_path)
    assert shelf.next_offset(0) == 7
    shelf.close()


def test_marker_that_retention_took_is_not_reported_as_a_loss(cluster, tmp_path, topic):
    run, command = Operator(cluster.bootstrap_servers), f"sink {topic} {tmp_path} --once"
    with ottla.Producer(cluster.bootstrap_servers, transactional_id=topic) as producer, producer.transaction():
        producer.send(topic, b"one")
    cluster.records(topic, committed_only=True, at_least=1)
    run(command)
    run(f"topics truncate {topic} --yes")
    send(cluster, topic, b"two")
    assert "deleted" not in run(command).stderr
    assert list(finished(tmp_path).values()) == [b"one\n", b"two\n"]

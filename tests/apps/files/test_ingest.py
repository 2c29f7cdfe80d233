"""`ottla ingest`, a step at a time, against a real broker."""

import bz2
import gzip
import logging
import lzma
import os
import re
import shutil
from contextlib import ExitStack
from random import Random

import pytest

import ottla
from ottla.apps.files import follower, tails
from ottla.apps.files.contents import Contents
from ottla.apps.files.ingest import Ingest
from ottla.apps.files.plan import Plan
from tests.support.effort import share_or_whole
from tests.support.operating import Operator


class Rig:
    def __init__(self, cluster, folder, topic):
        self.cluster, self.folder, self.topic = cluster, folder, topic
        self.log, self.pattern = folder / "app.log", "app.log*"
        self.stack, self.ingest, self.choices = ExitStack(), None, {}

    def write(self, text, name="app.log"):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def settle(self):
        if self.ingest is None:
            plan = Plan(self.topic, self.topic, [f"{self.folder}/{self.pattern}"], **self.choices)
            options = {"bootstrap_servers": self.cluster.bootstrap_servers, "retry_backoff_ms": 1}
            self.ingest = self.stack.enter_context(Ingest(plan, options))
        while self.ingest.step():
            pass

    def stop(self):
        self.stack.close()
        self.ingest = None

    def sent(self):
        self.settle()
        return [record.value.decode() for record in self.cluster.records(self.topic, committed_only=True)]

    def rename(self, name):
        self.log.rename(self.folder / name)
        self.write("")

    def copy_and_truncate(self, name):
        shutil.copy(self.log, self.folder / name)
        os.truncate(self.log, 0)

    def compress(self, name):
        (self.folder / f"{name}.gz").write_bytes(gzip.compress((self.folder / name).read_bytes()))


@pytest.fixture
def rig(cluster, tmp_path, topic, monkeypatch):
    monkeypatch.setattr(follower, "ROTATION_GRACE_S", 0)
    cluster.create_topic(topic)
    rig = Rig(cluster, tmp_path, topic)
    yield rig
    rig.stop()


def test_half_written_line_waits_also_across_a_restart(rig):
    rig.write("one\ntw")
    assert rig.sent() == ["one"]
    rig.stop()
    rig.write("o\n")
    assert rig.sent() == ["one", "two"]


@pytest.mark.parametrize("pattern", ["app.log", "app.log*"])
@pytest.mark.parametrize("is_down", [False, True])
@pytest.mark.parametrize("how", ["rename", "copy_and_truncate", "gzip"])
def test_rotation_loses_and_repeats_nothing(rig, how, is_down, pattern):
    rig.pattern = pattern
    rig.write("one\n")
    rig.settle()
    if is_down:
        rig.stop()
    rig.write("two\n")
    getattr(rig, how.replace("gzip", "rename"))("app.log.1")
    if how == "gzip":
        rig.compress("app.log.1")
        (rig.folder / "app.log.1").unlink()
    rig.write("a longer third\n")
    assert rig.sent() == ["one", "two", "a longer third"]
    rig.stop()
    assert rig.sent() == ["one", "two", "a longer third"]


def test_copy_that_lacks_the_last_lines_sent_is_not_sent_again(rig):
    rig.write("one\n")
    rig.settle()
    shutil.copy(rig.log, rig.folder / "app.log.1")
    rig.write("two\n")
    assert rig.sent() == ["one", "two"]
    os.truncate(rig.log, 0)
    rig.write("three\n")
    assert rig.sent() == ["one", "two", "three"]
    rig.stop()
    rig.compress("app.log.1")
    (rig.folder / "app.log.1").unlink()
    assert rig.sent() == ["one", "two", "three"]


def test_truncation_shows_though_the_file_has_grown_back_to_end_alike(rig):
    rig.write(f"1 {'x' * 300}\n")
    rig.settle()
    rig.copy_and_truncate("app.log.1")
    rig.write(f"2 {'x' * 300}\n3\n")
    assert [line[0] for line in rig.sent()] == ["1", "2", "3"]


def test_new_file_that_begins_like_the_old_one_is_sent_whole(rig):
    rig.write("banner\n")
    rig.settle()
    rig.rename("app.log.1")
    rig.write("banner\n")
    assert rig.sent() == ["banner", "banner"]


def test_removed_file_is_read_to_its_end_and_then_forgotten(rig):
    rig.write("one\n")
    rig.settle()
    rig.write("two\nlast")
    rig.log.unlink()
    assert rig.sent() == ["one", "two", "last"]
    assert rig.cluster.records(f"ottla.ingest.{rig.topic}", committed_only=True)[-1].value is None


@pytest.mark.parametrize("seed", range(share_or_whole(8, 300)))
def test_any_mix_of_writes_rotations_and_restarts_sends_each_line_once(rig, seed):
    chance, written, generations = Random(seed), [], []
    rig.write("")
    for turn in range(40):
        match chance.choice(["write"] * 4 + ["settle"] * 3 + ["stop", "rename", "copy", "compress"]):
            case "write":
                lines = [f"{turn}.{n} " + "x" * chance.choice([0, 300]) for n in range(chance.randint(1, 4))]
                rig.write("".join(f"{line}\n" for line in lines))
                written += lines
            case "settle":
                rig.settle()
            case "stop":
                rig.stop()
            case "compress" if generations:
                rig.compress(name := generations.pop(0))
                if chance.random() < 0.5:
                    rig.settle()
                (rig.folder / name).unlink()
            case "rename":
                rig.rename(name := f"app.log.{turn}")
                generations.append(name)
            case "copy":
                shutil.copy(rig.log, rig.folder / (name := f"app.log.{turn}"))
                if chance.random() < 0.5:
                    rig.settle()
                os.truncate(rig.log, 0)
                generations.append(name)
    assert sorted(rig.sent()) == sorted(written)


def test_entries_are_joined_and_routed_by_file_and_by_content(cluster, tmp_path, topic):
    (tmp_path / "app.log").write_bytes(b"\xef\xbb\xbf1 INFO a\r\n2 ERROR b\r\n  at c\r\n3 INFO d\r\n")
    (tmp_path / "access.log").write_text("4 GET /\n")
    routes = f"--route ERROR={topic}-errors --route at.c={topic} --route-file access*={topic}-access"
    result = Operator(cluster.bootstrap_servers)(
        f"ingest {tmp_path}/*.log --topic {topic} {routes} --entry-start '^\\d' --once"
    )
    assert "Sent 4 entries" in result.stderr
    assert {
        name: [record.value for record in cluster.records(topic + name)] for name in ("", "-errors", "-access")
    } == {
        "": [b"1 INFO a", b"3 INFO d"],
        "-errors": [b"2 ERROR b\n  at c"],
        "-access": [b"4 GET /"],
    }
    assert cluster.records(topic)[0].key == bytes(tmp_path / "app.log")


def test_oversize_line_is_reported_and_sent_in_pieces(cluster, tmp_path, topic, caplog):
    (tmp_path / "a.log").write_bytes(b"one\n" + b"x" * 1_500_000 + b"\ntwo\n")
    with caplog.at_level(logging.WARNING):
        result = Operator(cluster.bootstrap_servers)(f"ingest {tmp_path}/a.log --topic {topic} --once")
    assert "a.log has an entry of over 1000000 bytes at or after byte 4" in result.stderr
    assert [(len(record.value), list(record.headers)) for record in cluster.records(topic)] == [
        (3, []),
        (1_000_000, [(b"ottla-piece", b"4")]),
        (500_000, [(b"ottla-piece", b"1000004")]),
        (3, []),
    ]


def test_spooled_files_are_sent_whole_and_put_away(cluster, tmp_path, topic):
    run, command = Operator(cluster.bootstrap_servers), f"ingest --spool {tmp_path} --topic {topic} --once"
    (tmp_path / "a").write_text("one\nno line end")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"zipped\n"))
    (tmp_path / "c.tmp").write_text("not yet\n")
    (tmp_path / "empty").touch()
    run(command)
    (tmp_path / "a").write_text("one\nno line end")
    run(command)
    (tmp_path / "d").write_text("deleted\n")
    run(f"{command} --delete")
    sent = [record.value for record in cluster.records(topic)]
    assert sent == [b"one", b"no line end", b"zipped", b"one", b"no line end", b"deleted"]
    assert sorted(os.listdir(tmp_path)) == [
        "a.1.COMPLETED",
        "a.COMPLETED",
        "b.gz.COMPLETED",
        "c.tmp",
        "empty.COMPLETED",
    ]


def test_spooled_gzip_that_is_cut_short_stays_and_goes_on_once_it_is_replaced(cluster, tmp_path, topic):
    run, command = Operator(cluster.bootstrap_servers), f"ingest --spool {tmp_path} --topic {topic} --once"
    lines = [Random(number).randbytes(20).hex().encode() for number in range(2000)]
    whole = gzip.compress(b"\n".join(lines))
    (tmp_path / "a.gz").write_bytes(whole[: len(whole) // 2])
    assert "could not read all of" in run(command, code=1).stderr
    assert 0 < len(cluster.records(topic)) < len(lines)
    (tmp_path / "a.gz").write_bytes(whole)
    run(command)
    assert [record.value for record in cluster.records(topic)] == lines


def test_consumers_properties_file_does_not_stop_it(cluster, tmp_path, topic):
    (tmp_path / "a.log").write_text("one\n")
    (file := tmp_path / "client.properties").write_text("group.id=mine\ngroup.instance.id=mine-1\n")
    Operator(cluster.bootstrap_servers)(f"ingest {tmp_path}/a.log --topic {topic} --once --command-config {file}")
    assert [record.value for record in cluster.records(topic)] == [b"one"]


def test_positions_of_a_newer_format_are_refused(cluster, tmp_path, topic):
    cluster.create_topic(f"ottla.ingest.{topic}")
    with ottla.Producer(cluster.bootstrap_servers) as producer:
        producer.send(f"ottla.ingest.{topic}", b'{"format": 2}', key=b"id")
    result = Operator(cluster.bootstrap_servers)(f"ingest {tmp_path}/* --topic {topic} --name {topic} --once", code=1)
    assert "has format 2, and this Ottla reads up to 1" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to read"),
        ("{}", "is a folder"),
        ("a --route '(=t'", "no regular expression"),
        ("a --route nowhere", "PATTERN=TOPIC"),
        ("a --name 'a b'", "cannot name a topic"),
        ("{0}/* --spool {0}", "both followed and spooled"),
    ],
)
def test_mistake_is_refused_before_anything_is_sent(cluster, tmp_path, arguments, message):
    assert message in Operator(cluster.bootstrap_servers)(f"ingest --topic t {arguments.format(tmp_path)}", 2).stderr


def test_copy_is_known_though_the_ingest_was_held_up_for_long_after_the_truncation(rig, monkeypatch):
    monkeypatch.setattr(tails, "COPY_HOLD_S", 0)
    rig.write("one\n")
    rig.settle()
    rig.write("two\n")
    rig.copy_and_truncate("app.log.1")
    assert rig.sent() == ["one", "two"]


def test_gzip_is_known_however_long_its_removed_original_takes_to_read(rig, monkeypatch):
    monkeypatch.setattr(tails, "COPY_HOLD_S", 0)
    rig.write("one\n")
    rig.settle()
    rig.write("two\n")
    rig.compress("app.log")
    rig.log.unlink()
    assert rig.sent() == ["one", "two"]


def test_copy_goes_before_its_half_written_gzip(rig):
    lines = [Random(number).randbytes(20).hex() for number in range(200)]
    rig.write(f"{lines[0]}\n")
    rig.settle()
    rig.stop()
    rig.write("".join(f"{line}\n" for line in lines[1:]))
    rig.copy_and_truncate("app.log.1")
    os.utime(rig.folder / "app.log.1", (1, 1))
    rig.compress("app.log.1")
    os.truncate(rig.folder / "app.log.1.gz", 2000)
    rig.settle()
    rig.compress("app.log.1")
    (rig.folder / "app.log.1").unlink()
    assert rig.sent() == lines


def test_short_copy_that_the_next_rotation_overwrites_is_read_again(rig):
    rig.write("one\n")
    shutil.copy(rig.log, rig.folder / "app.log.1")
    rig.write("two\n")
    os.utime(rig.log, (1, 1))
    rig.settle()
    os.truncate(rig.log, 0)
    rig.write("three\n")
    rig.settle()
    rig.write("four\n")
    rig.copy_and_truncate("app.log.1")
    assert rig.sent() == ["one", "two", "three", "four"]


def test_file_that_is_renamed_while_it_is_looked_for_is_not_sent_again(rig, monkeypatch):
    rig.write("one\n")
    rig.settle()
    rig.rename("app.log.1")
    rig.stop()

    def open_too_late(path):
        if path.endswith(".1"):
            os.rename(path, rig.folder / "app.log.2")
        return Contents(path)

    monkeypatch.setattr("ottla.apps.files.contents.Contents", open_too_late)
    assert rig.sent() == ["one"]
    assert (rig.folder / "app.log.2").exists()


@pytest.mark.parametrize("is_down", [False, True])
def test_file_that_is_replaced_by_a_longer_version_goes_on(rig, is_down):
    rig.write(f"{'x' * 600}\ntw")
    rig.settle()
    if is_down:
        rig.stop()
    rig.write(f"{'x' * 600}\ntwo\n", ".rsync")
    (rig.folder / ".rsync").rename(rig.log)
    assert rig.sent() == ["x" * 600, "two"]


def test_last_entry_of_a_rotated_file_goes_before_the_new_file(rig, monkeypatch):
    monkeypatch.setattr(follower, "ROTATION_GRACE_S", 3600)
    rig.choices = {"entry_start": re.compile(rb"^\d"), "entry_timeout_s": 3600}
    rig.write("1\n2\n more\n")
    rig.settle()
    rig.rename("app.log.1")
    rig.write("3\n4\n")
    assert rig.sent() == ["1"]
    monkeypatch.setattr(follower, "ROTATION_GRACE_S", 0)
    assert rig.sent() == ["1", "2\n more", "3"]


@pytest.mark.parametrize("source", ["{}/*", "--spool {}"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("one\r\n".encode("utf-16"), "UTF-16"),
        (gzip.compress("\ufeffone\n".encode("utf-16-be")), "UTF-16"),
        (lzma.compress(b"one\n"), "xz"),
        (bz2.compress(b"one\n"), "bzip2"),
    ],
    ids=["little", "big", "xz", "bzip2"],
)
def test_file_that_is_not_lines_of_bytes_is_reported_and_not_sent(cluster, tmp_path, topic, source, content, kind):
    (tmp_path / "a").write_bytes(content)
    (tmp_path / "b").write_bytes(b"BZh is text\n")
    result = Operator(cluster.bootstrap_servers)(f"ingest {source.format(tmp_path)} --topic {topic} --once", code=1)
    assert result.stderr.count(f"it is {kind}") == 1
    assert [record.value for record in cluster.records(topic)] == [b"BZh is text"]
    assert (tmp_path / "a").exists()


def test_single_run_says_what_it_leaves_for_the_next(cluster, tmp_path, topic):
    for name in ("a.log", "a.log.1"):
        (tmp_path / name).write_text("one\nhalf")
    result = Operator(cluster.bootstrap_servers)(f"ingest {tmp_path}/* --topic {topic} --once")
    assert "a.log has no line end" in result.stderr
    assert "a.log.1 looks like a copy" in result.stderr

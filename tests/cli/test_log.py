"""`ottla log`, on folders that a real broker wrote and then opens again."""

import contextlib
import functools
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition

from ottla.cli import main
from ottla.cli.logtools.repair import Repair
from ottla.protocol import offsets_topic
from ottla.protocol.apis import DELETE_RECORDS
from ottla.protocol.batch import Record, build_batch, place, read_header, split_batches
from ottla.protocol.compression import Compression
from ottla.protocol.markers import Marker, build_marker
from ottla.protocol.messages.delete_records import DeleteRecordsRequest, PartitionCut, TopicCut
from ottla.protocol.messages.list_offsets import EARLIEST
from tests.support.batches import with_raw_body
from tests.support.brokers import ThreadBroker
from tests.support.effort import share_or_whole
from tests.support.kafka import KafkaProcess
from tests.support.waiting import wait_until
from tests.support.wire import Wire, batch_of, now_ms, records_in

FIRST = f"{0:020}.log"
BATCHES, PER_SEGMENT, PER_BATCH = 12, 4, 2
OFFSETS = range(BATCHES * PER_BATCH)


def value_at(offset):
    return b"%03d" % offset + bytes(130_000)


BATCH_BYTES = len(batch_of(value_at(0), value_at(1)))


def log(*arguments, code=0):
    result = CliRunner().invoke(main, ["log", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout if code in (0, 5) else result.stderr


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine")
    with ThreadBroker(folder) as broker, Wire(broker.port) as wire:
        wire.create_topic("t", configs={"segment.bytes": 1 << 20})
        for offset in OFFSETS[::PER_BATCH]:
            assert wire.produce("t", batch_of(value_at(offset), value_at(offset + 1))).error_code == 0
    assert len(list(folder.glob("t-0/*.log"))) == BATCHES // PER_SEGMENT
    return folder


@pytest.fixture
def data(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "data")


def segment(data, number):
    return data / f"t-0/{number * PER_SEGMENT * PER_BATCH:020}.log"


def overwrite(data, batch, position, content):
    """`position` counts from the start of that batch."""
    path = segment(data, batch // PER_SEGMENT)
    with path.open("r+b") as file:
        file.seek(batch % PER_SEGMENT * BATCH_BYTES + position)
        file.write(content)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def served(data):
    """The offsets that a broker gives out from this folder, and the one that a new record gets."""
    with ThreadBroker(data) as broker, Wire(broker.port) as wire:
        end = wire.produce("t", batch_of(b"new")).base_offset
        offsets, offset = [], wire.list_offset("t", EARLIEST).offset
        while offset < end:
            batches = list(split_batches(wire.fetch("t", offset).records))
            records = [one for _, batch in batches for one in records_in(batch) if one.offset < end]
            assert all(record.value == value_at(record.offset) for record in records)
            offsets += [record.offset for record in records]
            offset = batches[-1][0].last_offset + 1
    return offsets, end


def write_segment(folder, *batches, offsets=None):
    """As Apache Kafka leaves one: with none of Ottla's files beside it."""
    folder.mkdir(parents=True)
    for offset, batch in zip(offsets or range(len(batches)), batches, strict=True):
        place(batch, read_header(batch), offset, 0)
    (folder / FIRST).write_bytes(b"".join(batches))
    return folder / FIRST


def test_a_sound_folder_verifies_and_is_not_touched(data):
    before = contents(data)
    assert log("verify", data) == "Read 24 sound records in 1 partition: no damage.\n"
    assert "no damage" in log("repair", data, "--yes")
    assert contents(data) == before


DAMAGE = {
    "a record": (lambda data: overwrite(data, 5, 100, b"x"), [5]),
    "the first batch": (lambda data: overwrite(data, 0, 0, bytes(4096)), [0]),
    "a length": (lambda data: overwrite(data, 5, 8, b"\x7f"), [5]),
    "an offset, upwards": (lambda data: overwrite(data, 5, 7, b"\x0c"), [5]),
    "an offset, downwards": (lambda data: overwrite(data, 5, 7, b"\x09"), [5]),
    "the last offset": (lambda data: overwrite(data, 11, 6, b"\x01"), [11]),
    "across two batches": (lambda data: overwrite(data, 2, -10, b"x" * 40), [1, 2]),
    "two places": (lambda data: [overwrite(data, batch, 100, b"x") for batch in (4, 6)], [4, 6]),
    "a segment cut short": (lambda data: os.truncate(segment(data, 1), 300_000), [5, 6, 7]),
    "an emptied segment": (lambda data: os.truncate(segment(data, 1), 0), [4, 5, 6, 7]),
    "a missing segment": (lambda data: segment(data, 1).unlink(), [4, 5, 6, 7]),
    "the last segment missing": (lambda data: segment(data, 2).unlink(), [8, 9, 10, 11]),
    "every segment missing": (lambda data: [segment(data, n).unlink() for n in range(3)], range(12)),
    "bytes after a segment": (lambda data: overwrite(data, 3, BATCH_BYTES, b"junk"), []),
    "bytes after the log": (lambda data: overwrite(data, 11, BATCH_BYTES, b"junk" * 99), []),
    "the checkpoint": (lambda data: (data / "t-0/checkpoint").write_text("x"), []),
    "the topic id": (lambda data: (data / "t-0/partition.metadata").unlink(), []),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_after_a_repair_the_broker_serves_every_sound_batch_and_reuses_no_offset(data, kind):
    damage, lost = DAMAGE[kind]
    damage(data)
    damaged = contents(data)
    assert "1 damaged" in log("verify", data, code=5)
    (report,) = json.loads(log("repair", data, "--yes", "--json"))
    for hole in (one for one in report["damage"] if one.get("size_bytes")):
        cut = damaged[data / hole["file"]][hole["position"] :][: hole["size_bytes"]]
        assert (data / hole["copy"]).read_bytes() == cut
    log("verify", data)
    assert served(data) == ([offset for offset in OFFSETS if offset // PER_BATCH not in lost], len(OFFSETS))
    log("verify", data)


@pytest.mark.parametrize("seed", range(share_or_whole(5, 60)))
def test_random_damage_costs_only_the_batches_that_it_touched(data, seed):
    chance = random.Random(seed)
    touched = chance.sample(range(0, BATCHES, 3), 2)
    for batch in touched:
        overwrite(data, batch, chance.choice([0, 4, *range(16, 70)]), chance.randbytes(chance.randint(4, 200)))
    log("repair", data / "t-0", "--yes")
    assert served(data) == ([offset for offset in OFFSETS if offset // PER_BATCH not in touched], len(OFFSETS))


def test_what_was_deleted_stays_hidden_after_a_repair(data):
    with ThreadBroker(data) as broker, Wire(broker.port) as wire:
        request = DeleteRecordsRequest([TopicCut("t", [PartitionCut(0, 3)])], 30_000)
        assert wire.call(DELETE_RECORDS, request).topics[0].partitions[0].error_code == 0
    overwrite(data, 11, 100, b"x")
    log("repair", data, "--yes")
    with ThreadBroker(data) as broker, Wire(broker.port) as wire:
        assert wire.list_offset("t", EARLIEST).offset == 3


def test_a_compacted_log_is_sound_and_a_repaired_one_can_be_compacted(tmp_path):
    def write_and_compact():
        with ThreadBroker(tmp_path, {"log.cleaner.backoff.ms": 10}) as broker, Wire(broker.port) as wire:
            if wire.describe_topic("t").error_code:
                configs = {"cleanup.policy": "compact", "segment.bytes": 1 << 20, "min.cleanable.dirty.ratio": 0}
                wire.create_topic("t", configs=configs)
            for _ in range(7):
                offset = wire.produce("t", build_batch([Record(b"k", bytes(300_000), now_ms())])).base_offset
            first = offset - 6
            wait_until(lambda: all(one.offset > first for one in records_in(wire.fetch("t", first).records)), "a pass")
        log("verify", tmp_path)

    write_and_compact()
    overwrite(tmp_path, 0, 30, b"x")
    assert "Repaired 1 partition" in log("repair", tmp_path, "--yes")
    write_and_compact()


def test_librdkafka_reads_across_a_repair_to_the_end(data):
    for batch in (0, 5, 11):
        overwrite(data, batch, 100, b"x")
    log("repair", data, "--yes")
    with ThreadBroker(data) as broker:
        options = {"group.id": "g", "enable.auto.commit": False, "enable.partition.eof": True, "check.crcs": True}
        consumer = Consumer({"bootstrap.servers": f"127.0.0.1:{broker.port}", "fetch.wait.max.ms": 10, **options})
        with contextlib.closing(consumer):
            consumer.assign([TopicPartition("t", 0, 0)])
            offsets = []
            while not (message := consumer.poll(60)).error():
                offsets.append(message.offset())
    assert (offsets, message.error().name()) == ([*range(2, 10), *range(12, 22)], "_PARTITION_EOF")


@pytest.mark.slow
@pytest.mark.whole
def test_apache_kafka_serves_its_repaired_log(tmp_path):
    def produce(value):
        return wire.produce("t", batch_of(value)).error_code == 0

    with KafkaProcess(tmp_path) as kafka:
        with Wire(kafka.port) as wire:
            wire.create_topic("t")
            for value in (b"first", b"second", b"third"):
                wait_until(functools.partial(produce, value), "a leader")
            wire.create_topic("indexed")
            for _ in range(20):
                wait_until(lambda: wire.produce("indexed", batch_of(bytes(3000), b"x")).error_code == 0, "a leader")
        log("verify", kafka.data_dir)
        assert 'control="leader_change"' in log("dump", kafka.data_dir)
        assert "in use by a broker" in log("repair", kafka.data_dir, "--yes", code=1)
        kafka.stop()
        index = (kafka.data_dir / "indexed-0" / FIRST).with_suffix(".index")
        log("verify", index.parent)
        index.write_bytes(index.read_bytes()[:-1] + bytes([index.read_bytes()[-1] ^ 1]))
        assert index.name in log("verify", index.parent, code=5)
        path = kafka.data_dir / "t-0" / FIRST
        path.write_bytes(path.read_bytes().replace(b"second", b"broken"))
        assert "Repaired 2 partitions" in log("repair", kafka.data_dir, "--yes")
        kafka.start()
        with Wire(kafka.port) as wire:
            wait_until(functools.partial(produce, b"fourth"), "a leader")
            assert [(one.offset, one.value) for one in wire.read_all("t")] == [
                (0, b"first"),
                (2, b"third"),
                (3, b"fourth"),
            ]


def test_nothing_changes_without_a_yes(data):
    overwrite(data, 5, 100, b"x")
    before = contents(data)
    assert "does not match its CRC. Offsets 10 to 11 are lost." in log("repair", segment(data, 0), "--dry-run")
    assert "pass --yes" in log("repair", data, code=7)
    assert contents(data) == before


def test_an_interrupted_repair_loses_nothing_and_can_be_run_again(data, monkeypatch):
    segment(data, 2).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Repair, "_mended", lambda *_: sys.exit(9))
        log("repair", data, "--yes", code=9)
    log("repair", data, "--yes")
    assert served(data) == (list(range(16)), len(OFFSETS))


def test_a_folder_in_use_is_verified_but_not_repaired(data):
    with ThreadBroker(data):
        overwrite(data, 11, BATCH_BYTES, bytes(batch_of(b"half"))[:30])  # As a reader may see an append.
        log("verify", data)
        for path in (data, data / "t-0", segment(data, 0)):
            assert "in use by a broker" in log("repair", path, "--yes", code=1)


def test_kafkas_folder_is_cut_around_the_damage_unless_kafka_runs(tmp_path):
    batches = [batch_of(b"%d" % number) for number in range(3)]
    path = write_segment(tmp_path / "t-0", *batches, offsets=[0, 5, 9])
    path.with_suffix(".index").touch()
    (tmp_path / "meta.properties").write_text("version=1\n")
    log("verify", tmp_path)
    path.write_bytes(bytes(batches[0]) + bytes(batches[1])[:-1] + b"x" + bytes(batches[2]) + bytes(7))

    holder = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(); sys.stdin.read()"
    command = [sys.executable, "-uc", holder, tmp_path / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as kafka:
        kafka.stdout.readline()
        assert "in use by a broker" in log("repair", tmp_path, "--yes", code=1)

    log("repair", tmp_path, "--yes")
    assert path.read_bytes() == bytes(batches[0]) + bytes(batches[2])
    assert sorted(file.suffix for file in path.parent.iterdir()) == [".cut", ".cut", ".log"]


def test_a_batch_inside_a_damaged_batchs_value_is_not_taken_for_the_logs(tmp_path):
    inner = batch_of(b"forged")
    place(inner, read_header(inner), 3, 0)
    path = write_segment(tmp_path / "t-0", batch_of(bytes(inner)), batch_of(b"real"), offsets=[0, 9])
    path.write_bytes(bytes(30) + path.read_bytes()[30:])
    log("repair", path, "--yes")
    assert [record.value for record in records_in(path.read_bytes())] == [b"real"]


def test_what_is_no_segment_of_ours_to_cut_is_refused(tmp_path):
    (tmp_path / "server.log").write_text("text")
    assert "not named as a segment" in log("repair", tmp_path / "server.log", "--yes", code=1)
    assert "holds no log" in log("verify", tmp_path, code=1)
    message = struct.pack(">bbqii", 1, 0, 0, -1, 1) + b"v"
    write_segment(tmp_path / "t-0").write_bytes(struct.pack(">qiI", 0, len(message) + 4, zlib.crc32(message)) + message)
    assert "format 1, from before Kafka 0.11" in log("repair", tmp_path, "--yes", code=1)


def test_dump_shows_records_and_markers_and_no_control_character(tmp_path):
    record = Record("é\x1b[2J\x9b\u202e".encode(), b"\xff", 1_700_000_000_123, [(b"h\x07", None)])
    batches = build_batch([record], Compression.ZSTD), build_marker(Marker(7, 1, 3, True), 2**62)
    path = write_segment(tmp_path / "t-0", *batches)
    lines = log("dump", path).split("\n")
    assert all(line.isprintable() for line in lines)
    assert lines[1].endswith("count 1, leader epoch 0, compression zstd")
    assert lines[2] == (
        r'  0  2023-11-14T22:13:20.123Z  key="é\u001b[2J\x9b\u202e" value_base64="/w==" '
        r'headers=[{"key": "h\u0007", "value": null}]'
    )
    assert lines[3].endswith("producer 7 epoch 1 sequence -1, transactional, control")
    assert lines[4] == f'  1  {2**62}  control="commit" coordinator_epoch=3'
    first, _ = map(json.loads, log("dump", path, "--json").splitlines())
    assert first["records"][0]["key"].encode() == record.key


def test_dump_decodes_the_internal_topics(tmp_path):
    commit = offsets_topic.OffsetCommitKey("g", "t", 1), offsets_topic.OffsetCommitValue(42)
    write_segment(tmp_path / "__consumer_offsets-3", build_batch([Record(*offsets_topic.encode_record(commit))]))
    assert 'type="offset_commit" key={"group": "g", "topic": "t", "partition": 1} value={"offset": 42' in log(
        "dump", tmp_path
    )


def test_dump_selects_offsets_and_reads_on_past_damage(data, tmp_path):
    overwrite(data, 4, 100, b"x")
    shown = list(map(json.loads, log("dump", data, "--json", "--from-offset=7", "--to-offset=10", code=5).splitlines()))
    assert [one.get("damage") or [record["offset"] for record in one["records"]] for one in shown] == [
        [7],
        "the batch does not match its CRC",
        [10],
    ]
    assert len(log("dump", segment(data, 0), "--batches").splitlines()) == 1 + PER_SEGMENT
    path = write_segment(tmp_path / "odd-0", with_raw_body(b"\xff"))
    assert "its records cannot be read" in log("dump", path, code=5)


def test_after_an_interrupted_compaction_a_repair_waits_for_the_broker_to_settle_it(data):
    (data / f"t-0/{FIRST}.1f.cleaned").write_bytes(b"half")
    overwrite(data, 1, 100, b"x")
    before = contents(data)
    assert "a compaction was interrupted" in log("repair", data, "--yes", code=1)
    assert contents(data) == before
    with ThreadBroker(data):
        wait_until(lambda: not list(data.glob("t-0/*.cleaned")), "the broker to settle it")
    log("repair", data, "--yes")
    assert served(data) == ([0, 1, *OFFSETS[4:]], len(OFFSETS))


def test_what_a_repair_writes_belongs_to_the_folders_owner_even_if_root_runs_it(data):
    owner = os.geteuid() or 4321
    overwrite(data, 1, 100, b"x")
    (data / "t-0/partition.metadata").unlink()
    (data / "t-0/flushed-offset").unlink(missing_ok=True)
    segment(data, 0).chmod(0o640)
    for path in (data, *data.rglob("*")):
        os.chown(path, owner, -1)
    log("repair", data, "--yes")
    assert {path.name: path.stat().st_uid for path in data.rglob("*") if path.stat().st_uid != owner} == {}
    assert [path.stat().st_mode & 0o777 for path in data.glob(f"t-0/{FIRST}*")] == [0o640] * 2


@pytest.mark.parametrize(("offset", "slip", "code"), [(1, 0, 0), (2, 0, 0), (1, 9999, 0), (1, 1, 5), (0, 0, 5)])
def test_an_index_of_kafkas_that_misleads_is_found_and_removed(tmp_path, offset, slip, code):
    batches = [batch_of(b"%d" % number) for number in range(3)]
    index = write_segment(tmp_path / "t-0", *batches).with_suffix(".index")
    index.write_bytes(struct.pack(">ii", offset, len(batches[0]) + slip) + bytes(80))
    assert (index.name in log("verify", tmp_path, code=code)) == bool(code)
    log("repair", tmp_path, "--yes")
    assert (index.exists(), index.with_suffix(".log").read_bytes()) == (not code, b"".join(batches))

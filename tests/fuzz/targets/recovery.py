"""A partition's folder, damaged and then opened.

The first byte of an input picks a folder, and the rest are edits to its files. How much is asked of recovery depends on
what they harmed: it may neither delete what it knows to be flushed, nor refuse a log whose records are all there.
"""

import functools
from random import Random
from typing import NamedTuple

from ottla.protocol.batch import Record, build_batch, has_valid_crc, split_batches
from ottla.storage.checkpoint import read_checkpoint, read_flushed_offset
from ottla.storage.config import LogConfig
from ottla.storage.errors import DamagedLog, UnusableFolder
from ottla.storage.files import LogFiles, write_file
from ottla.storage.flushing import checkpoint
from ottla.storage.log import GAPS_FILE
from ottla.storage.recovery import open_log
from tests.fuzz.folders import (
    KINDS,
    SETTINGS,
    STORIES,
    contents,
    edit,
    editable,
    edited,
    is_segment,
    repaired,
    run,
    written,
)
from tests.simulation.disk import MemoryDisk
from tests.storage.compaction.history import read_committed
from tests.storage.rig import START_MS, host_on, placed

FOLDER = "/data/t-0"
CONFIG = LogConfig(**SETTINGS)
CRC_POSITION = 17  # A batch's offset and leader epoch come before it, and it does not cover them.


class Original(NamedTuple):
    files: dict[str, bytes]
    batches: dict[int, bytes]  # What it serves, by last offset.
    copies: dict[int, list[tuple[str, bytes]]]  # Of each batch, with their files. During a swap there are two.
    answers: tuple
    start_offset: int
    flushed_offsets: dict[str, int]  # By the file that says so.


@functools.cache
def original(number):
    files, copies = written(STORIES[number]), {}
    for name in filter(is_segment, files):
        for header, batch in split_batches(files[name]):
            copies.setdefault(header.last_offset, []).append((name, bytes(batch)))
    log = reopen(disk := disk_with(files))
    flushed = {
        "checkpoint": read_checkpoint(disk, FOLDER).end_offset,
        "flushed-offset": read_flushed_offset(disk, FOLDER),
    }
    return Original(files, served(log), copies, answers(log), log.start_offset, flushed)


def seeds():
    random, found = Random(0), []
    for number in range(len(STORIES)):
        found.append(bytes([number]))
        for file_number, name in enumerate(editable(original(number).files)):
            harm = (random.choice(KINDS), random.randrange(500), random.randbytes(random.randint(1, 4)))
            repairs = not name.endswith("index") and random.random() < 0.3
            found.append(bytes([number]) + edit(file_number, *harm, repairs=repairs))
            if is_segment(name) or name == "checkpoint":
                nudge = edit(file_number, "nudge", 13 * random.randrange(5), b"\x09", repairs=name == "checkpoint")
                found.append(bytes([number]) + nudge)
    return found


def check(data):
    story_number = int.from_bytes(data[:1]) % len(STORIES)
    was = original(story_number)
    files = edited(was.files, data[1:])
    changed = {name for name in files.keys() | was.files.keys() if files.get(name) != was.files.get(name)}
    # Only a fault of the writer's gives wrong content the right CRC. Recovery has to believe such a file.
    is_misled = any(is_forged(was, name, files[name]) for name in changed & files.keys())
    has_its_records = not any(is_segment(name) or name == GAPS_FILE for name in changed)
    flushed_offset = max([0, *(offset for name, offset in was.flushed_offsets.items() if name not in changed)])

    disk = disk_with(files)
    try:
        log = reopen(disk)
    except (DamagedLog, UnusableFolder) as error:
        may_refuse = is_misled or not has_its_records or (is_swapping(was) and "checkpoint" in changed)
        if not (may_refuse and FOLDER in str(error)):
            raise
        log = None
    if not is_misled:
        check_kept(was, files, contents(disk, FOLDER), flushed_offset if log else None)
    if log is None:
        return f"folder {story_number}: refused"

    # A start does not read the records that the checkpoint describes, so harm to those shows later.
    checkpointed = 0 if "checkpoint" in changed else was.flushed_offsets["checkpoint"]
    may_fail_later = is_misled or not all(is_in_place(was, files, at) for at in was.copies if at < checkpointed)
    assert log.start_offset <= log.high_watermark <= log.end_offset
    assert is_misled or log.end_offset >= flushed_offset
    try:
        batches = served(log)
        if not is_misled:
            check_served(was, files, batches)
        if has_its_records and not is_misled:
            assert was.batches.keys() <= batches.keys()
            # What the deleted records of a log had said lives on only in its checkpoint and snapshots.
            assert was.start_offset or is_swapping(was) or answers(log) == was.answers
        check_goes_on(log, disk, batches)
    except DamagedLog:
        if not may_fail_later:
            raise
        return f"folder {story_number}: damage shows in a read"
    return f"folder {story_number}: {'opens whole' if was.batches.keys() <= batches.keys() else 'opens shorter'}"


def is_forged(was, name, content):
    if is_segment(name):
        known = {batch[CRC_POSITION:] for copies in was.copies.values() for _, batch in copies}
        sound = (batch for header, batch in split_batches(content) if has_valid_crc(batch, header))
        return any(bytes(batch[CRC_POSITION:]) not in known for batch in sound)
    has_crc = name.endswith(".snapshot") or name in ("checkpoint", "flushed-offset")
    return has_crc and repaired(name, content) == content


def is_in_place(was, files, offset):
    return all(files.get(name, b"").find(batch) == was.files[name].find(batch) for name, batch in was.copies[offset])


def is_swapping(was):
    return any(len(copies) > 1 for copies in was.copies.values())


def check_kept(was, before, after, flushed_offset):
    """No unharmed batch is deleted below the flushed offset, nor any at all by a refusal."""
    segments = [content for name, content in after.items() if is_segment(name)]
    for offset in was.batches:
        copies = was.copies[offset]
        is_owed = flushed_offset is None or offset < flushed_offset
        if is_owed and all(batch in before.get(name, b"") for name, batch in copies):
            assert any(batch in content for _, batch in copies for content in segments), f"offset {offset} is deleted"


def check_served(was, files, batches):
    """All that lies before the first harm is served as it was written."""
    if files.keys() - was.files.keys() or GAPS_FILE in was.files.keys() - files.keys():
        return
    owed = []
    for offset in was.batches:
        if not is_in_place(was, files, offset):
            break
        owed.append(offset)
        if any(
            was.files[name].endswith(batch) and files[name] != was.files[name] for name, batch in was.copies[offset]
        ):
            break
    # After a gap, a batch is believed only if the next one follows it.
    for offset in owed[:-1] if GAPS_FILE in files else owed:
        assert batches.get(offset) in [batch for _, batch in was.copies[offset]], f"offset {offset} is not served"


def check_goes_on(log, disk, batches):
    """The log takes a batch, and has it and all the others after a kill."""
    batch, header = placed(build_batch([Record(b"key", b"value", START_MS)]), log.end_offset, max(log.epochs.latest, 0))
    log.append(batch, header, START_MS)
    if len(batches) % 2:
        run(checkpoint(log))
    assert served(reopen(disk.restart())) == batches | {header.last_offset: batch}


def disk_with(files):
    disk = MemoryDisk(Random(0))
    disk.make_folder(FOLDER)
    for name, content in files.items():
        write_file(disk, f"{FOLDER}/{name}", content)
    disk.cold_chance = 0.1
    return disk


def reopen(disk):
    return run(open_log(LogFiles(host_on(disk)), FOLDER, CONFIG))


def served(log):
    """Every batch, by its last offset. Raises DamagedLog where the log does, or where a reader's own checks would."""
    batches, offset = {}, log.start_offset

    def fetch():
        region = log.read(offset, log.end_offset, 300, at_least_one=True)
        if region is None:
            return b""
        log.aborted_in(offset, region)
        return log.load(region)

    while offset < log.end_offset:
        fetched = list(split_batches(run(log.files.when_ready(fetch))))
        if not fetched:
            raise DamagedLog(f"a fetch at {offset} brings no whole batch")
        for header, batch in fetched:
            is_in_order = header.last_offset >= offset and (header.base_offset >= offset or not batches)
            if not (is_in_order and header.last_offset < log.end_offset and has_valid_crc(batch, header)):
                raise DamagedLog(f"a fetch at {offset} brings a bad batch")
            batches[header.last_offset], offset = bytes(batch), header.last_offset + 1
    return batches


def answers(log):
    """What the other files exist to tell."""
    log.high_watermark = log.end_offset
    with log.files.blocking():
        return (
            log.epochs.starts,
            read_committed(log),
            [log.find_timestamp(START_MS + delta) for delta in (0, 5, 10)],
            log.last_stable_offset,
            {id_: (producer.epoch, producer.last_sequence) for id_, producer in log.producers.items()},
        )

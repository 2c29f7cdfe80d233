"""Partition folders as our own writers leave them, and the edits that an input makes to one."""

import contextlib
import itertools
import re
import struct
from random import Random

from fastcrc import crc32

from ottla.protocol.batch import Record, build_batch, seal, split_batches
from ottla.storage import files
from ottla.storage.compaction.cleaner import compact
from ottla.storage.flushing import checkpoint, flush
from ottla.storage.identity import IDENTITY_FILE
from ottla.storage.retention import delete_before
from tests.simulation.disk import Crashed
from tests.storage.compaction.history import History
from tests.storage.rig import START_MS, Rig

SETTINGS = {"segment_bytes": 500, "index_interval_bytes": 100, "compacts": True, "min_cleanable_dirty_ratio": 0}

# What a broker did before it was killed. A number writes so many batches.
STORIES = (
    (7,),
    (6, "flush", 3),
    (5, "checkpoint", 4, "checkpoint", 3, "flush", 4),
    (12, "checkpoint"),
    (12, "checkpoint", "delete", 3, "flush", 2),
    (3, "gap", 2, "checkpoint", "gap", 1, "flush", 1, "gap", 1),
    (14, "compact", 9, "flush", 1),
    *((14, "checkpoint", f"swap {step}") for step in ("staged", "decided", "renamed")),
)

# Which file, how, where, and the size of the bytes that follow.
EDIT = struct.Struct(">BBHB")
KINDS = ("overwrite", "insert", "delete", "cut", "zero", "remove", "splice", "copy", "nudge")
REPAIRS = 0x80  # A bit of `how`: the file's CRCs are made right again.
MAX_EDITS = 6
HEADER_FIELDS = list(itertools.pairwise((0, 8, 12, 16, 17, 21, 23, 27, 35, 43, 51, 53, 57, 61)))


def run(coroutine):
    """On a disk in memory nothing waits, so no loop is needed."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as stop:
        return stop.value


def contents(disk, folder):
    return {name: files.read_file(disk, f"{folder}/{name}") for name in disk.list_folder(folder)}


def written(story):
    """The folder's files, by name."""
    rig, history = Rig(run, **SETTINGS), History(Random(1))
    log = rig.log
    for step in story:
        log.high_watermark = log.end_offset
        match step:
            case int():
                for _ in range(step):
                    rig.clock.time_ms += 1
                    history.write(log, rig.clock.time_ms)
            case "gap":
                rig.write(build_batch([Record(b"key", b"after a gap", START_MS)]), 5, log.epochs.latest)
            case "flush" | "checkpoint":
                run((flush if step == "flush" else checkpoint)(log))
            case "delete":
                run(delete_before(log, log.segments[1].base_offset + 1))
            case "compact":
                assert run(compact(log, 1 << 20))
            case _:
                _die_in_a_swap(rig, step.removeprefix("swap "))
    return contents(rig.disk.restart(), rig.folder)


def _die_in_a_swap(rig, moment):
    """A swap of several segments: before its checkpoint, after that, or with the merged segments yet to be removed."""
    rename, is_staged = rig.disk.rename, lambda name: name.endswith(".cleaned")

    def rename_or_die(path, new_path):
        staged = sum(map(is_staged, rig.disk.list_folder(rig.folder)))
        if not (staged and (moment == "staged" or (moment == "decided" and is_staged(path)))):
            rename(path, new_path)
            if not (moment == "renamed" and staged == 1 and is_staged(path)):
                return
        rig.disk.crash(power_loss=False)
        raise Crashed

    rig.disk.rename = rename_or_die
    rig.log.config = type(rig.config)(**SETTINGS | {"segment_bytes": 5000})
    with contextlib.suppress(Crashed):
        run(compact(rig.log, 1 << 20))
    assert rig.disk.is_crashed


def edit(file_number, kind, position=0, data=b"", *, repairs=False):
    return EDIT.pack(file_number, KINDS.index(kind) | REPAIRS * repairs, position, len(data)) + data


def editable(folder):
    """Without its topic id, a folder never gets as far as recovery."""
    return sorted(folder.keys() - {IDENTITY_FILE})


def edited(original, edits):
    folder, names = dict(original), editable(original)
    for _ in range(MAX_EDITS):
        if len(edits) < EDIT.size:
            break
        file_number, how, position, size = EDIT.unpack_from(edits)
        data, edits = edits[EDIT.size :][: size % 32], edits[EDIT.size + size % 32 :]
        name = names[file_number % len(names)]
        content = folder.pop(name, b"")
        position %= len(content) + 1
        before, after, number = content[:position], content[position:], int.from_bytes(data[:1])
        match KINDS[(how & ~REPAIRS) % len(KINDS)]:
            case "overwrite":
                content = before + data + after[len(data) :]
            case "insert":
                content = before + data + after
            case "delete":
                content = before + after[number:]
            case "cut":
                content = before
            case "zero":
                content = before + bytes(number) + after[number:]
            case "remove":
                continue
            case "splice":  # A write that went to the wrong file, or old blocks that a file system has laid bare.
                content = before + original[names[number % len(names)]][int.from_bytes(data[1:3]) :]
            case "copy" if name[0].isdigit():
                folder[f"{int.from_bytes(data[:8]):020d}{name[20:]}"] = content
            case "nudge":
                content = nudged(name, content, position, int.from_bytes(data[:8], signed=True))
        folder[name] = repaired(name, content) if how & REPAIRS else content
    return folder


def nudged(name, content, which, amount):
    """Adds to a number in a batch's header or in a checkpoint, which blind edits would seldom hit."""
    if is_segment(name):
        starts = itertools.accumulate((len(batch) for _, batch in split_batches(content)), initial=0)
        fields = [(start + at, start + end) for start in list(starts)[:-1] for at, end in HEADER_FIELDS]
    else:
        fields = [number.span() for number in re.finditer(rb"\d{1,19}", content)]
    if not fields:
        return content
    at, end = fields[which % len(fields)]
    if is_segment(name):
        field = ((int.from_bytes(content[at:end]) + amount) % 256 ** (end - at)).to_bytes(end - at)
    else:
        field = b"%d" % (int(content[at:end]) + amount)
    return content[:at] + field + content[end:]


def is_segment(name):
    """Staged ones too."""
    return name[20:24] == ".log"


def repaired(name, content):
    if is_segment(name):
        content = bytearray(content)
        for header, batch in split_batches(content):
            seal(batch, header)
        return bytes(content)
    if name.endswith(".snapshot"):
        return content[:2] + crc32.iscsi(content[6:]).to_bytes(4) + content[6:]
    return files.seal(content[:-10]) if name in ("checkpoint", "flushed-offset") else content

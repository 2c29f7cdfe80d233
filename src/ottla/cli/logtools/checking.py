"""What `log verify` and `log repair` do, and say."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ottla.cli.confirming import confirm
from ottla.cli.logtools.inspection import Findings, Hole, inspect
from ottla.cli.logtools.places import Partition, base_offset_of
from ottla.cli.logtools.repair import Repair
from ottla.cli.output import note, print_json, say
from ottla.cli.progress import progress_bar
from ottla.errors import OttlaError
from ottla.operations.quantities import counted
from ottla.storage.identity import IDENTITY_FILE

_REPLICA_ADVICE = (
    "If another broker has a sound replica, do not repair: move the folder out of the data folder, and the broker "
    "copies it again with nothing lost."
)
_TRANSACTION_ADVICE = (
    "If a transaction's marker is lost, its records count as part of that producer's next transaction, or stay open. "
    "See `ottla transactions list` afterwards."
)


def verify(partitions: list[Partition], as_json: bool) -> bool:
    """Returns whether all are sound."""
    in_use = {folder: one.is_in_use() for folder, one in _one_for_each_data_folder(partitions).items()}
    found = _inspect_all(partitions, lambda partition: in_use[partition.data_folder])
    damaged = [findings for findings in found if not findings.is_sound]
    if as_json:
        print_json([_as_data(findings, {}) for findings in found])
        return not damaged
    for findings in damaged:
        for hole in findings.holes:
            say(f"{hole.segment}: {_place(hole)}: {hole.cause}. {_loss(hole)}")
        for name, fault in findings.other_faults.items():
            say(f"{findings.partition.folder / name}: {fault}.")
    records = counted(sum(findings.records for findings in found), "sound record")
    verdict = f"{len(damaged)} damaged. See `ottla log repair --help`." if damaged else "no damage."
    say(f"Read {records} in {counted(len(found), 'partition')}: {verdict}")
    return not damaged


def repair(partitions: list[Partition], is_dry_run: bool, yes: bool, as_json: bool) -> None:
    tell = note if as_json else say
    with contextlib.ExitStack() as locks:
        for partition in _one_for_each_data_folder(partitions).values():
            locks.enter_context(partition.locked())
        # Listed again, now that no broker can change them.
        scopes = {(one.folder.resolve(), one.only and one.only.name): one for one in map(_scope_of_repair, partitions)}
        wholes = [one for (folder, only), one in scopes.items() if only is None or (folder, None) not in scopes]
        repairs = [Repair(findings) for findings in _inspect_all(wholes, lambda _: False) if not findings.is_sound]
        for planned in repairs:
            _show_plan(planned, tell)
        if not repairs:
            tell("There is no damage, so nothing was changed.")
        elif is_dry_run:
            tell("This was a dry run, so nothing was changed.")
        else:
            confirm(f"Repair {counted(len(repairs), 'partition')}?", yes)
            for planned in repairs:
                planned.carry_out()
            tell(f"Repaired {counted(len(repairs), 'partition')}. Start the broker.")
    if as_json:
        print_json([_as_data(one.findings, one.copies) | {"is_repaired": not is_dry_run} for one in repairs])


def _one_for_each_data_folder(partitions: list[Partition]) -> dict[Path, Partition]:
    return {partition.data_folder: partition for partition in partitions}


def _scope_of_repair(partition: Partition) -> Partition:
    """One of Ottla's segments cannot change without the checkpoint, which is about them all."""
    if partition.only is not None and base_offset_of(partition.only) is None:
        raise OttlaError(f"{partition.only} is not named as a segment is. Pass a file such as {0:020}.log.")
    return Partition(partition.folder, None if partition.is_ours else partition.only)


def _inspect_all(partitions: Sequence[Partition], is_in_use: Callable[[Partition], bool]) -> list[Findings]:
    total_bytes = done_bytes = 0
    for segment in (segment for partition in partitions for segment in partition.segments):
        with contextlib.suppress(FileNotFoundError):
            total_bytes += segment.stat().st_size
    with progress_bar("Reading", total_bytes) as report:

        def advance(size_bytes: int) -> None:
            nonlocal done_bytes
            done_bytes += size_bytes
            if done_bytes >> 20 != (done_bytes - size_bytes) >> 20:  # Once a mebibyte.
                report(done_bytes)

        return [inspect(partition, is_in_use(partition), advance) for partition in partitions]


def _show_plan(planned: Repair, tell: Callable[[str], None]) -> None:
    findings = planned.findings
    tell(f"{findings.partition.folder}: {counted(findings.records, 'sound record')} to keep")
    for hole in findings.holes:
        tell(f"  {hole.segment.name}: {_place(hole)}: {hole.cause}. {_loss(hole)}")
        if copy := planned.copies.get(hole):
            tell(f"    cut those bytes out, and keep them in {copy.name}")
        if planned.fills(hole):
            tell("    put an empty batch there, so that no offset is given out again")
    for name, fault in findings.other_faults.items():
        tell(f"  {name}: {fault}.")
        rebuilt = "the checkpoint" if findings.partition.is_ours else "it"
        tell(
            "    write it again"
            if name == IDENTITY_FILE
            else f"    have the next start rebuild {rebuilt} from the segments"
        )
    if findings.holes:
        tell(f"  {_REPLICA_ADVICE}")
        if findings.has_transactions:
            tell(f"  {_TRANSACTION_ADVICE}")


def _place(hole: Hole) -> str:
    return f"{counted(hole.size_bytes, 'byte')} at {hole.position}" if hole.size_bytes else f"at byte {hole.position}"


def _loss(hole: Hole) -> str:
    if hole.end_offset is None:
        return f"Any records from offset {hole.first_offset} on are lost."
    if hole.end_offset <= hole.first_offset:
        return "No record is lost."
    if hole.end_offset == hole.first_offset + 1:
        return f"Offset {hole.first_offset} is lost."
    return f"Offsets {hole.first_offset} to {hole.end_offset - 1} are lost."


def _as_data(findings: Findings, copies: dict[Hole, Path]) -> dict[str, Any]:
    damage = [
        {
            "file": str(hole.segment),
            "cause": hole.cause,
            "position": hole.position,
            "size_bytes": hole.size_bytes,
            "first_offset": hole.first_offset,
            "end_offset": hole.end_offset,
        }
        | ({"copy": str(copies[hole])} if hole in copies else {})
        for hole in findings.holes
    ]
    folder = findings.partition.folder
    damage += [{"file": str(folder / name), "cause": fault} for name, fault in findings.other_faults.items()]
    return {"folder": str(folder), "batches": findings.batches, "records": findings.records, "damage": damage}

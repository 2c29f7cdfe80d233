"""The CSV of offsets that kafka-consumer-groups.sh exports and reads: `[group,]topic,partition,offset`."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ottla.client.records import TopicPartition
from ottla.operations.errors import OperationError
from ottla.operations.resets import ResetPlan
from ottla.protocol.ids import is_legal_topic_name
from ottla.textfiles.entry import shown
from ottla.textfiles.lines import read_lines

Offsets = dict[TopicPartition, int]

_COLUMNS = ["group", "topic", "partition", "offset"]
_OTHER_TITLES = {"groupid": "group", "newoffset": "offset"}
_SEPARATORS = ",;\t| "
_FORMULA = "[=+@-]"  # A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORM = "Write each line as topic,partition,offset or as group,topic,partition,offset."


def as_csv(plans: Sequence[ResetPlan], *, name_groups: bool = False) -> str:
    """The new offsets. As with Kafka, a lone group is by default not named."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for plan in plans:
        group = [re.sub(f"^(?='*{_FORMULA})", "'", plan.group_id)] if name_groups or len(plans) > 1 else []
        writer.writerows([*group, change.topic, change.partition, change.new_offset] for change in plan.changes)
    return text.getvalue()


def read_offsets(file: Path, group_id: str, warn: Callable[[str], object] = lambda line: None) -> Offsets:
    """The lines that name this group, or no group. It warns of the others, whose group may be misspelt."""
    groups = read_offsets_by_group(file)
    if not (offsets := groups.get(None) or groups.get(group_id)):
        raise OperationError(f"{file} has no offsets for group {group_id!r}. {_FORM}")
    if others := [repr(name) for name in groups if name not in (None, group_id)]:
        warn(f"Warning: {file} has lines for other groups, such as {others[0]}, which are left out.")
    return offsets


def read_offsets_by_group(file: Path) -> dict[str | None, Offsets]:
    """Under None if the file names no groups."""
    groups: dict[str | None, Offsets] = {}
    columns: list[str] = []
    for origin, cells in _rows(file):
        titles = [_OTHER_TITLES.get(title, title) for title in (re.sub("[ _.-]", "", cell.lower()) for cell in cells)]
        if set(_COLUMNS[1:]) <= set(titles):
            if any(titles.count(title) > 1 for title in _COLUMNS) or (columns and titles != columns):
                raise OperationError(f"{origin}: these titles repeat or change the columns. {_FORM}")
            columns = titles
            continue
        columns = columns or _COLUMNS[-max(len(cells), 3) :]
        # Only under titles can a column be a note, and empty.
        if not max(columns.index(title) for title in _COLUMNS if title in columns) < len(cells) <= len(columns):
            raise OperationError(f"{origin}: it has {len(cells)} values, and not {len(columns)}. {_FORM}")
        row = dict(zip(columns, cells, strict=False))
        if not is_legal_topic_name(row["topic"]):
            raise OperationError(f"{origin}: '{shown(row['topic'])}' is no topic's name. {_FORM}")
        place = TopicPartition(row["topic"], _number(origin, "partition", row["partition"]))
        offset = _number(origin, "offset", row["offset"])
        group = re.sub(f"^'(?='*{_FORMULA})", "", row["group"]) if "group" in row else None
        if group == "":
            raise OperationError(f"{origin}: the group is missing. {_FORM}")
        if groups.setdefault(group, {}).setdefault(place, offset) != offset:
            raise OperationError(f"{origin}: an earlier line gives {place} another offset. Keep one of them.")
    return groups


def _rows(file: Path) -> Iterator[tuple[str, list[str]]]:
    """Without comments, empty rows and the empty columns at either side. Each with its place, for an error."""
    separators = _SEPARATORS
    for number, line in enumerate(read_lines(file, "a CSV file", max_mebibytes=64)[0], 1):
        origin = f"{file}, line {number}"
        if not line.strip(_SEPARATORS + '"') or re.match(r'#(?!.*[0-9]"?$)|# |"?sep=', line):
            continue
        try:
            readings = {separator: _cells(line, separator) for separator in separators}
        except csv.Error as error:
            raise OperationError(f"{origin}: {error}. {_FORM}") from None
        # A group's name may hold the other separators, so a reading counts only if it ends as a row does.
        separators = max(readings, key=lambda one: (_ends_as_a_row(readings[one]), len(readings[one])))
        yield origin, readings[separators]


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def _ends_as_a_row(cells: list[str]) -> bool:
    return len(cells) >= 3 and (cells[-2].isdecimal() or "partition" in map(str.lower, cells))


def _number(origin: str, name: str, text: str) -> int:
    """1.000 may be one or a thousand, and 1.2E+11 has lost its last digits."""
    if not (found := re.fullmatch(r"\+?([0-9]{1,18})(?:[.,]00?)?", text)):
        raise OperationError(f"{origin}: '{shown(text)}' is no {name}. Write it in plain digits, from 0 up.")
    return int(found[1])

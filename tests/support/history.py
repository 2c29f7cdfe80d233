"""Compares what clients were told during a run with what the log holds after it, and names each broken promise."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

Partition = tuple[str, int]


class Entry(NamedTuple):
    offset: int
    number: int  # The records sent to a partition are numbered from 0.


@dataclass
class History:
    sent: Counter[Partition] = field(default_factory=Counter)
    acknowledged: dict[Partition, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    read: dict[Partition, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    # The highest offset of each group. A group's commits only rise.
    commits_sent: dict[str, int] = field(default_factory=dict)
    commits_acknowledged: dict[str, int] = field(default_factory=dict)

    def as_of_now(self) -> "History":
        """What clients are told from now on is left out. What they send is not, as it may be in a log read later."""
        return replace(
            self,
            acknowledged={partition: list(entries) for partition, entries in list(self.acknowledged.items())},
            read={partition: list(entries) for partition, entries in list(self.read.items())},
            commits_acknowledged=dict(self.commits_acknowledged),
        )


class Anomaly(NamedTuple):
    kind: str
    place: Partition | str
    examples: list[object]


def find_anomalies(
    history: History, logs: Mapping[Partition, Sequence[Entry]], commits: Mapping[str, int]
) -> list[Anomaly]:
    """A write that was never acknowledged may be in the log or not, but only once and in its turn."""
    anomalies = []
    for partition in sorted(history.sent):
        for kind, found in _check_log(history, partition, logs.get(partition, ())):
            if found:
                anomalies.append(Anomaly(kind, partition, list(found[:5])))
    for group, highest_sent in history.commits_sent.items():
        stored = commits.get(group, -1)
        if stored < history.commits_acknowledged.get(group, -1):
            anomalies.append(Anomaly("commit lost", group, [stored]))
        if stored > highest_sent:
            anomalies.append(Anomaly("commit invented", group, [stored]))
    return anomalies


def _check_log(history: History, partition: Partition, log: Sequence[Entry]) -> Iterator[tuple[str, Sequence[object]]]:
    entries, copies = set(log), Counter(entry.number for entry in log)
    acknowledged = history.acknowledged.get(partition, ())
    yield "lost", [entry for entry in acknowledged if entry.number not in copies]
    yield "moved", [entry for entry in acknowledged if entry.number in copies and entry not in entries]
    yield "duplicated", [entry for entry in log if copies[entry.number] > 1]
    yield "reordered", [later for earlier, later in itertools.pairwise(log) if later.number < earlier.number]
    yield "invented", [entry for entry in log if not 0 <= entry.number < history.sent[partition]]
    yield "misnumbered", [entry for offset, entry in enumerate(log) if entry.offset != offset]
    yield "withdrawn", [entry for entry in history.read.get(partition, ()) if entry not in entries]

"""What an ingest reads, and where each entry goes."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_PLAIN_WORDS = re.compile(rb"[\w :=,/|-]+")


class Plan(NamedTuple):
    name: str  # Its positions and its transactional id go by this.
    topic: str  # For what no route takes.
    patterns: Sequence[str] = ()  # Absolute globs of the files to follow.
    spools: Sequence[str] = ()  # Absolute paths of folders.
    line_routes: Sequence[tuple[re.Pattern[bytes], str]] = ()
    file_routes: Sequence[tuple[str, str]] = ()
    entry_start: re.Pattern[bytes] | None = None
    entry_timeout_s: float = 1.0
    max_entry_bytes: int = 1_000_000
    deletes_spooled: bool = False
    runs_once: bool = False

    def topic_of_file(self, path: str) -> str:
        for pattern, topic in self.file_routes:
            if fnmatch.fnmatchcase(path if os.sep in pattern else os.path.basename(path), pattern):
                return topic
        return self.topic

    def topics_of_entries(self, entries: Sequence[bytes], otherwise: str) -> list[str]:
        topics = [otherwise] * len(entries)
        for pattern, topic in reversed(self.line_routes):  # So the first route has the last word.
            for index in _found_in(entries, pattern):
                topics[index] = topic
        return topics

    def follows(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern.replace(f"**{os.sep}", "*")) for pattern in self.patterns)


def _found_in(entries: Sequence[bytes], pattern: re.Pattern[bytes]) -> Iterable[int]:
    """Their indexes. `re` would take half as long over ERROR|FATAL as all the rest of an entry's way takes."""
    if pattern.flags or not _PLAIN_WORDS.fullmatch(pattern.pattern):
        return itertools.compress(itertools.count(), map(pattern.search, entries))
    words = pattern.pattern.split(b"|")
    return [index for word in words for index, entry in enumerate(entries) if entry.find(word) >= 0]

"""What an ingest reads, and where each entry goes."""

import fnmatch
import os
import re
from collections.abc import Sequence
from typing import NamedTuple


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

    def topic_of_entry(self, entry: bytes, otherwise: str) -> str:
        for pattern, topic in self.line_routes:
            if pattern.search(entry):
                return topic
        return otherwise

    def follows(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern.replace(f"**{os.sep}", "*")) for pattern in self.patterns)

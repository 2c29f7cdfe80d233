"""The benchmarks that are held to figures of their own, or to other peers than Apache Kafka."""

import importlib
import tempfile
from pathlib import Path
from typing import NamedTuple


class Study(NamedTuple):
    module: str  # It has `report(folder, rounds)`, which measures and returns a table.
    needs_disk: bool = False  # Whatever --folder says.
    can_use_zookeeper: bool = False

    def run(self, folder: Path, rounds: int, has_java: bool) -> str:
        options = {"with_zookeeper": has_java} if self.can_use_zookeeper else {}
        parent = None if self.needs_disk else folder.resolve()
        with tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=parent) as scratch:
            return str(importlib.import_module(f"bench.{self.module}").report(Path(scratch), rounds, **options))


STUDIES = {
    "failover": Study("failover", needs_disk=True, can_use_zookeeper=True),  # It waits for the store's flushes.
    "compaction": Study("compaction"),
    "fixture": Study("fixture"),
    "producing": Study("producing"),
    "consuming": Study("consuming"),
    "listener": Study("listener"),
    "monitoring": Study("monitoring"),
    "ingest": Study("ingest"),
    "console": Study("console"),
    "delays": Study("delays", needs_disk=True),  # On tmpfs, its scratch file would be memory that is not counted.
    "partitions": Study("scale.partitions", needs_disk=True),
    "leaders": Study("scale.leaders", needs_disk=True, can_use_zookeeper=True),
    "big-log": Study("scale.big_log", needs_disk=True),
    "members": Study("scale.members"),
    "offsets": Study("scale.offsets"),
    "soak": Study("scale.soak"),
}

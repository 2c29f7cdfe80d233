"""Real brokers inside a test's process, and the faults that a test can bring upon them.

pytest loads this package in every run, for the plugin. So each name is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING

_HOMES = {
    "Cluster": "cluster",
    "ClusterError": "errors",
    "Fault": "faults",
    "Security": "security",
    "StoredRecord": "records",
}

if TYPE_CHECKING:
    from ottla.testing.cluster import Cluster as Cluster
    from ottla.testing.errors import ClusterError as ClusterError
    from ottla.testing.faults import Fault as Fault
    from ottla.testing.records import StoredRecord as StoredRecord
    from ottla.testing.security import Security as Security
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

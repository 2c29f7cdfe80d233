"""Each Break in a file of this folder is a test that the simulator can fail."""

import contextlib
import sys
from unittest import mock

from tests.simulation.parts import Break

_THREE_COPIES = {"default_replication_factor": 3, "offsets_topic_replication_factor": 3, "log_retention_bytes": -1}
_IMMUTABLE_TYPE = 1 << 8


@contextlib.contextmanager
def _patched(owner, name, replacement):
    """A compiled class cannot be changed, so the modules that name it are given a subclass instead."""
    with contextlib.ExitStack() as patches:
        if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE:
            broken = type(owner.__name__, (owner,), {name: replacement})
            for module_name, module in list(sys.modules.items()):
                if module_name.startswith("ottla.") and vars(module).get(owner.__name__) is owner:
                    patches.enter_context(mock.patch.object(module, owner.__name__, broken))
        else:
            patches.enter_context(mock.patch.object(owner, name, replacement))
        yield


def replacing(owner, name, replacement, caught_as, faults, workloads, checks=(), **settings):
    """On three brokers without retention, and by default with no check looking inside them."""
    return Break(
        lambda: _patched(owner, name, replacement),
        caught_as,
        faults,
        workloads,
        checks,
        brokers=3,
        settings=_THREE_COPIES | settings,
    )

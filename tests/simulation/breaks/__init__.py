"""Each Break in a file of this folder is a test that the simulator can fail."""

from unittest import mock

from tests.simulation.parts import Break

_THREE_COPIES = {"default_replication_factor": 3, "offsets_topic_replication_factor": 3, "log_retention_bytes": -1}


def replacing(owner, name, replacement, caught_as, faults, workloads, checks=(), **settings):
    """On three brokers without retention, and by default with no check looking inside them."""
    return Break(
        lambda: mock.patch.object(owner, name, replacement),
        caught_as,
        faults,
        workloads,
        checks,
        brokers=3,
        settings=_THREE_COPIES | settings,
    )

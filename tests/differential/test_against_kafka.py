"""Ottla answers as Apache Kafka does, but for the differences in the table."""

import pytest

from ottla.broker.routes import ROUTES
from tests.differential.run import FEW_PARTITIONS, Reference, Run
from tests.differential.scenarios import SCENARIOS
from tests.support.effort import WHOLE, share_or_whole
from tests.support.java import require_java
from tests.support.processes import BrokerProcess


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_replies_differ_only_as_listed(tmp_path):
    """One test, so that parallel workers do not each start a Kafka."""
    require_java()
    with Reference(tmp_path / "kafka") as kafka, BrokerProcess(tmp_path / "ottla", FEW_PARTITIONS) as ottla:
        run = Run(kafka.port, ottla.port)
        for seed in range(share_or_whole(1, 12)):
            for name in SCENARIOS:
                run.play(name, seed)
    assert not run.unexplained, f"replay with python -m tests.differential\n{run.report()}"
    assert "Traceback" not in ottla.log
    assert {name for name, _ in run.asked} == {route.api.name for route in ROUTES.values()}
    if WHOLE:
        assert not run.unseen, "these no longer occur: take them out of known.py"

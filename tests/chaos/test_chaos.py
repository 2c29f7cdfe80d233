"""A short round of `make chaos` on each store, with every kind of fault."""

import pytest

from tests.chaos.run import run_chaos
from tests.support.effort import share_or_whole


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("store", ["zookeeper", "sqlite"])
def test_every_kind_of_fault_loses_and_duplicates_nothing(tmp_path, store):
    outcome = run_chaos(tmp_path, store, seed=1, seconds=share_or_whole(0, 180), session_timeout_ms=2000)

    assert outcome.anomalies == []
    assert outcome.counts["records acknowledged"] == outcome.counts["records sent"] > 0

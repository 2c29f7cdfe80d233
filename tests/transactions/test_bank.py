"""A bank on confluent-kafka keeps its total while brokers are killed, and its audit notices when one does not."""

import sys

import pytest

from tests.support.bank_audit import Books, audit, postings_of
from tests.support.bank_workload import BankTraffic
from tests.support.cluster import ProcessCluster
from tests.support.effort import share_or_whole
from tests.support.trial import Trial

SETTINGS = {"offsets.topic.num.partitions": 3, "transaction.state.log.num.partitions": 3}
MISHAPS = {
    "transactions aborted on purpose",
    "transactions abandoned",
    "zombies fenced by their transactional id",
    "zombies fenced by the group",
}

# `ottla`, which does not tell consumers what was aborted.
FORGETFUL_BROKER = """
from ottla.cli import main
from ottla.storage import recovery

class Forgetful(recovery.Log):
    def aborted_in(self, offset, region):
        return []

recovery.Log = Forgetful
main()
"""

# Attempt 10 carried out order 0, 11 failed at order 1, and 12 carried that out.
FIRST, FAILED, SECOND = postings_of(0, 10), postings_of(1, 11), postings_of(1, 12)


@pytest.mark.parametrize(
    ("ledger", "audited", "offset", "kinds"),
    [
        (FIRST + SECOND, FIRST, 2, set()),
        (FIRST + SECOND[:1], FIRST, 2, {"total changed", "torn"}),
        (FIRST + SECOND + SECOND, FIRST, 2, {"torn"}),
        (FIRST + SECOND + postings_of(1, 13), FIRST, 2, {"applied twice"}),
        (FIRST + SECOND + FAILED, FIRST, 2, {"aborted read", "applied twice"}),
        (FIRST + SECOND, FAILED, 2, {"aborted read", "withdrawn"}),
        (FIRST, FIRST, 1, {"commit lost"}),
        (FIRST, FIRST, 2, {"commit lost", "offset without output"}),
        (FIRST + SECOND, FIRST, 1, {"output without offset"}),
    ],
)
def test_the_audit_names_what_is_wrong_with_a_ledger(ledger, audited, offset, kinds):
    books = Books(placed={0: (0, 0), 1: (0, 1)}, committed={10: [0], 12: [1]}, failed={11}, audited=set(audited))
    assert {anomaly.kind for anomaly in audit(books, ledger, {0: offset})} == kinds


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_total_holds_through_aborts_zombies_and_kills(tmp_path):
    with ProcessCluster(tmp_path, SETTINGS) as cluster:
        trial, rounds = Trial(cluster, [BankTraffic]), 0
        with trial.running():
            while rounds < share_or_whole(1, 10) or not trial.traffic[0].counts().keys() >= MISHAPS:
                for victim in (*cluster.brokers.values(), cluster):
                    victim.kill()
                    if victim is not cluster:
                        trial.wait_for_progress()
                    cluster.start()
                    cluster.wait_until_whole()
                rounds += 1
        assert trial.anomalies() == []


@pytest.mark.slow
def test_brokers_that_show_aborted_records_are_caught(tmp_path):
    cluster = ProcessCluster(tmp_path, SETTINGS)
    for broker in cluster.brokers.values():
        broker.program = (sys.executable, "-c", FORGETFUL_BROKER)
    with cluster:
        trial = Trial(cluster, [BankTraffic])
        with trial.running():
            while "transactions aborted on purpose" not in trial.traffic[0].counts():
                trial.wait_for_progress()
        assert {"total changed", "torn", "aborted read"} <= {anomaly.kind for anomaly in trial.anomalies()}

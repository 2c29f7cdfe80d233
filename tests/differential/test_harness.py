"""The comparison can fail. A second Ottla stands in for Kafka here, and is made to differ."""

import pytest

from ottla.protocol.messages.metadata import MetadataResponse, TopicMetadata
from tests.differential.comparing import Comparer
from tests.differential.known import SIGNS
from tests.differential.run import Run
from tests.support.brokers import ThreadBroker
from tools.compatibility import PAGE, refreshed

_SMALL = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}


def play(tmp_path, settings, *names):
    with ThreadBroker(tmp_path / "a", _SMALL) as reference, ThreadBroker(tmp_path / "b", _SMALL | settings) as subject:
        run = Run(reference.port, subject.port)
        for name in names:
            run.play(name, 0)
    return run


def test_brokers_that_are_alike_agree_whatever_their_ids_and_show_no_listed_difference(tmp_path):
    run = play(tmp_path, {}, "rebalance", "newer_transactions", "fetch_sessions")
    assert (run.report(), run.unseen) == ("", SIGNS)


@pytest.mark.parametrize(
    ("settings", "scenario", "field"),
    [
        ({"message.max.bytes": 2_000_000}, "bad_writes", "error_code"),
        ({"compression.type": "gzip"}, "bad_reads", "attributes"),
        ({"num.partitions": 2}, "growth_and_deletion", "num_partitions"),
    ],
)
def test_a_broker_that_behaves_otherwise_is_reported(tmp_path, settings, scenario, field):
    assert f".{field}: Kafka " in play(tmp_path, settings, scenario).report()


def test_an_id_must_keep_standing_for_the_same_one():
    def differing(*ids):
        replies = (MetadataResponse(topics=[TopicMetadata(0, "t", bytes([one]) * 16)]) for one in ids)
        return bool(list(comparer.mismatches(*replies)))

    comparer = Comparer()
    assert [differing(*ids) for ids in ((1, 2), (1, 2), (1, 3), (4, 2), (5, 0))] == [False, False, True, True, True]


def test_compatibility_page_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page == refreshed(page), "run python -m tools.compatibility"

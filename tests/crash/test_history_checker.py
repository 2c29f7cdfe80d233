"""The checker behind the crash tests catches each kind of broken promise, and nothing else."""

import pytest

from tests.support.history import Entry, History, find_anomalies

PARTITION = ("orders", 0)


def kinds_found(numbers, offsets=None, read=(), commit=7):
    """Five records were sent and the first three acknowledged; commit 7 was acknowledged and 8 sent."""
    history = History(commits_sent={"group": 8}, commits_acknowledged={"group": 7})
    history.sent[PARTITION] = 5
    history.acknowledged[PARTITION] = [Entry(0, 0), Entry(1, 1), Entry(2, 2)]
    history.read[PARTITION] = list(read)
    log = list(map(Entry, offsets or range(len(numbers)), numbers))
    return {anomaly.kind for anomaly in find_anomalies(history, {PARTITION: log}, {"group": commit})}


@pytest.mark.parametrize("numbers", [[0, 1, 2], [0, 1, 2, 3, 4], [0, 1, 2, 4]])
@pytest.mark.parametrize("commit", [7, 8])
def test_an_unacknowledged_write_may_be_kept_or_not(numbers, commit):
    assert kinds_found(numbers, commit=commit) == set()


@pytest.mark.parametrize(
    ("numbers", "kinds"),
    [
        ([], {"lost"}),
        ([0, 1], {"lost"}),
        ([0, 2], {"lost", "moved"}),
        ([0, 1, 2, 2], {"duplicated"}),
        ([0, 1, 2, 3, 3], {"duplicated"}),
        ([0, 1, 2, 4, 3], {"reordered"}),
        ([0, 2, 1], {"moved", "reordered"}),
        ([0, 1, 2, 5], {"invented"}),
    ],
)
def test_a_wrong_log_is_caught(numbers, kinds):
    assert kinds_found(numbers) == kinds


def test_a_gap_in_the_offsets_is_caught():
    assert kinds_found([0, 1, 2, 3], offsets=[0, 1, 2, 4]) == {"misnumbered"}


def test_a_record_that_was_read_and_then_vanished_is_caught():
    assert kinds_found([0, 1, 2, 4], read=[Entry(3, 3)]) == {"withdrawn"}


@pytest.mark.parametrize(("commit", "kind"), [(-1, "commit lost"), (6, "commit lost"), (9, "commit invented")])
def test_a_wrong_commit_is_caught(commit, kind):
    assert kinds_found([0, 1, 2], commit=commit) == {kind}

"""The clients' errors."""

import pickle

import pytest

from ottla import (
    BrokerError,
    ConsumerRecord,
    CorruptRecords,
    LogTruncated,
    OffsetOutOfRange,
    Position,
    TimedOut,
    TopicPartition,
    UndecodableRecord,
)

PLACE = TopicPartition("t", 0)


@pytest.mark.parametrize(
    "error",
    [
        TimedOut("too late."),
        BrokerError(3, PLACE, "It has gone."),
        OffsetOutOfRange(PLACE, 7),
        LogTruncated(PLACE, 7, Position(5, 1)),
        CorruptRecords(PLACE, 7, 9),
        UndecodableRecord(ConsumerRecord("t", 0, 7, 0, 0, None, b"v", ()), "value", ValueError("bad")),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_comes_back_whole_from_another_process(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))

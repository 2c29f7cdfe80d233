"""The scheduler's core against a list: whatever is aborted, compacted or replayed, each record leaves once."""

import contextlib
import random

import pytest

from ottla import ConsumerRecord
from ottla.apps.delays import rules, state
from ottla.apps.delays.timetable import Lane, Scratch

SOURCE = rules.Source("ottla.delayed.t", "id", 1, 1000)


def record(offset, headers, value=b""):
    pairs = [(b"ottla-" + name.encode(), text) for name, text in headers.items()]
    return ConsumerRecord(SOURCE.name, 0, offset, 0, 5000, None, value, pairs)


@pytest.fixture
def timetable():
    with contextlib.closing(Scratch()) as scratch, scratch.timetable() as timetable:
        yield timetable


@pytest.mark.parametrize("seed", range(25))
def test_each_record_leaves_once_in_order_unless_it_was_cancelled_first(timetable, seed):
    chance, log, journal = random.Random(seed), [], []
    pending, read, now_ms, left = [], 0, 0, 0  # The model.

    def commit(writes):
        if is_committed := chance.random() < 0.8:
            journal.extend(writes)
            timetable.replay(writes)
        return is_committed

    for _ in range(300):
        match chance.choice(["write"] * 4 + ["take", "take", "deliver", "compact", "fail over"]):
            case "write":
                due, name = b"%d" % (now_ms + chance.randrange(30)), b"%d" % chance.randrange(4)
                options = [{"deliver-at": due}, {"deliver-at": due, "id": name}, {"cancel": name}, {"id": name}]
                headers = chance.choice([*options, {"deliver-at": due, "id": name, "cancel": name}])
                log.append(record(2 * len(log), headers, b"%d" % len(log)))
            case "take":
                start = rules.resume_position(SOURCE, timetable.progress).offset
                batch = [one for one in log if one.offset >= start][: chance.randrange(1, 8)]
                if batch and commit(rules.take_in(SOURCE, timetable.progress, batch, timetable.numbers_of)):
                    for one in log[read : read + len(batch)]:
                        cancelled, due = one.header("ottla-cancel"), one.header("ottla-deliver-at")
                        pending = [entry for entry in pending if not cancelled or entry[2] != cancelled]
                        if due or not cancelled:  # A malformed one leaves first, and cannot be cancelled.
                            pending.append((int(due or 0), one.offset, due and one.header("ottla-id"), one.value))
                    read += len(batch)
            case "deliver":
                now_ms, limit = now_ms + chance.randrange(10), chance.randrange(1, 9)
                due = timetable.due(dict.fromkeys(Lane, now_ms), limit)
                expected = sorted(entry for entry in pending if entry[0] <= now_ms)[:limit]
                assert [one.entry.value for one in due] == [entry[3] for entry in expected]
                if commit([(state.key_of(one.number), None) for one in due]):
                    pending, left = [entry for entry in pending if entry not in expected], left + len(due)
            case "compact":
                last = {key: index for index, (key, _) in enumerate(journal)}
                journal[:] = [one for index, one in enumerate(journal) if last[one[0]] == index and one[1] is not None]
                assert len(journal) <= len(pending) + 1
            case "fail over":
                if start := chance.choice([0, chance.randrange(len(journal) + 1)]):
                    timetable.replay(journal[start:])
                else:
                    timetable.clear()
                    timetable.replay(journal)
        assert len(timetable) == len(pending)
    assert left > 10


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"deliver-at": b"1800000000000"}, 1_800_000_000_000),
        ({"deliver-at": b" 1800000000000\r\n"}, 1_800_000_000_000),
        ({"deliver-at": (1_800_000_000_000).to_bytes(8)}, 1_800_000_000_000),
        ({"delay-ms": b"70"}, 5070),
        ({"delay-ms": b"70", "deliver-at": b"6000", "id": None}, 6000),
        ({"deliver-at": b"1800000000"}, "looks like seconds"),
        ({"deliver-at": b"1800000000000000"}, "up to the year 9999"),
        ({"deliver-at": b"9" * 5000}, "in decimal digits"),
        ({"deliver-at": b"1800000000000.5"}, "in decimal digits"),
        ({"deliver-at": b"-1"}, "in decimal digits"),
        ({"deliver-at": None}, "in decimal digits"),
        ({"delay-ms": b"9" * 18}, "past the year 9999"),
        ({"cancel": b""}, "ottla-cancel is empty"),
        ({"deliver-at": b"0", "id": b"x" * 1025}, "more than 1024 bytes"),
        ({"deliver-at": b"0", "partition": b"first"}, "a partition's number"),
        ({"deliver-at": b"0", "partitioner": b"\xff"}, "murmur2 or crc32"),
    ],
)
def test_headers_give_a_time_or_a_reason(headers, expected):
    (_, value), _ = rules.take_in(SOURCE._replace(max_entry_bytes=10**6), state.Progress(), [record(0, headers)], list)
    entry = state.decode(state.ENTRY, value)
    if isinstance(expected, int):
        assert (entry.due_ms, entry.problem) == (expected, None)
    else:
        assert expected in entry.problem


def test_a_record_too_large_for_the_state_becomes_a_small_dead_letter():
    (_, value), _ = rules.take_in(SOURCE, state.Progress(), [record(0, {"deliver-at": b"0"}, bytes(5000))], list)
    assert len(value) < 200
    assert "too much to keep" in state.decode(state.ENTRY, value).problem


def test_state_of_the_first_format_stays_readable(timetable):
    entry = bytes.fromhex("01 99 07 c40178 c0 03 05 01 c4016b c40176 91 92 c40168 c0")
    timetable.replay([(b"owner", b"\x01\x90"), (b"4", entry), (b"progress", bytes.fromhex("01 94 a26964 04 00 05"))])
    assert timetable.progress == state.Progress("id", offset=4, leader_epoch=0, next_number=5)
    assert timetable.with_id(b"x", 9)[0].entry == state.Entry(7, b"x", None, 3, 5, 1, b"k", b"v", [(b"h", None)])


@pytest.mark.parametrize(
    "write", [(None, b"\x01"), (b"other", None), (b"1", b""), (b"1", b"\x01junk"), (b"owner", b"\x02")]
)
def test_state_that_another_wrote_is_refused(timetable, write):
    with pytest.raises(state.UnreadableState):
        timetable.replay([write])

"""The rings of history and their file, the outlook of a group, and the scale of a chart."""

import random
import zlib
from datetime import datetime, timedelta

import msgspec
import pytest

from ottla.console import history
from ottla.console.charts import plot
from ottla.console.history import DamagedHistory, History, NewerHistory
from ottla.console.views.groups import Outlook, outlook

NOW = 1_800_000_000_000


def values(kept, name, span_ms, now_ms):
    return [value for _, value in kept.points(name, span_ms, now_ms)]


def test_a_short_silence_is_bridged_and_a_long_one_stays_a_gap():
    kept = History()
    for at_ms, value in ((0, 2), (500, 4), (6000, 8)):
        kept.add(NOW + at_ms, {"a": value})
    assert values(kept, "a", 12_000, NOW + 8000) == [None, 3, 8, 8, 8, None]
    assert values(kept, "idle", 4000, NOW + 8000) == [0, None]
    kept.add(NOW + 302_000, {"a": 1})  # The ring has come round.
    assert values(kept, "a", 300_000, NOW + 302_000) == [8, 8, *[None] * 147, 1]


def test_the_series_are_bounded_and_those_of_what_is_gone_give_way(monkeypatch):
    monkeypatch.setattr(history, "MAX_SERIES", 2)
    kept = History()
    kept.add(NOW, {"a": 1, "b": 1, "c": 1})
    kept.add(NOW + 2000, {"b": 2, "d": 2})
    assert set(msgspec.msgpack.decode(kept.encoded())["series"]) == {"b", "d"}


def test_the_file_comes_back_whole_or_is_refused(tmp_path):
    kept, file = History("id"), tmp_path / "state" / "c.history"
    kept.add(NOW, {"a": 5})
    history.save(file, kept.encoded())
    assert History.load(file).encoded() == kept.encoded()
    whole = file.read_bytes()
    for length in range(0, len(whole), 7):
        file.write_bytes(whole[:length])
        with pytest.raises(DamagedHistory):
            History.load(file)
    file.write_bytes(zlib.compress(msgspec.msgpack.encode({"version": 2})))
    with pytest.raises(NewerHistory, match="version 2"):
        History.load(file)


@pytest.mark.parametrize(
    ("lags", "rate", "expected"),
    [
        ([900, 800, 700, 600], 150, Outlook("catching-up", 6)),
        ([10, 900, 800, 700, 600, 500], 150, Outlook("catching-up", 5)),  # Soon after a reset.
        ([100, 200, 300], 0, Outlook("falling-behind")),
        ([100, 101, 100], 500, Outlook("keeping-pace")),
        ([100, 100], 0, Outlook("standing-still")),
        ([100, 0], 50, Outlook("caught-up")),
        ([100], None, Outlook("unknown")),
    ],
)
def test_the_outlook_follows_the_lag(lags, rate, expected):
    assert outlook([(second * 1000, lag) for second, lag in enumerate(lags)], rate) == expected


@pytest.mark.parametrize("unit", ["count", "bytes", "seconds"])
def test_a_curve_stays_inside_its_chart(unit):
    choices = random.Random(1)
    for _ in range(200):
        (curve,) = plot([[(NOW, None), (NOW + 1, 10 ** choices.uniform(-3, 13))]], unit).curves
        assert 0 <= float(curve.line.removeprefix("M600 ").removesuffix("h0")) <= 100


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        (timedelta(minutes=5), [(10.0, "09:31"), (30.0, "09:32"), (50.0, "09:33"), (70.0, "09:34"), (90.0, "09:35")]),
        (timedelta(days=2), [(30.2, "Tue"), (80.2, "Wed")]),
    ],
)
def test_a_chart_is_labelled_at_round_times(span, expected):
    first = datetime(2026, 1, 5, 9, 30, 30)
    assert plot([[(int(at.timestamp() * 1000), 1) for at in (first, first + span)]]).times == expected

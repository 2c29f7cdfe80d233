"""Durations, times and sizes as people type them."""

from datetime import UTC, datetime

import pytest

from ottla.operations.quantities import (
    BadQuantity,
    format_duration,
    format_size,
    parse_duration_ms,
    parse_size_bytes,
    parse_time_ms,
)

NOW = datetime(2025, 3, 1, 12, tzinfo=UTC)
NOW_MS, HOUR = 1_740_830_400_000, 3_600_000


@pytest.mark.parametrize("text", ["90m", "1h30m", " 1.5H ", "1 hour, 30 minutes", "5400000ms", "PT1H30M", "P0DT5400S"])
def test_a_duration_is_read_in_any_spelling(text):
    assert parse_duration_ms(text) == 1.5 * HOUR


@pytest.mark.parametrize("text", ["", "90", "h", "-1h", "1,5h", "P1M", "P", "3 months", "1h30", "9" * 18 + "w", "1e3s"])
def test_what_is_no_duration_or_would_be_a_guess_is_refused(text):
    with pytest.raises(BadQuantity, match="is no duration"):
        parse_duration_ms(text)


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-01T09:00:00.000Z", "2025-03-01 09:00 UTC", "2025-03-01T11:00+02:00", "2025-03-01 04:00 -0500"),
        *("9:00", "09:00:00", "3h ago", "-3h", "1740819600", "1740819600000"),
    ],
)
def test_a_time_is_read_in_any_spelling(text):
    assert parse_time_ms(text, NOW) == NOW_MS - 3 * HOUR


def test_a_time_without_a_zone_is_local_and_none_is_negative():
    assert parse_time_ms("2025-03-01") == datetime(2025, 3, 1).timestamp() * 1000
    assert parse_time_ms("Yesterday", NOW) == NOW_MS - 36 * HOUR
    assert parse_time_ms("1969-12-31T23:59:59.999Z") == 0


@pytest.mark.parametrize("text", ["", "01/02/2025", "2025-13-01", "25:00", "12", "3h", "9" * 20, "999999999w ago"])
def test_what_is_no_time_or_would_be_a_guess_is_refused(text):
    with pytest.raises(BadQuantity, match="is no time"):
        parse_time_ms(text)


def test_sizes_are_read_and_quantities_written():
    sizes = {"4096": 4096, "10MB/s": 10**7, "1.5 KiB": 1536, "2m": 2 << 20}
    assert {text: parse_size_bytes(text) for text in sizes} == sizes
    with pytest.raises(BadQuantity, match="is no size"):
        parse_size_bytes("10 Mbit")
    assert list(map(format_duration, (0, 250, 61_500, 24 * HOUR + 60_000))) == ["0s", "250ms", "1m1s", "1d"]
    assert list(map(format_size, (0, 1023, 1536, 5 << 50))) == ["0 B", "1023 B", "1.5 KiB", "5120.0 TiB"]


@pytest.mark.parametrize("text", ["2025030109", "202503010930", "20250301093000", "17408196000000"])
def test_a_date_in_bare_digits_is_not_taken_for_a_count_since_1970(text):
    with pytest.raises(BadQuantity, match="is no time"):
        parse_time_ms(text)

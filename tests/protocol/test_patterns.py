"""Clients' regular expressions."""

import pytest

from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.patterns import compile_pattern


@pytest.mark.parametrize(
    ("pattern", "matched", "passed_over"),
    [
        ("orders-.*", "orders-eu", "old-orders-eu"),
        ("a|ab", "ab", "abc"),
        (r"^(?i)[\w.-]{1,249}$", "X" * 249, "X" * 250),
        (r"\pL.", "é語", "1語"),
        ("", "", "a"),
        ("(a+)+b", "aab", "a" * 249),  # Takes a backtracking engine 2^249 steps.
        ("|".join(f"topic-{number**5:x}" for number in range(200)), "topic-20", "topic-2"),
    ],
    ids=lambda text: text[:20],
)
def test_a_pattern_must_match_the_whole_text(pattern, matched, passed_over):
    assert compile_pattern(pattern).fullmatch(matched) is True
    assert compile_pattern(pattern).fullmatch(passed_over) is False


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("[", "missing ]"),
        ("(?=a)", "invalid perl operator"),
        (r"(a)\1", "invalid escape"),
        ("a" * 4097, "longer than 4096"),
        (r"\pL" * 65, "more than 64"),
        (".{1000}" * 5, "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_or_costly_pattern_is_refused_with_the_reason_and_nothing_is_printed(pattern, reason, capfd):
    with pytest.raises(Refusal) as refusal:
        compile_pattern(pattern)
    assert refusal.value.code is ErrorCode.INVALID_REGULAR_EXPRESSION
    assert reason in str(refusal.value)
    assert capfd.readouterr() == ("", "")

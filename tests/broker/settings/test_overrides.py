"""A topic's settings: which are accepted, and what is in force."""

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from ottla.broker.settings import (
    Settings,
    SettingsError,
    TopicSettings,
    check_topic_overrides,
    describe_topic,
    parse_settings,
    topic_settings,
)
from ottla.broker.settings.table import topic_rows


def test_defaults_are_kafkas() -> None:
    topic = topic_settings(Settings(), {})
    assert topic == TopicSettings()
    assert (topic.retention_ms, topic.segment_bytes, topic.max_message_bytes) == (604800000, 1073741824, 1048588)


@pytest.mark.parametrize(
    ("broker", "overrides", "retention_ms"),
    [
        ({"log.retention.hours": "2"}, {}, 7_200_000),
        ({"log.retention.hours": "-1"}, {}, -1),
        ({"log.retention.hours": "2", "log.retention.minutes": "3"}, {}, 180_000),
        ({"log.retention.minutes": "3", "log.retention.ms": "4"}, {}, 4),
        ({"log.retention.ms": "4"}, {"retention.ms": "0"}, 0),
    ],
)
def test_topic_beats_broker_and_the_finer_unit_wins(
    broker: dict[str, str], overrides: dict[str, str], retention_ms: int
) -> None:
    assert topic_settings(parse_settings(broker)[0], overrides).retention_ms == retention_ms


def test_overrides_are_stored_in_one_spelling() -> None:
    overrides = {"cleanup.policy": "compact , delete,delete", "retention.ms": " +5 ", "preallocate": "FALSE"}
    checked = check_topic_overrides(overrides)
    assert checked == {"cleanup.policy": "compact,delete", "retention.ms": "5", "preallocate": "false"}
    assert topic_settings(Settings(), checked) == TopicSettings(cleanup_policy=("compact", "delete"), retention_ms=5)


def test_empty_cleanup_policy_is_accepted() -> None:
    assert topic_settings(Settings(), check_topic_overrides({"cleanup.policy": ""})).cleanup_policy == ()


def test_described_settings_can_be_copied_to_a_new_topic() -> None:
    described = {one.name: one.value for one in describe_topic(Settings(), {})}
    assert check_topic_overrides(described) == described


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"retension.ms": "1"}, "Did you mean retention.ms"),
        ({"log.retention.hours": "1"}, "a topic's is retention.ms"),
        ({"retention.ms": None}, "null value"),
        ({"retention.ms": "-2"}, "too small"),
        ({"segment.bytes": "1048575"}, "from 1048576"),
        ({"compression.gzip.level": "0"}, "from 1 to 9, or -1"),
        ({"cleanup.policy": "delete,"}, "empty item"),
        ({"cleanup.policy": "shred"}, "a list of compact, delete"),
        ({"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"}, "above max.compaction.lag.ms"),
        ({"leader.replication.throttled.replicas": "0:1,x"}, "partition:broker"),
        ({"remote.storage.enable": "true"}, "no tiered storage"),
        ({"preallocate": "true"}, "no preallocation"),
    ],
)
def test_bad_override_is_refused(overrides: dict[str, str | None], message: str) -> None:
    with pytest.raises(SettingsError, match=message):
        check_topic_overrides(overrides)


def test_message_about_a_huge_value_fits_in_a_reply() -> None:
    with pytest.raises(SettingsError) as raised:
        check_topic_overrides({"retention.ms": "9" * 32767})
    assert len(str(raised.value)) < 400


@hypothesis_settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(sorted(topic_rows())), st.text(max_size=5) | st.integers().map(str) | st.floats().map(str))
def test_accepted_override_keeps_its_meaning_once_stored(key: str, text: str) -> None:
    try:
        stored = check_topic_overrides({key: text})
    except SettingsError:
        return
    assert check_topic_overrides(stored) == stored
    assert topic_settings(Settings(), stored) == topic_settings(Settings(), {key: text})

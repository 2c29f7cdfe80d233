"""Descriptions give each value with its source, as Kafka's do."""

from ottla.broker.settings import Settings, Synonym, describe_broker, describe_topic, load_settings, parse_settings


def test_only_what_was_set_on_the_topic_has_the_topic_as_its_source() -> None:
    described = {one.name: one for one in describe_topic(Settings(), {"cleanup.policy": "delete"})}
    policy = described.pop("cleanup.policy")
    assert (policy.value, policy.source, policy.type, policy.read_only) == ("delete", 1, 7, False)
    assert policy.synonyms == (Synonym("cleanup.policy", "delete", 1), Synonym("log.cleanup.policy", "delete", 5))
    assert {one.source for one in described.values()} == {5}
    assert (described["retention.ms"].value, described["retention.ms"].synonyms) == ("604800000", ())


def test_value_from_the_brokers_file_says_so_even_when_it_equals_the_default() -> None:
    settings, _ = parse_settings({"log.retention.hours": "168"})
    (retention,) = (one for one in describe_topic(settings, {}) if one.name == "retention.ms")
    assert (retention.value, retention.source) == ("604800000", 4)
    assert retention.synonyms == (Synonym("log.retention.hours", "168", 4),)


def test_broker_is_described_with_kafkas_names_and_spellings() -> None:
    settings, _ = load_settings(None, overrides=["node.id=7"], data_dir="/data", port=9092)
    described = {one.name: (one.value, one.source) for one in describe_broker(settings)}
    assert described["broker.id"] == described["node.id"] == ("7", 4)
    assert described["log.dirs"] == ("/data", 4)
    assert described["listeners"] == ("PLAINTEXT://127.0.0.1:9092", 4)
    assert described["advertised.listeners"] == described["log.retention.ms"] == (None, 5)
    assert described["auto.create.topics.enable"] == ("true", 5)
    assert "given.keys" not in described

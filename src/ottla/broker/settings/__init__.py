"""Broker and topic settings: declared once, then read, checked and described from that declaration."""

from ottla.broker.settings.broker import Settings
from ottla.broker.settings.describe import (
    Description,
    Source,
    Synonym,
    describe_broker,
    describe_cluster_defaults,
    describe_group,
    describe_topic,
)
from ottla.broker.settings.dynamic import broker_list, check_broker_overrides, settings_in_force
from ottla.broker.settings.group import check_group_overrides
from ottla.broker.settings.listeners import Listener
from ottla.broker.settings.load import load_settings, parse_settings
from ottla.broker.settings.overrides import check_topic_overrides, topic_list, topic_settings
from ottla.broker.settings.topic import TopicSettings
from ottla.textfiles.entry import SettingsError

__all__ = [
    "Description",
    "Listener",
    "Settings",
    "SettingsError",
    "Source",
    "Synonym",
    "TopicSettings",
    "broker_list",
    "check_broker_overrides",
    "check_group_overrides",
    "check_topic_overrides",
    "describe_broker",
    "describe_cluster_defaults",
    "describe_group",
    "describe_topic",
    "load_settings",
    "parse_settings",
    "settings_in_force",
    "topic_list",
    "topic_settings",
]

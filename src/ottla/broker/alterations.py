"""Changes the settings of topics, brokers and groups. A resource takes all of its changes or none."""

import re
from collections.abc import Callable, Mapping

from ottla.broker.admin import commit_each
from ottla.broker.services import Services
from ottla.broker.settings import (
    SettingsError,
    broker_list,
    check_broker_overrides,
    check_group_overrides,
    check_topic_overrides,
    settings_in_force,
    topic_list,
)
from ottla.metadata.brokers import set_broker_overrides
from ottla.metadata.changes import Draft
from ottla.metadata.groups import set_group_overrides
from ottla.metadata.image import MIN_INSYNC_REPLICAS, NO_BROKER
from ottla.metadata.names import check_topic_name
from ottla.metadata.topics import existing_topic, set_topic_overrides
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_configs import BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC
from ottla.protocol.messages.incremental_alter_configs import (
    APPEND,
    DELETE,
    SET,
    SUBTRACT,
    AlteredResource,
    ConfigChange,
    ResourceToAlter,
)

_UNALTERABLE = {
    BROKER_LOGGER: "The level of a broker's log cannot change while it runs.",
    CLIENT_METRICS: "Ottla collects no metrics from clients.",
}


async def alter(
    broker: Services, resources: list[ResourceToAlter], *, keeps_others: bool, validate_only: bool
) -> list[AlteredResource]:
    def rule(draft: Draft, resource: ResourceToAlter) -> None:
        kind = resource.resource_type
        _check_changes(resource.configs)
        if (change := {TOPIC: _alter_topic, BROKER: _alter_broker, GROUP: _alter_group}.get(kind)) is None:
            raise Refusal(ErrorCode.INVALID_REQUEST, _UNALTERABLE.get(kind, f"There is no resource type {kind}."))
        try:
            change(broker, draft, resource.resource_name, _Edit(resource.configs, keeps_others))
        except SettingsError as error:
            raise Refusal(ErrorCode.INVALID_CONFIG, str(error)) from error

    def key(resource: ResourceToAlter) -> tuple[int, str]:
        return resource.resource_type, resource.resource_name

    verdicts = await commit_each(broker, resources, key, rule, timeout_ms=None, validate_only=validate_only)
    results = {}
    for one, refusal in verdicts:
        code, message = (refusal.code, str(refusal)) if refusal else (ErrorCode.NONE, None)
        results[key(one)] = AlteredResource(code, message, *key(one))
    return [results[key(one)] for one in resources]


def _check_changes(changes: list[ConfigChange]) -> None:
    if len({change.name for change in changes}) < len(changes):
        raise Refusal(ErrorCode.INVALID_REQUEST, "A setting is named more than once.")
    for change in changes:
        if change.config_operation not in (SET, DELETE, APPEND, SUBTRACT):
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no operation {change.config_operation}.")
        if change.value is None and change.config_operation != DELETE:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"{change.name} has a null value. Give it one, or delete it.")


class _Edit:
    def __init__(self, changes: list[ConfigChange], keeps_others: bool) -> None:
        self._changes = changes
        self._keeps_others = keeps_others

    def apply(self, before: Mapping[str, str], items_of: Callable[[str], tuple[str, ...]]) -> dict[str, str]:
        """The overrides afterwards, unchecked. `items_of` gives the list in force for a key."""
        after = dict(before) if self._keeps_others else {}
        for change in self._changes:
            key, text = change.name, change.value or ""
            named = dict.fromkeys(item for part in text.split(",") if (item := part.strip()))
            if change.config_operation == SET:
                after[key] = text
            elif change.config_operation == DELETE:
                after.pop(key, None)
            elif change.config_operation == APPEND:
                after[key] = ",".join(dict.fromkeys(items_of(key)) | named)
            else:
                after[key] = ",".join(item for item in items_of(key) if item not in named)
        return after


def _alter_topic(broker: Services, draft: Draft, name: str, edit: _Edit) -> None:
    if not name:
        raise Refusal(ErrorCode.INVALID_REQUEST, "Name a topic. The defaults for topics are the brokers' settings.")
    check_topic_name(name)
    topic, settings = existing_topic(draft.image, name), settings_in_force(broker.settings, draft.image)
    checked = check_topic_overrides(edit.apply(topic.overrides, lambda key: topic_list(settings, topic.overrides, key)))
    set_topic_overrides(draft, topic, broker.with_internal_defaults(name, checked))


def _alter_broker(broker: Services, draft: Draft, name: str, edit: _Edit) -> None:
    """The settings are in the metadata, so any broker changes those of any other, even one that is down."""
    if name and not (re.fullmatch(r"[0-9]{1,10}", name) and int(name) in draft.image.brokers):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {name!r}. Give an id, or no name for all.")
    broker_id = int(name) if name else NO_BROKER
    for_all, before = (draft.image.broker_overrides.get(one, {}) for one in (NO_BROKER, broker_id))
    after = edit.apply(before, lambda key: broker_list(broker.settings, for_all | before, key))
    try:
        checked = check_broker_overrides(broker.settings, after, for_all if name else {})
    except SettingsError as error:  # For a broker's value, Kafka answers this and not INVALID_CONFIG.
        raise Refusal(ErrorCode.INVALID_REQUEST, str(error)) from error
    if name and MIN_INSYNC_REPLICAS in checked:
        raise SettingsError(f"Brokers must agree on {MIN_INSYNC_REPLICAS}. Set it for all of them, or on a topic.")
    set_broker_overrides(draft, broker_id, checked)


def _alter_group(broker: Services, draft: Draft, name: str, edit: _Edit) -> None:
    def no_list(key: str) -> tuple[str, ...]:
        raise SettingsError("None of a group's settings is a list. Set the whole value.")

    if not name:
        raise Refusal(ErrorCode.INVALID_REQUEST, "Name a group. The defaults for groups are in the brokers' files.")
    after = edit.apply(draft.image.group_overrides.get(name, {}), no_list)
    set_group_overrides(draft, name, check_group_overrides(broker.settings, after))

"""IncrementalAlterConfigs. A resource takes all of its changes or none."""

import re

from ottla.broker.admin import commit_each
from ottla.broker.services import Call, Services
from ottla.broker.settings import SettingsError, check_broker_overrides, check_topic_overrides, topic_list
from ottla.metadata.brokers import set_broker_overrides
from ottla.metadata.changes import Draft
from ottla.metadata.image import NO_BROKER
from ottla.metadata.names import INTERNAL_TOPICS, check_topic_name
from ottla.metadata.topics import existing_topic, set_topic_overrides
from ottla.protocol.errors import ErrorCode, Refusal
from ottla.protocol.messages.describe_configs import BROKER, TOPIC
from ottla.protocol.messages.incremental_alter_configs import (
    APPEND,
    DELETE,
    SET,
    SUBTRACT,
    AlteredResource,
    ConfigChange,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
    ResourceToAlter,
)


async def handle(
    broker: Services, call: Call, request: IncrementalAlterConfigsRequest
) -> IncrementalAlterConfigsResponse:
    def alter(draft: Draft, resource: ResourceToAlter) -> None:
        _check_changes(resource.configs)
        if resource.resource_type == TOPIC:
            _alter_topic(broker, draft, resource.resource_name, resource.configs)
        elif resource.resource_type == BROKER:
            _alter_broker(draft, resource.resource_name, resource.configs)
        else:
            message = f"Resources of type {resource.resource_type} have no settings here."
            raise Refusal(ErrorCode.INVALID_REQUEST, message)

    verdicts = await commit_each(
        broker,
        request.resources,
        lambda resource: (resource.resource_type, resource.resource_name),
        alter,
        timeout_ms=None,
        validate_only=request.validate_only,
    )
    response = IncrementalAlterConfigsResponse()
    for resource, refusal in verdicts:
        code, message = (refusal.code, str(refusal)) if refusal else (ErrorCode.NONE, None)
        response.responses.append(AlteredResource(code, message, resource.resource_type, resource.resource_name))
    return response


def _check_changes(changes: list[ConfigChange]) -> None:
    if len({change.name for change in changes}) < len(changes):
        raise Refusal(ErrorCode.INVALID_REQUEST, "A setting is named more than once.")
    for change in changes:
        if change.config_operation not in (SET, DELETE, APPEND, SUBTRACT):
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no operation {change.config_operation}.")
        if change.value is None and change.config_operation != DELETE:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"{change.name} has a null value. Give it one, or delete it.")


def _alter_topic(broker: Services, draft: Draft, name: str, changes: list[ConfigChange]) -> None:
    if not name:
        raise Refusal(ErrorCode.INVALID_REQUEST, "Name a topic. The defaults for topics are in the brokers' files.")
    check_topic_name(name)
    topic = existing_topic(draft.image, name)
    overrides: dict[str, str | None] = dict(topic.overrides)
    try:
        for change in changes:
            if change.config_operation == DELETE:
                overrides.pop(change.name, None)
            elif change.config_operation == SET:
                overrides[change.name] = change.value
            else:
                overrides[change.name] = _edited(topic_list(broker.settings, topic.overrides, change.name), change)
        checked = check_topic_overrides(overrides)
    except SettingsError as error:
        raise Refusal(ErrorCode.INVALID_CONFIG, str(error)) from error
    if name in INTERNAL_TOPICS:  # Left to the broker's defaults, retention would delete committed offsets.
        checked = broker.default_plan(name).overrides | checked
    set_topic_overrides(draft, topic, checked)


def _edited(items: tuple[str, ...], change: ConfigChange) -> str:
    named = dict.fromkeys(item for part in (change.value or "").split(",") if (item := part.strip()))
    if change.config_operation == APPEND:
        return ",".join(dict.fromkeys(items) | named)
    return ",".join(item for item in items if item not in named)


def _alter_broker(draft: Draft, name: str, changes: list[ConfigChange]) -> None:
    """The settings are in the metadata, so any broker changes those of any other, even one that is down."""
    if name and not (re.fullmatch(r"[0-9]{1,10}", name) and int(name) in draft.image.brokers):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {name!r}. Give an id, or no name for all.")
    broker_id = int(name) if name else NO_BROKER
    if any(change.config_operation in (APPEND, SUBTRACT) for change in changes):
        raise Refusal(ErrorCode.INVALID_CONFIG, "No list among a broker's settings can change while it runs.")
    values = {change.name: change.value if change.config_operation == SET else None for change in changes}
    try:
        overrides = check_broker_overrides({**draft.image.broker_overrides.get(broker_id, {}), **values})
    except SettingsError as error:  # For a broker, Kafka answers this and not INVALID_CONFIG.
        raise Refusal(ErrorCode.INVALID_REQUEST, str(error)) from error
    set_broker_overrides(draft, broker_id, overrides)

"""AlterConfigs: replaces all that is set on a resource. Its response is laid out as IncrementalAlterConfigs' is."""

from __future__ import annotations

from ottla.protocol.messages.incremental_alter_configs import AlteredResource
from ottla.protocol.schema import Int8, Int32, Message


class ConfigValue(Message):
    name: str = ""
    value: str | None = ""


class ResourceToReplace(Message):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[ConfigValue] = []


class AlterConfigsRequest(Message):
    resources: list[ResourceToReplace] = []
    validate_only: bool = False


class AlterConfigsResponse(Message):
    throttle_time_ms: Int32 = 0
    responses: list[AlteredResource] = []

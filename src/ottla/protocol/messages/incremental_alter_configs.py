"""IncrementalAlterConfigs: changes some settings of topics, brokers and groups, and leaves the rest."""

from __future__ import annotations

from ottla.protocol.schema import Int8, Int16, Int32, Message

# Values of `config_operation`. Those of `resource_type` are DescribeConfigs'.
SET = 0
DELETE = 1
APPEND = 2
SUBTRACT = 3


class ConfigChange(Message):
    name: str = ""
    config_operation: Int8 = SET
    value: str | None = ""


class ResourceToAlter(Message):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[ConfigChange] = []


class IncrementalAlterConfigsRequest(Message):
    resources: list[ResourceToAlter] = []
    validate_only: bool = False


class AlteredResource(Message):
    error_code: Int16 = 0
    error_message: str | None = None
    resource_type: Int8 = 0
    resource_name: str = ""


class IncrementalAlterConfigsResponse(Message):
    throttle_time_ms: Int32 = 0
    responses: list[AlteredResource] = []
